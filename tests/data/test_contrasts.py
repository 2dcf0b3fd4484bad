"""data.contrasts, nested factors, and the limits on factors and interactions."""

import numpy as np
import pandas as pd
import pytest
from support import fit, model_of, summary

import bayesfit
from bayesfit.errors import InputError

MEANS = {"a": 1.0, "b": 4.0, "c": 2.0, "d": 9.0}
rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"f": np.repeat(list(MEANS), [5, 9, 7, 12])})
ROWS["y"] = ROWS.f.map(MEANS) + rng.normal(0, 1e-3, len(ROWS))


def least_squares(model):
    term = model.likelihoods[0].predictor.terms[0]
    found = np.linalg.lstsq(term.design.matrix(model.rows), model.rows.numbers("y"))[0]
    return dict(zip((column.label for column in term.columns), found, strict=True))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("treatment", {"Intercept": 1, "f[b]": 3, "f[c]": 1, "f[d]": 8}),
        ("sum", {"Intercept": 4, "f[a]": -3, "f[b]": 0, "f[c]": -2}),
        ("half", {"Intercept": 4, "f[b]": 3, "f[c]": 1, "f[d]": 8}),
        ("helmert", {"Intercept": 4, "f[b]": 3 / 2, "f[c]": -0.5 / 3, "f[d]": (9 - 7 / 3) / 4}),
        ("successive", {"Intercept": 4, "f[b-a]": 3, "f[c-b]": -2, "f[d-c]": 7}),
        ("poly", {"Intercept": 4, "f[linear]": 22 / 20**0.5, "f[quadratic]": 2, "f[cubic]": 14 / 20**0.5}),
    ],
)
def test_each_coding_gives_its_comparisons(kind, expected):
    for given in (kind, {"f": kind}):
        found = least_squares(model_of(ROWS, "y ~ f", steps={"contrasts": given}))
        assert found == pytest.approx(expected, abs=0.01)


def test_a_stored_run_keeps_its_coding_and_numbers_with_one_are_levels(tmp_path):
    rows = ROWS.assign(f=ROWS.f.map({"a": 0, "b": 10, "c": 20, "d": 200}))
    found = fit(rows, "y ~ f", tmp_path, steps={"contrasts": {"f": "sum"}})
    assert summary(found).loc["b_f[0]", "mean"] == pytest.approx(-3, abs=0.01)
    assert bayesfit.load(tmp_path).predict({"f": [200]}, type="mean").pred_mean[0] == pytest.approx(9, abs=0.01)
    with pytest.raises(InputError, match='no column named "g"'):
        model_of(rows, "y ~ f", steps={"contrasts": {"g": "sum"}})


def classes():
    rows = pd.DataFrame({"room": np.repeat(list("pqrstuv"), 4), "school": np.repeat(list("AAABBCC"), 4)})
    return rows.assign(y=np.repeat([1.0, 2, 4, 10, 13, 20, 25], 4) + np.random.default_rng(2).normal(0, 1e-3, 28))


def test_nested_factors_keep_the_columns_that_r_keeps(tmp_path):
    expected = {"Intercept": 1, "school[B]": 12, "school[C]": 24, "school[A]:room[q]": 1, "school[A]:room[r]": 3}
    expected |= {"school[B]:room[s]": -3, "school[C]:room[u]": -5}
    assert least_squares(model_of(classes(), "y ~ school / room")) == pytest.approx(expected, abs=0.01)
    fit(classes(), "y ~ school / room", tmp_path)
    run = bayesfit.load(tmp_path)
    assert run.predict({"school": ["C"], "room": ["v"]}, type="mean").pred_mean[0] == pytest.approx(25, abs=0.01)
    with pytest.raises(InputError, match="no fitted row has the levels of school:room"):
        run.predict({"school": ["A"], "room": ["v"]})


@pytest.mark.parametrize("kind", ["treatment", "sum"])
def test_three_nested_factors_have_a_column_for_each_cell(kind):
    rows = classes().assign(desk=np.arange(28) // 2)
    model = model_of(rows, "y ~ school / room / factor(desk)", steps={"contrasts": kind})
    matrix = model.likelihoods[0].predictor.terms[0].design.matrix(model.rows)
    assert matrix.shape[1] == np.linalg.matrix_rank(matrix) == 14


def test_an_id_and_a_flood_of_interactions_are_refused():
    rows = pd.DataFrame(np.random.default_rng(2).normal(size=(200, 13)), columns=["y", *(f"x{k}" for k in range(12))])
    with pytest.raises(InputError, match=r"id has 200 levels on 200 rows[\s\S]*\(1 \| id\)"):
        model_of(rows.assign(id=[f"p{k}" for k in range(200)]), "y ~ id")
    with pytest.raises(InputError, match="the interactions come to 4,083 columns"):
        model_of(rows, "y ~ " + " * ".join(rows.columns[1:]))
