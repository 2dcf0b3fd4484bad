"""Summary rows and codes for missing values: refused until a key settles them, and never found in clean data."""

import numpy as np
import pandas as pd
import pytest
from support import ROOT, command, fit, model_of

from bayesfit.data.read import read_table, table_from_columns
from bayesfit.errors import InputError


def observations(count=40, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 10, count).round(2)
    return pd.DataFrame({"g": np.resize(["ctl", "trt"], count), "x": x, "y": rng.normal(55 + 2.7 * x, 3).round(1)})


BASE = observations()
TOTALS = f"{BASE.x.sum():.2f},{BASE.y.sum():.1f}"
MEANS, SDS = f"{BASE.x.mean():.2f},{BASE.y.mean():.1f}", f"{BASE.x.std():.2f},{BASE.y.std():.1f}"
SUMMARIES = {
    "total": ([], [f"Total,{TOTALS}"]),
    "unlabelled": ([], [f",{TOTALS}"]),
    "with a count": ([], [f"Total (n=40),{TOTALS}"]),
    "with a note": ([], [f"Total,{TOTALS}", "Source: lab book,,"]),
    "in Finnish": ([], [f"Yhteensä,{TOTALS}"]),
    "under a level's label": ([], [f"ctl,{TOTALS}"]),
    "stale": ([], ["Total,200,2500"]),
    "of one column": ([], [f"All,,{BASE.y.sum():.1f}"]),
    "mean": ([], [f"Keskiarvo,{MEANS}"]),
    "mean and sd": ([], [f"Mean,{MEANS}", f"SD,{SDS}"]),
    "five rows": ([], ["N,40,40", "Min,1,50", "Max,10,90", f"Average,{MEANS}", f"SD,{SDS}"]),
    "first": ([f"Everyone,{TOTALS}"], []),
    "both ends": ([f"Gesamt,{TOTALS}"], [f"Mittel,{MEANS}"]),
}


def saved(folder, above=(), below=(), frame=BASE):
    header, *rows = frame.to_csv(index=False).splitlines()
    (path := folder / "d.csv").write_text("\n".join([header, *above, *rows, *below, ""]), encoding="utf-8")
    return path


@pytest.mark.parametrize("kind", SUMMARIES)
def test_a_summary_row_is_refused_until_it_is_dropped(tmp_path, kind):
    above, below = SUMMARIES[kind]
    path = saved(tmp_path, above, below)
    with pytest.raises(InputError, match=rf"(?s)d\.csv:{2 if above else 42}: .*summary.*data\.summary_rows"):
        model_of(path, "y ~ x")
    model = model_of(path, "y ~ x", steps={"summary_rows": "drop"})
    assert model.rows.numbers("y").tolist() == BASE.y.tolist()
    assert model.counts.dropped == len(above + below)


@pytest.mark.parametrize(
    ("steps", "rows"), [({"summary_rows": "keep"}, 41), ({"filter": 'g != "Total"'}, 40), ({"head": 40}, 40)]
)
def test_other_ways_to_settle_a_summary_row(tmp_path, steps, rows):
    assert len(model_of(saved(tmp_path, *SUMMARIES["total"]), "y ~ x", steps=steps).rows) == rows


def test_subtotals_and_the_total_of_a_frame():
    parts = [part for g, rows in BASE.groupby("g") for part in (rows, rows.sum().to_frame().T.assign(g=f"{g} Total"))]
    assert table_from_columns(pd.concat(parts)).summary_lines == (21, 42)
    numbers = BASE[["x", "y"]]
    assert table_from_columns(pd.concat([numbers, numbers.agg(["mean", "std"])])).summary_lines == (41, 42)


@pytest.mark.parametrize(
    "columns",
    [
        {"dose": [640 / 2**k for k in range(11, -1, -1)], "y": [3, 5, 4, 9, 8, 12, 15, 14, 19, 22, 21, 25]},
        {"x": [0, -1, 1, -1, 1], "z": [0, -1, -1, 1, 1], "y": [5.2, 1.1, 4.0, 3.9, 9.3]},
        {"state": ["AL", "CA", "NY", "SD"], "y": [3.1, 9.4, 7.2, 1.5]},
        {"rating": ["Good", "Poor", "Average"], "y": [12, 30, 7]},
        {"what": ["HDL", "LDL", "Total"] * 4, "y": [51, 120, 199, 60, 101, 190, 44, 150, 231, 70, 95, 183]},
        {"x": [1, 3, 9, 27, 99, 50, 75], "age": [18, 25, 40, 77, 88, 99, 61], "code": [-1, 1, -1, 1, 0, 0, 1]},
        {"grade": ["-", "+", "++", "-"], "genotype": ["null", "wt", "None", "ND"]},
    ],
)
def test_data_that_only_look_doubtful(columns):
    table = table_from_columns(columns)
    assert not table.summary_lines
    assert not any(column.likely_codes for column in table.columns.values())


