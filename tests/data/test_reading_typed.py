"""Spreadsheets, Parquet, data frames, and the rows that a run stores."""

from datetime import date, datetime
from decimal import Decimal
from math import inf, nan

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesfit.data.read import ReadOptions, read_table, table_from_columns
from bayesfit.data.store import write_rows
from bayesfit.data.table import Column, Table
from bayesfit.errors import InputError
from data.helpers import parquet, read_rows, workbook

VALUES = {
    "x": [1.234, None, 7.0],
    "n": [1, 2, None],
    "ok": [True, False, None],
    "g": [" a", "NA", None],
    "id": ["007", "7", "9007199254740993"],
    "day": [date(1970, 1, 2), None, date(1969, 12, 31)],
    "time": [datetime(1970, 1, 2, 12), datetime(1970, 1, 3), None],
}
SOURCES = {
    "xlsx": lambda: read_table(workbook(a=[list(VALUES), *zip(*VALUES.values(), strict=True)]), "d"),
    "parquet": lambda: read_table(parquet(pa.table(VALUES)), "d"),
    "lists": lambda: table_from_columns(VALUES),
    "frame": lambda: table_from_columns(pd.DataFrame(VALUES)),
    "nullable frame": lambda: table_from_columns(pd.DataFrame(VALUES).convert_dtypes()),
    "frame as parquet": lambda: read_table(pd.DataFrame(VALUES, [5, 2, 9]).astype({"g": "category"}).to_parquet(), "d"),
}


@pytest.mark.parametrize("source", SOURCES)
def test_typed_sources_agree(source):
    table = SOURCES[source]()
    assert {name: column.texts().tolist() for name, column in table.columns.items()} == {
        "x": ["1.234", "", "7"],
        "n": ["1", "2", ""],
        "ok": ["TRUE", "FALSE", ""],
        "g": ["a", "NA", ""],
        "id": ["007", "7", "9007199254740993"],
        "day": ["1970-01-02", "", "1969-12-31"],
        "time": ["1970-01-02T12:00:00", "1970-01-03", ""],
    }
    np.testing.assert_equal([table.numbers("day"), table.numbers("time")], [[1, nan, -1], [1.5, 2, nan]])
    assert [name for name, column in table.columns.items() if column.codes is None] == ["x", "n"]
    assert [name for name, column in table.columns.items() if column.numbers is None] == ["ok", "g"]
    assert table.lines.tolist() == ([2, 3, 4] if source == "xlsx" else [1, 2, 3])


def test_a_sheet_with_a_title_a_margin_and_numbers_typed_as_text():
    rows = [[], [None, "Survey"], [], [None, "x", "y"], [None, 1.234, 1], [], [None, "2,5", "n/a"]]
    table = read_table(workbook(a=rows), "d.xlsx")
    assert list(table.columns) == ["x", "y"]
    assert table.numbers("x").tolist() == [1.234, 2.5]
    with pytest.raises(InputError, match=r'"n/a".* line 7 of d\.xlsx'):
        table.numbers("y")


@pytest.mark.parametrize(
    ("sheet", "outcome"),
    [("b", 2), (2, 1), (2024, 3), (None, "3 sheets hold data"), ("B", 'Did you mean "b"'), (0, "from 1")],
)
def test_choosing_a_sheet(sheet, outcome):
    content = workbook(a=[["x"], [1]], b=[["x"], [2]], **{"2024": [["x"], [3]]})
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            read_table(content, "d", ReadOptions(sheet=sheet))
    else:
        assert read_table(content, "d", ReadOptions(sheet=sheet)).numbers("x").tolist() == [outcome]


def test_an_accent_is_the_same_in_either_form():
    assert table_from_columns({"e\u0301": ["e\u0301", "\u00e9"]}).column("\u00e9").labels == ("\u00e9",)


def test_other_parquet_types():
    columns = {
        "nested": [{"a": 1, "b": 2}, {"a": 3, "b": 4}],
        "big": [2**53, 2**53 + 1],
        "small": pa.array([1, None], pa.int8()),
        "money": [Decimal("1.250"), None],
        "zoned": pa.array([0, 43200 * 10**9], pa.timestamp("ns", "Asia/Tokyo")),
    }
    table = read_table(parquet(pa.table(columns)), "d")
    assert table.column("big").labels == ("9007199254740992", "9007199254740993")
    np.testing.assert_equal([table.numbers(name) for name in list(columns)[2:]], [[1, nan], [1.25, nan], [0, 0.5]])
    assert list(table.faults) == ["nested"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([1, 2], "is a list"),
        ({}, "no rows"),
        ({"a": [1], "b": [1, 2]}, "a has 1, b has 2"),
        ({"a": 1}, "not a sequence"),
        ({"a": np.eye(2)}, "not a sequence"),
    ],
)
def test_columns_that_are_refused(columns, message):
    with pytest.raises(InputError, match=message):
        table_from_columns(columns)


def exactly(table):
    def parts(column):
        numbers = None if column.numbers is None else column.numbers.tobytes()
        return numbers, None if column.codes is None else column.codes.tolist(), column.labels, column.is_date

    return table.source, table.lines.tolist(), [(name, parts(c)) for name, c in table.columns.items()]


@st.composite
def tables(draw):
    size = draw(st.integers(1, 5))

    def cells(strategy):
        return np.array(draw(st.lists(strategy, min_size=size, max_size=size)))

    columns = {}
    for name in draw(st.lists(st.sampled_from([".line", "x", ".x.number", "a.b", "é,"]), unique=True)):
        labels = tuple(draw(st.lists(st.text(max_size=3), unique=True, max_size=4)))
        numbers, codes = cells(st.floats()), cells(st.integers(-1, len(labels) - 1))
        kinds = [Column(numbers), Column(None, codes, labels), Column(numbers, codes, labels, True)]
        columns[name] = kinds[draw(st.integers(0, 2))]
    return Table(draw(st.text(max_size=5)), columns, cells(st.integers(1, 2**40)))


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(tables())
def test_stored_rows_come_back_exactly(tmp_path_factory, table):
    write_rows(table, path := tmp_path_factory.getbasetemp() / "rows é.parquet")
    assert exactly(read_rows(path)) == exactly(table.compacted())
    assert exactly(read_table(path.read_bytes(), "other")) == exactly(table.compacted())


@pytest.fixture
def stored(tmp_path):
    table = read_table(b"x,g,day\n1.5,a,03/04/2020\ninf,,03/04/2020\n-2,b,03/04/2020\n", "d.csv")
    write_rows(table.take(slice(None, None, -1)), path := tmp_path / "data.parquet")
    return path


def test_stored_rows_open_in_pandas_and_a_faulty_column_stays_text(stored):
    frame = pd.read_parquet(stored)
    assert frame["x"].tolist() == [-2, inf, 1.5]
    assert frame["g"].dropna().tolist() == ["b", "a"]
    assert frame[".line"].tolist() == [4, 3, 2]
    assert read_rows(stored).column("day").numbers is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-20],
        lambda content: content.replace(np.float64(1.5).tobytes(), np.float64(2.5).tobytes()),
    ],
)
def test_damaged_rows(stored, damage):
    stored.write_bytes(damage(stored.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        read_rows(stored)
