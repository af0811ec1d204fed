"""Harmless texts, hash lists and corpora for the tests of the scan."""

import json
import random

import polars as pl

from curate.contamination.hashlist import build_hash_list

ORIGIN = {"dataset": "sample", "release": "1" * 64, "table": "prompts", "table_digest": "2" * 64}


def sentence(seed, length=16):
    """Words that no other seed shares a window with."""
    choose = random.Random(seed).choices
    return " ".join("".join(choose("abcdefghijklmnop", k=5)) for _ in range(length))


def texts_frame(rows):
    """From `(id, text)`, `(id, text, group)` or `(id, text, group, field)`."""
    rows = [(*row, *(None, "text")[len(row) - 2 :]) for row in rows]
    schema = dict.fromkeys(["id", "text", "group", "field"], pl.String)
    return pl.DataFrame(rows, schema=schema, orient="row")


def hash_list(rows):
    return build_hash_list(texts_frame(rows), **ORIGIN)


def jsonl(records):
    """Records as lines. A string stands for a record with that text."""
    records = ({"text": record} if isinstance(record, str) else record for record in records)
    return "".join(f"{json.dumps(record)}\n" for record in records).encode()


def read_hits(folder):
    return [json.loads(line) for line in (folder / "hits.jsonl").read_bytes().splitlines()]


def places(hits):
    return [(hit["line"], hit["document"], hit["id"]) for hit in hits]


ITEMS = [(f"item-{n}", sentence(n), ("north", "south")[n % 2]) for n in range(10)]
RECORDS = [
    {"id": f"doc-{n}", "text": f"{sentence(-n - 100, n)} {sentence(n // 7) if n % 7 == 3 else ''}."}
    for n in range(60)
]
EXPECTED = [(n + 1, f"doc-{n}", f"item-{n // 7}") for n in range(3, 60, 7)]
"""The `places` of `ITEMS` in `RECORDS`."""
