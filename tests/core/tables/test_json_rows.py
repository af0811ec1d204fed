import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from curate.core.tables.read import read_sheet
from tests.support.saving import as_jsonl, as_parquet

MANY = 3000
GOOD = b'{"id": "a", "prompt": {"score": 0.5}, "scores": [1]}\n'


def with_line(line):
    """The line is number 2,002, which no first sample holds."""
    return read_sheet(GOOD * 2001 + line + b"\n" + GOOD * 998, "a.jsonl")


NUMBERS = st.none() | st.floats(allow_nan=False, allow_infinity=False) | st.integers(-999, 999)
GENERATIONS = st.lists(st.none() | st.fixed_dictionaries({"text": st.text(), "score": NUMBERS}))
OPTIONAL = {"text": st.text(), "score": NUMBERS, "flag": st.booleans(), "é/\\": GENERATIONS}


@settings(max_examples=40)
@given(
    st.lists(st.fixed_dictionaries({"id": st.text()}, optional=OPTIONAL), min_size=1), st.booleans()
)
def test_values_come_through_exactly(objects, escaped):
    sheet = read_sheet(as_jsonl(objects, ensure_ascii=escaped), "a.jsonl")
    keys = {key for row in objects for key in row}
    assert sheet.frame.to_dicts() == [{key: row.get(key) for key in keys} for row in objects]
    assert not sheet.broken


@pytest.mark.parametrize("save", [as_jsonl, as_parquet])
def test_objects_are_flattened_and_lists_are_kept(save):
    rows = [{"a": {"b": {"c": 1}, "d": [0.5, None]}, "e": [{"f": 1}]}, {"a": None, "e": []}]
    assert read_sheet(save(rows), "a").frame.to_dicts() == [
        {"a.b.c": 1, "a.d": [0.5, None], "e": [{"f": 1}]},
        {"a.b.c": None, "a.d": None, "e": []},
    ]


@pytest.mark.parametrize("early", [None, 0])
def test_a_column_may_show_its_type_late(early):
    rows = [{"id": "a", "score": early}] * MANY
    rows.insert(2001, {"score": 0.25, "late": True, "id": "b"})
    frame = read_sheet(as_jsonl(rows), "a.jsonl").frame
    assert frame.row(2001, named=True) == {"id": "b", "score": 0.25, "late": True}
    assert frame.row(0) == ("a", early, None)


def test_a_known_key_in_a_new_place_is_not_passed_over():
    assert with_line(b'{"score": 1}').frame["score"].drop_nulls().to_list() == [1]


@pytest.mark.parametrize("cell", [b'"high"', b'"n/a"', b"true", b"Infinity", b'"\\u00e9"'])
def test_one_wrong_cell_is_located(cell):
    sheet = with_line(b'{"prompt": {"score": %b}}' % cell)
    values, wrong = sheet.typed("prompt.score", "number")
    assert sheet.lines.filter(wrong).to_list() == [2002]
    assert values.drop_nulls().to_list() == [0.5] * (MANY - 1)


def test_nan_is_missing():
    sheet = with_line(b'{"id": NaN, "prompt": {"score": NaN}}')
    assert (sheet.frame.row(2001), sheet.broken) == ((None, None, None), ())


def test_a_long_integer_keeps_its_digits():
    sheet = read_sheet(b'{"n": 1}\n{"n": 9223372036854775807}\n{"n": 1%b}' % (b"0" * 50), "a")
    values, wrong = sheet.typed("n", "integer")
    assert (values.to_list(), wrong.to_list()) == ([1, 2**63 - 1, None], [False, False, True])


@pytest.mark.parametrize(
    "line",
    [
        b'{"id": "cut',
        b'{"id": "a" "scores": [1]}',
        b'{"id": "a",}',
        b'{"id": "a"}{"id": "b"}',
        b'{"id": "half \\ud83d a pair"}',
        b'{"id": "half \\ude00 a pair"}',
        b'{"prompt": {"score": 1e999}}',
        b'{"id": {"text": "an object"}}',
        b'{"prompt": "text"}',
        b'{"prompt": {"score": [1]}}',
        b'{"scores": 1}',
        b'{"scores": [{"a": 1}]}',
        b"null",
        b"[1]",
        b"words",
    ],
)
def test_a_line_that_is_no_row_is_broken_and_spoils_no_other(line):
    sheet = with_line(line)
    assert sheet.broken == (2002,)
    assert sheet.frame.rows() == [("a", 0.5, [1])] * (MANY - 1)
    assert sheet.lines[2000:2002].to_list() == [2001, 2003]


def test_the_odd_line_is_the_broken_one_even_if_it_comes_first():
    assert read_sheet(b'\n{"prompt": "text"}\n' + GOOD * 2, "a.jsonl").broken == (2,)
