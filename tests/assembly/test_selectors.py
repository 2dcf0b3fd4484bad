"""`.` and `columns()` in formulas."""

import numpy as np
import pandas as pd
import pytest
import yaml
from support import fit, model_of

import bayesfit
from bayesfit.errors import InputError

rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.uniform(1, 2, (40, 5)), columns=["a1", "y", "a2", "b", "w"]).assign(g=list("pqrs") * 10)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ .", "y ~ a1 + a2 + b + w + g"),
        ("log(y) | weights(w) ~ . + (1 | g)", "log(y) | weights(w) ~ a1 + a2 + b + (1 | g)"),
        ("y ~ .-g - (w + b) - 1", "y ~ a1 + a2 - 1"),
        ("y ~ -1 + . - g - w + w", "y ~ -1 + a1 + a2 + b + w"),
        ('y ~ . - columns("a*")', "y ~ b + w + g"),
        ("y ~ .:g", "y ~ (a1 + a2 + b + w + g):g"),
        ('y ~ columns("a?") * b - a1', "y ~ (a1 + a2) * b - a1"),
        ("y ~ (. - g - w)^2 - a1:b", "y ~ (a1 + a2 + b)^2 - a1:b"),
        ('y ~ columns(a1:b, "w")', "y ~ a1 + a2 + b + w"),
        ("y ~ scale(log(.)) - g - w - b", "y ~ scale(log(a1)) + scale(log(a2))"),
        ("y ~ . + offset(log(w)) + poly(b, 2) + I(a1^2)", "y ~ a1 + a2 + g + offset(log(w)) + poly(b, 2) + I(a1^2)"),
        ("y ~ . + s(b, by = g, k = 4)", "y ~ a1 + a2 + w + g + s(b, by = g, k = 4)"),
        ('y ~ (columns("a*") | g)', "y ~ 1 + (a1 + a2 | g)"),
        (["y ~ a1 + (1 | g)", "sigma ~ .", "b ~ 1"], "sigma ~ a1 + a2 + w"),
    ],
)
def test_selectors_are_written_out(formula, expected):
    assert expected in model_of(DATA, formula).document.spec.formula


def test_nothing_that_gives_the_response_away_is_taken():
    derive = {"gain": "y - b", "high": "y > 1.5", "sum": "a1 + a2^2"}
    model = bayesfit.check({"data": {"path": "given", "derive": derive}, "formula": "gain ~ ."}, data=DATA).model
    assert model.document.spec.formula == ["gain ~ a1 + a2 + w + g + sum"]
    assert "The formula for gain takes 5 columns: a1, a2, w, g, sum." in model.notes


def test_classes_and_non_linear_parameters_take_selectors():
    mixture = model_of(DATA, "y ~ 1", mixture={"low": {"formula": '~ columns("a*")'}, "high": None})
    assert mixture.document.spec.mixture["low"].formula == ["~ a1 + a2"]
    curve = model_of(
        DATA,
        ["y ~ exp(k)", 'k ~ columns("a*")'],
        nonlinear=True,
        priors={"b_k": "normal(0, 1)", "Intercept_k": "normal(0, 1)"},
    )
    assert curve.document.spec.formula[1] == "k ~ a1 + a2"


def test_a_run_keeps_the_columns_that_were_taken():
    data = DATA.rename(columns={"a1": "body mass", "a2": "in"}).assign(note=[None, "checked"] * 20)
    found = fit(data, formula="y ~ . - note - g")
    assert yaml.safe_load((found.path / "spec.yaml").read_text())["formula"] == "y ~ `body mass` + `in` + b + w"
    new = data.drop(columns=["note", "g", "y"]).assign(later=1.0)[:3]
    assert len(bayesfit.load(found.path).predict(new)) == 3


@pytest.mark.parametrize(
    ("columns", "formula", "cause"),
    [
        ({"n": range(1, 41)}, "y ~ .", "numbers the rows"),
        ({"SubjectID": [7, 3, 9, 4] * 10}, "y ~ .", "an identifier"),
        ({"note": [f"seen by {i // 3 * i}" for i in range(40)]}, "y ~ .", "free text"),
        ({"blank": np.nan}, "y ~ .", "is empty"),
        ({"a`3": DATA.b**2}, 'y ~ columns("a*")', "cannot name"),
        ({"gap": DATA.b.where(DATA.b > 1.2) ** 2}, "y ~ .", '"gap" has no value'),
        ({}, 'y ~ columns("A.*")', "no column matches"),
        ({}, 'y ~ columns("[ab]*")', "no column matches"),
        ({}, 'y ~ columns("y")', "takes no column"),
        ({}, "y ~ columns(a1)", "neither a pattern nor a range"),
        ({}, "y ~ columns(a1:a3)", 'no column named "a3"'),
        ({}, "y ~ . - gg", 'no column named "gg"'),
        ({}, "y ~ . - .", "leaves no column"),
        ({}, "y ~ scale(. - g)", "cannot stand here"),
        ({}, "y ~ a1 + (1 | .)", "a response or a grouping"),
        ({}, ". ~ .", "a response or a grouping"),
        ({}, 'y ~ starts_with("a")', "not supported"),
    ],
)
def test_mistakes_are_located(columns, formula, cause):
    with pytest.raises(InputError, match=cause) as caught:
        model_of(DATA.assign(**columns), formula)
    assert caught.value.where.text


def test_a_column_that_is_named_is_meant():
    assert "b_t" in model_of(DATA.assign(t=range(40)), "y ~ . + t").parameters.names


@pytest.mark.parametrize(("formula", "count"), [("y ~ .", 4), ("y ~ 0 + . - g", 5)])
def test_a_constant_column_is_left_out_only_beside_an_intercept(formula, count):
    spec = {"data": {"path": "given", "filter": 'g == "p"'}, "formula": formula}
    notes = " ".join(bayesfit.check(spec, data=DATA.assign(one=1.0)).model.notes)
    assert f"takes {count} columns" in notes
    assert ("the same on every row: g, one." in notes) == (count == 4)


def test_gaps_in_many_columns_share_one_note():
    cells = np.random.default_rng(1).normal(size=(40, 25))
    cells[0] = np.nan
    spec = {"data": {"path": "given", "missing": "drop"}, "formula": "y ~ ."}
    notes = bayesfit.check(spec, data=pd.DataFrame(cells).add_prefix("x").assign(y=DATA.y)).model.notes
    assert [note[:37] for note in notes if "Dropped" in note] == ["Dropped 1 row for gaps in 25 columns:"]
