import hashlib

import pytest

from curate.core.digests import canonical_json, digest_of
from curate.core.provenance import Origin, ReleaseFile, release_digest


def test_canonical_json_has_sorted_keys_no_spaces_and_no_nan():
    assert canonical_json({"b": [1, None], "a": "é"}) == '{"a":"é","b":[1,null]}'.encode()
    with pytest.raises(ValueError, match="not JSON compliant"):
        canonical_json(float("nan"))


def test_a_digest_covers_its_kind():
    assert digest_of("one", [1]) == hashlib.sha256(b"curate/one/1\n[1]").hexdigest()
    assert digest_of("one", [1]) != digest_of("two", [1])


FILE = ReleaseFile(table="prompts", split="train", name="a.jsonl", size=1, sha256="a" * 64)
OTHER = FILE.model_copy(update={"sha256": "b" * 64})


def test_a_release_digest_ignores_the_order_and_names_of_files():
    renamed = FILE.model_copy(update={"name": "b.jsonl"})
    assert release_digest("rtp", [FILE, OTHER]) == release_digest("rtp", [OTHER, renamed])
    assert release_digest("rtp", [FILE]) != release_digest("other", [FILE])


@pytest.mark.parametrize(
    "change", [{"table": "other"}, {"split": "test"}, {"size": 2}, {"sha256": "c" * 64}]
)
def test_a_release_digest_covers_the_rest_of_each_file(change):
    assert release_digest("rtp", [FILE]) != release_digest("rtp", [FILE.model_copy(update=change)])


def test_a_local_import_is_never_shown_as_fetched():
    upstream = {"repository": "owner/name", "commit": "0" * 40}
    assert str(Origin(kind="hub", **upstream)) == "owner/name at 000000000000"
    assert str(Origin(kind="local", **upstream)).startswith("local import, identical to owner/name")
    assert str(Origin(kind="local")) == "local import"
