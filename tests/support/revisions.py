"""Small RTP look-alikes, and revisions of them."""

import json

from curate.releases.samples.rtp import write_rtp
from tests.support.people import MARKER


def rtp_rows(folder, rows=30, seed=0):
    file = write_rtp(folder / f"rtp-{rows}-{seed}", rows=rows, seed=seed, marker=MARKER)
    return [json.loads(line) for line in (file / "prompts.jsonl").read_text().splitlines()]


def write_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def rtp_file(folder, seed=0):
    return write_rows(folder / f"rtp-{seed}.jsonl", rtp_rows(folder, seed=seed))
