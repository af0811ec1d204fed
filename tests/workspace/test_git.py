"""Where git fails, or is used to undo something."""

import pytest

from tests.support.people import newcomer


@pytest.mark.parametrize("obstacle", ["index.lock", "hooks/pre-commit"])
def test_a_retry_commits_what_git_failed_to(owner, tmp_path, obstacle):
    owner.run("grant leaver --commit --key", newcomer(tmp_path, "leaver").public_key)
    (owner.folder / "notes.txt").touch()
    file = owner.folder / ".git" / obstacle
    file.parent.mkdir(exist_ok=True)
    file.write_text("#!/bin/sh\nexit 1\n")
    file.chmod(0o755)
    failed = owner.attempt("revoke leaver --commit")
    assert (failed.code, "made, but not committed" in failed.err) == (2, True)

    file.unlink()
    assert owner.json("revoke leaver --commit")["committed"]
    assert owner.git("status", "--porcelain").out == "?? notes.txt\n"
    assert not owner.json("revoke leaver --commit")["committed"]


def test_a_commit_names_the_spec_and_suite_that_it_leaves_out(owner, tmp_path):
    (tmp_path / "posts.csv").write_text("id,text\na,The pond froze.\nb,The kettle sang.\n")
    owner.run("draft posts --from", tmp_path / "posts.csv")
    ingested = owner.run("ingest posts --commit --from", tmp_path / "posts.csv")
    assert "changes in expectations/, specs/ too" in ingested.err


def test_a_grant_that_was_undone_with_git_can_be_put_back_and_revoked(owner, tmp_path):
    owner.run("grant mistake --key", newcomer(tmp_path, "mistake").public_key)
    owner.git("checkout", ".")
    owner.git("clean", "-fd", "records")
    owner.run("repair")
    owner.refused(3, "repair --members", "revoke mistake")
    owner.run("repair --members")
    owner.run("revoke mistake")
    assert owner.json("check")["findings"] == []
