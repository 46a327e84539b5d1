#!/usr/bin/env python3
"""`show`, a no-op `plan` and `rollback --dry-run` on one stack, at 1,000 events and at 100,000.

The ledger is SQLite, or the Postgres database that $BENCH_POSTGRES names. $EVENTS sets the larger size.
"""

import os
import subprocess
import uuid
from functools import partial

from common import APPLY, SANDBOX, Cost, Folder, binary, growth, layered, median, scratch

SIZES = (1_000, int(os.environ.get("EVENTS", "100000")))
RESOURCES = 100
TEMPLATE = "template.json"
STACK = f"history-{uuid.uuid4().hex[:8]}"
COMMANDS = {
    "show": ("show", STACK),
    "no-op plan": ("plan", STACK, TEMPLATE, "--exit-code"),
    "rollback --dry-run": ("rollback", STACK, "--dry-run"),
    "the same, --to 1": ("rollback", STACK, "--dry-run", "--to", "1"),
}


def deploy(folder: Folder, version: int) -> int:
    """Changes every resource, and returns how many events that appended."""
    folder.write(TEMPLATE, layered(RESOURCES, version))
    command = [binary(), "deploy", STACK, TEMPLATE, *SANDBOX, *APPLY, "--format", "json"]
    ran = subprocess.run(command, cwd=folder.path, env=folder.env, capture_output=True, check=True)
    return len(ran.stdout.splitlines())


def main() -> None:
    costs: dict[str, list[Cost]] = {name: [] for name in COMMANDS}
    with scratch() as folder:
        if url := os.environ.get("BENCH_POSTGRES"):
            folder.env["STACKLEDGER_LEDGER"] = url
        events = deployments = 0
        for size in SIZES:
            while events < size:
                deployments += 1
                events += deploy(folder, deployments)
            print(f"{events:,} events in {deployments} deployments")
            for name, words in COMMANDS.items():
                costs[name].append(median(partial(folder.measure, *words)))
                print(f"  {name:<20}{costs[name][-1]}")
    for name, (short, long) in costs.items():
        print(growth(name, short, long))


if __name__ == "__main__":
    main()
