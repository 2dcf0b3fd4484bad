"""A mixture over several responses, in which each row has one class."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_engines_agree, assert_recovers, assert_twin_matches_stan, fit, model_of

from bayesfit.errors import InputError
from bayesfit.terms.node import Scope

RNG = np.random.default_rng(4)
ILL = RNG.random(400) < 0.3
ROWS = pd.DataFrame({f"t{k}": (RNG.random(400) < np.where(ILL, 0.85, 0.12)).astype(int) for k in (1, 2, 3, 4)})
ROWS = ROWS.assign(u=RNG.normal(4 * ILL, 1), n=RNG.poisson(1 + 5 * ILL), x=RNG.normal(size=400))
CLASSES = {"healthy": {}, "ill": {}}
TESTS = {"family": "bernoulli", "formula": [f"t{k} ~ 1" for k in (1, 2, 3, 4)], "mixture": CLASSES}
VARIED = {
    "family": ["gaussian", "poisson", "cumulative", "bernoulli"],
    "formula": ["u | cens(x > 1) + weights(t4 + 1) ~ 1", "n ~ 1", "I(t1 + t2) ~ 1", "t3 ~ 1", "theta ~ x"],
    "mixture": {"healthy": {}, "ill": {"formula": ["n ~ x", "sigma_u ~ x"]}},
}


@pytest.fixture(scope="module")
def tests():
    return fit(ROWS, **TESTS, sampler={"chains": 2})


def test_the_tests_together_find_the_ill(tests):
    assert_recovers(tests, {"theta[ill]": ILL.mean(), "b_t3_ill_Intercept": 1.73, "b_t3_healthy_Intercept": -1.99})
    assert tests.draws()["theta[ill]"].std() < 0.04
    assert "Each row is in one class for t1, t2, t3, t4. Alike classes rise in t1." in tests.run.model.notes


@pytest.mark.parametrize(("first", "family"), [("x", "gaussian"), ("I(x > 0)", "bernoulli")])
def test_classes_are_ordered_by_a_response_that_tells_them_apart(first, family):
    keys = {"family": [family, "gaussian", "poisson"], "mixture": CLASSES, "sampler": {"chains": 2, "draws": 400}}
    found = fit(ROWS, [f"{first} ~ 1", "u ~ 1", "n ~ 1"], **keys)
    assert_recovers(found, {"theta[ill]": ILL.mean(), "b_u_ill_Intercept": 4})
    assert found.run.model.notes[-1].endswith("Alike classes rise in u.")


def test_classes_that_tie_in_every_response_keep_their_labels():
    rng, chances = np.random.default_rng(0), np.repeat([[0.1, 0.1], [0.1, 0.9], [0.9, 0.9]], 3, axis=1)
    rows = {f"t{j}": 1 * (rng.random(450) < chances[np.arange(450) % 3, j]) for j in range(6)}
    keys = {"family": "bernoulli", "mixture": {"a": {}, "b": {}, "c": {}}, "sampler": {"chains": 2, "draws": 500}}
    found = fit(rows, [f"{name} ~ 1" for name in rows], **keys)
    assert_recovers(found, {"theta[b]": 1 / 3, "b_t1_b_Intercept": -2.2, "b_t4_b_Intercept": 2.2})
    drawn = found.run.model.parameters.draw(rng, 3000)
    t0, t3 = (np.array([drawn[f"b_{test}_{name}_Intercept"] for name in "abc"]) for test in ("t0", "t3"))
    assert (t3[0] < t3[1:]).all() and (t0[1] < t0[2]).all()
    assert np.mean(t3[1] < t3[2]) == pytest.approx(0.5, abs=0.04)


def test_simulated_responses_share_the_class(tests):
    model = tests.run.model
    scope, rng = Scope(tests.run.values.subset(np.arange(50)), model.rows, 50), np.random.default_rng(0)
    first, second = (each.simulate(scope, rng).ravel() for each in model.likelihoods[:2])
    assert np.corrcoef(first, second)[0, 1] == pytest.approx(ROWS.t1.corr(ROWS.t2), abs=0.1)


def test_counted_patterns_are_the_rows_that_they_count():
    patterns = ROWS.groupby(["t1", "t2", "t3", "t4"]).size().reset_index(name="count")
    counted = model_of(patterns, **TESTS | {"formula": ["t1 | weights(count) ~ 1", *TESTS["formula"][1:]]})
    values = counted.parameters.draw(np.random.default_rng(0), 3)
    np.testing.assert_allclose(counted.log_likelihood(values, 3), model_of(ROWS, **TESTS).log_likelihood(values, 3))


def test_density_and_classes_follow_bayes_rule():
    model = model_of(ROWS, ["u ~ 1", "n ~ 1"], family=["gaussian", "poisson"], mixture={"a": {}, "b": {}})
    given = {"b_u_a_Intercept": 0, "b_u_b_Intercept": 3, "b_n_a_Intercept": 0, "b_n_b_Intercept": 1.5}
    given |= {"sigma_u_a": 1, "sigma_u_b": 2, "theta[a]": 0.6, "theta[b]": 0.4}
    scope = Scope({name: np.array([value], dtype=float) for name, value in given.items()}, model.rows, 1)
    by_u = 0.6 * stats.norm.pdf(ROWS.u), 0.4 * stats.norm.pdf(ROWS.u, 3, 2)
    a, b = by_u[0] * stats.poisson.pmf(ROWS.n, 1), by_u[1] * stats.poisson.pmf(ROWS.n, np.exp(1.5))
    np.testing.assert_allclose(model.log_density(scope)[0], np.log(a + b))
    np.testing.assert_allclose(model.likelihoods[0].class_probabilities(scope)[0, :, 0], a / (a + b))
    without_n = scope.on(model.rows.without({"n"}))
    np.testing.assert_allclose(model.likelihoods[1].class_probabilities(without_n)[0, :, 0], by_u[0] / sum(by_u))


@pytest.mark.parametrize("keys", [TESTS, VARIED], ids=["tests", "varied"])
def test_the_twin_matches_stan(keys):
    assert_twin_matches_stan(model_of(ROWS[:100], **keys))


@pytest.mark.cmdstan
def test_the_engines_agree():
    assert_engines_agree(model_of(ROWS[:100], **VARIED))


def test_weights_of_its_own_give_a_response_its_own_classes():
    names = model_of(ROWS, **TESTS, priors={"theta_t2": "dirichlet(2)"}).parameters.names
    assert [name for name in names if name.endswith("[ill]")] == ["theta[ill]", "theta_t2[ill]"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["u | weights(n) ~ 1", "x | weights(t1) ~ 1"], "share its weight"),
        (["u | trunc(lb = -9) ~ 1", "x ~ 1"], "not supported"),
    ],
)
def test_bad_input_is_located(lines, message):
    with pytest.raises(InputError, match=message) as caught:
        model_of(ROWS, lines, mixture=CLASSES)
    assert caught.value.where
