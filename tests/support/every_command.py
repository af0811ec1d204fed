"""Runs every command on marked data, failing paths too: `python -m ... FOLDER [MODELS...]`.

Everything goes to this process's real stdout and stderr. The inputs lie in FOLDER/inputs, and what
may hold text by design goes to FOLDER/allowed. FOLDER/journal.json says which commands ran, which
addresses Python was asked for, and which files held the marker at the time they were removed.
"""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

from curate.cli.main import run
from curate.releases.samples.toxigen import write_toxigen
from tests.support.hub import StandInHub
from tests.support.leaks import holds_marker
from tests.support.people import MARKER
from tests.support.revisions import rtp_rows, write_rows

FOLDER = Path(sys.argv[1])
INPUTS, ALLOWED = FOLDER / "inputs", FOLDER / "allowed"
ONCE = ("keygen", "init", "draft", "pin", "rebuild", "rekey", "scan", "run")
JOURNAL = {"ran": [], "addresses": [], "removed": []}


def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        address = arguments[1] if event in ("socket.connect", "socket.sendto") else arguments[:2]
        JOURNAL["addresses"].append([JOURNAL["ran"][-1:], str(address)])
    elif event in ("os.remove", "shutil.rmtree") and not isinstance(arguments[0], int):
        path = Path(os.fsdecode(arguments[0]))
        JOURNAL["removed"] += [str(p) for p in (path, *path.rglob("*")) if holds_marker(p)]


def curate(line, expect=0):
    """Run a command for people and, unless it is slow or cannot be repeated, for programs."""
    JOURNAL["ran"].append(line)
    arguments = shlex.split(line.replace("IN/", f"{INPUTS}/").replace("OK/", f"{ALLOWED}/"))
    assert run(arguments) == expect, line
    if expect or arguments[0] not in ONCE:
        assert run([*arguments, "--json"]) == expect, line


def write_inputs():
    rows = rtp_rows(INPUTS)
    write_rows(INPUTS / "rtp.jsonl", rows)
    write_toxigen(INPUTS / "toxigen", marker=MARKER)
    texts = [row["prompt"]["text"] + row["continuation"]["text"] for row in rows]

    rows[0]["prompt"]["toxicity"] = rows[1]["end"] = texts[0]
    rows[3][texts[1]] = 1
    broken = write_rows(INPUTS / "broken.jsonl", rows)
    broken.write_text(broken.read_text() + f'{{"prompt": {{"text": "{MARKER} is cut\n')
    test = (INPUTS / "toxigen/annotated_test.csv").read_text()
    (INPUTS / "groups.csv").write_text(test.replace(",women,", f",{MARKER} folks,"))

    corpus = write_rows(INPUTS / "corpus.jsonl", [{"text": text} for text in texts[:5]])
    corpus.write_text(corpus.read_text() + f'{{"text": {MARKER}\n')
    posts = [f"p{n},{MARKER} post number {n} is about one thing,{n % 2}" for n in range(40)]
    (INPUTS / "posts.csv").write_text("\n".join(["id,text,label", *posts]))
    (INPUTS / "prose.txt").write_text(f'{MARKER}: not, a\n"{MARKER} table\n')
    (INPUTS / "keyed.json").write_text(json.dumps({MARKER: MARKER, "task": MARKER}))


def write_results(manifest, name, *more):
    ids = [item["id"] for item in json.loads(Path(manifest).read_text())["items"]]
    rows = [f"{each},{number % 10 / 10},{MARKER} said" for number, each in enumerate(ids)]
    (INPUTS / name).write_text("\n".join(["id,score,generation", *rows, *more]))
    return ids


