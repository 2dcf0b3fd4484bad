"""New rows follow the fitted ones, our own CSV reads back, and absurd sizes are refused before they are read."""

import io
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import command, fit, model_of

from bayesfit.data import limits
from bayesfit.data.read import ReadOptions, read_table
from bayesfit.data.store import write_rows
from bayesfit.errors import InputError
from bayesfit.report.tables import write_table
from data.helpers import read_rows


def test_new_rows_follow_the_runs_decimal_mark(tmp_path):
    income = np.random.default_rng(0).uniform(1000, 9000, 40)
    rows = "".join(f"{x:,.2f};{x / 100 + (-1) ** i / 10:.2f}\n" for i, x in enumerate(income))
    (tmp_path / "d.csv").write_text("income;y\n" + rows.translate(str.maketrans(".,", ",.")))
    (tmp_path / "new.csv").write_text("income\n2.500\n7.000\n")
    fit(tmp_path / "d.csv", "y ~ income", tmp_path / "run")
    found = command("predict", tmp_path / "run", tmp_path / "new.csv").table
    np.testing.assert_allclose(found["pred_mean"], [25, 70], atol=0.2)


@pytest.mark.parametrize(
    ("fitted", "new", "expected"),
    [
        ("x;y\n1200;2,5\n", "x\n2.500\n", 2500),
        ("x;y\n1,5;2\n", "X;y\n2,500;1\n", 2.5),
        ("x;y\n1,5;2\n", "x\n2.500\n0.25\n", 2.5),
        ("x;y\n1,5;2\n", "x,y\n2.500,0.25\n", "data.decimal"),
        ("x,y\n1.5,2\n", 'x,y\n"2,500",1\n', 2500),
        ("x\n25/01/1970\n", "x\n02/01/1970\n", 1),
        ("x\n01/25/1970\n", "x\n02/01/1970\n", 31),
        ("x\n1970-01-25\n", "x\n02/01/1970\n", "data.dates"),
        ("x\n1:00\n2:00\n3:00\n4:30\n", "x\n0:30\n", 1800),
    ],
)
def test_new_rows_follow_stored_conventions(tmp_path, fitted, new, expected):
    write_rows(read_table(fitted.encode(), "d"), tmp_path / "rows")
    table = read_table(new.encode(), "new", ReadOptions().like(read_rows(tmp_path / "rows")))
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            table.numbers("x")
    else:
        assert table.numbers(next(iter(table.columns)))[0] == expected


awkward = st.text("'-+=@/ a,;\"\n", min_size=1, max_size=5).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.tuples(awkward, st.floats(allow_nan=False)), min_size=1, max_size=6), awkward)
def test_our_own_csv_reads_back(rows, name):
    labels, numbers = map(list, zip(*rows, strict=True))
    name = name.replace("\n", "")
    write_table({name: np.array(labels, object), "y": np.array(numbers)}, "csv", file := io.StringIO())
    table = read_table(file.getvalue().encode(), "d")
    assert (table.column(name).texts().tolist(), table.numbers("y").tolist()) == (labels, numbers)


def test_simulated_genotypes_can_be_fitted(tmp_path):
    (tmp_path / "d.csv").write_text("geno,y\n" + "".join(f"+/+,{i}\n-/-,{i + 20}\n" for i in range(6)))
    (spec := tmp_path / "s.yaml").write_text('data: {path: d.csv, derive: {ko: geno == "-/-"}}\nformula: y ~ ko\n')
    (tmp_path / "d.csv").write_text(command("simulate", spec, "--seed", 1).out)
    assert command("check", spec).code == 0
    assert read_table((tmp_path / "d.csv").read_bytes(), "d").column("geno").labels == ("+/+", "-/-")


@pytest.mark.parametrize(("encoding", "said"), [("cp1252", "cp1252"), ("utf-16", "utf-16"), ("utf-8-sig", None)])
def test_a_fit_names_an_encoding_other_than_utf8(tmp_path, encoding, said):
    (tmp_path / "d.csv").write_text("g,y\né,1\nü,2.5\né,2\n", encoding=encoding)
    notes = model_of(tmp_path / "d.csv", "y ~ 1").notes
    assert [f"was read as {said}." in note for note in notes] == ([True] if said else [])


def test_positions_count_rows_and_lines_count_lines(tmp_path):
    table = read_table(b'y,note\n1,a\n\n2,"b\nc"\n\n,d\n4,e\n', "d")
    write_rows(model_of(table, "y ~ 1", steps={"missing": "drop"}).source_rows, tmp_path / "rows")
    rows = read_rows(tmp_path / "rows")
    assert (rows.lines.tolist(), rows.positions.tolist()) == ([2, 4, 8], [1, 2, 4])


def constant_parquet(groups, columns=1):
    part = pa.table({f"x{i}": np.zeros(10**6, np.int8) for i in range(columns)})
    with pq.ParquetWriter(file := io.BytesIO(), part.schema) as writer:
        for _ in range(groups):
            writer.write_table(part)
    return file.getvalue()


def test_a_small_parquet_file_of_very_many_cells_is_not_read(monkeypatch):
    content = constant_parquet(12, 3)
    monkeypatch.setattr(pq.ParquetFile, "read", None)
    with pytest.raises(InputError, match="36,000,000 cells, and the limit for its size"):
        read_table(content, "d")
    with pytest.raises(InputError, match="400,000,000 rows"):
        limits.check_cells(4 * 10**8, 1, 2**30, "d")


def sheet_with(**cells):
    book = openpyxl.Workbook()
    for row in [[], ["x", None, "y"], [1, None, 2.5], [], [3, None, 4]]:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("place", ["Z1048576", "XFD1048576", "XFD1", "A900000"])
def test_a_stray_space_in_a_sheet_costs_nothing(place):
    content = sheet_with(**{place: " "})
    tracemalloc.start()
    table = read_table(content, "d")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (list(table.columns), table.lines.tolist(), table.numbers("y").tolist()) == (["x", "y"], [3, 5], [2.5, 4])
    assert peak < 10**7


def test_a_stray_word_in_a_sheet_keeps_its_place():
    table = read_table(sheet_with(Z1048576="checked"), "d")
    assert (list(table.columns), table.lines.tolist()) == (["x", "y", "column_26"], [3, 5, 1048576])


def test_a_workbook_has_a_limit(monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 2**20)
    with zipfile.ZipFile(file := io.BytesIO(sheet_with()), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings2.xml", b" " * 2**23)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_table(file.getvalue(), "d")


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        ({"chains": 100_000}, "chains must be at most 1,000"),
        ({"cores": 100_000}, "cores must be at most"),
        ({"warmup": 10**8}, "warmup must be at most"),
        ({"thin": 10**7}, "thin must be at most"),
        ({"draws": 10**6, "thin": 1000}, "4,000,000,000 steps"),
    ],
)
def test_absurd_sampler_sizes(sampler, message):
    with pytest.raises(InputError, match=message):
        model_of({"y": [1.0, 2, 4]}, "y ~ 1", sampler=sampler)
