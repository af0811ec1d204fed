"""Times each command at the real releases' size, and at four and ten times that, in turns.

Start-up hides growth, so the bend leaves it out: it is the cost of a further row from four to ten
times the size, over its cost from one to four times. Linear growth gives 1, and quadratic 2.8.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks.measuring import RTP_ROWS, Run, apart, curate, write_rtp, write_toxigen
from benchmarks.score import write_results

SIZES = (1, 4, 10)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--repeats", type=int, default=2, help="the least time of so many runs")
    rounds = {times: [] for times in SIZES}
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as scratch:
        for times in SIZES:
            write_inputs(Path(scratch, str(times)), times)
        for times in SIZES * repeats:
            rounds[times].append(one_round(Path(scratch, str(times))))

    print(f"| Command | {' | '.join(f'{times}x, s' for times in SIZES)} | Growth | Bend | MiB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in rounds[1][0]:
        one, four, ten = (min(runs[name] for runs in rounds[times]) for times in SIZES)
        early, late = (four.seconds - one.seconds) / 3, (ten.seconds - four.seconds) / 6
        print(
            f"| `{name}` | {one.seconds:.1f} | {four.seconds:.1f} | {ten.seconds:.1f} "
            f"| {ten.seconds / one.seconds:.1f} | {late / early:.2f} "
            f"| {one.mib:,.0f} to {ten.mib:,.0f} |"
        )


if __name__ == "__main__":
    main()
