"""Frozen, typed records, and the one way to read them from bytes.

A stored record has a `format` field such as `Literal["curate/pin/1"]`. A file of another kind or
a newer version is refused by name before its fields are looked at.
"""

import re
from typing import Annotated, Any, TypeVar

import pydantic
import pydantic_core
from pydantic import StringConstraints

from curate.core.errors import InputError

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
# Names become parts of paths, so none can be `..`, start with a dot or hold a backslash.
NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
Name = Annotated[str, StringConstraints(pattern=rf"^{NAME}$")]
TableName = Annotated[str, StringConstraints(pattern=rf"^{NAME}(/{NAME})?$")]

_FORMAT = re.compile(r"curate/([a-z-]{1,40})/([0-9]{1,6})")
_FIELD = re.compile(r"[\w.?/-]{1,60}")


class Record(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    def to_json(self) -> bytes:
        """Indented JSON, with the fields in their declared order."""
        return self.model_dump_json(indent=2, by_alias=True).encode() + b"\n"


R = TypeVar("R", bound=Record)


def parse_record(model: type[R], data: bytes, name: object, hint: str = "") -> R:
    """Read a record from JSON in UTF-8. `name` says which file this is, for messages."""
    try:
        value = pydantic_core.from_json(data.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        merge = " It holds the markers of a git conflict." if b"\n=======" in data else ""
        raise InputError(f"{name} is not valid JSON: {error}.{merge}", hint or _RESTORE) from None
    return build_record(model, value, name, hint)


def build_record(model: type[R], value: Any, name: object, hint: str = "") -> R:
    """Make a record from parsed JSON or YAML. Errors name fields, never their values."""
    if "format" in model.model_fields:
        found = value.get("format") if isinstance(value, dict) else None
        require_format(found, model.model_fields["format"].default, name)
    try:
        return model.model_validate(value)
    except pydantic.ValidationError as error:
        faults = [
            f"{_path(fault['loc'])}: {fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors(include_input=False)[:5]
        ]
        raise InputError(f"{name} is not valid. {'; '.join(faults)}.", hint or _RESTORE) from None


def require_format(found: object, expected: str, name: object) -> None:
    """Refuse a file whose `format` is not `expected`, saying what it is instead."""
    if found == expected:
        return
    _, kind, version = expected.split("/")
    match = _FORMAT.fullmatch(found) if isinstance(found, str) else None
    if match and match[1] == kind and int(match[2]) > int(version):
        raise InputError(
            f"{name} has the format {found}, which is newer than {expected}.",
            "Upgrade curate to read it.",
        )
    actual = f"has the format {found}" if match else "names no format of curate's"
    raise InputError(
        f"{name} {actual}; expected a {kind.replace('-', ' ')}, with the format {expected}.",
        "Check that it is the file you meant.",
    )


_RESTORE = "Restore it from git, or make it again."


def _path(location: tuple[int | str, ...]) -> str:
    # An unknown key could be anything, text included, so only what looks like a field is shown.
    parts = [str(part) if _FIELD.fullmatch(str(part)) else "..." for part in location]
    return ".".join(parts) or "top level"
