"""Delimited text: every form of a file gives the same table, or a message that names the cause."""

import csv
import gzip
import io
import subprocess
import sys
from math import inf, nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesfit.data import delimited, limits, records
from bayesfit.data.read import ReadOptions, read_bytes, read_table
from bayesfit.errors import InputError

quick = settings(derandomize=True, deadline=None, database=None, max_examples=100)


def table(content, **options):
    return read_table(content.encode() if isinstance(content, str) else content, "d.csv", ReadOptions(**options))


def texts(table):
    return {name: column.texts().tolist() for name, column in table.columns.items()}


def column_of(cells, **options):
    return table("k,x\n" + "".join(f'a,"{cell}"\n' for cell in cells), **options)


CLEAN = "site,y,n\nZürich,1.5,1200\nCafé €,-0.25,7\n"
FORMS = {
    "clean": (CLEAN, [2, 3]),
    "no final line end": (CLEAN.strip(), [2, 3]),
    "CRLF": (CLEAN.replace("\n", "\r\n"), [2, 3]),
    "CR": (CLEAN.replace("\n", "\r"), [2, 3]),
    "tabs": (CLEAN.replace(",", "\t"), [2, 3]),
    "bars": (CLEAN.replace(",", "|"), [2, 3]),
    "gzip": (gzip.compress(CLEAN.encode(), mtime=0), [2, 3]),
    **{name: (CLEAN.encode(name), [2, 3]) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
    "decimal commas": ("site;y;n\nZürich;1,5;1 200\nCafé €;−0,25;7\n", [2, 3]),
    "thousands": ('site,y,n\nZürich,1.5,"1,200"\nCafé €,-.25,7.0\n', [2, 3]),
    "title": ("Survey, 2020\n\n" + CLEAN, [4, 5]),
    "padded title": ("Survey,,\n,,\n" + CLEAN, [4, 5]),
    "comments": ("# a, b, c, d\nsep=,\n" + CLEAN, [4, 5]),
    "empty rows": ("\nsite,y,n\n\nZürich,1.5,1200\n,,\n  \nCafé €,-0.25,7\n\n", [4, 7]),
    "empty columns": (CLEAN.replace("\n", ",,\n"), [2, 3]),
    "separator after data": ("site,y,n\nZürich,1.5,1200,\nCafé €,-0.25,7,\n", [2, 3]),
    "spaces": (' site , y,n \n "Zürich", 1.5 ,1200\u00a0\nCafé € , -0.25, 7\n', [2, 3]),
    "write.csv": ('"","site","y","n"\n"1","Zürich",1.5,1200\n"2","Café €",-0.25,7\n', [2, 3]),
    "write.table": ('"site" "y" "n"\n"1" "Zürich" 1.5 1200\n"2" "Café €" -0.25 7\n', [2, 3]),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_file(form):
    content, lines = FORMS[form]
    found = table(content)
    assert texts(found) == {"site": ["Zürich", "Café €"], "y": ["1.5", "-0.25"], "n": ["1200", "7"]}
    assert found.numbers("y").tolist() == [1.5, -0.25]
    assert found.columns["n"].codes is None
    assert found.lines.tolist() == lines
    assert not found.faults


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x\n1.5\n\n2\n", {}, {"x": ["1.5", "2"]}),
        ("x\n1,5\n2,25\n", {}, {"x": ["1.5", "2.25"]}),
        ("Flow\n\nx\n1,5\n2\n3,5\n", {}, {"x": ["1.5", "2", "3.5"]}),
        ("# Source: us\nx\n1\n", {}, {"x": ["1"]}),
        ("home town\nNew York\nSan Jose\n", {}, {"home town": ["New York", "San Jose"]}),
        ('"","x"\n"1",5\n"2",6\n', {}, {"x": ["5", "6"]}),
        ('"","x"\n"Fiat",5\n', {}, {"column_1": ["Fiat"], "x": ["5"]}),
        ("a,b\n1,x\n", {}, {"a": ["1"], "b": ["x"]}),
        ("a,b\nu,v\nw,x\n", {}, {"a": ["u", "w"], "b": ["v", "x"]}),
        ("a,b\n1,x;y\n2,z;w\n", {}, {"a": ["1", "2"], "b": ["x;y", "z;w"]}),
        ("a,,b\n1,note,2\n", {}, {"a": ["1"], "column_2": ["note"], "b": ["2"]}),
        ("land,1990\nA,2\n", {}, {"land": ["A"], "1990": ["2"]}),
        ('"body\nmass",PAR1\n1,2\n', {}, {"body mass": ["1"], "PAR1": ["2"]}),
        ("PAR1,b\n1,2\n", {}, {"PAR1": ["1"], "b": ["2"]}),
        ("g,y\n£,0\n".encode("cp1252"), {}, {"g": ["£"], "y": ["0"]}),
        ("a:b\n1:2\n", {"separator": ":"}, {"a": ["1"], "b": ["2"]}),
        ("a\tb\n1\t2\n", {"separator": "tab"}, {"a": ["1"], "b": ["2"]}),
        ("year,2020\na,b\n1,2\n", {"header": 2}, {"a": ["1"], "b": ["2"]}),
        ("市\n東京\n".encode("shift_jis"), {"encoding": "shift_jis"}, {"市": ["東京"]}),
        ("g,n\na,1\nb,2\nTotal,9\n", {}, {"g": ["a", "b", "Total"], "n": ["1", "2", "9"]}),
    ],
)
def test_layouts(content, options, expected):
    assert texts(table(content, **options)) == expected


