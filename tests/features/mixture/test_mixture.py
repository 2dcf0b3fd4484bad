"""Latent classes: recovery without label switching, densities against scipy, and the messages."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_recovers, assert_twin_matches_stan, fit, model_of, spec_of

import bayesfit
from bayesfit.errors import InputError
from bayesfit.terms.node import Scope

QUICK = {"chains": 2, "draws": 400}
COUNT = 300
X = np.random.default_rng(5).normal(size=COUNT)


def alike(names):
    return {name: {} for name in names}


def normals(means, sds, shares):
    rng = np.random.default_rng(1)
    kind = rng.choice(len(shares), COUNT, p=shares)
    return rng.normal(np.take(means, kind), np.take(sds, kind))


def either(chance, first, second):
    rng = np.random.default_rng(2)
    return np.where(rng.random(COUNT) < chance, first(rng), second(rng))


def intercepts(**values):
    return {f"b_{name}_Intercept": value for name, value in values.items()}


CASES = {
    "overlapping": (normals([0, 3], [1, 1], [0.4, 0.6]), {"mixture": alike("ab")}, intercepts(a=0, b=3)),
    "rounded": (normals([0, 6], [1, 1], [0.4, 0.6]).round(), {"mixture": alike("ab")}, intercepts(a=0, b=6)),
    "four uneven": (
        normals([0, 5, 9, 30], [1, 0.7, 1, 2], [0.65, 0.13, 0.15, 0.07]),
        {"mixture": alike("abcd")},
        intercepts(a=0, b=5, c=9, d=30) | {"theta[a]": 0.65, "sigma_c": 1},
    ),
    "by spread": (
        normals([0, 0], [1, 6], [0.8, 0.2]),
        {"formula": "y ~ 0", "mixture": alike("ab")},
        {"sigma_a": 1, "sigma_b": 6, "theta[b]": 0.2},
    ),
    "weights with a predictor, one formula spelled two ways": (
        either(1 / (1 + np.exp(-X)), lambda rng: rng.normal(4 - X, 0.5), lambda rng: rng.normal(2 * X, 0.5)),
        {"formula": ["y ~ x", "theta ~ x"], "mixture": {"a": {}, "b": {"formula": "~ 1 + x"}}},
        intercepts(a=0, b=4) | {"b_a_x": 2, "b_b_x": -1, "b_theta[b]_x": 1},
    ),
    "own family and formula": (
        either(0.3, lambda rng: rng.exponential(10, COUNT), lambda rng: rng.lognormal(0.5 * X, 0.2)),
        {"family": "lognormal", "mixture": {"a": {"formula": "y ~ x"}, "b": {"family": "exponential"}}},
        intercepts(a=0, b=np.log(10)) | {"b_a_x": 0.5, "theta[b]": 0.3},
    ),
    "own line for sigma": (
        either(0.5, lambda rng: rng.normal(9, np.exp(0.5 * X)), lambda rng: rng.normal(0, 1, COUNT)),
        {"mixture": {"a": {}, "b": {"formula": "sigma ~ x"}}, "priors": {"Intercept_b": "normal(9, 1)"}},
        intercepts(a=0, b=9) | {"b_sigma_b_x": 0.5},
    ),
    "counts": (
        either(0.3, lambda rng: rng.poisson(1, COUNT), lambda rng: rng.poisson(9, COUNT)),
        {"family": "poisson", "mixture": alike("ab")},
        intercepts(a=0, b=np.log(9)),
    ),
    "a curve with outliers": (
        either(0.1, lambda rng: rng.normal(0, 5, COUNT), lambda rng: rng.normal(3 * np.exp(-abs(X)), 0.1)),
        {
            "formula": "y ~ top * exp(-abs(x))",
            "nonlinear": True,
            "mixture": {"a": {}, "b": {"formula": "~ 0"}},
            "priors": {"top": "normal(0, 5)"},
        },
        {"top": 3, "sigma_a": 0.1, "theta[b]": 0.1},
    ),
}


def case(name):
    y, keys, truth = CASES[name]
    return pd.DataFrame({"x": X, "y": y}), {"formula": "y ~ 1", **keys}, truth


@pytest.mark.parametrize("name", CASES)
def test_recovers(name):
    rows, keys, truth = case(name)
    found = fit(rows, **keys, sampler=QUICK)
    assert_recovers(found, truth)
    assert found.run.record["sampling"]["modes"] == 1


@pytest.mark.parametrize("name", list(CASES)[4:])
def test_the_twin_matches_stan(name):
    rows, keys, _ = case(name)
    assert_twin_matches_stan(model_of(rows, **keys))


def test_density_and_class_probabilities_follow_bayes_rule():
    rows, keys, _ = case("own family and formula")
    model = model_of(rows, **keys)
    values = intercepts(a=0.1, b=2) | {"b_a_x": 0.4, "sigma_a": 0.3, "theta[a]": 0.8, "theta[b]": 0.2}
    scope = Scope({name: np.array([value], dtype=float) for name, value in values.items()}, model.rows, 1)
    first = 0.8 * stats.lognorm.pdf(rows.y, 0.3, scale=np.exp(0.1 + 0.4 * X))
    second = 0.2 * stats.expon.pdf(rows.y, scale=np.exp(2))
    np.testing.assert_allclose(model.log_density(scope)[0], np.log(first + second))
    np.testing.assert_allclose(model.likelihoods[0].class_probabilities(scope)[0, :, 0], first / (first + second))


def test_prior_draws_keep_the_order():
    priors = {"Intercept": "normal(0, 1)", "sigma": "exponential(1)"}
    spec = spec_of("y ~ 1", mixture=alike("abc"), priors=priors)
    draws = bayesfit.prior_predict(spec, data={"x": X[:9]}, seed=1, plots=False).draws()
    ordered = draws[list(intercepts(a=0, b=0, c=0))].to_numpy()
    assert (np.diff(ordered) > 0).all()
    np.testing.assert_allclose(ordered.mean(axis=0), np.array([-1.5, 0, 1.5]) / np.sqrt(np.pi), atol=0.05)


@pytest.mark.parametrize("name", ["counts", "own family and formula", list(CASES)[4]])
def test_the_stored_spec_gives_the_same_draws(tmp_path, name):
    rows, keys, _ = case(name)
    first = fit(rows, output=tmp_path / "a", **keys, sampler=QUICK)
    again = bayesfit.fit(tmp_path / "a" / "spec.yaml", tmp_path / "b", plots=False)
    pd.testing.assert_frame_equal(first.draws(), again.draws(), check_exact=True)


def choices(*probs, formula="c ~ 1", **keys):
    classes = {f"s{k}": {"probs": each} for k, each in enumerate(probs)}
    return {"formula": formula, "family": "categorical", "mixture": classes, **keys}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"mixture": alike("a")}, "a mixture needs 2 to 50 classes"),
        ({"mixture": {"a": {}, "b": {"family": "poisson"}}}, "poisson cannot be mixed with gaussian"),
        ({"mixture": {"a": {}, "b": {"formula": "x ~ 1"}}}, "first formula must be for the response"),
        ({"mixture": {"a": {}, "b": {"formula": ["~ 1", "nu ~ x"]}}}, 'gaussian has no parameter "nu"'),
        ({"mixture": {"a": {}, "b": {"formula": ["sigma ~ 1", "sigma ~ x"]}}}, "sigma has two formulas"),
        ({"mixture": {"a": {}, "b": {"probs": [1, 0]}}}, "probs needs a response of categories"),
        (
            {"mixture": alike("ab"), "priors": {"Intercept_a": "normal(6, 1)", "Intercept_b": "normal(0, 1)"}},
            "b_b_Intercept is held above b_a_Intercept, but its prior lies below",
        ),
        (choices([1, 0, 0], [0.3, 0.3, 0.3]), "sum to one, but are 0.3, 0.3, 0.3"),
        (choices([1, 0, 0], [0, "x", "1 - x"]), "probs must be at least 0"),
        (choices([1, 0, 0], [0.5, 0.5]), "2 probs for 3 categories"),
        (choices([1, 0, 0], [0, "p", "1 - p"], priors={"p": "beta(1, 1)"}), "not parameters"),
        (choices([1, 0, 0], [0, 0.5, 0.5], formula="c ~ x"), "no class uses this formula"),
        (choices([1, 0, 0], [0, 1, 0]), "c is impossible at every start, as on lines"),
    ],
)
def test_bad_input_is_located(keys, message):
    rows = pd.DataFrame({"x": X, "y": X**2, "c": np.arange(COUNT) % 3 + 1})
    with pytest.raises(InputError, match=message) as caught:
        fit(rows, **{"formula": "y ~ 1", **keys})
    assert caught.value.where
