#!/usr/bin/env python3
"""`show`, a no-op `plan` and `rollback --dry-run` on a stack of 1,000 events and one of 100,000, in turns.

The ledger is SQLite, or the Postgres database that $BENCH_POSTGRES names. $EVENTS sets the larger size.
"""

import os
import subprocess
import uuid
from functools import partial

from common import APPLY, SANDBOX, Cost, Folder, binary, growth, layered, medians, scratch

SIZES = (1_000, int(os.environ.get("EVENTS", "100000")))
RESOURCES = 100
TEMPLATE = "template.json"
COMMANDS = {
    "show": ("show",),
    "no-op plan": ("plan", TEMPLATE, "--exit-code"),
    "rollback --dry-run": ("rollback", "--dry-run"),
    "the same, --to 1": ("rollback", "--dry-run", "--to", "1"),
}


def deploy(folder: Folder, stack: str, version: int) -> int:
    """Changes every resource, and returns how many events that appended."""
    folder.write(TEMPLATE, layered(RESOURCES, version))
    command = [binary(), "deploy", stack, TEMPLATE, *SANDBOX, *APPLY, "--format", "json"]
    ran = subprocess.run(command, cwd=folder.path, env=folder.env, capture_output=True, check=True)
    return len(ran.stdout.splitlines())


def grow(folder: Folder, size: int) -> str:
    """Makes a stack with at least this many events, and returns its name."""
    if url := os.environ.get("BENCH_POSTGRES"):
        folder.env["STACKLEDGER_LEDGER"] = url
    stack, events, deployments = f"history-{uuid.uuid4().hex[:8]}", 0, 0
    while events < size:
        deployments += 1
        events += deploy(folder, stack, deployments)
    print(f"{events:,} events in {deployments} deployments")
    return stack


def read(folder: Folder, stack: str) -> list[Cost]:
    return [folder.measure(command, stack, *rest) for command, *rest in COMMANDS.values()]


def main() -> None:
    with scratch() as small, scratch() as large:
        readers = partial(read, small, grow(small, SIZES[0])), partial(read, large, grow(large, SIZES[1]))
        for name, short, long in zip(COMMANDS, *medians(*readers), strict=True):
            print(f"{short} and{long}  {growth(name, short, long)}")


if __name__ == "__main__":
    main()
