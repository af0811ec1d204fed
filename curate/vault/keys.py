"""A person's OpenSSH Ed25519 key, which both signs and decrypts.

A public key is always the two words `ssh-ed25519 AAAA...`, with no comment, so that keys compare
as strings.
"""

import getpass
import os
import shlex
import stat
import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as ser
from cryptography.hazmat.primitives.asymmetric import ed25519
from pydantic import StringConstraints

from curate.core import files, limits
from curate.core.errors import AccessError, InputError
from curate.core.text import read_text

PublicKey = Annotated[
    str, StringConstraints(pattern=r"^ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-P][A-Za-z0-9+/]{42}$")
]

_MAKE_ONE = "Make one with `curate keygen PATH` or `ssh-keygen -t ed25519`."


@dataclass(frozen=True)
class PrivateKey:
    _key: ed25519.Ed25519PrivateKey = field(
        default_factory=ed25519.Ed25519PrivateKey.generate, repr=False
    )

    @cached_property
    def public(self) -> PublicKey:
        return _as_text(self._key.public_key())

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)

    def openssh(self, passphrase: str | None = None) -> bytes:
        lock = (
            ser.BestAvailableEncryption(passphrase.encode()) if passphrase else ser.NoEncryption()
        )
        return self._key.private_bytes(ser.Encoding.PEM, ser.PrivateFormat.OpenSSH, lock)


def is_signed_by(key: PublicKey, signature: bytes, message: bytes) -> bool:
    public = ser.load_ssh_public_key(key.encode())
    assert isinstance(public, ed25519.Ed25519PublicKey)
    try:
        public.verify(signature, message)
    except InvalidSignature:
        return False
    return True


def write_key_pair(path: Path, passphrase: str | None = None) -> PrivateKey:
    """Make a key in `path` and `path.pub`. Neither may exist."""
    public_path = public_key_path(path)
    for existing in (path, public_path):
        if existing.exists():
            raise InputError(
                f"{existing} exists, and a key is never overwritten.", "Give another path."
            )
    key = PrivateKey()
    files.write_bytes(path, key.openssh(passphrase), private=True)
    files.write_bytes(public_path, f"{key.public}\n".encode())
    return key


def public_key_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.pub")


def read_private_key(path: Path) -> PrivateKey:
    if not path.exists():
        raise AccessError(
            f"There is no key at {path}.",
            "Set CURATE_KEY to your private key. If you have none, make one with "
            f"`curate keygen {shlex.quote(str(path))}` and send the .pub file to a steward.",
        )
    data = read_text(path).encode()
    if b"OPENSSH PRIVATE KEY" not in data:
        kind = "a public key" if data.lstrip().startswith(b"ssh-") else "no OpenSSH private key"
        raise InputError(f"{path} is {kind}.", f"Set CURATE_KEY to a private key. {_MAKE_ONE}")
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & 0o077:
        raise AccessError(
            f"Others can get at the key {path}: its permissions are {mode:04o}.",
            f"Run `chmod 600 {shlex.quote(str(path))}`.",
        )
    try:
        key = ser.load_ssh_private_key(data, None)
    except TypeError:  # how `cryptography` says that the key has a passphrase
        key = _unlock(data, path)
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(f"{path} is damaged, or of a kind not supported.", _MAKE_ONE) from None
    if not isinstance(key, ed25519.Ed25519PrivateKey):
        raise InputError(f"{path} is not an Ed25519 key.", _MAKE_ONE)
    return PrivateKey(key)


def read_public_key(path: files.StrPath) -> PublicKey:
    text = read_text(path, limits.DOCUMENT_SIZE)
    if "PRIVATE KEY" in text:
        raise InputError(f"{path} is a private key.", "Give the .pub file that lies beside it.")
    if text.count("ssh-ed25519") > 1:
        raise InputError(f"{path} holds several keys.", "Give a file with one person's key.")
    _, found, rest = text.partition("ssh-ed25519")
    if not found:
        raise InputError(f"{path} holds no Ed25519 public key (`ssh-ed25519 ...`).", _MAKE_ONE)
    body = "".join(rest.split())[:68]  # mail programs wrap the line; a comment may follow
    try:
        key = ser.load_ssh_public_key(f"ssh-ed25519 {body}".encode())
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(f"The key in {path} is damaged.", "Ask for the .pub file again.") from None
    assert isinstance(key, ed25519.Ed25519PublicKey)
    return _as_text(key)


def ask_passphrase(prompt: str) -> str:
    """From CURATE_PASSPHRASE, or else from the terminal."""
    if passphrase := os.environ.get("CURATE_PASSPHRASE"):
        return passphrase
    if not sys.stdin.isatty():
        raise AccessError(
            "The key's passphrase is needed, and there is no terminal to ask on.",
            "Set CURATE_PASSPHRASE.",
        )
    return getpass.getpass(prompt)


def _unlock(data: bytes, path: Path) -> ser.SSHPrivateKeyTypes:
    passphrase = ask_passphrase(f"Passphrase for {path}: ")
    try:
        return ser.load_ssh_private_key(data, passphrase.encode())
    except (TypeError, ValueError, UnsupportedAlgorithm):
        raise AccessError(f"That passphrase does not open {path}.", "Try again.") from None


def _as_text(key: ed25519.Ed25519PublicKey) -> PublicKey:
    return key.public_bytes(ser.Encoding.OpenSSH, ser.PublicFormat.OpenSSH).decode()
