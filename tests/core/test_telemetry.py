import os
import subprocess
import sys


def test_importing_curate_overrides_the_environment_before_the_hub_client_reads_it():
    code = "import curate, huggingface_hub.constants as hub; print(hub.HF_HUB_DISABLE_TELEMETRY)"
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "0", "DO_NOT_TRACK": "0"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"True\n"
