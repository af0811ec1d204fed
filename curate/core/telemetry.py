"""Keeps the libraries from contacting anything that the user did not name."""

import os

_SWITCHES = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
}


def switch_off() -> None:
    """Set the switches. The libraries read them at import, so this runs when `curate` loads."""
    os.environ.update(_SWITCHES)
