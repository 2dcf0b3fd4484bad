"""Correlated residuals against scipy's multivariate normal."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_same_posterior, assert_twin_matches_stan, fit, model_of

from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import Tuning
from bayesfit.terms.node import Scope

COVARIANCE = np.array([[1, 0.5, -0.3], [0.5, 1, 0.2], [-0.3, 0.2, 1]]) * np.outer([1, 2, 3], [1, 2, 3])
DATA = pd.DataFrame(np.random.default_rng(0).multivariate_normal([0, 1, 2], COVARIANCE, 30), columns=list("abc"))
VALUES = {
    **{f"b_{name}_Intercept": mean for mean, name in enumerate("abc")},
    **{f"sigma_{name}": sd for sd, name in enumerate("abc", 1)},
    **{"rescor__a__b": 0.5, "rescor__a__c": -0.3, "rescor__b__c": 0.2},
}


def model_and_scope(draws):
    model = model_of(DATA, ["a ~ 1", "b ~ 1", "c ~ 1"], rescor=True, priors={"rescor": "lkj(1)"})
    return model, Scope({name: np.full(draws, float(value)) for name, value in VALUES.items()}, model.rows, draws)


def test_a_row_has_the_joint_density():
    model, scope = model_and_scope(1)
    np.testing.assert_allclose(
        model.log_density(scope)[0], stats.multivariate_normal.logpdf(DATA, [0, 1, 2], COVARIANCE)
    )


def test_responses_are_simulated_together_and_rows_apart():
    (model, scope), rng = model_and_scope(40000), np.random.default_rng(1)
    drawn = [each.simulate(scope.chunk(np.array([row])), rng)[:, 0] for each in model.likelihoods for row in (0, 1)]
    np.testing.assert_allclose(np.cov(drawn), np.kron(COVARIANCE, np.eye(2)), atol=0.2)


def test_a_weight_multiplies_the_joint_density_of_its_row():
    weights = np.arange(30) % 4 / 2
    model = model_of(DATA.assign(w=weights), ["a ~ 1", "b | weights(w) ~ 1", "c ~ 1"], rescor=True)
    found = model.log_density(Scope(model_and_scope(1)[1].values, model.rows, 1))[0]
    np.testing.assert_allclose(found, weights * stats.multivariate_normal.logpdf(DATA, [0, 1, 2], COVARIANCE))


@pytest.mark.parametrize("repeats", [1, 4])
def test_stan_weights_rows_whether_or_not_they_are_merged(repeats):
    data = pd.concat([DATA.assign(x=np.arange(30) % 2, w=np.arange(30) % 4 / 2)] * repeats)
    model = model_of(data, ["a | weights(w) ~ 1", "b | weights(w) ~ 1", "sigma_b ~ x"], rescor=True)
    assert ("identical rows merged" in compile_model(model, Tuning()).optimisations) == (repeats > 1)
    assert_twin_matches_stan(model, spread=1)


def test_merged_rows_keep_the_posterior():
    data = pd.concat([DATA.assign(x=np.arange(30) % 2)] * 4)
    formula = ["a ~ 1", "b ~ 1", "sigma_b ~ x"]
    tuned, plain = (fit(data, formula, rescor=True, sampler={"tuning": tuning}) for tuning in ("on", "off"))
    assert "identical rows merged" in tuned.run.record["sampling"]["attempts"][0]["levers"]
    assert_same_posterior(tuned, plain)
