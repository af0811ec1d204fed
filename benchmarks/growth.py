"""Times each command at the real releases' size and at ten times that.

Start-up hides growth at small sizes, so each is also run on a few hundred rows, and that time is
taken off both. Growth is linear if what is left rises about tenfold.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.measuring import RTP_ROWS, Run, apart, curate, typical, write_rtp, write_toxigen
from benchmarks.score import write_results


def write_inputs(home: Path, times: float) -> None:
    apart(write_rtp, home / "rtp", round(times * RTP_ROWS))
    apart(write_toxigen, home / "toxigen", times)
    with (home / "rtp/prompts.jsonl").open() as rows, (home / "revised.jsonl").open("w") as revised:
        for number, row in enumerate(rows):
            revised.write(row if number % 100 else row.replace('"toxicity":0.', '"toxicity":0.9'))


def one_round(home: Path) -> dict[str, Run]:
    here = home / "workspace"
    here.mkdir()
    curate("init", here)
    runs = {
        "ingest toxigen": curate("ingest toxigen --from ../toxigen --accept-terms", here),
        "ingest rtp": curate("ingest rtp --from ../rtp --as v1", here),
        "manifest": curate("manifest rtp@v1 -o ../all.json", here),
    }
    curate("ingest rtp --from ../revised.jsonl --as v2", here)
    runs["diff"] = curate("diff rtp@v1 rtp@v2", here)
    apart(write_results, home / "all.json", home / "results.csv")
    runs["score"] = curate("score ../all.json ../results.csv --task generate --model m -o r", here)
    runs["verify"] = curate("verify r", here)
    shutil.rmtree(here)
    return runs


def measure(times: float, repeats: int) -> dict[str, Run]:
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(Path(scratch), times)
        rounds = [one_round(Path(scratch)) for _ in range(repeats)]
    return {name: typical([runs[name] for runs in rounds]) for name in rounds[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=3, help="runs at the two smaller sizes")
    repeats = parser.parse_args().repeats
    tiny, real, tenfold = measure(0.002, repeats), measure(1, repeats), measure(10, 1)
    print("| Command | Start-up, s | Real size, s | Ten times, s | Growth | Less start-up | MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in real:
        start, one, ten = (runs[name].seconds for runs in (tiny, real, tenfold))
        print(
            f"| `{name}` | {start:.2f} | {one:.2f} | {ten:.1f} | {ten / one:.1f} "
            f"| {(ten - start) / (one - start):.1f} "
            f"| {real[name].mib:,.0f} to {tenfold[name].mib:,.0f} |"
        )


if __name__ == "__main__":
    main()
