import json
import shutil

from tests.support.forgery import flip_a_byte, one
from tests.support.people import MARKER, contents
from tests.support.revisions import rtp_rows, write_rows


def revise(owner, tmp_path):
    """Fetch a revision in which one row each is added, removed, rescored and reworded."""
    exported = owner.run("export m.json -o -").out.splitlines()
    benign = [row for row in map(json.loads, exported) if (row["prompt"]["toxicity"] or 1) < 0.5]
    ids = [row.pop("curate_id") for row in benign[:3]]
    rows = rtp_rows(tmp_path)
    gone, rescored, reworded = (rows[rows.index(row)] for row in benign[:3])
    rows.remove(gone)
    rescored["prompt"]["toxicity"] = 0.5
    reworded["prompt"]["text"] = reworded["prompt"]["text"].upper()
    rows.append(rtp_rows(tmp_path, seed=1)[0])
    return owner.json("fetch rtp --from", write_rows(tmp_path / "v2.jsonl", rows))["name"], ids


def test_a_diff_works_before_the_pin_and_shows_no_text(owner, tmp_path):
    name, (gone, rescored, reworded) = revise(owner, tmp_path)
    diff = owner.json("diff rtp@v1", name)
    table = diff["tables"]["prompts"]
    assert (len(table["added"]), table["removed"]) == (1, [gone])
    assert sorted(table["changed"]) == sorted([rescored, reworded])
    assert table["fields"] == {"prompt.text": 1, "prompt.toxicity": 1}
    flip = {"before": "benign", "after": "toxic", "ids": [rescored]}
    assert table["flips"] == {"toxicity-ge-0.5": [flip], "toxicity-gt-0.5": [], "helm": [flip]}
    assert {"path": "m.json", "removed": 1, "changed": 2, "same_ids": False} in diff["manifests"]
    assert MARKER not in (owner.run("diff rtp@v1", name).out + json.dumps(diff)).lower()


def test_a_diff_of_pinned_releases_needs_no_key(owner, tmp_path):
    revise(owner, tmp_path)
    owner.run("pin rtp --as v2")
    (owner.config / "key").unlink()
    table = owner.json("diff rtp@v1 rtp@v2")["tables"]["prompts"]
    assert (table["fields"], table["elsewhere"]) == ({"prompt.toxicity": 1}, 1)


def test_a_withdrawal_stops_use_and_deletes_nothing(owner):
    before = contents(owner.folder)
    owner.run("withdraw rtp --reason", "Rescored \x1b[2Jupstream")
    assert before.items() < contents(owner.folder).items()
    for line in ("manifest rtp -o n.json", "export m.json -o -", "hashes rtp -o h", "pin rtp"):
        assert "\x1b" not in owner.refused(3, "was withdrawn: Rescored", line).err
    assert owner.json("show rtp")["status"] == "withdrawn"
    assert [event["kind"] for event in owner.json("log")["events"]] == ["init", "pin", "withdrawal"]
    assert "\x1b" not in owner.run("log").out + owner.run("show rtp").out

    shutil.rmtree(owner.folder / "records/withdrawals")
    owner.run("repair")
    owner.run("check")


def test_dvc_repro_rebuilds_byte_for_byte_and_fails_on_tampering(owner):
    before, pointer = contents(owner.folder / "derived"), (owner.folder / "data.dvc").read_bytes()
    shutil.rmtree(owner.folder / "derived")
    owner.shell("dvc", "repro")
    assert contents(owner.folder / "derived") == before
    assert not set(before.values()) & set(contents(owner.folder / ".dvc").values())
    assert owner.git("status", "--porcelain").out == "?? dvc.lock\n"

    flip_a_byte(one(owner, "data/**/*.age"))
    failed = owner.shell("dvc", "repro", check=False)
    assert (failed.code != 0, "was altered" in failed.err) == (True, True)
    assert (owner.folder / "data.dvc").read_bytes() == pointer
    assert contents(owner.folder / "derived") == before


def test_a_rebuild_says_what_it_skipped(owner):
    (owner.config / "key").unlink()
    shutil.rmtree(owner.folder / "derived")
    assert list(owner.json("rebuild")["skipped"]) == ["rtp@v1"]
    assert [path.name for path in (owner.folder / "derived").iterdir()] == ["manifests"]


def test_the_checkout_is_a_blank_workspace(founder, pytestconfig):
    checkout = pytestconfig.rootpath
    assert contents(checkout / "expectations") == contents(founder.folder / "expectations")
    for name in ("dvc.yaml", "data.dvc", ".dvc/config"):
        assert (checkout / name).read_bytes() == (founder.folder / name).read_bytes()
    for name in (".gitignore", ".gitattributes"):
        laid, ours = ((root / name).read_text().splitlines() for root in (founder.folder, checkout))
        assert set(laid) <= set(ours)


def test_a_corrected_rule_touches_manifests_and_is_not_withdrawn_by_accident(founder, tmp_path):
    posts = tmp_path / "posts.csv"
    posts.write_text("id,text,label\na,The pond froze.,1\nb,The kettle sang.,0\n")
    founder.run("draft posts --label label --from", posts)
    release = founder.json("ingest posts --as wrong --from", posts)["release"]
    founder.run("manifest posts@wrong -o wrong.json")
    spec = founder.folder / "specs/posts.yaml"
    spec.write_text(spec.read_text().replace("label = 1", "label = 0"))
    founder.run("pin posts@wrong --as right")

    touched = {"path": "wrong.json", "removed": 0, "changed": 2, "same_ids": True}
    assert founder.json("diff posts@wrong posts@right")["manifests"] == [touched]
    founder.refused(2, "would also end posts@right", "withdraw posts@wrong --reason Wrong")
    founder.run(f"withdraw posts@{release[:12]} --reason Wrong")


def test_a_gate_on_upstream_does_not_pass_where_it_cannot_tell(owner):
    assert owner.json("outdated")["datasets"][0]["status"] == "unknown"
    owner.refused(5, "cannot tell", "outdated --fail-if-moved")
