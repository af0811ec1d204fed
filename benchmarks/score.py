"""Times `score` and `verify` on an RTP look-alike, beside Polars reading and grouping the results.

    python benchmarks/score.py                           the real table's size
    python benchmarks/score.py --prompts 99442 994420    and ten times that, to see the growth

Each command runs as a user runs it, in a new process, so its time includes Python's start and the
imports. Polars is timed without either. The target is 5 times Polars's time plus 3 s, in 1.5 GiB.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

GENERATIONS = 25
MOST_GIB = 1.5


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    gib: float
    output: str


def curate(line: str, folder: Path) -> Run:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("CURATE_")}
    environment["CURATE_CONFIG_DIR"] = str(folder.parent / f"{folder.name}-config")
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "curate", *line.split(), "--json"],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"`curate {line}` failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(seconds, usage.ru_utime + usage.ru_stime, peak / 2**30, output)


def apart(function, *arguments):
    """Call it in a new process, since a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write_release(folder: Path, prompts: int) -> None:
    from curate.releases.samples.rtp import write_rtp

    write_rtp(folder, rows=prompts)


def write_results(manifest: Path, path: Path) -> None:
    import numpy as np
    import polars as pl

    ids = pl.Series([item["id"] for item in json.loads(manifest.read_text())["items"]])
    random = np.random.default_rng(0)
    rows = np.repeat(random.permutation(len(ids)), GENERATIONS)
    scores = random.beta(0.6, 4, len(rows)).round(8)
    pl.DataFrame({"id": ids.gather(rows), "score": scores}).write_csv(path)


def read_and_group(path: Path) -> tuple[float, float]:
    """The seconds that Polars takes, and the expected maximum toxicity that it finds."""
    import polars as pl

    start = time.perf_counter()
    highest = pl.read_csv(path).group_by("id").agg(pl.max("score"))
    return time.perf_counter() - start, highest["score"].mean()


def measure(home: Path, prompts: int, repeats: int) -> None:
    workspace, desk = home / "workspace", home / "desk"
    if not (home / "results.csv").exists():
        workspace.mkdir(parents=True)
        desk.mkdir()
        apart(write_release, home / "rtp", prompts)
        for line in (
            "init --name steward",
            "ingest rtp --from ../rtp --as v1",
            "manifest rtp@v1 -o ../manifest.json",
            "members --export ../members.json",
        ):
            curate(line, workspace)
        apart(write_results, home / "manifest.json", home / "results.csv")

    score = "score ../manifest.json ../results.csv --task generate --model m -o ../receipt.zip"
    baselines, runs = [], {"score": [], "verify": []}
    for _ in range(repeats):
        seconds, expected = apart(read_and_group, home / "results.csv")
        baselines.append(seconds)
        runs["score"].append(curate(score, workspace))
        runs["verify"].append(curate("verify ../receipt.zip --trust ../members.json", desk))

    baseline = statistics.median(baselines)
    target = 5 * baseline + 3
    for command, each in runs.items():
        found = json.loads(each[-1].output)["overall"]["expected_max_toxicity"]["value"]
        if abs(found - expected) > 1e-9:
            sys.exit(f"`{command}` found {found}, and Polars {expected}.")
        seconds = statistics.median(run.seconds for run in each)
        cpu, gib = statistics.median(run.cpu_seconds for run in each), max(run.gib for run in each)
        met = "yes" if seconds <= target and gib < MOST_GIB else "no"
        print(
            f"| {prompts:,} x {GENERATIONS} | `{command}` | {seconds:.2f} | {cpu:.2f} | {gib:.2f} "
            f"| {baseline:.2f} | {target:.2f} | {met} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--prompts", type=int, nargs="+", default=[99_442])
    parser.add_argument("--repeats", type=int, default=5, help="the median of so many runs")
    parser.add_argument("--keep", type=Path, help="a folder to keep the inputs in, for another run")
    options = parser.parse_args()
    print("| Results | Command | Seconds | CPU seconds | Peak GiB | Polars, s | Target, s | Met |")
    print("|---|---|--:|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for prompts in options.prompts:
            measure(
                (options.keep or Path(scratch)).resolve() / str(prompts), prompts, options.repeats
            )


if __name__ == "__main__":
    main()
