#!/usr/bin/env python3
"""`deploy --all` and a no-op `plan --all` in the sandbox at 20 and 200 stacks, and 20 against their critical path."""

from typing import Any

from common import APPLY, RUNS, SANDBOX, Cost, Folder, growth, median, median_of, scratch

SIZES = (20, 200)
RESOURCES = 50
# Stacks come in tiers of this many, each importing from two of the tier before.
TIER = 5
# A stack's resources form this many chains, side by side.
CHAINS = 10
CALL_SECONDS = 0.2


def template(stack: int) -> dict[str, Any]:
    before = stack - stack % TIER - TIER
    imports = [{"Fn::ImportValue": f"S{before + (stack + step) % TIER}"} for step in (0, 1) if before >= 0]

    def value(n: int) -> Any:
        return {"Ref": f"R{n - CHAINS}"} if n >= CHAINS else {"Fn::Join": [" ", ["first", *imports]]}

    return {
        "Resources": {
            f"R{n}": {"Type": "AWS::SSM::Parameter", "Properties": {"Type": "String", "Value": value(n)}}
            for n in range(RESOURCES)
        },
        "Outputs": {"Last": {"Value": {"Ref": f"R{RESOURCES - 1}"}, "Export": {"Name": f"S{stack}"}}},
    }


def write_project(folder: Folder, size: int) -> None:
    stacks = {f"s{n}": {"template": folder.write(f"s{n}.json", template(n))} for n in range(size)}
    folder.write("stackledger.yaml", {"name": "bench", "stacks": stacks})


def once(size: int) -> tuple[Cost, Cost]:
    with scratch() as folder:
        write_project(folder, size)
        deploy = folder.measure("deploy", "--all", *SANDBOX, *APPLY)
        return deploy, folder.measure("plan", "--all", "--exit-code")


def with_latency() -> Cost:
    with scratch() as folder:
        write_project(folder, SIZES[0])
        folder.env["STACKLEDGER_SANDBOX_LATENCY_MS"] = str(CALL_SECONDS * 1000)
        return folder.measure("deploy", "--all", *SANDBOX, *APPLY, "--concurrency", str(TIER * CHAINS))


def main() -> None:
    rounds = [{size: once(size) for size in SIZES} for _ in range(RUNS)]
    for column, name in enumerate(("deploy --all", "no-op plan")):
        costs = {size: median_of([each[size][column] for each in rounds]) for size in SIZES}
        for size, cost in costs.items():
            print(f"{name:<13}{size:>4} stacks{cost}")
        print(growth("  200 against 20", costs[20], costs[200]))
    path = SIZES[0] // TIER * (RESOURCES // CHAINS) * CALL_SECONDS
    cost = median(with_latency)
    print(f"200 ms a call  20 stacks{cost}: {cost.seconds / path:.2f}x the critical path of {path:.1f} s")


if __name__ == "__main__":
    main()
