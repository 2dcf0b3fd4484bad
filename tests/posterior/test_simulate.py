"""Simulated data against the laws that they should follow."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import command, fit, spec_of, summary

import bayesfit

LINE = {"b_Intercept": 2, "b_x": -0.5, "sigma": 0.3}


def simulated(formula, values=None, data=None, grid=(), repeat=1, seed=1, **keys):
    return bayesfit.simulate(spec_of(formula, **keys), values, data=data, grid=grid, repeat=repeat, seed=seed)


def test_given_values_need_no_response_prior_or_file():
    found = simulated("y ~ x", LINE, grid="x=10:20:50", repeat=40)
    assert list(found) == ["x", "y"] and len(found) == 2000
    assert stats.kstest(found.y - 2 + 0.5 * found.x, "norm", (0, 0.3)).pvalue > 0.01
    assert found.equals(simulated("y ~ x", LINE, grid="x=10:20:50", repeat=40))
    assert not found.equals(simulated("y ~ x", LINE, grid="x=10:20:50", repeat=40, seed=2))


@pytest.mark.parametrize(
    "deviations",
    [{"r_g[a,Intercept]": -5, "r_g[b,Intercept]": 5}, {"r_g": {"b": 5, "a": -5}}, {"r_g": np.array([-5, 5])}],
)
def test_deviations_can_be_given_in_place_of_their_spread(deviations):
    found = simulated("y ~ (1 | g)", {"b_Intercept": 1, "sigma": 0, **deviations}, data={"g": ["b", "a", "b"]})
    assert list(found.y) == [6, -4, 6]


def test_deviations_are_otherwise_drawn_from_their_spread():
    found = simulated("y ~ (1 | g)", {"b_Intercept": 0, "sigma": 0, "sd_g__Intercept": 3}, grid="g=1:500:500", repeat=2)
    assert (found.groupby("g").y.nunique() == 1).all()
    assert stats.kstest(found.y[::2], "norm", (0, 3)).pvalue > 0.01


def test_categories_come_as_labels():
    values, steps = {"b_Intercept": [-1, 1], "b_x": 0}, {"factors": {"y": ["low", "mid", "high"]}}
    found = simulated("y ~ x", values, grid="x=0,1", repeat=2000, family="cumulative", steps=steps)
    exact = np.diff(stats.logistic.cdf([-np.inf, -1, 1, np.inf]))
    np.testing.assert_allclose(found.y.value_counts(normalize=True)[["low", "mid", "high"]], exact, atol=0.025)


def test_a_simulated_response_feeds_the_formula_that_reads_it():
    values = {"b_y_Intercept": 0, "b_y_m": 2, "sigma_y": 0, "b_m_Intercept": 5, "sigma_m": 1}
    found = simulated(["y ~ m", "m ~ 1"], values, data={"m": [0.0, 1, 2]})
    np.testing.assert_allclose(found.y, 2 * found.m)
    assert found.m.min() > 2


def test_nothing_is_left_of_the_old_response():
    found = simulated("log(y) ~ x", LINE, data={"x": [1, 2, 3], "y": [5, 6, 9]})
    assert list(found) == ["x", "log(y)"]
    found = simulated("y | cens(c) ~ x", LINE, data={"x": [1, 2, 3], "y": [5, 6, 9], "c": [0, 1, 1]})
    assert not found.c.any() and found.y.max() < 4


def test_a_grid_may_give_a_derived_column_and_ignores_the_filter():
    steps = {"derive": {"x": "scale(w)"}, "filter": "age > 18"}
    assert list(simulated("y ~ x", LINE | {"sigma": 0}, grid="x=4", steps=steps).y) == pytest.approx([0])


def test_a_draw_from_the_prior_is_saved_and_recovered(tmp_path):
    spec, truth = tmp_path / "spec.yaml", tmp_path / "truth.yaml"
    priors = {"b_Intercept": "normal(0, 1)", "b": "normal(0, 1)", "sd": "lognormal(0, 0.2)"}
    lines = "".join(f"  {key}: {prior}\n" for key, prior in priors.items())
    spec.write_text(f"data: none.csv\nfamily: poisson\nformula: y ~ x + (1 | g)\npriors:\n{lines}")
    arguments = ["simulate", spec, "--grid", "x=-1:1:20", "--grid", "g=1:40:40", "--seed", 3]
    outcome = command(*arguments, "--save-values", truth)
    assert "Drawn from the priors: b_Intercept" in outcome.err and outcome.table.y.dtype == int
    assert command(*arguments, "--values", truth).out == outcome.out
    assert "will not be overwritten" in command(*arguments, "--save-values", truth).err
    found = summary(fit(outcome.table, "y ~ x + (1 | g)", family="poisson", priors=priors), effects="all", truth=truth)
    assert found.sim.notna().all() and (found.match == "OK").mean() > 0.85


@pytest.mark.parametrize(
    ("formula", "values", "keys", "message"),
    [
        ("y ~ x", None, {}, "Under priors, give: Intercept, b_x, sigma"),
        ("y ~ x", {"b_Intercept": 1, "b_x": 1}, {}, "give: sigma"),
        ("y ~ x", LINE | {"sgima": 1}, {}, 'Did you mean "sigma"'),
        ("y ~ x", LINE | {"sigma": -1}, {}, "sigma lies between 0"),
        ("y ~ x", LINE | {"sigma": "wide"}, {}, "A number is needed"),
        ("y ~ x", LINE | {"sigma": None}, {}, "a finite number"),
        ("y ~ x + (1 | g)", LINE | {"r_g": [1, 2, 3]}, {}, r'no parameter named "r_g\[3,Intercept\]"'),
        ("y ~ x + (x | g)", LINE | {"cor_g__Intercept__x": 2}, {}, "no correlation matrix"),
        ("y ~ 1", {"theta": [0.5, 0.6]}, {"mixture": {"a": {}, "b": {}}}, "no parameter named"),
        ("y ~ 1", {"theta": {"a": 0.5, "b": 0.6}}, {"mixture": {"a": {}, "b": {}}}, "sum to one"),
        ("y ~ x", {"b_Intercept": 0, "b_x": 900, "sigma": 1}, {"family": "lognormal"}, "no finite y on lines"),
    ],
)
def test_bad_values_are_refused(formula, values, keys, message):
    with pytest.raises(bayesfit.InputError, match=message):
        simulated(formula, values, data=pd.DataFrame({"x": [1, 2, 3, 4], "g": list("abab")}), **keys)


def test_noise_is_independent_of_a_predictor_made_with_the_same_seed():
    x = np.random.default_rng(1).standard_normal(2000)
    found = simulated("y ~ x", LINE, data=pd.DataFrame({"x": x}), seed=1)
    assert abs(np.corrcoef(x, found.y - 2 + 0.5 * x)[0, 1]) < 0.1


def test_noise_is_independent_of_the_deviations():
    values = {"b_Intercept": 0, "sd_g__Intercept": 1, "sigma": 1}
    found = simulated("y ~ 1 + (1 | g)", values, data=pd.DataFrame({"g": [f"g{i:04}" for i in range(2000)]}))
    assert found.y.std() == pytest.approx(2**0.5, rel=0.06)


@pytest.mark.parametrize("method", ["nuts", "laplace", "importance", "grid"])
def test_one_new_row_has_noise_of_its_own(method, tmp_path):
    priors = {"Intercept": "normal(0, 1)", "sigma": "constant(1)"}
    spec = spec_of("y ~ 1", priors=priors, sampler={"method": method})
    run = bayesfit.fit(spec, tmp_path / "run", data=pd.DataFrame({"y": [0.3, 0.9]}), seed=1, plots=False)
    assert run.predict({"x": [0]}).pred_sd[0] == pytest.approx((1 + 1 / 3) ** 0.5, rel=0.05)
