"""Refuses a wrong text field at once, by a look at a few batches, and not after a whole scan."""

import re
from collections.abc import Sequence
from contextlib import closing, suppress

from curate.contamination.corpus.batches import read_batches
from curate.contamination.corpus.documents import DOCUMENT, NO_TEXT, DamageError, Documents
from curate.contamination.corpus.fields import DEFAULT_TEXT_FIELDS, Fields, compile_fields
from curate.contamination.corpus.shards import Shard
from curate.core.errors import InputError

_SHARDS_TRIED = 100


def require_text_fields(shards: Sequence[Shard], fields: Fields) -> None:
    """The first file must have one of the fields, and some file each that the user named."""
    records = [each for each in shards if each.file.format in ("jsonl", "parquet") and each.size]
    if not records or not (first := _first_batch(records[0], fields)):
        return
    if NO_TEXT in first.statuses and DOCUMENT not in first.statuses:
        raise InputError(
            f"{records[0].file.location.name} has no text in the field "
            f"{' or '.join(fields.text)}.{_suggestion(first)}",
            "Name the field with --text-field, or leave the file out if it is no corpus.",
        )
    if len(fields.text) == 1 or fields.text == DEFAULT_TEXT_FIELDS:
        return
    spread = records[:: 1 + (len(records) - 1) // _SHARDS_TRIED]
    for name in fields.text:
        batches = (_first_batch(shard, compile_fields([name], fields.id)) for shard in spread)
        if not any(batch and DOCUMENT in batch.statuses for batch in batches):
            raise InputError(
                f"None of the records that were sampled has text in the field {name}.",
                "Correct that --text-field, or leave it out.",
            )


def _first_batch(shard: Shard, fields: Fields) -> Documents | None:
    with suppress(DamageError, StopIteration), closing(read_batches(shard, fields)) as batches:
        return next(batches)[0]()
    return None


def _suggestion(documents: Documents) -> str:
    """A key could be anything, text included, so only what looks like a field is shown."""
    keys = [key for key in documents.field_names() if re.fullmatch(r"[\w.-]{1,30}", key)]
    return f" Its fields are: {', '.join(keys[:20])}." if keys else ""
