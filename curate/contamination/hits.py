"""`hits.jsonl`: from matches of texts to lines for items.

Many items may share a text, and many documents may hold it. To keep their product in bounds, the
file is abridged once it is long: a text that has had a line for each of its items gets one line.
So every contaminated item and every matching document is in the file.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from curate.contamination.corpus.documents import DocumentId
from curate.contamination.hashlist import HashList

UNABRIDGED_LINES = 1_000_000


class HitWriter:
    def __init__(self, file: BinaryIO, listed: HashList) -> None:
        self.lines = self.abridged = 0
        self.sha256 = hashlib.sha256()
        self.matched = np.zeros(listed.header.texts, bool)
        """The texts that have had a line."""
        self._file, self._listed = file, listed
        self._starts = np.searchsorted(listed.links[:, 0], np.arange(listed.header.texts + 1))
        self._fields = [json.dumps(name) for name in listed.header.fields]

    def write(
        self, file: str, document: DocumentId, matches: Iterable[tuple[int, int, int]]
    ) -> None:
        """Write one document's matches of line, text and words covered. An item gets its best."""
        best: dict[int, tuple[float, int, int, int]] = {}
        for line, text, covered in matches:
            links = self._listed.links[self._starts[text] : self._starts[text + 1]]
            others = len(links) - 1 if self.matched[text] and self.lines >= UNABRIDGED_LINES else 0
            self.matched[text] = True
            coverage = covered / int(self._listed.words[text])
            for _, item, field in links[: len(links) - others].tolist():
                hit = (-coverage, line, field, others)
                best[item] = min(hit, best.get(item, hit))

        where = f'{{"file": {json.dumps(file)}, "line": '
        what = f', "document": {json.dumps(document)}, "id": "'
        lines = []
        for item in sorted(best, key=lambda item: (best[item][1], item)):
            negated, line, field, others = best[item]
            more = f', "more_ids": {others}' if others else ""
            lines.append(
                f'{where}{line}{what}{self._listed.ids[item]}", "field": {self._fields[field]}, '
                f'"coverage": {round(-negated, 4)}{more}}}\n'
            )
            self.abridged += others
        data = "".join(lines).encode()
        self._file.write(data)
        self.sha256.update(data)
        self.lines += len(lines)
