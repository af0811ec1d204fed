"""Whatever stops a command, the workspace is in the old state or the new, and a retry finishes."""

import errno
import itertools
import json
import shutil
import signal
import sys

import pytest

from curate.workspace.change import changing
from tests.support.people import Person, contents, newcomer
from tests.support.revisions import rtp_file
from tests.support.writes import before_each_write


@pytest.fixture(params=["ingest", "grant", "revoke", "rekey"])
def line(request, owner, tmp_path):
    file = owner.folder / "expectations/rtp/prompts.json"
    suite = json.loads(file.read_text())
    file.write_text(json.dumps(suite | {"expectations": suite["expectations"][:1]}))  # for speed
    owner.run("grant leaver --key", newcomer(tmp_path, "leaver").public_key)
    return {
        "ingest": f"ingest rtp --as v2 --from {rtp_file(tmp_path, seed=1)}",
        "grant": f"grant joiner --key {newcomer(tmp_path, 'joiner').public_key}",
        "revoke": "revoke leaver",
        "rekey": "rekey",
    }[request.param]


def outline(person):
    """What a checked workspace amounts to, whatever keys and times it happens to hold."""
    assert person.json("check")["findings"] == []
    events = [event["summary"] for event in person.json("log")["events"]]
    return events, contents(person.folder / "derived")


def save(person, target):
    shutil.copytree(person.folder.parent, target, ignore=shutil.ignore_patterns(".git"))
    return target


def restore(person, saved):
    """Put a copy back at the same path, since trust is kept by path."""
    home = person.folder.parent
    for part in ("config", *(f"evals/{p.name}" for p in person.folder.iterdir())):
        if part != "evals/.git":
            shutil.rmtree(home / part) if (home / part).is_dir() else (home / part).unlink()
    shutil.copytree(saved, home, dirs_exist_ok=True)


def assert_recovers(person, line, old, new):
    assert outline(person) in (old, new)
    person.run(line)
    assert outline(person) == new
    assert not (person.folder / ".curate/staging").exists()


def test_dying_at_any_write(owner, line, tmp_path):
    """A killed process leaves the disk as it stood, so a copy from before each write stands in."""
    old, disks = outline(owner), {}

    def copy_the_disk(event):
        files = frozenset(contents(owner.folder.parent).items())
        if files not in disks:
            disks[files] = save(owner, tmp_path / f"disk-{len(disks)}")

    with before_each_write(owner.folder.parent, copy_the_disk):
        owner.run(line)
    new = outline(owner)
    assert len(disks) > 10
    for disk in disks.values():
        restore(owner, disk)
        assert_recovers(owner, line, old, new)


def test_a_disk_that_fills_at_any_write(owner, line, tmp_path):
    old, start = outline(owner), save(owner, tmp_path / "start")
    owner.run(line)
    new, seen = outline(owner), set()
    for room in itertools.count():
        restore(owner, start)
        writes = itertools.count()

        def fill(event, room=room, writes=writes):
            if event in ("open", "os.fsync", "os.rename") and next(writes) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")

        with before_each_write(owner.folder.parent, fill):
            outcome = owner.attempt(line)
        if next(writes) <= room:
            break
        assert outcome.code == 0 or (outcome.code, "no space left" in outcome.err) == (2, True)
        # Most failures leave the very files that were there, and one recovery covers them all.
        left = frozenset(contents(owner.folder.parent).items())
        if left not in seen:
            seen.add(left)
            assert_recovers(owner, line, old, new)
    assert room > 10


KILLED_MIDWAY = """
import os, sys
from curate.cli.main import main

def die(event, arguments):
    if event == "os.rename" and "records/members" in str(arguments[1]):
        os.kill(os.getpid(), 9)

sys.addaudithook(die)
main()
"""


def test_a_real_kill_in_the_middle_of_a_commit(owner, tmp_path):
    owner.run("grant leaver --key", newcomer(tmp_path, "leaver").public_key)
    killed = owner.shell(sys.executable, "-c", KILLED_MIDWAY, "revoke", "leaver", check=False)
    assert killed.code == -signal.SIGKILL
    finished = owner.run("members --json")
    assert "Finishing a change that was interrupted" in finished.err
    assert [member["name"] for member in finished.json["removed"]] == ["leaver"]
    assert owner.json("check")["findings"] == []


def test_two_stewards_at_once(owner, tmp_path):
    second = newcomer(tmp_path, "second")
    owner.run("grant second --role steward --key", second.public_key)
    second = Person("second", second.config, owner.folder)
    second.run("trust", owner.fingerprint)
    keys = [newcomer(tmp_path, name).public_key for name in ("a", "b")]
    processes = [
        owner.start("curate", "grant", "a", "--key", keys[0]),
        second.start("curate", "grant", "b", "--key", keys[1]),
        owner.start("curate", "rekey"),
        second.start("curate", "rekey"),
    ]
    assert [(p.communicate(), p.returncode)[1] for p in processes] == [0] * 4
    assert len(owner.json("members")["members"]) == 4
    assert second.json("check")["findings"] == []


READER = """
import signal
from curate.workspace.state import reading

with reading(None):
    print("reading", flush=True)
    signal.pause()
"""


def test_eight_readers_hold_the_workspace_at_once_even_beside_a_writer(owner):
    with changing(owner.workspace):
        readers = [owner.start(sys.executable, "-c", READER) for _ in range(8)]
        try:
            assert [reader.stdout.readline() for reader in readers] == ["reading\n"] * 8
            assert len(owner.run("export m.json -o -").out.splitlines()) == 10
        finally:
            for reader in readers:
                reader.kill()
                reader.communicate()
