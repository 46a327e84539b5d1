"""What the benchmarks share: the release binary, generated templates, and whole-process measurement."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RUNS = int(os.environ.get("RUNS", "5"))
LAYER = 50
APPLY = ("--yes", "--allow-data-loss")
SANDBOX = ("--target", "sandbox")


@cache
def binary() -> str:
    """$STACKLEDGER_BIN, else a fresh release build."""
    if named := os.environ.get("STACKLEDGER_BIN"):
        return str(Path(named).resolve())
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    return str(ROOT / "target/release/stackledger")


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds * 1000:9.1f} ms {self.mebibytes:7.1f} MiB"


def median(measure: Callable[[], Cost], runs: int = RUNS) -> Cost:
    return median_of([measure() for _ in range(runs)])


def median_of(costs: Sequence[Cost]) -> Cost:
    return Cost(statistics.median(c.seconds for c in costs), statistics.median(c.mebibytes for c in costs))


def medians(*measures: Callable[[], list[Cost]]) -> list[list[Cost]]:
    """Each measure's median costs, taking turns so that a slow spell hits them alike."""
    rounds = [[measure() for measure in measures] for _ in range(RUNS)]
    return [[median_of(costs) for costs in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]


def growth(name: str, small: Cost, large: Cost) -> str:
    time_ratio, memory_ratio = large.seconds / small.seconds, large.mebibytes / small.mebibytes
    return f"{name}: {time_ratio:.1f}x the time, {memory_ratio:.1f}x the memory"


class Folder:
    """A scratch folder in which stackledger runs with an environment of its own."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.env = {"PATH": os.environ["PATH"], "HOME": str(path), "AWS_EC2_METADATA_DISABLED": "true"}
        self.env["AWS_ENDPOINT_URL"] = "http://127.0.0.1:9"

    def write(self, name: str, template: dict[str, Any]) -> str:
        (self.path / name).write_text(json.dumps(template, indent=1))
        return name

    def measure(self, *words: str, status: int = 0, program: str | None = None) -> Cost:
        """GNU time reports the peak: a child forked from Python would inherit Python's."""
        timer = shutil.which("gtime") or shutil.which("time") or sys.exit("the benchmarks need GNU time")
        with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile("w+") as errors:
            command = [timer, "-f", "%M", "-o", peak.name, program or binary(), *words]
            began = time.perf_counter()
            code = subprocess.call(command, cwd=self.path, env=self.env, stdout=subprocess.DEVNULL, stderr=errors)
            seconds = time.perf_counter() - began
            if code != status:
                errors.seek(0)
                sys.exit(f"`{' '.join(words)}` exited {code}: {errors.read()[-2000:]}")
            return Cost(seconds, int(peak.read().split()[-1]) / 1024)


@contextmanager
def scratch() -> Iterator[Folder]:
    with tempfile.TemporaryDirectory() as path:
        yield Folder(Path(path))


def sources(n: int) -> list[int]:
    """The two resources of the layer before that a resource reads."""
    return [] if n < LAYER else [n - LAYER, n - n % LAYER - LAYER + (n + 1) % LAYER]


def layered(size: int, version: int = 1) -> dict[str, Any]:
    """SSM parameters in layers of 50."""

    def value(n: int) -> Any:
        text = " ".join([f"v{version}", *(f"${{R{source}}}" for source in sources(n))])
        return {"Fn::Sub": text} if sources(n) else text

    return {
        "Resources": {
            f"R{n}": {"Type": "AWS::SSM::Parameter", "Properties": {"Type": "String", "Value": value(n)}}
            for n in range(size)
        }
    }
