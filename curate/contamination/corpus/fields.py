"""Which values of a record are its text and its ID, as a small graph that readers walk.

A reader starts at `ROOT` and follows an edge for each key. Lists are passed through, so
`messages.content` reaches every message. Keys with no edge lead `NOWHERE`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from curate.core.errors import InputError

DEFAULT_TEXT_FIELDS = ("text", "messages")
DEFAULT_ID_FIELD = "id"

NOWHERE, ROOT, _INSIDE_TEXT = range(3)
OTHER, TEXT, ID = range(3)

# Where a text field holds objects, as chat messages and their parts do, the text is under these.
_CHAT_KEYS = ("content", "text", "value")


@dataclass(frozen=True)
class Fields:
    text: tuple[str, ...]
    id: str
    edges: dict[tuple[int, str], int]
    roles: tuple[int, ...]
    """What a value is that sits at each node."""

    def follow(self, node: int, key: str) -> int:
        return self.edges.get((node, key), NOWHERE)


def compile_fields(text: Sequence[str], id_: str) -> Fields:
    nodes: dict[tuple[str, ...], int] = {(): ROOT}
    roles = [OTHER, OTHER, TEXT]
    edges: dict[tuple[int, str], int] = {}
    for name, role in [*((name, TEXT) for name in text), (id_, ID)]:
        path = tuple(re.sub(r"\[\*?\]|\.\*(?=\.|$)", "", name).split("."))
        if not all(path) or not name.isprintable():
            raise InputError(f"{name!r} is not a field's name.", "Write it as in meta.body.")
        for end in range(1, len(path) + 1):
            if path[:end] not in nodes:
                nodes[path[:end]] = len(roles)
                roles.append(OTHER)
            for start in range(end):  # a key may hold dots itself
                edges[nodes[path[:start]], ".".join(path[start:end])] = nodes[path[:end]]
        if role == ID and any(
            roles[nodes[path[:end]]] == TEXT and set(path[end:]) <= set(_CHAT_KEYS)
            for end in range(len(path) + 1)
        ):
            raise InputError(
                f"The ID field {name} holds text, which hits.jsonl must not.",
                "Name another with --id-field.",
            )
        roles[nodes[path]] = role
    for node, role in enumerate(roles):
        if role == TEXT:
            edges = {(node, key): _INSIDE_TEXT for key in _CHAT_KEYS} | edges
    return Fields(tuple(text), id_, edges, tuple(roles))
