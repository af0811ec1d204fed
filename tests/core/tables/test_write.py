import csv
import io

import polars as pl
import pytest

from curate.core.tables.write import csv_bytes


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@A1", " =1", "\t=1", "\uff1d1", "a;=1", "a\t=1", 'a;"=1', "a\n=1"]
)
def test_no_cell_starts_a_formula_whichever_separator_the_spreadsheet_assumes(text, separator):
    data = csv_bytes(pl.DataFrame({"first": ["a"], text: [text]})).decode()
    cells = [cell for row in csv.reader(io.StringIO(data), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@\uff1d"))]
    assert data.count("1") == 2 * text.count("1")


def test_other_cells_are_left_alone():
    frame = pl.DataFrame({"text": ["a-b, c", None], "number": [-0.5, 1], "flag": [True, None]})
    assert csv_bytes(frame) == b'text,number,flag\n"a-b, c",-0.5,true\n,1.0,\n'
