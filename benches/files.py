#!/usr/bin/env python3
"""Deploy and drift at 500 and 5,000 files, and their memory as the same number of files grows larger."""

import os
import sys

from common import APPLY, RUNS, Cost, growth, median_of, scratch

SMALL, LARGE = 1 << 10, 1 << 20


def once(count: int, size: int) -> tuple[Cost, Cost]:
    """Every file has a Source of its own, so none is stored twice."""
    with scratch() as folder:
        (folder.path / "sources").mkdir()
        resources = {"Out": {"Type": "Local::FS::Directory", "Properties": {"Path": "out"}}}
        for n in range(count):
            (folder.path / f"sources/{n}").write_bytes(os.urandom(size))
            properties = {"Path": f"out/{n}", "Source": f"sources/{n}"}
            resources[f"F{n}"] = {"Type": "Local::FS::File", "Properties": properties}
        template = folder.write("template.json", {"Resources": resources})
        return folder.measure("deploy", "bench", template, *APPLY), folder.measure("drift", "bench", "--exit-code")


def main() -> None:
    few = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    base, more, larger = cases = (few, SMALL), (few * 10, SMALL), (few, LARGE)
    rounds = [{case: once(*case) for case in cases} for _ in range(RUNS)]
    for column, name in enumerate(("deploy", "drift")):
        costs = {case: median_of([each[case][column] for each in rounds]) for case in cases}
        for (count, size), cost in costs.items():
            print(f"{name:<7}{count:>6,} files of {size >> 10:>5,} KiB{cost}")
        print(growth("  ten times the files", costs[base], costs[more]))
        print(growth("  1,024 times the bytes", costs[base], costs[larger]))


if __name__ == "__main__":
    main()