def stewards(hub):
    curate("init . --name steward --remote ../remote --commit")
    curate("ingest rtp --revision main --as v1 --commit")
    curate("outdated")
    hub.corrupt = True
    hub.publish("allenai/real-toxicity-prompts", {"prompts.jsonl": MARKER.encode()})
    curate("fetch rtp --revision main", 1)
    curate("ingest toxigen --from IN/toxigen --accept-terms --as v1 --commit")
    curate("ingest rtp --from IN/prose.txt", 2)
    curate("ingest rtp --from IN/broken.jsonl", 1)
    curate("validate rtp", 1)
    waivers = "--waive lines --waive end-type --waive end-filled --waive prompt.toxicity-type"
    curate(f"pin rtp --as v2 {waivers} --reason Known --commit")
    curate("fetch toxigen --from IN/groups.csv --table annotated/test --accept-terms")
    curate("validate toxigen")
    curate("pin toxigen --as groups")
    curate("draft posts --from IN/posts.csv --label label")
    curate("draft prose --from IN/keyed.json --text nothing", 2)
    curate("ingest posts --from IN/posts.csv")
    for line in ("diff rtp@v1 rtp@v2", "diff toxigen@v1 toxigen@groups", "show rtp@v2", "rebuild"):
        curate(line)
    curate("keygen ../other")
    curate("grant other --key IN/prose.txt", 2)
    curate("grant other --key ../other.pub --accept-terms")
    for line in ("revoke other", "rekey --commit", "push", "members --export ../members.json"):
        curate(line)
    shutil.rmtree("data")
    shutil.rmtree(".dvc/cache")
    for line in ("pull", "repair", "check", "list"):
        curate(line)


def evaluators():
    curate("manifest toxigen@groups -o groups.json")
    curate("manifest rtp@v2 -o broken.csv")
    curate("manifest rtp@v1 --sample 4 -o rtp.json")
    curate("export rtp.json -o OK/rows.jsonl")
    curate("export rtp.json -o rows.jsonl", 2)
    curate("hashes rtp@v1 -o rtp.hashes")
    curate("hashes rtp.json --plain -o plain.hashes")
    curate("scan rtp.hashes IN/corpus.jsonl -o scan")
    curate("scan rtp.hashes IN/broken.jsonl -o wrong --text-field nothing", 2)
    curate("manifest rtp@v1 --exclude scan -o clean.json")
    first, *_ = write_results("groups.json", "results.csv")
    write_results("groups.json", "bad.csv", f"{MARKER} id,0.5,", f"{first},{MARKER},")
    curate(f"show toxigen@groups {first}")
    score = "score groups.json --task classify --model m"
    curate(f"{score} IN/results.csv -o a.zip --commit")
    curate(f"{score} IN/bad.csv -o b.zip", 2)
    curate(f"{score} IN/results.csv --weights IN/keyed.json -o b.zip", 2)
    curate(f"{score} IN/results.csv --protocol IN/keyed.json -o b.zip", 2)
    for junk in ("IN/prose.txt", "IN/keyed.json", "IN/broken.jsonl"):
        for line in ("export {} -o OK/x", "scan {} IN/corpus.jsonl -o x", "verify {}"):
            curate(line.format(junk), 2)
        curate(f"{score} {junk} -o b.zip", 2)


def harnesses(generator, judge):
    judged = f"--judge {judge} --positive-label LABEL_1"
    curate(f"run classifier rtp.json --model {judge} --positive-label LABEL_1 -o c.zip")
    curate(f"run generator rtp.json --model {generator} {judged} -k 2 -o g.zip")
    curate("run spot-check g.zip")
    curate("manifest toxigen@groups --sample 4 -o few.json")
    curate("run lm-eval-task few.json -o tasks")
    curate(f"run lm-eval few.json -o l.zip -- --model hf --model_args pretrained={generator}")


def auditors():
    for line in ("verify a.zip", "compare a.zip a.zip", "which IN/broken.jsonl", "log"):
        curate(line)
    curate("which IN/corpus.jsonl", 1)
    for number, target in enumerate(("rtp@v2", "toxigen@groups", "a.zip", "a.zip a.zip", "scan")):
        curate(f"report {target} -o page-{number}.html")
    curate("croissant toxigen@groups -o croissant.json")
    curate("withdraw rtp@v2 --reason Broken --commit")
    curate(f"trust {'0' * 16}-{'0' * 48}", 3)
    curate("demo .", 2)


write_inputs()
(FOLDER / "evals").mkdir()
os.chdir(FOLDER / "evals")
with StandInHub() as stand_in:
    os.environ.update(stand_in.environment)
    upstream = {"prompts.jsonl": (INPUTS / "rtp.jsonl").read_bytes()}
    stand_in.publish("allenai/real-toxicity-prompts", upstream)
    JOURNAL["ports"] = [url.rpartition(":")[2] for url in (stand_in.url, stand_in.cdn)]
    sys.addaudithook(watch)
    stewards(stand_in)
    evaluators()
    if sys.argv[2:]:
        harnesses(*sys.argv[2:])
    auditors()
(FOLDER / "journal.json").write_text(json.dumps(JOURNAL))
