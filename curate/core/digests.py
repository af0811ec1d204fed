"""SHA-256 over bytes and over canonical JSON. A digest is 64 lowercase hex digits."""

import hashlib
import json


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def canonical_json(value: object) -> bytes:
    """JSON in UTF-8, with sorted keys and no white space."""
    text = json.dumps(
        value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
    )
    return text.encode()


def digest_of(kind: str, value: object) -> str:
    """The digest of a JSON value. `kind` keeps digests of different things apart."""
    return sha256(f"curate/{kind}/1\n".encode() + canonical_json(value))


def short(digest: str) -> str:
    """Enough of a digest or commit for people to tell it from others."""
    return digest[:12]
