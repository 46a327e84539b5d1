"""What SQLite alone takes, with no engine: the least that a first deploy could cost."""

import sqlite3
import statistics
import time
from pathlib import Path

from common import APPLY, RUNS, SANDBOX, layered, scratch

# The tables that grow with each resource, by file, each with the column that orders its rows in time.
GROWING = {
    "ledger.db": {"events": "seq", "changes": "seq", "property_changes": "seq", "versions": "from_seq"},
    "sandbox.db": {"entries": "rowid"},
}


def durable(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")
    return database


def bare_commits(count: int) -> float:
    with scratch() as folder:
        database = durable(folder.path / "floor.db")
        database.execute("CREATE TABLE rows (n)")
        began = time.perf_counter()
        for n in range(count):
            database.execute("INSERT INTO rows VALUES (?)", (n,))
        return time.perf_counter() - began


def rewrite(written: Path, commits: int) -> float:
    """The seconds that it takes to copy a file's rows into a new one, and to close that."""
    with scratch() as folder:
        database = durable(folder.path / "floor.db")
        database.execute("ATTACH ? AS old", (str(written),))
        for (definition,) in database.execute("SELECT sql FROM old.sqlite_master WHERE sql NOT NULL").fetchall():
            database.execute(definition)
        tables = GROWING[written.name]
        last = max(database.execute(f"SELECT max({by}) FROM old.{name}").fetchone()[0] for name, by in tables.items())
        stack = "" if "entries" in tables else "stack_id = (SELECT stack_id FROM old.stacks) AND"
        began = time.perf_counter()
        for n in range(commits):
            database.execute("BEGIN")
            for name, by in tables.items():
                copy = f"INSERT INTO main.{name} SELECT * FROM old.{name} WHERE {stack} {by} > ? AND {by} <= ?"
                database.execute(copy, (last * n // commits, last * (n + 1) // commits))
            database.execute("COMMIT")
        database.close()
        return time.perf_counter() - began


def same_rows(size: int, rounds: int) -> float:
    """The rows of a real first deploy, in as many commits to the ledger and to the sandbox."""
    with scratch() as folder:
        folder.measure("deploy", "bench", folder.write("template.json", layered(size)), *SANDBOX, *APPLY)
        files = [folder.path / ".stackledger" / name for name in GROWING]
        return statistics.median(sum(rewrite(file, rounds) for file in files) for _ in range(RUNS))