@pytest.mark.parametrize(
    ("cells", "numbers", "labels"),
    [
        (["7.0", "1e-3", "", "NA", "-Inf", "+inf"], [7, 0.001, nan, nan, -inf, inf], None),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567], None),
        (["1.234,5", "1.234", "2,5"], [1234.5, 1234, 2.5], None),
        (["1,234", "0,125"], [1.234, 0.125], None),
        (["1'234.5", "1\u202f000"], [1234.5, 1000], None),
        (["1.234", "2.500"], [1.234, 2.5], None),
        (["007", "7", "7.0"], [7, 7, 7], ["007", "7", "7"]),
        (["1.10", "1.1", "2.50"], [1.1, 1.1, 2.5], ["1.10", "1.1", "2.5"]),
        (["9007199254740993", "9007199254740992"], [2.0**53] * 2, ["9007199254740993", "9007199254740992"]),
        (["1", "2.0", "<0.1", "12 kg", "n/a"], [1, 2, nan, nan, nan], ["1", "2", "<0.1", "12 kg", "n/a"]),
        (["1", "-", "-", "-"], [1, nan, nan, nan], ["1", "-", "-", "-"]),
        (["1.5", "2.5", "3,5", "1_0"], [1.5, 2.5, nan, nan], ["1.5", "2.5", "3,5", "1_0"]),
        (["45%", "2,5 %", "<1%"], [45, 2.5, nan], ["45%", "2,5 %", "<1%"]),
        (["45%", "0.5", "$1,200"], [nan, 0.5, nan], ["45%", "0.5", "$1,200"]),
        (["1 kg", "2 kg", "3 kg", "4 kg"], [nan] * 4, ["1 kg", "2 kg", "3 kg", "4 kg"]),
        (["5 mg", "10 mg", "5 mg"], None, ["5 mg", "10 mg", "5 mg"]),
        (["NA", "None", "DE", "", "1"], None, ["NA", "None", "DE", "", "1"]),
        (["TRUE", "no", "a,b", "A+"], None, ["TRUE", "no", "a,b", "A+"]),
        (["1.2.10", "1.3.11"], None, ["1.2.10", "1.3.11"]),
        (["2009-10", "2010-11"], None, ["2009-10", "2010-11"]),
    ],
)
def test_what_a_column_is(cells, numbers, labels):
    column = column_of(cells).column("x")
    np.testing.assert_equal(column.numbers, numbers)
    assert (None if column.codes is None else column.texts().tolist()) == labels
    assert not column.is_date


def test_a_stray_cell_is_named_with_its_line():
    with pytest.raises(InputError, match=r'"n/a" where a number is needed, on line 5 of d\.csv'):
        table('x,note\n1,"two\nlines"\n\nn/a,\n').numbers("x")


