"""Runs a command as its user would, in a new process, and measures it."""

import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from curate.core import telemetry

telemetry.switch_off()

RTP_ROWS = 99_442


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float
    output: str


def python(arguments: list[str], folder: Path, **variables: str) -> Run:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("CURATE_")} | variables
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"`{' '.join(arguments)}` failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(seconds, usage.ru_utime + usage.ru_stime, peak / 2**20, output)


def curate(line: str, folder: Path) -> Run:
    config = str(folder.parent / f"{folder.name}-config")
    return python(["-m", "curate", *line.split(), "--json"], folder, CURATE_CONFIG_DIR=config)


def typical(runs: list[Run]) -> Run:
    """The median times, the highest peak and the last output."""
    return Run(
        statistics.median(run.seconds for run in runs),
        statistics.median(run.cpu_seconds for run in runs),
        max(run.mib for run in runs),
        runs[-1].output,
    )


def apart(function, *arguments, **options):
    """Call it in a new process, since a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def write_rtp(folder: Path, rows: int) -> None:
    from curate.releases.samples import rtp

    rtp.write_rtp(folder, rows=rows)


def write_toxigen(folder: Path, times: float = 1) -> None:
    from curate.releases.samples import toxigen

    toxigen.write_toxigen(folder, scale=times * toxigen.FULL_SCALE)
