"""Summaries by group, lag() and cut(), against pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import fit, model_of, summary

import bayesfit
from bayesfit.errors import InputError

rng = np.random.default_rng(0)
PANEL = pd.DataFrame({"id": np.tile(list("abcdefghij"), 12), "day": np.repeat(np.arange(12), 10)})
PANEL["x"] = np.tile(rng.normal(0, 2, 10), 12) + rng.normal(size=120)
BY_ID = PANEL.groupby("id").x
PANEL["y"] = 2 * PANEL.x - 3 * BY_ID.transform("mean") + rng.normal(0, 0.01, 120)
PANEL["z"] = PANEL.x + 5 * BY_ID.shift(1).fillna(0) + rng.normal(0, 0.01, 120)


def derived(rows, expression, **steps):
    model = model_of(rows, "y ~ 0 + offset(0 * is_missing(new))", steps={"derive": {"new": expression}, **steps})
    return model.rows


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("mean(x, by = id)", BY_ID.transform("mean")),
        ("quantile(x, 0.2, by = id)", BY_ID.transform("quantile", 0.2)),
        ("scale(x, by = id)", (PANEL.x - BY_ID.transform("mean")) / BY_ID.transform("std")),
        ("max(x, by = id:(day > 5))", PANEL.groupby(["id", PANEL.day > 5]).x.transform("max")),
        ("lag(x)", PANEL.x.shift(1).dropna()),
        ("lag(x^2, 2, by = id)", BY_ID.shift(2).dropna() ** 2),
        ("lag(lag(x, by = id), by = id)", BY_ID.shift(2).dropna()),
    ],
)
def test_values_match_pandas(expression, expected):
    np.testing.assert_allclose(derived(PANEL, expression).numbers("new"), expected)


def test_within_and_between_effects_and_new_groups(tmp_path):
    found = fit(PANEL, "y ~ center(x, by = id) + mean(x, by = id)", tmp_path)
    assert summary(found)["mean"].iloc[1:3].tolist() == pytest.approx([2, -1], abs=0.01)
    new = pd.DataFrame({"id": ["a"] + ["new"] * 400, "x": [100, *np.linspace(0, 10, 400)]})
    expected = 2 * new.x - 3 * np.where(new.id == "a", BY_ID.mean()["a"], 5)
    np.testing.assert_allclose(bayesfit.load(tmp_path).predict(new, type="mean").pred_mean, expected, atol=0.3)


def test_a_lag_is_stored_with_the_run_and_is_a_column_to_vary(tmp_path):
    found = fit(PANEL, "z ~ x + lag(x, by = id)", tmp_path / "a")
    assert summary(found).loc["b_lag(x,by=id)", "mean"] == pytest.approx(5, abs=0.01)
    assert found.run.model.counts.dropped == 10
    again = bayesfit.fit(tmp_path / "a/spec.yaml", tmp_path / "b", plots=False)
    pd.testing.assert_frame_equal(found.draws(), again.draws(), check_exact=True)
    table = bayesfit.load(tmp_path / "a").predict(grid={"lag(x,by=id)": [0, 1], "x": [0]}, type="mean")
    assert table.pred_mean.tolist() == pytest.approx([0, 5], abs=0.02)


def test_a_lag_in_time_sees_gaps_in_any_order_and_a_dropped_row_still_lends_its_value():
    rows = PANEL.query("day != 4").sample(frac=1, random_state=1)
    rows = rows.assign(y=rows.y.where(rows.day != 7))
    found = derived(rows, "lag(day, by = id, time = day)", missing="drop")
    assert set(found.numbers("day")) == {1, 2, 3, 6, 8, 9, 10, 11}
    np.testing.assert_array_equal(found.numbers("new"), found.numbers("day") - 1)
    with pytest.raises(InputError, match="day repeats on"):
        derived(PANEL, "lag(x, time = day)")


def test_a_filter_may_use_them():
    assert len(derived(PANEL, "x", filter="x > mean(x, by = id)")) == (PANEL.x > BY_ID.transform("mean")).sum()
    assert len(derived(PANEL, "x", filter="x > lag(x, by = id)")) == (PANEL.x > BY_ID.shift(1)).sum()


@given(st.lists(st.integers(-2, 13), min_size=1, max_size=5, unique=True), st.booleans())
def test_cut_matches_pandas(breaks, right):
    breaks = sorted(breaks)
    column = derived(PANEL, f"cut(day, {breaks}, right = {right})").column("new")
    expected = pd.cut(PANEL.day, [-np.inf, *breaks, np.inf], right=right).cat.remove_unused_categories()
    assert [column.levels.index(text) for text in column.texts()] == expected.cat.codes.tolist()


def test_cut_is_a_factor_in_its_own_order():
    names = model_of(PANEL, "y ~ cut(day, [2, 10])").parameters.names
    assert names[1:3] == ["b_cut(day,[2,10])[(2,10]]", "b_cut(day,[2,10])[(10,inf]]"]
    steps = {"derive": {"phase": 'cut(day, [3, 8], labels = ["start", "middle", "end"])'}}
    assert model_of(PANEL, "y ~ phase", steps=steps).parameters.names[1:3] == ["b_phase[middle]", "b_phase[end]"]
    with pytest.raises(InputError, match="a list of rising numbers"):
        model_of(PANEL, "y ~ cut(day, 3)")