# 2020-03-25 is 50 * 365 + 12 leap days + 84 days after 1970-01-01.
@pytest.mark.parametrize(
    ("spelling", "hours"),
    [
        *[(s, 0) for s in ("2020-03-25", "2020/3/25", "25/03/2020", "3/25/20", "25.03.2020", "25-Mar-20")],
        *[(s, 0) for s in ("25 March 2020", "Mar 25, 2020", "Wednesday, March 25th, 2020", "25MAR2020")],
        *[(s, 18) for s in ("2020-03-25 18:00", "2020-03-25T18:00:00.000Z", "3/25/2020 6:00 PM")],
        *[(s, 18) for s in ("2020-03-25T23:30:00+05:30", "2020-03-25 14:30-0330")],
    ],
)
def test_dates(spelling, hours):
    column = column_of([spelling, ""]).column("x")
    assert column.is_date
    np.testing.assert_equal(column.numbers, [18346 + hours / 24, nan])
    assert column.labels == ("2020-03-25" + "T18:00:00" * bool(hours),)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('x,k\n"1,234",a\n', {"decimal": "."}, "1234"),
        ('x,k\n"1,234",a\n', {"decimal": ","}, "1.234"),
        ("x;y\n1,234;2,5\n", {}, "1.234"),
        ("x;y\n1.234;2.5\n", {}, "1.234"),
        ("x;y\n1.234;2,5\n", {"decimal": ","}, "1234"),
        ("x\n03/04/2020\n", {"dates": "dmy"}, "2020-04-03"),
        ("x\n03/04/2020\n", {"dates": "mdy"}, "2020-03-04"),
        ("x\n03/04/2020\n03/13/2020\n", {}, "2020-03-04"),
        ("x\n03/04/2020\n13/03/2020\n", {}, "2020-04-03"),
    ],
)
def test_what_settles_an_ambiguity(content, options, expected):
    column = table(content, **options).column("x")
    assert column.numbers is not None
    assert column.texts()[0] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('x,k\n7,a\n"1,234",a\n', r'(?s)d.csv:3: column "x" holds "1,234".*1234 or 1.234.*data.decimal'),
        ("x;k\n1.234;2,5\n", "data.decimal"),
        ("x;k\n1.234;a\n", "data.decimal"),
        ("x\tk\n1.234\ta\n2,5\ta\n", "data.decimal"),
        ("x,k\n03/04/2020,a\n", r'(?s)d.csv:2: .*"03/04/2020".*data.dates'),
        ("x,k\n13/04/2020,a\n04/13/2020,a\n", "another order"),
        ("x,k\n13/04/55,a\n", "either century"),
        ("x,k,x\n1,a,2\n", 'columns 1, 3 are all named "x"'),
    ],
)
def test_a_fault_is_an_error_only_when_its_column_is_used(content, message):
    found = table(content)
    found.column("k")
    assert found.columns["x"].numbers is None
    with pytest.raises(InputError, match=message):
        found.column("x")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        ("1,2\n3,4\n", {}, "d.csv:1: this row holds only numbers"),
        ("a,b\n1,2\n3,4,5\n6,7\n", {}, "d.csv:3: this row has 3 cells, but the header on line 1 has 2"),
        ("a,b\n1,2\n\n3\n", {}, "d.csv:4: this row has 1 cell,"),
        ("a,b\n1,2,5\n2,3,5\n3,4,5\n", {}, "d.csv:2: this row has 3 cells"),
        ('a,b\n1,2\n3,"x\n4,y\n', {}, "d.csv:3: a quote in this row never closes"),
        pytest.param("[" + "1," * 10**5 + "1]", {}, "100,001 cells", id="JSON"),
        ("a\n1\n", {"header": 9}, "data.header is 9"),
        ("a\n1\n", {"separator": "::"}, "data.separator"),
        ("a\n1\n", {"encoding": "klingon"}, "data.encoding"),
        (b"a\n\xff\n", {"encoding": "utf-8"}, "data.encoding"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x81\0\0\0\0", {}, "not a CSV"),
        (gzip.compress(b"a\n1\n", mtime=0)[:-6], {}, "gzip file is damaged"),
        (b"PK\x03\x04 cut short", {}, "no spreadsheet"),
        (b"PAR1\0\0 cut short", {}, "damaged"),
    ],
)
def test_files_that_are_refused(content, options, message):
    with pytest.raises(InputError, match=message):
        table(content, **options)


def test_gzip_has_a_limit(monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 2**20)
    with pytest.raises(InputError, match="unpacks to more than 1 MB"):
        table(gzip.compress(b"0\n" * 2**20))


def test_read_bytes(tmp_path, monkeypatch):
    (tmp_path / "heights.csv").write_bytes(b"a")
    assert read_bytes(tmp_path / "heights.csv") == b"a"
    with pytest.raises(InputError, match=r'Did you mean "heights\.csv"'):
        read_bytes(tmp_path / "hieghts.csv")
    with pytest.raises(InputError, match="is a folder"):
        read_bytes(tmp_path)
    with pytest.raises(InputError, match=r"cannot read|no data file"):
        read_bytes(tmp_path / "heights.csv" / "x")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"\xff")))
    assert read_bytes("-") == b"\xff"


def long_file(odd_row):
    rows = [f"{i},{i}.25,g{i % 3}" for i in range(1, 401)]
    return "id,x,g\n" + "\n".join([*rows[:300], odd_row, *rows[300:]]) + "\n\n"


