"""Installs curate as a stranger would, and runs the demo as they might."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

UV = Path(sys.executable).with_name("uv")
NOBODY = 65534


@pytest.fixture
def place():
    """A folder that another user can enter, unlike pytest's own."""
    folder = Path(tempfile.mkdtemp(prefix="curate é "))
    folder.chmod(0o755)
    yield folder
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    shutil.rmtree(folder)


def interpreter(place):
    """Under root, a copy of this Python, since another user may not reach where it lies."""
    if os.geteuid() != 0:
        return sys.executable
    prefix = Path(sys.base_prefix)
    if all(folder.stat().st_mode & 0o001 for folder in (prefix, *prefix.parents)):
        return sys.executable
    unneeded = shutil.ignore_patterns("site-packages", "test", "*.a")
    shutil.copytree(prefix, place / "python", symlinks=True, ignore=unneeded)
    return place / "python/bin" / f"python{sys.version_info.major}.{sys.version_info.minor}"


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_a_clean_read_only_install_runs_the_demo_without_root_or_a_git_identity(
    route, place, pytestconfig
):
    checkout, environment, home = pytestconfig.rootpath, place / "environment", place / "home"
    subprocess.run([interpreter(place), "-m", "venv", environment], check=True)
    if route == "wheel":
        subprocess.run([UV, "build", "--quiet", "--wheel", "-o", place, checkout], check=True)
        install = [UV, "pip", "install", "--link-mode=copy", "--python", environment]
        install += place.glob("*.whl")
    else:
        install = [environment / "bin/python", "-m", "pip", "install", f"git+{checkout.as_uri()}"]
    subprocess.run([*install, "--quiet"], check=True, cwd=place)
    subprocess.run(["chmod", "-R", "a+rX,a-w", environment], check=True)

    home.mkdir()
    user = {}
    if os.geteuid() == 0:
        os.chown(home, NOBODY, NOBODY)
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    variables = {
        "HOME": str(home),
        "PATH": os.defpath,
        "LD_LIBRARY_PATH": str(place / "python/lib"),
    }
    demo = subprocess.run(
        [environment / "bin/curate", "demo"],
        cwd=home,
        env=variables,
        capture_output=True,
        text=True,
        **user,
    )
    assert demo.returncode == 0, demo.stderr
    assert "Verified receipt.zip" in demo.stdout
