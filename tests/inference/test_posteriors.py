"""Posteriors against closed forms, least squares and quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_recovers, fit, model_of, summary

ENGINES = ["embedded", pytest.param("cmdstan", marks=pytest.mark.cmdstan)]


def assert_matches(draws, law):
    for share in (0.05, 0.25, 0.5, 0.75, 0.95):
        assert np.mean(draws < law.ppf(share)) == pytest.approx(share, abs=0.035)


def line(count=40, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(50, 10, count)
    return pd.DataFrame({"x": x, "y": rng.normal(3 + 0.5 * x, 2)})


@pytest.mark.parametrize("key", ["Intercept", "b_Intercept"])
def test_a_line_with_known_noise_is_conjugate(key):
    data = line(10)
    result = fit(data, "y ~ x", priors={key: "normal(20, 1.5)", "b": "normal(0.3, 0.1)", "sigma": "constant(2)"})
    shift = data.x.mean() * (key == "Intercept")
    design, precision = np.column_stack([np.ones(10), data.x - shift]), np.diag([1.5**-2, 0.1**-2])
    covariance = np.linalg.inv(design.T @ design / 4 + precision)
    mean = covariance @ (design.T @ data.y / 4 + precision @ [20, 0.3])
    for name, weights in (("b_Intercept", np.array([1, -shift])), ("b_x", np.array([0, 1]))):
        assert_matches(result.draws()[name], stats.norm(weights @ mean, np.sqrt(weights @ covariance @ weights)))


def test_a_bounded_slope_is_a_truncated_normal():
    data = line(10).assign(y=lambda d: d.y - 0.52 * d.x)
    priors = {"Intercept": "normal(0, 1000)", "b": "uniform(0, 5)", "sigma": "constant(2)"}
    centred = data.x - data.x.mean()
    slope, error = centred @ data.y / (centred @ centred), 2 / np.sqrt(centred @ centred)
    law = stats.truncnorm(-slope / error, np.inf, slope, error)
    assert_matches(fit(data, "y ~ x", priors=priors).draws()["b_x"], law)


def test_a_share_is_beta():
    family = {"name": "binomial", "link": "identity"}
    result = fit({"w": [6], "n": [9]}, "w | trials(n) ~ 1", family=family, priors={"Intercept": "beta(2, 3)"})
    assert_matches(result.draws()["b_Intercept"], stats.beta(8, 6))


def test_a_rate_with_exposure_is_gamma():
    data = {"y": [3, 0, 7, 2], "t": [1.0, 0.5, 2.0, 1.5]}
    result = fit(data, "y ~ offset(log(t))", family="poisson", priors={"Intercept": "normal(0, 1000)"})
    assert_matches(np.exp(result.draws()["b_Intercept"]), stats.gamma(12, scale=1 / 5))


def test_group_deviations_with_known_spreads_are_the_best_linear_predictions():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": rng.integers(0, 5, 40), "h": rng.integers(0, 3, 40), "x": rng.normal(size=40)})
    data["y"] = rng.normal(data.g - data.h + data.x * data.g / 2)
    spreads = {"sd_g__Intercept": 2, "sd_g__x": 0.5, "sd_h": 1.5, "sigma": 0.8}
    priors = {"Intercept": "normal(0, 3)"} | {key: f"constant({value})" for key, value in spreads.items()}
    draws = fit(data, "y ~ (x || g) + (1 | h)", priors=priors).draws()
    by_g, by_h = np.eye(5)[data.g], np.eye(3)[data.h]
    design = np.hstack([np.ones((40, 1)), by_g, by_g * data[["x"]].to_numpy(), by_h])
    covariance = np.linalg.inv(design.T @ design / 0.64 + np.diag(np.repeat([3, 2, 0.5, 1.5], [1, 5, 5, 3]) ** -2.0))
    names = ["b_Intercept", *(f"r_g[{g},{c}]" for c in ("Intercept", "x") for g in range(5))]
    found, sds = draws[names + [f"r_h[{h},Intercept]" for h in range(3)]], np.sqrt(np.diag(covariance))
    np.testing.assert_allclose((found.mean() - covariance @ design.T @ data.y / 0.64) / sds, 0, atol=0.08)
    np.testing.assert_allclose((found.cov() - covariance) / np.outer(sds, sds), 0, atol=0.1)


def grouped(seed=2, groups=12):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(groups), 8), rng.normal(5, 2, groups * 8)
    return pd.DataFrame(
        {"g": g, "x": x, "y": rng.normal(10 + rng.normal(0, 2, groups)[g] + rng.normal(1, 0.5, groups)[g] * x)}
    )


@pytest.mark.parametrize("column", ["y", "x"])
def test_a_change_of_units_only_rescales_the_posterior(column):
    data = grouped()
    first, second = (summary(fit(d, "y ~ x + (x | g)")) for d in (data, data.assign(**{column: data[column] / 1000})))
    for name in first.index:
        factor = 1 if name.startswith("cor") else 1000 if column == "y" else 1e-3 if name.endswith("x") else 1
        for statistic in ("mean", "sd"):
            gap = second.loc[name, statistic] * factor - first.loc[name, statistic]
            assert abs(gap) < 0.1 * first.loc[name, "sd"], name


def least_squares(design, y):
    scale = np.linalg.norm(design, axis=0)
    inverse = np.linalg.pinv(design / scale, rcond=1e-15) / scale[:, None]
    noise = np.linalg.norm(y - design @ inverse @ y) / np.sqrt(len(y) - design.shape[1])
    return inverse @ y, noise * np.linalg.norm(inverse, axis=1)


def test_default_priors_leave_a_raw_cubic_in_years_at_least_squares():
    year = np.arange(1980.0, 2021)
    y = np.random.default_rng(3).normal(0.004 * (year - 2000) ** 3 - 0.05 * (year - 2000) ** 2, 3)
    found = summary(fit({"year": year, "y": y}, "y ~ year + I(year^2) + I(year^3)"))["mean"].to_numpy()[:4]
    estimates, errors = least_squares(np.vander(year, 4, increasing=True), y)
    np.testing.assert_allclose((found - estimates) / errors, 0, atol=0.2)


def test_default_priors_leave_cell_means_at_least_squares():
    g = np.repeat(np.arange(6), [3, 5, 8, 2, 20, 4])
    y = np.random.default_rng(4).normal(5000 + 30 * g, 10)
    found = summary(fit({"g": g, "y": y}, "y ~ 0 + factor(g)"))["mean"].to_numpy()[:6]
    estimates, errors = least_squares(np.eye(6)[g], y)
    np.testing.assert_allclose((found - estimates) / errors, 0, atol=0.2)


def test_default_priors_are_the_median_and_mad():
    written = model_of({"y": [150.0, 154.3, 160.03, 148.57, 170]}, "y ~ 1").parameters.written()
    assert written == {"Intercept": "student_t(3, 154.3, 8.5)", "sigma": "student_t(3, 0, 8.5)"}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_large_response_with_a_tiny_spread_keeps_its_digits(engine, tmp_path):
    y = np.random.default_rng(5).normal(1e6, 0.01, 200)
    result = fit({"y": y}, "y ~ 1", tmp_path / "a b/é", sampler={"engine": engine})
    assert_matches(result.draws()["b_Intercept"], stats.t(199, y.mean(), stats.sem(y)))
    assert result.draws()["b_Intercept"].nunique() > 2500


def test_many_groups_need_no_dense_matrix():
    rng = np.random.default_rng(6)
    g = rng.integers(0, 30_000, 183_000)
    data = {"g": g, "y": rng.normal(rng.normal(1, 0.5, 30_000)[g], 2)}
    result = fit(data, "y ~ (1 | g)", sampler={"chains": 2, "draws": 200})
    table = summary(result)
    for name, value in {"b_Intercept": 1, "sd_g__Intercept": 0.5, "sigma": 2}.items():
        assert abs(table.loc[name, "mean"] - value) < 4 * table.loc[name, "sd"]


def test_a_crossed_logistic_model_recovers():
    rng = np.random.default_rng(7)
    person, item = np.divmod(np.arange(60 * 15), 15)
    x = rng.normal(size=900)
    y = rng.random(900) < stats.logistic.cdf(
        0.3 + 0.8 * x + rng.normal(0, 1, 60)[person] + rng.normal(0, 0.7, 15)[item]
    )
    result = fit({"y": y, "x": x, "p": person, "i": item}, "y ~ x + (1 | p) + (1 | i)", family="bernoulli")
    assert_recovers(result, {"b_Intercept": 0.3, "b_x": 0.8, "sd_p__Intercept": 1, "sd_i__Intercept": 0.7})


def test_nuts_does_not_start_where_deviations_fit_a_group_exactly():
    # Each row of one level of h has a level of g to itself, so the joint mode gives that level no noise.
    rng = np.random.default_rng(3)
    g, h = rng.integers(100, size=800), rng.integers(50, size=800)
    y = rng.normal(rng.normal(size=100)[g], np.exp(rng.normal(0, 0.3, 50)[h]))
    found = fit({"y": y, "g": g, "h": h}, ["y ~ (1 | g)", "sigma ~ (1 | h)"], sampler={"method": "nuts"})
    assert_recovers(found, {"sd_h__sigma_Intercept": 0.3, "sd_g__Intercept": 1})
