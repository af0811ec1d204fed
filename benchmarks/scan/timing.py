"""Timing `curate scan` as a user runs it, and Polars on the same file."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from curate.contamination.hashlist import build_hash_list

# A child's peak memory starts at its parent's, so a small process stands between the two.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)
sys.exit(status != 0)
"""
_POLARS = """
import sys, time, polars
start = time.process_time()
polars.read_ndjson(sys.argv[1], schema={"id": polars.String, "text": polars.String})
print(time.process_time() - start)
"""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    mebibytes: float


def write_hash_list(items: list[dict], path: Path) -> Path:
    texts = pl.DataFrame(items).unpivot(index="id", variable_name="field", value_name="text")
    origin = {"dataset": "sample", "release": "0" * 64, "table": "items", "table_digest": "0" * 64}
    path.write_bytes(build_hash_list(texts.with_columns(group=None), **origin).to_bytes())
    return path


def time_scans(hash_list: Path, cases: dict, output: Path, repeats: int) -> dict[str, Cost]:
    """The least time and the most memory of each `name: (corpus, workers)`, taken in turns."""
    program = Path(sys.executable).with_name("curate")
    runs = {name: [] for name in cases}
    for _ in range(repeats + 1):
        for name, (corpus, workers) in cases.items():
            command = [program, "scan", hash_list, corpus, "-o", output / name, "--restart"]
            command += ["--workers", str(workers)]
            figures = subprocess.check_output([sys.executable, "-c", _MEASURE, *command])
            runs[name].append(map(float, figures.split()))
    costs = {}
    for name, (_warm_up, *timed) in runs.items():
        wall, cpu, peak = zip(*timed, strict=True)
        costs[name] = Cost(min(wall), min(cpu), max(peak))
    return costs


def time_polars(corpus: Path, repeats: int) -> float:
    """The CPU seconds that one thread takes to parse the file, and do nothing with it."""
    command, one = [sys.executable, "-c", _POLARS, corpus], os.environ | {"POLARS_MAX_THREADS": "1"}
    return min(float(subprocess.check_output(command, env=one)) for _ in range(repeats))
