import re
from pathlib import Path

from curate.core import limits

MANUAL = Path(__file__).parents[2] / "docs" / "input-files.md"


def test_the_manual_lists_exactly_the_limits():
    listed = re.findall(r"^\| (.+) \| (.+) \| `([A-Z_]+)` \|$", MANUAL.read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(
        (limit.what[0].upper() + limit.what[1:], str(limit), name)
        for name, limit in vars(limits).items()
        if isinstance(limit, limits.Limit)
    )
