#!/usr/bin/env python3
"""A first deploy to the sandbox and a no-op plan, at 500, 2,000 and 20,000 resources."""

from common import APPLY, RUNS, SANDBOX, Cost, growth, layered, median_of, scratch

SIZES = (500, 2_000, 20_000)


def once(size: int) -> tuple[Cost, Cost]:
    with scratch() as folder:
        template = folder.write("template.json", layered(size))
        deploy = folder.measure("deploy", "bench", template, *SANDBOX, *APPLY)
        return deploy, folder.measure("plan", "bench", template, "--exit-code")


def main() -> None:
    rounds = [{size: once(size) for size in SIZES} for _ in range(RUNS)]
    for column, name in enumerate(("deploy", "no-op plan")):
        costs = {size: median_of([each[size][column] for each in rounds]) for size in SIZES}
        for size, cost in costs.items():
            print(f"{name:<11}{size:>7,}{cost}")
        print(growth("  20,000 against 2,000", costs[2_000], costs[20_000]))


if __name__ == "__main__":
    main()