@pytest.fixture
def in_slabs(monkeypatch):
    monkeypatch.setattr(delimited, "SMALL_BYTES", 0)
    monkeypatch.setattr(delimited, "SLAB_BYTES", 700)
    monkeypatch.setattr(records, "MANY_LABELS", 20)


@pytest.mark.parametrize(
    ("odd_row", "cells", "labelled", "last_line"),
    [
        ("0,0.5,g", ["0", "0.5", "g"], [], 402),
        ("NA,NA,", ["", "", ""], [], 402),
        ("007,n/a,NA", ["007", "n/a", "NA"], ["id", "x"], 402),
        ('12345678901234567,"1,000.5", "a,b"', ["12345678901234567", "1000.5", "a,b"], ["id"], 402),
        ('0,inf,5" nail', ["0", "inf", '5" nail'], [], 402),
        ("\n,,\n \n0,1,g,,", ["0", "1", "g"], [], 405),
        ('0,1,"' + "a\n" * 500 + 'b"', ["0", "1", "a\n" * 500 + "b"], [], 902),
    ],
    ids=range(7),
)
def test_an_odd_row_deep_in_a_large_file(in_slabs, odd_row, cells, labelled, last_line):
    found = table(long_file(odd_row))
    assert [column[300] for column in texts(found).values()] == cells
    assert np.delete(found.columns["x"].numbers, 300).tolist() == [i + 0.25 for i in range(1, 401)]
    assert np.delete(texts(found)["id"], 300).tolist() == [str(i) for i in range(1, 401)]
    assert [name for name in ("id", "x") if found.columns[name].codes is not None] == labelled
    assert found.lines[-1] == last_line


@pytest.mark.parametrize("odd_row", ["1,2", "1,2,g,4", '1,2,"g'])
def test_a_broken_row_deep_in_a_large_file(in_slabs, odd_row):
    with pytest.raises(InputError, match=r"d\.csv:302: "):
        table(long_file(odd_row))


def test_decimal_commas_in_a_large_file(in_slabs):
    found = table(long_file("0,0.5,g").replace(",", ";").replace(".", ","))
    assert found.numbers("x").sum() == 400 * 401 / 2 + 100.5


labels = st.text('abé,;"|\t\n ', max_size=6).map(lambda text: f"g{text}z")


@quick
@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.integers(-(10**9), 10**9), labels), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
)
def test_what_a_csv_writer_wrote_is_read_back(rows, separator, ending, encoding, large):
    rows = [(0.5, 1, "g"), *rows]
    file = io.StringIO()
    csv.writer(file, delimiter=separator, lineterminator=ending).writerows([("x", "n", "g"), *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "SMALL_BYTES", 0 if large else 10**6)
        found = table(file.getvalue().encode(encoding))
    assert list(zip(found.numbers("x"), found.numbers("n"), texts(found)["g"], strict=True)) == rows


@quick
@given(st.text('a1 0,;.\t"\n\r-/#é', max_size=40).map(str.encode) | st.binary(max_size=40))
def test_any_content_gives_a_table_or_a_message(content):
    try:
        found = table(content)
    except InputError:
        return
    assert all(len(column) == len(found) for column in texts(found).values())


@settings(quick, max_examples=300)
@given(st.text('a1,"\n\r ', max_size=30), st.integers(1, 3))
def test_rows_and_their_lines_are_those_of_pythons_reader(text, width):
    """A last line of its own shows whether a quote is still open."""
    reader, line, expected = csv.reader(io.StringIO(text + "\nend", newline=""), skipinitialspace=True), 1, []
    for cells in reader:
        expected.append((line, reader.line_num, tuple(cell.strip() for cell in cells)))
        line = reader.line_num + 1
    *expected, (last, _, cells) = expected
    found = records.split(text.encode(), ",", width=width)
    assert found.rows == [row for row in expected if any(row[2])]
    assert found.unclosed == (None if cells == ("end",) and last == reader.line_num else last)


def test_reading_and_storing_import_nothing_slow(tmp_path):
    script = """
import sys
from bayesfit.data.read import read_table
from bayesfit.data.store import write_rows
for rows in (3, 3000):
    text = "i,x,g,day\\n" + "".join(f"{i},{i}.5,é{i % 3},2020-01-02\\n" for i in range(rows))
    write_rows(read_table(text.encode(), "d.csv"), sys.argv[1])
    assert len(read_table(open(sys.argv[1], "rb").read(), "rows")) == rows
slow = "pandas scipy pyarrow.compute python_calamine"
print(*set(slow.split()) & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "d"], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == ("", "")
