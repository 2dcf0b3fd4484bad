"""Prior draws of ordered parameters, and of those whose priors name them."""

import numpy as np
import pytest
from scipy import stats
from support import fit, model_of, spec_of

import bayesfit

ROWS = {"x": np.linspace(0, 100, 30), "y": np.random.default_rng(2).normal(size=30), "r": np.arange(30) % 4}
MIXTURE = {
    "formula": "y ~ 1",
    "mixture": {"lo": {}, "hi": {}},
    "priors": {"Intercept": "normal(0, 1)", "sigma_lo": "lognormal(b_lo_Intercept, 0.01)"},
}
SEGMENTS = {"segments": ["y ~ 1", "~ 1", "~ 1"], "along": "x", "priors": {"Intercept_2": "normal(cp_1, 0.01)"}}


def prior_draws(keys):
    return bayesfit.prior_predict(spec_of(**keys), data=ROWS, seed=1, plots=False).draws()


def test_a_prior_that_names_a_change_point_sees_its_place_in_the_order():
    draws = prior_draws(SEGMENTS)
    assert stats.kstest(draws.Intercept_2 - draws.cp_1, stats.norm(0, 0.01).cdf).pvalue > 0.01
    assert stats.kstest(draws.cp_1 / 100, stats.beta(1, 2).cdf).pvalue > 0.01


@pytest.mark.parametrize("high", ["normal(0, 1)", "normal(0.5, 1)"], ids=["sorted", "rejected"])
def test_a_prior_that_names_a_class_sees_its_place_in_the_order(high):
    draws = prior_draws(MIXTURE | {"priors": MIXTURE["priors"] | {"Intercept_hi": high}})
    assert (draws.b_lo_Intercept < draws.b_hi_Intercept).all()
    assert stats.kstest(np.log(draws.sigma_lo) - draws.b_lo_Intercept, stats.norm(0, 0.01).cdf).pvalue > 0.01


def test_the_evidence_ratio_is_one_where_the_data_say_nothing():
    priors = {"Intercept": "normal(0, 1)", "sigma": "exponential(1)", "sigma_lo": "lognormal(b_lo_Intercept, 0.3)"}
    found = fit(ROWS, "y | weights(0) ~ 1", mixture=MIXTURE["mixture"], priors=priors)
    claim = found.hypothesis("log(sigma_lo) == b_lo_Intercept")
    assert claim.evidence_ratio[0] == pytest.approx(1, abs=0.15)


def test_a_given_threshold_bounds_the_drawn_ones_among_results():
    table = model_of(ROWS, "r ~ x", family="cumulative").parameters
    drawn = table.draw(np.random.default_rng(0), 500, {"b_Intercept[2]": 5.0, "b_x": 0.1})
    assert (drawn["b_Intercept[1]"] < 5).all() and (drawn["b_Intercept[3]"] > 5).all()
