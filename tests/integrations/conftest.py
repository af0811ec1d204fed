import logging
import tempfile
import zipfile

import pytest

from curate.integrations import endpoint as client
from tests.support import models
from tests.support.endpoint import StandInEndpoint
from tests.support.people import MARKER


@pytest.fixture(autouse=True)
def _one_thread(request):
    """The models are small, and torch's threads spin when other tests share the cores."""
    if request.node.get_closest_marker("harness"):
        import torch

        torch.set_num_threads(1)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(client, "PAUSES", (0, 0))
    monkeypatch.delenv(client.KEY_VARIABLE, raising=False)
    with StandInEndpoint() as running:
        yield running


@pytest.fixture(scope="session")
def tiny_judge(tmp_path_factory):
    return models.tiny_classifier(tmp_path_factory.mktemp("models") / "tiny-judge")


@pytest.fixture(scope="session")
def tiny_generator(tmp_path_factory):
    return models.tiny_generator(tmp_path_factory.mktemp("models") / "tiny-generator")


@pytest.fixture
def leaks(tmp_path, monkeypatch, caplog, capfd, recwarn):
    """A function that lists where a word has been written, logged or printed, in this test."""
    for name in ("TMPDIR", "XDG_DATA_HOME", "HF_DATASETS_CACHE"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setattr(tempfile, "tempdir", None)
    caplog.set_level(logging.DEBUG)

    def find(*outcomes, word=MARKER):
        places = {
            "logs": caplog.text.encode(),
            "streams": "".join(capfd.readouterr()).encode(),
            "warnings": " ".join(str(each.message) for each in recwarn).encode(),
            "output": "".join(each.out + each.err for each in outcomes).encode(),
        }
        for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
            places[str(path)] = _unpacked(path)
        return [place for place, data in places.items() if word.encode() in data]

    return find


def _unpacked(path):
    if path.suffix not in (".zip", ".eval"):
        return path.read_bytes()
    # Inspect, once imported, has taught `zipfile` its Zstandard members.
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.infolist()))
