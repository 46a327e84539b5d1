#!/usr/bin/env python3
"""50 processes deploying 50 stacks to one Postgres, beside one writer deploying as many in turn.

$BENCH_POSTGRES names a scratch database, which keeps the stacks. $WRITERS sets their number.
"""

import os
import statistics
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from common import APPLY, RUNS, SANDBOX, Folder, layered, scratch

WRITERS = int(os.environ.get("WRITERS", "50"))
RESOURCES = 100


def deploy(folder: Folder) -> None:
    """Ends the benchmark if the deployment fails."""
    folder.measure("deploy", f"writer-{uuid.uuid4().hex[:12]}", "template.json", *SANDBOX, *APPLY)


def resources_a_second(url: str, at_once: int) -> float:
    """Each stack has a sandbox of its own, so that the ledger is all that they share."""
    with ExitStack() as stack:
        folders = [stack.enter_context(scratch()) for _ in range(WRITERS)]
        for folder in folders:
            folder.env["STACKLEDGER_LEDGER"] = url
            folder.write("template.json", layered(RESOURCES))
        folders[0].measure("migrate")
        began = time.perf_counter()
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(deploy, folders))
        return WRITERS * RESOURCES / (time.perf_counter() - began)


def main() -> None:
    url = os.environ.get("BENCH_POSTGRES") or sys.exit("set BENCH_POSTGRES to the URL of a scratch database")
    rounds = [(resources_a_second(url, 1), resources_a_second(url, WRITERS)) for _ in range(RUNS)]
    alone, together = (statistics.median(column) for column in zip(*rounds, strict=True))
    print(f"{1:>3} writer  {alone:8,.0f} resources a second")
    print(f"{WRITERS:>3} writers {together:8,.0f} resources a second, {together / alone:.1f}x; all succeeded")


if __name__ == "__main__":
    main()
