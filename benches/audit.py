#!/usr/bin/env python3
"""history, blame, verify, rebuild and copy on ledgers of 100,000 and 1,000,000 events over 1,000 stacks.

STACKS and EVENTS (the smaller ledger's) shrink it for a trial.
"""

import itertools
import os
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from common import APPLY, RUNS, SANDBOX, Cost, Folder, binary, growth, layered, median, scratch

STACKS = int(os.environ.get("STACKS", "1000"))
EVENTS = int(os.environ.get("EVENTS", "100000"))
LEDGER = ".stackledger/ledger.db"
FRAMING_EVENTS = 4


def deploy_all(folder: Folder, resources: int, version: int) -> None:
    """Gives each stack an intent and a result for each resource but R0, whose history stays the same."""
    template = layered(resources, version)
    template["Resources"]["R0"]["Properties"]["Value"] = "fixed"
    name = folder.write("template.json", template)

    def deploy(number: int) -> None:
        # A sandbox for each stack, so that the deployments share only the ledger.
        words = ["deploy", f"s{number}", name, "--sandbox", f"sandboxes/{number}.db", "--concurrency", "500"]
        command = [binary(), *words, *SANDBOX, *APPLY]
        subprocess.run(command, cwd=folder.path, env=folder.env, check=True, capture_output=True)

    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool:
        list(pool.map(deploy, range(STACKS)))


def count_events(folder: Folder) -> int:
    with closing(sqlite3.connect(folder.path / LEDGER)) as database:
        return int(database.execute("SELECT count(*) FROM events").fetchone()[0])


def measure_all(folder: Folder) -> dict[str, Cost]:
    def copy() -> Cost:
        cost = folder.measure("copy", "--to", "copy.db", "--backup")
        for path in folder.path.glob("copy.db*"):
            path.unlink()
        return cost

    stack, few = f"s{STACKS // 2}", min(RUNS, 3)
    costs = {
        "history": median(lambda: folder.measure("history", stack, "R0"), 5 * RUNS),
        "blame": median(lambda: folder.measure("blame", stack, "R0"), 5 * RUNS),
        "verify": median(lambda: folder.measure("verify"), few),
        "rebuild": median(lambda: folder.measure("rebuild", "--yes"), few),
        "copy": median(copy, few),
    }
    events = count_events(folder)
    for name, cost in costs.items():
        print(f"{name:<8}{events:>10,} events{cost}", flush=True)
    return costs


def main() -> None:
    resources = max(2, (EVENTS // STACKS - FRAMING_EVENTS) // 2)
    with scratch() as folder:
        folder.measure("init")
        deploy_all(folder, resources, 1)
        small, goal = measure_all(folder), 10 * count_events(folder)
        # Ten times the events in three more deployments a stack, as starting a process costs the most.
        for version in itertools.takewhile(lambda _: count_events(folder) < 0.95 * goal, itertools.count(2)):
            deploy_all(folder, 3 * resources + FRAMING_EVENTS + 1, version)
        large = measure_all(folder)
    for name in small:
        print(growth(name, small[name], large[name]))


if __name__ == "__main__":
    main()
