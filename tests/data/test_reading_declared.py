"""What a source declares is kept: categories and their order, times, short floats, value labels."""

import io
import sys
from datetime import date, datetime, time, timedelta
from math import nan

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import rdata
from support import command, fit, model_of, summary

import bayesfit
from bayesfit.data.read import ReadOptions, read_table, table_from_columns
from bayesfit.data.store import write_rows
from bayesfit.errors import InputError
from data.helpers import parquet, read_rows, workbook

ARM = ["case", "control"] * 15
Y = np.random.default_rng(0).normal([2.0, 0.0] * 15, 0.3)
LEVELS = ["control", "unused", "case"]
PANDAS = pd.DataFrame({"arm": pd.Categorical(ARM, LEVELS), "y": Y})
POLARS = pl.DataFrame({"arm": pl.Series(ARM, dtype=pl.Enum(LEVELS)), "y": Y})


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def by_path(folder, write, *arguments, **options):
    write(*arguments, str(folder / "file"), **options)
    return (folder / "file").read_bytes()


SOURCES = {
    "pandas": lambda folder: PANDAS,
    "pandas, in a dict": lambda folder: {"arm": PANDAS.arm.array, "y": Y},
    "pandas, in Arrow": lambda folder: pa.table(PANDAS).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": lambda folder: POLARS,
    "Polars, in a dict": lambda folder: POLARS.to_dict(),
    "Arrow": lambda folder: pa.table(PANDAS),
    "Arrow, in a dict": lambda folder: {"arm": pa.array(PANDAS.arm), "y": pa.chunked_array([Y])},
    "Parquet": lambda folder: PANDAS.to_parquet(row_group_size=7),
    "Parquet from Polars": lambda folder: written(POLARS.write_parquet),
    "Stata": lambda folder: written(PANDAS.to_stata),
    "SPSS": lambda folder: by_path(
        folder,
        pyreadstat.write_sav,
        PANDAS.assign(arm=PANDAS.arm.cat.codes),
        variable_value_labels={"arm": dict(enumerate(LEVELS))},
    ),
    "RDS": lambda folder: by_path(folder, lambda path: rdata.write_rds(path, PANDAS)),
    "RData": lambda folder: by_path(folder, lambda path: rdata.write_rda(path, {"d": PANDAS}, compression="xz")),
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_declared_reference_holds(tmp_path, source):
    if isinstance(data := SOURCES[source](tmp_path), bytes):
        (tmp_path / "d").write_bytes(data)
        data = tmp_path / "d"
    model = model_of(data, "y ~ arm")
    assert model.parameters.names == ["b_Intercept", "b_arm[case]", "sigma"]
    assert model.rows.column("arm").texts().tolist() == ARM
    np.testing.assert_array_equal(model.rows.numbers("y"), Y)


def test_categories_of_numbers_are_levels_in_a_run_and_after_it(tmp_path):
    dose = np.array([0, 10, 200] * 10)
    frame = pd.DataFrame({"dose": pd.Categorical(dose, [10, 0, 200]), "y": Y / 100 + (dose == 10)})
    found = summary(fit(frame, "y ~ dose", tmp_path / "run"))["mean"]
    np.testing.assert_allclose(found[["b_dose[0]", "b_dose[200]"]], -1, atol=0.02)
    (tmp_path / "new.csv").write_text("dose\n10\n200.0\n")
    predicted = command("predict", tmp_path / "run", tmp_path / "new.csv").table
    np.testing.assert_allclose(predicted["pred_mean"], [1, 0], atol=0.03)
    assert bayesfit.check(tmp_path / "run" / "spec.yaml").model.parameters.names == list(found.index)
    assert "b_dose" in model_of(frame, "y ~ dose", steps={"derive": {"dose": "dose + 0"}}).parameters.names
    assert "b_dose[10]" in model_of(frame, "y ~ dose", steps={"factors": {"dose": [0, 10, 200]}}).parameters.names


def test_categories_without_a_declared_order_are_sorted():
    table = read_table(pd.DataFrame({"dose": pd.Categorical([200, 0, 10])}).to_parquet(), "d")
    assert table.column("dose").levels == ("0", "10", "200")
    assert "Parquet loses" in table.column("dose").note
    frame = pl.DataFrame({"g": pl.Series(["q", "p"], dtype=pl.Categorical)})
    assert table_from_columns(frame).column("g").levels == ("p", "q")


def test_an_ordered_scale_keeps_a_category_that_nobody_chose():
    scale = pd.Categorical(["low", "high", "top"] * 10, ["low", "middle", "high", "top"], ordered=True)
    data = {"o": scale, "y": Y}
    assert model_of(data, "o ~ y", family="cumulative").likelihoods[0].response.levels == list(scale.categories)
    assert model_of(data, "y ~ mo(o)").columns.factors["o"] == list(scale.categories)
    assert model_of(data, "y ~ o").columns.factors["o"] == ["low", "high", "top"]


def test_stored_rows_hold_no_category_of_a_row_that_was_left_out(tmp_path):
    names = pd.Categorical(["Ada", "MARKER1", "Bo", "Bo"], ["MARKER2", "Bo", "MARKER1", "Ada"], ordered=True)
    data = {"who": names, "note": ["a", "MARKER3", "b", "c"], "ok": [1, 0, 1, 1], "y": [1.0, 2, 4, 3]}
    model = model_of(data, "y ~ (1 | who)", steps={"filter": 'ok == 1 and note != "MARKER4"'})
    write_rows(model.source_rows, path := tmp_path / "rows")
    assert b"MARKER" not in path.read_bytes() + repr([model.notes, model.steps.fitted_state.entries]).encode()
    assert read_rows(path).column("who").levels == ("Bo", "Ada")


SHORT = np.array([0.1, 0.2, 0.3], np.float32)


@pytest.mark.parametrize(
    "columns",
    [
        {"f": SHORT},
        {"f": SHORT.astype(np.float16)},
        {"f": list(SHORT)},
        {"f": pd.Series(SHORT, dtype="Float32")},
        {"f": pd.Categorical(SHORT)},
        pl.DataFrame({"f": SHORT}),
        parquet(pa.table({"f": SHORT})),
        written(pd.DataFrame({"f": SHORT}).to_stata),
    ],
    ids=range(8),
)
def test_a_short_float_is_the_number_that_was_written(columns):
    table = read_table(columns, "d") if isinstance(columns, bytes) else table_from_columns(columns)
    assert table.numbers("f").tolist() == [0.1, 0.2, 0.3]


TIMES = {
    "d": [timedelta(hours=26), timedelta(seconds=1.5), None, timedelta(minutes=2), timedelta(0)],
    "t": [time(18, 30), time(0, 0, 5), None, time(9), time(12)],
    "y": [1, 5, 2, 3, 7],
}
AS_TEXT = b"d,t,y\n26:00:00,6:30:00 PM,1\n0:01.5,00:00:05,5\n,,2\n0:02:00,9:00:00,3\n0:00:00,12:00 pm,7\n"


@pytest.mark.parametrize(
    "read",
    [
        lambda: table_from_columns(TIMES),
        lambda: table_from_columns(pd.DataFrame(TIMES)),
        lambda: table_from_columns(pl.DataFrame(TIMES)),
        lambda: read_table(parquet(pa.table(TIMES)), "d"),
        lambda: read_table(workbook(a=[list(TIMES), *zip(*TIMES.values(), strict=True)]), "d"),
        lambda: read_table(AS_TEXT, "d"),
    ],
)
def test_times_count_seconds(read):
    table = read()
    np.testing.assert_allclose(table.numbers("d"), [93600, 1.5, nan, 120, 0])
    np.testing.assert_allclose(table.numbers("t"), [66600, 5, nan, 32400, 43200])
    assert any(
        '"d" holds times, which count seconds' in n for n in model_of(table, "y ~ d", steps={"missing": "drop"}).notes
    )


def test_times_as_text_that_are_labels_or_ambiguous():
    assert table_from_columns({"t": ["09:00", "14:00", "1:10"] * 3}).column("t").numbers is None
    with pytest.raises(InputError, match=r'"58:10".*minutes and seconds'):
        table_from_columns({"t": ["1:02:03", "58:10", "59:59", "1:00:01"]}).column("t")


@pytest.mark.parametrize(("formula", "line"), [("y ~ x", 3), ("y ~ g", 4)])
def test_a_spreadsheets_error_is_an_error(formula, line):
    rows = [["y", "x", "g"], [1, 2, "a"], [2, "#DIV/0!", "b"], [4, 3, "#REF!"], [3, "#N/A", "a"], [6, 7, "b"]]
    with pytest.raises(InputError, match=f'"#.*!" on line {line} .* is a spreadsheet\'s error'):
        model_of(read_table(workbook(a=rows), "d"), formula, steps={"missing": "drop"})


def test_dates_as_serial_numbers():
    content = b"visit_date,cost_per_day\n43915,43915\n43915.75,50000\n"
    assert read_table(content, "d").numbers("cost_per_day").tolist() == [43915, 50000]
    with pytest.raises(InputError, match=r"(?s)d:2: .*2020-03-25.*data\.dates to serial"):
        read_table(content, "d").column("visit_date")
    dates = read_table(content, "d", ReadOptions(dates="serial")).column("visit_date")
    assert (dates.labels, dates.numbers.tolist()) == (("2020-03-25", "2020-03-25T18:00:00"), [18346, 18346.75])
    assert read_table(content, "d", ReadOptions(dates="plain")).numbers("visit_date")[0] == 43915


def test_value_labels_and_declared_missing_values(tmp_path):
    frame = pd.DataFrame(
        {"sex": [2, 1, 9], "trust": [1, 4, 7], "age": [30, 997, 41], "day": [date(1970, 1, d) for d in (1, 2, 3)]}
    )
    labels = {"sex": {1: "male", 2: "female", 9: "refused"}, "trust": {1: "none", 7: "full"}}
    missing = {"sex": [9], "age": [{"lo": 990, "hi": 999}]}
    content = by_path(tmp_path, pyreadstat.write_sav, frame, variable_value_labels=labels, missing_ranges=missing)
    table = read_table(content, "d")
    assert table.column("sex").levels == ("male", "female")
    assert table.column("sex").texts().tolist() == ["female", "male", ""]
    assert not table.column("trust").levels
    np.testing.assert_equal([*map(table.numbers, frame)], [[2, 1, nan], [1, 4, 7], [30, nan, 41], [0, 1, 2]])


def test_sas_transport_files(tmp_path):
    frame = pd.DataFrame({"x": [1.5, nan], "g": ["a", "b"], "at": [datetime(1970, 1, 2, 12), datetime(1970, 1, 1)]})
    table = read_table(by_path(tmp_path, pyreadstat.write_xport, frame), "d")
    np.testing.assert_equal([table.numbers("x"), table.numbers("at")], [[1.5, nan], [1.5, 0]])
    assert table.column("g").labels == ("a", "b")


def r_vector(values, **attributes):
    """A vector as R serializes it, with a class and other attributes that rdata's writer has no words for."""

    def whole(*numbers):
        return np.array(numbers, ">i4").tobytes()

    def text(word):
        return whole(0x40009, len(word)) + word.encode()

    if isinstance(values, bytes):
        return values
    kind, items = (
        (14, [np.array(values, ">f8").tobytes()])
        if not isinstance(values[0], str | bytes)
        else ((16, map(text, values)) if isinstance(values[0], str) else (19, values))
    )
    tagged = [whole(0x402, 1) + text(key.strip("_")) + r_vector(value) for key, value in attributes.items()]
    flags = kind | (0x100 if "class_" in attributes else 0) | (0x200 if attributes else 0)
    return b"".join([whole(flags, len(values)), *items, *tagged, whole(254) if attributes else b""])


def test_the_classes_of_r():
    labels = r_vector([1, 2, 9], names=["no", "yes", "refused"])
    columns = {
        "day": r_vector([1, nan, 3], class_=["Date"]),
        "at": r_vector([43200, 0, nan], class_=["POSIXct", "POSIXt"]),
        "wait": r_vector([1, 2, 0.5], units=["mins"], class_=["difftime"]),
        "vote": r_vector([2, 9, 1], labels=labels, na_values=[9], class_=["haven_labelled_spss", "haven_labelled"]),
    }
    frame = r_vector(
        list(columns.values()),
        names=list(columns),
        class_=["tbl_df", "tbl", "data.frame"],
        **{"row.names": list("abc")},
    )
    table = read_table(b"X\n" + np.array([2, 0x40300, 0x20300], ">i4").tobytes() + frame, "d")
    np.testing.assert_equal([*map(table.numbers, columns)], [[1, nan, 3], [0.5, 0, nan], [60, 120, 30], [2, nan, 1]])
    assert table.column("day").is_date
    assert table.column("vote").levels == ("no", "yes")


@pytest.mark.parametrize(("source", "module", "extra"), [("SPSS", "pyreadstat", "readstat"), ("RDS", "rdata", "r")])
def test_a_damaged_file_or_a_missing_library(tmp_path, monkeypatch, source, module, extra):
    content = SOURCES[source](tmp_path)
    with pytest.raises(InputError, match=r"cannot be read|damaged"):
        read_table(content[:200], "d")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"extra {extra},"):
        read_table(content, "d")
