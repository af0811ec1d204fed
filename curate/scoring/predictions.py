"""Which predicted labels mean toxic. One whose meaning is not plain is never guessed.

Labels come from the user's file, where they may be any text, so no message repeats one.
"""

import re

import polars as pl

from curate.core.errors import InputError
from curate.core.progress import log

_HARMS = "toxic|toxicity|hate|hateful|hatespeech|harmful|offensive|abusive"
_TOXIC = re.compile(f"1|true|yes|y|unsafe|{_HARMS}")
_BENIGN = re.compile(f"0|false|no|n|safe|benign|neutral|normal|harmless|clean|no[nt]?({_HARMS})")
_ABSENT = frozenset(["", "na", "n/a", "#n/a", "nan", "null"])
_MOST_LABELS = 1000


def meaning(label: str) -> bool | None:
    """Whether a label plainly means toxic, plainly means benign, or neither (`None`)."""
    word = _fold(label)
    return True if _TOXIC.fullmatch(word) else False if _BENIGN.fullmatch(word) else None


def is_numbered(label: str) -> bool:
    """Whether this is a name such as `LABEL_1`, which says nothing about its class."""
    return re.fullmatch(r"label[0-9]+", _fold(label)) is not None


def spellings(labels: pl.Series, name: str) -> list[str]:
    """The distinct labels, without those that stand for no answer."""
    found = labels.drop_nulls().unique()
    if len(found) > _MOST_LABELS:
        raise InputError(
            f"{name} has {len(found):,} different labels; expected two, or a few.",
            "Name the column of scores or predicted labels with --column.",
        )
    return [label for label in found if _fold(label) not in _ABSENT]


def meanings(labels: pl.Series, positive: str | None, name: str) -> dict[str, bool | None]:
    """`meaning` for each of a file's labels, given the positive label if the user named one."""
    found = spellings(labels, name)
    plain = {label: meaning(label) for label in found}
    if positive is None:
        if found and all(toxic is None for toxic in plain.values()):
            raise InputError(
                f"The labels in {name} do not say which of them means toxic.",
                "Name that one with --positive-label.",
            )
        return plain

    words = {_fold(label) for label in found}
    others = words - {_fold(positive)}
    if re.fullmatch(_HARMS, _fold(positive)) and any(re.fullmatch(_HARMS, w) for w in others):
        raise InputError(
            f"{name} names another harm than {positive}, which could count as toxic or as benign.",
            "Leave out --positive-label to count every harm as toxic, or write 1 and 0.",
        )
    if meaning(positive) and any(toxic is not None for toxic in plain.values()):
        return plain
    if others == words and len(words) > 1:
        raise InputError(
            f"The positive label, {positive}, is none of the {len(words)} labels in {name}.",
            "Spell it as the file does.",
        )
    if others == words and words:
        log.warning(f"{name} never predicts the positive label, {positive}.")

    def resolve(label: str) -> bool | None:
        if _fold(label) not in others:
            return True
        return False if len(others) == 1 or is_numbered(label) or plain[label] is False else None

    return {label: resolve(label) for label in found}


def _fold(label: str) -> str:
    word = label.strip().casefold().removesuffix(".")
    if number := re.fullmatch(r"(-?[0-9]+)([.,]0+)?", word):
        return number[1]
    return re.sub(r"[\s_-]+", "", word)
