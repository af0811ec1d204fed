"""YAML as plain values, built from the parser's events so that every bound holds as it reads.

Scalars follow YAML 1.2's core schema: `no`, `2024-01-31` and `1:30` are text and `1e-3` is a
number. Unlike there, `010` is text, so that a revision or a code keeps its zero. Keys are always
text. Anchors, aliases and `<<` work; tags construct nothing.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from curate.core import limits
from curate.core.errors import InputError

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]{1,30}|[0-9]{1,30}(\.[0-9]{0,30})?)([eE][-+]?[0-9]{1,2})?")
_TEXT_TAG = "tag:yaml.org,2002:str"
_CORRECT = "Correct it and run the command again."


def parse_yaml(text: str, name: object) -> Any:
    events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    try:
        builder = _Builder(events, name)
        documents = [
            builder.value(next(events), 0)
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
    except yaml.YAMLError as error:
        # libyaml looks ahead, so it can reach its own bound on nesting first.
        if "nesting depth" in (getattr(error, "problem", None) or ""):
            raise limits.NESTING.refusal(name) from None
        raise InputError(f"{name} is not valid YAML{_cause(error, text)}.", _CORRECT) from None
    documents = [document for document in documents if document is not None]
    if len(documents) != 1:
        raise InputError(
            f"{name} holds {len(documents)} YAML documents; expected one.",
            "Check that it is the file you meant.",
        )
    return documents[0]


def _cause(error: yaml.YAMLError, text: str) -> str:
    # The parser's own words can quote the file, so only its position is used.
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return ": it holds a control character"
    place = f" at line {mark.line + 1:,}, column {mark.column + 1:,}"
    if re.search(r"^<<<<<<< ", text, re.MULTILINE):
        return f"{place}: it holds the markers of a git conflict"
    if "\xa0" in "".join(text.splitlines()[max(mark.line - 1, 0) : mark.line + 1]):
        return f"{place}: it has a no-break space, and YAML needs plain ones"
    if re.search(r"^ *\t", text, re.MULTILINE):
        return f"{place}: YAML is indented with spaces, not tabs"
    return f"{place}: check the indentation, quotes and brackets there"


class _Builder:
    def __init__(self, events: Iterator[yaml.Event], name: object) -> None:
        self.events = events
        self.name = name
        self.anchors: dict[str, Any] = {}
        self.count = 0

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.fault(event, "has an alias that no complete anchor comes before")
            return self.copy(self.anchors[event.anchor], depth)
        if event.tag not in (None, _TEXT_TAG):
            raise self.fault(event, "has a tag, and only plain values are read")
        self.admit(depth + isinstance(event, yaml.CollectionStartEvent))
        if isinstance(event, yaml.MappingStartEvent):
            value: Any = self.mapping(depth + 1)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, depth + 1) for item in self.children()]
        elif event.style or event.tag:
            value = event.value
        elif re.search("(^-|:)\xa0", event.value):
            raise self.fault(event, "has a no-break space where YAML needs a plain one")
        else:
            value = _scalar(event.value)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self.children():
            if not isinstance(key, yaml.ScalarEvent):
                raise self.fault(key, "has a key that is not text")
            if key.value in own:
                raise self.fault(key, "gives the same key twice")
            value = self.value(next(self.events), depth)
            if key.value != "<<" or key.style:
                own[key.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self.fault(key, "merges something that is not a mapping")
                merged.update({k: v for k, v in source.items() if k not in merged})
        return merged | own

    def children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def copy(self, value: Any, depth: int) -> Any:
        self.admit(depth + isinstance(value, dict | list))
        if isinstance(value, dict):
            return {key: self.copy(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [self.copy(item, depth + 1) for item in value]
        if isinstance(value, str):
            self.count += len(value) // 100  # a long text, repeated, is a bomb too
        return value

    def admit(self, depth: int) -> None:
        self.count += 1
        limits.YAML_VALUES.enforce(self.count, self.name)
        limits.NESTING.enforce(depth, self.name)

    def fault(self, event: Any, what: str) -> InputError:
        return InputError(f"Line {event.start_mark.line + 1:,} of {self.name} {what}.", _CORRECT)


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return text if re.match("0[0-9]", text) else int(text)
    return float(text) if _FLOAT.fullmatch(text) else text
