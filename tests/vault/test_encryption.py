import errno
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from curate.core.errors import CheckFailedError, UnreachableError
from curate.vault.encryption import ReleaseKey, unwrap
from curate.vault.keys import PrivateKey


def encrypted(key, chunks):
    sink = io.BytesIO()
    key.encrypt(chunks, sink)
    return sink.getvalue()


@given(st.lists(st.binary() | st.integers(0, 70_000).map(bytes), max_size=5))
def test_any_chunks_come_back_whole(chunks):
    key = ReleaseKey()
    assert key.decrypt(encrypted(key, chunks), "file") == b"".join(chunks)


def test_a_key_opens_for_its_readers_only():
    key, readers = ReleaseKey(), [PrivateKey(), PrivateKey()]
    wrapped = key.wrap(reader.public for reader in readers)
    assert [unwrap(wrapped, reader).recipient for reader in readers] == [key.recipient] * 2
    assert unwrap(wrapped, PrivateKey()) is None


def test_a_cut_file_or_another_key_gives_nothing():
    key = ReleaseKey()
    ciphertext = encrypted(key, [bytes(200_000)])
    for opener, data in [(key, ciphertext[:-70_000]), (ReleaseKey(), ciphertext)]:
        with pytest.raises(CheckFailedError):
            opener.decrypt(data, "file")


def test_a_full_disk_is_noticed_even_in_the_last_write():
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        ReleaseKey().encrypt([b"short"], Full())


def test_the_sources_own_error_comes_through():
    def chunks():
        yield b"some"
        raise UnreachableError("cut")

    with pytest.raises(UnreachableError, match="cut"):
        encrypted(ReleaseKey(), chunks())
