"""The README of a sample, which says that it is one."""

from collections.abc import Mapping
from pathlib import Path

import yaml

from curate.core.files import write_bytes


def write_card(folder: Path, title: str, metadata: Mapping[str, object]) -> None:
    header = yaml.safe_dump({"pretty_name": f"SAMPLE shaped like {title}", **metadata})
    notice = (
        f"# SAMPLE: this is not {title}\n\n"
        f"`curate` generated these files. They have the layout, columns and quirks of {title}\n"
        "and none of its content. The sentences are invented and about things; the scores,\n"
        "labels and groups are random. A number measured on them means nothing.\n"
    )
    write_bytes(folder / "README.md", f"---\n{header}---\n\n{notice}".encode())