def test_clean_data_raise_no_doubt():
    tables = [read_table(path.read_bytes(), path.name) for path in (ROOT / "data").glob("*.csv")]
    tables += [table_from_columns(observations(count, seed)) for count in (6, 20, 200) for seed in range(40)]
    for table in tables:
        assert not (table.summary_lines or table.faults or any(c.likely_codes for c in table.columns.values()))


def coded(column, code):
    frame = BASE.astype({column: object})
    frame.loc[[3, 9], column] = code
    return frame


@pytest.mark.parametrize(
    ("column", "code"),
    [("x", -99), ("x", 999), ("y", -999.9), ("x", 99), ("y", -1), ("x", "."), ("g", "N/A"), ("g", "."), ("g", -99)],
)
def test_a_code_is_refused_until_it_is_listed(tmp_path, column, code):
    path = saved(tmp_path, frame=coded(column, code))
    with pytest.raises(InputError, match=rf'(?s)"{column}" holds "{code}" on lines 5, 11 of d\.csv.*data\.na'):
        model_of(path, "y ~ x + g")
    for na in ([code], code, {column.upper(): [code]}):
        model = model_of(path, "y ~ x + g", steps={"na": na, "missing": "drop"})
        assert model.rows.numbers("x").tolist() == BASE.x.drop([3, 9]).tolist()
    with pytest.raises(InputError, match="has no value on lines 5, 11"):
        model_of(path, "y ~ x + g", steps={"na": [code]})


@pytest.mark.parametrize(
    ("formula", "steps", "rows"),
    [
        ("y ~ x", {"na": []}, 40),
        ("y ~ x", {"na": {"x": []}}, 40),
        ("y ~ x", {"filter": "x >= 0"}, 38),
        ("y ~ z", {"derive": {"z": "ifelse(x == -99, 0, x)"}}, 40),
        ("y ~ g", {}, 40),
    ],
)
def test_other_ways_to_settle_a_code(formula, steps, rows):
    assert len(model_of(coded("x", -99), formula, steps=steps).rows) == rows


@pytest.mark.parametrize(
    ("formula", "steps", "message"),
    [
        ("y ~ x", {"na": [999]}, '"-99"'),
        ("y ~ g", {"filter": "x < 5"}, '"-99"'),
        ("y ~ z", {"derive": {"z": "x / 2"}}, '"-99"'),
        ("y ~ x", {"na": {"ex": [-99]}}, 'no column named "ex"'),
        ("y ~ x", {"na": [[1]]}, "data.na must be a list"),
    ],
)
def test_what_does_not_settle_a_code(formula, steps, message):
    with pytest.raises(InputError, match=message):
        model_of(coded("x", -99), formula, steps=steps)


def test_a_code_among_ratings():
    data = {"o": [-99, 1, 2, 3, 4, 5] * 4, "x": np.arange(24.0)}
    with pytest.raises(InputError, match='"-99"'):
        model_of(data, "o ~ x", family="cumulative")
    model = model_of(data, "o ~ x", family="cumulative", steps={"na": [-99], "missing": "drop"})
    assert model.likelihoods[0].response.levels == list("12345")


def test_a_word_that_fills_most_of_a_column_of_numbers():
    model = model_of({"y": ["refused"] * 9 + ["1.5", "2", "4"]}, "y ~ 1", steps={"na": "refused", "missing": "drop"})
    assert model.rows.numbers("y").tolist() == [1.5, 2, 4]


def test_a_total_does_not_hide_a_code(tmp_path):
    frame = coded("x", 999)
    path = saved(tmp_path, below=[f"Total,{frame.x.sum()},{frame.y.sum()}"], frame=frame)
    with pytest.raises(InputError, match='"999"'):
        model_of(path, "y ~ x", steps={"summary_rows": "drop"})


def test_a_run_keeps_what_was_settled(tmp_path):
    path = saved(tmp_path, *SUMMARIES["stale"], frame=coded("x", -99))
    fit(path, "y ~ x", tmp_path / "run", steps={"summary_rows": "keep", "na": {"x": [], "g": ["?"]}})
    assert len(command("predict", tmp_path / "run").table) == 41
    assert command("check", tmp_path / "run" / "spec.yaml").code == 0


def test_a_code_in_new_rows(tmp_path):
    fit(BASE, "y ~ x", tmp_path / "run")
    path = saved(tmp_path, frame=coded("x", -99))
    assert '"-99" on lines 5, 11' in command("predict", tmp_path / "run", path).err
    assert len(command("predict", tmp_path / "run", path, "--set", "data.na=[]").table) == 40
