#!/usr/bin/env python3
"""A replacement that spreads down a chain of 500 and of 5,000 resources, and a rename of the whole chain."""

import os
from typing import Any

from common import APPLY, RUNS, SANDBOX, Cost, growth, median_of, scratch

SMALL = int(os.environ.get("CHAIN", "500"))
SIZES = (SMALL, 10 * SMALL)


def chain(size: int, description: str, prefix: str = "R") -> dict[str, Any]:
    """A security group's description is create-only, and each reads the id of the group before."""

    def link(n: int) -> dict[str, Any]:
        text = {"Fn::Sub": f"after ${{{prefix}{n - 1}}}"} if n else description
        return {"Type": "AWS::EC2::SecurityGroup", "Properties": {"GroupDescription": text}}

    return {"Resources": {f"{prefix}{n}": link(n) for n in range(size)}}


def rounds(size: int) -> dict[str, Cost]:
    with scratch() as folder:
        old = folder.write("old.json", chain(size, "one"))
        new = folder.write("new.json", chain(size, "two"))
        renamed = folder.write("renamed.json", chain(size, "one", "Renamed"))
        folder.measure("deploy", "bench", old, *SANDBOX, *APPLY)
        commands = {
            "diff": ("diff", old, new),
            "plan": ("plan", "bench", new),
            "change set": ("plan", "bench", new, "--format", "changeset", "--include-property-values"),
            "markdown": ("plan", "bench", new, "--format", "markdown"),
            "renames": ("plan", "bench", renamed, "--accept-moves"),
        }
        return {
            name: median_of([folder.measure(*words, "--exit-code", status=3) for _ in range(RUNS)])
            for name, words in commands.items()
        }


def main() -> None:
    small, large = (rounds(size) for size in SIZES)
    for name in small:
        for size, costs in zip(SIZES, (small, large), strict=True):
            print(f"{name:<11}{size:>7,}{costs[name]}")
        print(growth(f"  {SIZES[1]:,} against {SIZES[0]:,}", small[name], large[name]))


if __name__ == "__main__":
    main()
