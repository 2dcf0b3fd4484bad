"""Angles are sampled on the circle, so that no result depends on where it is cut."""

import numpy as np
import pytest
from scipy import special, stats
from support import assert_engines_agree, assert_recovers, assert_twin_matches_stan, fit, model_of, summary

from bayesfit.errors import InputError
from bayesfit.parameters.circle import Circle, central_direction

wrapped = Circle(0).wrap
RNG = np.random.default_rng(6)
NOISE, X = RNG.vonmises(0, 8, 100), RNG.normal(size=100)
NOISE -= np.angle(np.exp(1j * NOISE).mean())
NEAR_PI = {"y": wrapped(NOISE + np.pi - 0.03), "x": X}


@pytest.mark.parametrize(
    ("formula", "name", "keys", "pull"),
    [
        ("y ~ 1", "b_Intercept", {}, 0),
        ("y ~ 1", "b_Intercept", {"priors": {"Intercept": "uniform(-3.14, 3.14)"}}, 0),
        ("y ~ 1", "b_Intercept", {"priors": {"Intercept": "von_mises(-2, 20)"}}, 20 * np.exp(-2j)),
        ("y ~ 1", "b_Intercept", {"sampler": {"method": "grid"}}, 0),
        ("y ~ 1", "b_Intercept", {"sampler": {"method": "laplace"}}, 0),
        ("y ~ a", "a", {"nonlinear": True, "priors": {"a": "uniform(0, 2 * pi)"}}, 0),
    ],
)
def test_the_posterior_crosses_pi(formula, name, keys, pull):
    """With kappa known, the mean's posterior is von Mises too."""
    keys = keys | {"priors": {"kappa": "constant(8)", **keys.get("priors", {})}}
    draws = fit(NEAR_PI, formula, family="von_mises", **keys).draws()[name]
    resultant = 8 * np.exp(1j * NEAR_PI["y"]).sum() + pull
    exact = stats.norm(np.angle(resultant) % (2 * np.pi), abs(resultant) ** -0.5)
    assert np.mean(wrapped(draws) < 0) == pytest.approx(exact.sf(np.pi), abs=0.035)
    assert wrapped(draws.mean() - exact.mean()) == pytest.approx(0, abs=0.004)
    assert draws.std() == pytest.approx(exact.std(), rel=0.06)


def test_two_angles_leave_the_whole_circle_open():
    draws = fit({"y": [3.0, -2.5]}, "y ~ 1", family="von_mises", priors={"kappa": "constant(0.5)"}).draws()
    resultant = 0.5 * np.exp([3j, -2.5j]).sum()
    length = special.i1(abs(resultant)) / special.i0(abs(resultant))
    assert np.exp(1j * draws.b_Intercept).mean() == pytest.approx(length * resultant / abs(resultant), abs=0.06)


@pytest.mark.parametrize("turn", [0.0, 2.0, np.pi])
def test_turning_the_data_turns_the_intercept_alone(turn):
    found = fit({"y": wrapped(turn + 0.8 * X + NOISE), "x": X}, "y ~ x", family="von_mises")
    assert_recovers(found, {"b_x": 0.8, "kappa": 8})
    assert wrapped(summary(found).loc["b_Intercept", "mean"] - turn) == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize(("turns", "priors"), [(1, {}), (1, {"b_Intercept": "uniform(-pi, pi)"}), (-3, {}), (12, {})])
def test_a_slope_may_go_round_and_round(turns, priors):
    hour = np.random.default_rng(1).uniform(0, 24, 100)
    slope = turns * 2 * np.pi / 24
    rows = {"y": wrapped(1 + slope * hour + 0.5 * X + NOISE), "hour": hour, "x": X}
    found = fit(rows, "y ~ x + hour", family="von_mises", priors=priors, sampler={"chains": 2})
    assert_recovers(found, {"b_hour": slope, "b_x": 0.5, "kappa": 8})
    assert summary(found).sd["b_Intercept"] < 0.1


def test_each_level_has_its_own_cut(tmp_path):
    level = np.where(np.arange(100) < 90, "many", "few")
    rows = {"y": wrapped(NOISE + np.pi * (level == "few")), "g": level}
    keys = {"family": "von_mises", "nonlinear": True, "priors": {"a": "uniform(-pi, pi)"}}
    found = fit(rows, "y ~ a[g]", tmp_path / "run", **keys)
    table = summary(found)
    assert found.diagnostics.trustworthy and table.sd["a[few]"] < 0.15
    assert abs(table["mean"]["a[few]"]) == pytest.approx(np.pi, abs=0.3)


def test_a_class_of_a_mixture_may_lie_across_pi():
    y = wrapped(NOISE + np.where(X > 0, np.pi, 1))
    found = fit({"y": y}, "y ~ 1", family="von_mises", mixture={"a": {}, "b": {}}, sampler={"chains": 2})
    table = summary(found).loc[["b_a_Intercept", "b_b_Intercept"]]
    assert found.diagnostics.trustworthy and (table.sd < 0.1).all()
    np.testing.assert_allclose(table["mean"], [1, np.pi], atol=0.15)


def test_prior_draws_go_evenly_round():
    drawn = model_of(NEAR_PI, "y ~ 1", family="von_mises").parameters.draw(np.random.default_rng(0), 4000)
    assert stats.kstest(wrapped(drawn["b_Intercept"]), stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.01


def test_the_twin_matches_stan():
    assert_twin_matches_stan(model_of(NEAR_PI, "y ~ x", family="von_mises", priors={"Intercept": "normal(1, 2)"}))


@pytest.mark.cmdstan
def test_the_engines_agree():
    assert_engines_agree(model_of(NEAR_PI, "y ~ x", family="von_mises", priors={"Intercept": "normal(1, 2)"}))


def test_a_link_with_a_wall_is_refused_at_the_wall():
    with pytest.raises(InputError, match="tan_half cannot cross"):
        model_of(NEAR_PI, "y ~ 1", family={"name": "von_mises", "link": "tan_half"})


@pytest.mark.parametrize("seed", range(20))
def test_the_central_direction_turns_with_the_angles(seed):
    turn = np.random.default_rng(seed).uniform(-10, 10)
    assert wrapped(central_direction(NOISE + turn) - turn - NOISE.mean()) == pytest.approx(0, abs=0.02)
