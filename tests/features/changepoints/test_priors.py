"""Priors that space change points or put them beyond the rows, and segments that once stalled."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from support import assert_engines_agree, assert_recovers, fit, model_of

from bayesfit import InputError
from bayesfit.terms.node import Scope

X = np.arange(100.0)
NOISE = np.random.default_rng(0).normal(size=100)


def leapfrogs(result):
    return result.run.stats["n_steps"].mean()


def test_a_least_gap_costs_no_more_steps_than_none():
    data = {"x": X, "y": np.select([X >= 65, X >= 30], [1, 3], 0) + NOISE}
    priors = {"cp_1": "uniform(0, 79)", "cp_2": "uniform(cp_1 + 20, 99)"}
    result = fit(data, segments=["y ~ 1", "~ 1", "~ 1"], along="x", priors=priors)
    assert_recovers(result, {"cp_1": 29.5, "cp_2": 64.5})
    assert result.diagnostics.is_clean and leapfrogs(result) < 10


def test_a_least_gap_that_binds_matches_a_grid():
    """With normal priors and a known sigma, each pair of places has a closed form."""
    x, y = np.array([0, 1, 2.5, 3, 4, 7.0]), np.array([0.1, -0.4, 2.3, 1.5, 0.2, 0.4])
    priors = {f"Intercept_{k}": "normal(0, 1.5)" for k in range(1, 4)} | {"sigma_1": "constant(0.6)"}
    priors |= {"cp_1": "uniform(0, 4)", "cp_2": "uniform(cp_1 + 2.7, 7)"}
    draws = fit({"x": x, "y": y}, segments=["y ~ 1", "~ 1", "~ 1"], along="x", priors=priors).draws()
    first, share = np.meshgrid(*[(np.arange(400) + 0.5) / 400] * 2)
    places = np.stack([4 * first, 4 * first + 2.7 + share * (4.3 - 4 * first)], axis=-1).reshape(-1, 2)
    passed, weights = np.searchsorted(x, places), np.zeros(len(places))
    for counts in itertools.combinations_with_replacement(range(7), 2):
        segment = (np.arange(6)[:, None] >= counts).sum(axis=1)
        covariance = 1.5**2 * (segment[:, None] == segment) + 0.6**2 * np.eye(6)
        weights[(passed == counts).all(axis=1)] = stats.multivariate_normal(cov=covariance).pdf(y)
    assert (draws.cp_2 - draws.cp_1).min() >= 2.7
    for name, grid in zip(("cp_1", "cp_2"), places.T, strict=True):
        for at in np.quantile(draws[name], [0.1, 0.5, 0.9]):
            assert np.average(grid < at, weights=weights) == pytest.approx(np.mean(draws[name] < at), abs=0.035)


def test_a_future_change_point_keeps_its_prior_and_shapes_the_forecast():
    data = {"x": X, "y": np.where(X >= 70, -5, 10 + 0.5 * np.maximum(X - 30, 0)) + NOISE}
    priors = {"Intercept_4": "Intercept_1", "cp_3": "normal(cp_2 + (cp_2 - cp_1), 20) T[max(x), ]"}
    result = fit(data, segments=["y ~ 1", "~ 0 + x", "~ 1", "~ 1"], priors=priors)
    assert_recovers(result, {"cp_1": 30, "cp_2": 69.5, "Intercept_4": 10})
    draws = result.draws()
    centre = 2 * draws.cp_2 - draws.cp_1
    law = stats.truncnorm((99 - centre) / 20, np.inf, centre, 20)
    assert stats.kstest(law.cdf(draws.cp_3), "uniform").pvalue > 0.001
    expected = np.mean(draws.Intercept_3 + law.cdf(120) * (draws.Intercept_1 - draws.Intercept_3))
    found = result.predict({"x": [120.0, 1e3]}, type="mean").pred_mean
    np.testing.assert_allclose(found, [expected, draws.Intercept_1.mean()], atol=0.4)


@pytest.mark.parametrize(
    ("prior", "low", "high"),
    [
        ("normal(50, 300)", 0, 99),
        ("normal(0, 50)", 0, 99),
        ("uniform(50, 150)", 50, 150),
        ("normal(90, 200) T[-20, 150]", -20, 150),
        ("normal(120, 20)", 0, np.inf),
        ("normal(50, 100) T[, min(x)]", -np.inf, 0),
        ("constant(130)", 130, 130),
    ],
)
def test_a_prior_sets_the_range(prior, low, high):
    model = model_of({"x": X, "y": NOISE}, segments=["y ~ 1", "~ 0 + x"], priors={"cp_1": prior})
    np.testing.assert_allclose(
        np.clip(model.parameters.scalars["cp_1"].own_range, -1e6, 1e6), np.clip([low, high], -1e6, 1e6)
    )
    drawn = model.parameters.draw(np.random.default_rng(0), 1000)["cp_1"]
    assert low <= drawn.min() and drawn.max() <= high and (drawn.max() > 99) == (high > 99)


def test_a_year_is_no_place_on_an_axis_of_dates():
    data = pd.DataFrame({"x": pd.date_range("2019-11-01", periods=100), "y": NOISE})
    with pytest.raises(InputError, match="cp_1 cannot take"):
        model_of(data, segments=["y ~ 1", "~ 0 + x"], priors={"cp_1": "uniform(2019, 2021)"})


def test_a_curve_in_sigma_before_a_plateau_is_fitted():
    x, rng = np.arange(1.0, 201), np.random.default_rng(1)
    third = np.clip(x - 100, 0, 50)
    log_sigma = np.where(x < 50, 1.7 + 0.04 * x, 2.3 - 0.04 * third + 0.0014 * third**2)
    data = {"x": x, "y": rng.normal(np.where(x < 50, -20, np.maximum(x - 100, 0)), np.exp(log_sigma))}
    segments = ["y ~ 1 + sigma(1 + x)", "~ 1 + sigma(1)", "~ 0 + x + sigma(0 + x + I(x^2))", "~ 0 + x"]
    result = fit(data, segments=segments, priors={"x_4": "x_3"})
    assert_recovers(result, {"cp_1": 49.5, "cp_2": 100, "cp_3": 150, "x_3": 1, "sigma_x_1": 0.04})
    assert result.diagnostics.divergences <= 4


def test_segments_of_one_process_have_its_stationary_density():
    x = np.delete(X[:40], [1, 7, 8, 19, 20, 21, 30])
    model = model_of({"x": x, "y": NOISE[: len(x)]}, segments=["y ~ 1 + ar(2) + ma(1)", "~ 1 + ar(2)"], along="x")
    values = {"cp_1": 20, "Intercept_1": 0, "Intercept_2": 1, "sigma_1": 1, "ma1_1": 0.3}
    values |= {"ar1_1": 0.9, "ar2_1": -0.3, "ar1_2": 0.9, "ar2_2": -0.3}
    impulse = signal.lfilter([1, 0.3], [1, -0.9, 0.3], np.eye(1, 500)[0])
    covariance = np.correlate(impulse, impulse, "full")[499:][np.abs(x[:, None] - x).astype(int)]
    found = model.log_density(Scope({name: np.full(1, value) for name, value in values.items()}, model.rows, 1))
    assert found.sum() == pytest.approx(stats.multivariate_normal(1.0 * (x >= 20), covariance).logpdf(NOISE[: len(x)]))


def test_a_lag_with_a_slope_stays_stationary_on_every_row():
    model = model_of({"x": X, "y": NOISE}, segments=["y ~ 1 + ar(1)", "~ 0 + ar(1, 0 + x)"])
    draws = model.parameters.draw(np.random.default_rng(0), 500)
    ends = np.array([draws["ar1_1"], draws["ar1_1"] + draws["ar1_x_2"] * (99 - draws["cp_1"])])
    assert 0.9 < np.abs(ends).max() <= 1


@pytest.mark.cmdstan
def test_the_engines_agree():
    data = {"x": X, "y": np.select([X >= 85, X >= 65], [9, -4], np.clip(X - 20, 0, 15)) + NOISE}
    priors = {"cp_4": "normal(90, 10) T[cp_3 + 10, inf]", "cp_5": "normal(cp_4 + 9, 9) T[cp_4, inf]"}
    assert_engines_agree(model_of(data, segments=["y ~ 1", "~ 0 + x", "~ 0", "~ 1", "~ 1", "~ 0 + x"], priors=priors))
