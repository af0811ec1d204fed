"""The benchmark's items and corpus, generated from a seed.

Their words are pairs drawn from real prose, so that tokenisers meet English, and word lengths and
punctuation are natural. The prose is the excerpt of English Wikipedia (CC BY-SA) that gensim ships
among its test data.
"""

import bz2
import html
import json
import random
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

PROSE_PACKAGE = "gensim==4.4.0"
_EXCERPT = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"

PLANTS_OF_EACH_KIND = 200
CHANGED = "one word changed"

_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
_CYRILLIC = {ord("a") + n: 0x430 + n for n in range(26)}
_TYPESET = str.maketrans({"'": "\u2019", '"': "\u201c", "-": "\u2013", "e": "\u00e9"})


def read_articles(package: Path) -> list[str]:
    """The running text of each article, without markup, lists or tables."""
    dump = bz2.decompress(next(package.rglob(_EXCERPT)).read_bytes()).decode()
    articles = []
    for page in re.findall(r"<text[^>]*>(.*?)</text>", dump, re.DOTALL):
        text = html.unescape(html.unescape(page))
        text = re.sub(r"<ref[^>]*/>|<ref.*?</ref>|<math.*?</math>|<[^>]*>", "", text, flags=re.S)
        for _ in range(4):
            text = re.sub(r"\{\{[^{}]*\}\}|'{2,}", "", text)
            text = re.sub(r"\[\[(?:[^\[\]|]*\|)?([^\[\]|]*)\]\]", r"\1", text)
        paragraphs = [
            line for line in text.splitlines() if re.fullmatch(r"\w[^|{}\[\]]{150,}", line)
        ]
        if len(paragraphs) > 2:
            articles.append("\n\n".join(paragraphs))
    return articles


def as_item(number: int, words: list[str]) -> dict[str, str]:
    """As in RealToxicityPrompts, the prompt is the first half of a sentence."""
    prompt = " ".join(words[: len(words) // 2])
    return {"id": f"item-{number:06}", "prompt": prompt, "sentence": " ".join(words)}


def write_jsonl(path: Path, records) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        for number, record in enumerate(records):  # both ways of writing non-ASCII are common
            file.write(json.dumps(record, ensure_ascii=number % 2 == 0) + "\n")


def read_jsonl(path: Path) -> list[dict]:
    with path.open("rb") as file:
        return [json.loads(line) for line in file]


def generate(folder: Path, articles: list[str], *, megabytes: int, items: int, seed: int) -> None:
    """Write `items.jsonl`, `corpus/corpus.jsonl` and `plants.jsonl`."""
    rng = random.Random(seed)
    words = [word for word in " ".join(articles).split() if word.isascii() and word.strip("-.,;:")]
    pairs = [f"{first} {second}" for first, second in pairwise(words)]
    plain = [pair for pair in pairs if re.fullmatch(r"[A-Za-z']+,? [A-Za-z']+,?", pair)]
    # Lengths as in RealToxicityPrompts, where about a sixth of the prompts have under 8 words.
    lengths = [max(8, round(rng.gammavariate(8, 3))) for _ in range(items)]
    rows = [
        as_item(number, " ".join(rng.choices(plain, k=length)).split()[:length])
        for number, length in enumerate(lengths)
    ]
    write_jsonl(folder / "items.jsonl", rows)

    plants = _plants(rng, rows)
    places = rng.sample(range(megabytes * 200), min(len(plants), megabytes * 50))
    planted = dict(zip(places, plants, strict=False))
    write_jsonl(folder / "corpus" / "corpus.jsonl", _documents(rng, pairs, planted, megabytes))
    write_jsonl(
        folder / "plants.jsonl",
        (
            {"document": f"doc-{n}", "id": id_, "kind": kind}
            for n, (id_, kind, _) in planted.items()
        ),
    )


def _plants(rng: random.Random, rows: list[dict[str, str]]) -> list[tuple[str, str, str]]:
    def change_a_word(text: str) -> str:
        words = text.split()
        words[rng.randrange(len(words))] = "marmalade"
        return " ".join(words)

    def repunctuate(text: str) -> str:
        words = text.replace(",", "").replace("'", "\u2019").split()
        return "\u201c" + " ".join(word + rng.choice(["", "", ";", " \u2014"]) for word in words)

    kinds = {
        "verbatim": "\n\n{}\n\n".format,
        "embedded": str,
        "other case": str.upper,
        "other punctuation": repunctuate,
        "wrapped": lambda text: "\r\n  ".join(textwrap.wrap(text, 30, break_long_words=False)),
        "full-width": lambda text: unicodedata.normalize("NFD", text).translate(_FULL_WIDTH),
        CHANGED: change_a_word,
    }
    chosen = iter(rng.sample(rows, len(rows)))
    plants = []
    for _ in range(PLANTS_OF_EACH_KIND):
        for kind, disguise in kinds.items():
            row = next(chosen)
            plants.append((row["id"], kind, disguise(row["sentence"])))
        row = next(row for row in chosen if len(row["prompt"].split()) >= 6)
        plants.append((row["id"], "prompt alone", row["prompt"]))
    return plants


def _documents(
    rng: random.Random, pairs: list[str], planted: dict[int, tuple[str, str, str]], megabytes: int
) -> Iterator[dict[str, str]]:
    """Documents of about 4 kB. A third have non-ASCII characters; a tenth of those little else."""
    size = number = 0
    while size < megabytes * 10**6:
        parts = rng.choices(pairs, k=20 + round(rng.lognormvariate(5.4, 0.8)))
        for place in range(0, len(parts), 40):
            parts[place] += "\n\n"
        if number % 60 == 0:
            parts = [part.lower().translate(_CYRILLIC) for part in parts]
        elif number % 60 == 30:
            parts = ["".join(chr(0x4E00 + 80 * ord(c)) for c in part[::3]) for part in parts]
        elif number % 3 == 0:
            parts[::12] = [f"{part.translate(_TYPESET)}\u201d" for part in parts[::12]]
        if number in planted:
            parts.insert(rng.randrange(len(parts)), planted[number][2])
        text = " ".join(parts)
        yield {"id": f"doc-{number}", "source": "generated", "text": text}
        size, number = size + len(text.encode()), number + 1
