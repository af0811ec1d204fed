import os
from pathlib import Path

import pytest
from hypothesis import settings

import curate  # noqa: F401  (switches telemetry off before any library loads)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def _no_personal_settings(tmp_path_factory, monkeypatch):
    """No test sees the keys, trust or tokens of the person who runs it."""
    monkeypatch.setenv("CURATE_CONFIG_DIR", str(tmp_path_factory.mktemp("config")))
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    for name in ("CURATE_KEY", "CURATE_TRUST", "CURATE_PASSPHRASE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def real_data():
    """A folder with public rows of the real datasets. They are offensive: never print them."""
    folder = Path(os.environ.get("CURATE_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real rows are absent; CURATE_TEST_DATA names their folder")
    return folder
