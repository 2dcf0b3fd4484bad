"""`nonlinear: true`: scalars, parameters with formulas, any family, and the messages."""

import numpy as np
import pandas as pd
import pytest
from support import assert_recovers, assert_twin_matches_stan, fit, model_of, spec_of

import bayesfit
from bayesfit.errors import InputError
from bayesfit.terms.node import Scope

QUICK = {"chains": 2, "draws": 400}
PRIORS = {"a": "normal(0, 10)", "k": "lognormal(0, 1)"}


def simulated(count=200):
    rng = np.random.default_rng(4)
    x, g, w = rng.uniform(0.1, 5, count), rng.integers(0, 10, count), rng.integers(0, 2, count)
    curve = 4 * x / (0.8 + x)
    columns = {
        "y": rng.normal(curve, 0.2),
        "varying": rng.normal((1 + w / 4 + rng.normal(0, 0.1, 10)[g]) * curve, 0.2),
        "fanning": rng.normal(curve, 0.1 * curve),
        "n": rng.poisson(np.exp(curve)),
        "hits": rng.binomial(20, 1 / (1 + np.exp(2 - curve))),
        "rating": np.digitize(curve + rng.logistic(size=count), [2, 3, 4]) + 1,
        "bent": rng.normal(np.where(x < 0.8, 4 * x, 3.2), 0.1),
    }
    return pd.DataFrame({"x": x, "g": g, "w": w, **columns})


CURVE, TRUTH = "a * x / (k + x)", {"a": 4, "k": 0.8}
CASES = {
    "gaussian": ("gaussian", f"y ~ {CURVE}", PRIORS, TRUTH | {"sigma": 0.2}),
    "poisson": ("poisson", f"n ~ {CURVE}", PRIORS, TRUTH),
    "binomial": ("binomial", f"hits | trials(20) ~ {CURVE} - 2", PRIORS, TRUTH),
    "ordinal": ("cumulative", "rating ~ 4 * x / (k + x)", {"k": PRIORS["k"]}, {"k": 0.8, "b_Intercept[2]": 3}),
    "a test on a parameter": ("gaussian", "bent ~ a * ifelse(x < k, x, k)", PRIORS, TRUTH),
    "a parameter's formula": (
        "gaussian",
        [f"varying ~ {CURVE}", "a ~ w + (1 | g)"],
        {"Intercept_a": "normal(5, 3)", "k": PRIORS["k"]},
        {"b_a_Intercept": 4, "b_a_w": 1, "sd_g__a_Intercept": 0.4, "k": 0.8},
    ),
    "noise in proportion": (
        "gaussian",
        [f"fanning ~ {CURVE}", f"sigma ~ offset(log({CURVE}))"],
        PRIORS | {"a": "lognormal(1, 1)"},
        TRUTH | {"b_sigma_Intercept": np.log(0.1)},
    ),
    "shared by two responses": (["gaussian", "poisson"], [f"y ~ {CURVE}", f"n ~ {CURVE}"], PRIORS, TRUTH),
}


def keys(name):
    family, formula, priors, _ = CASES[name]
    return {"formula": formula, "family": family, "priors": priors, "nonlinear": True}


@pytest.mark.parametrize("name", CASES)
def test_recovers(name):
    assert_recovers(fit(simulated(), **keys(name), sampler=QUICK), CASES[name][3])


@pytest.mark.parametrize("name", CASES)
def test_the_twin_matches_stan(name):
    assert_twin_matches_stan(model_of(simulated(), **keys(name)))


def test_new_rows_use_the_fitted_summaries_and_text():
    rows = simulated().assign(kind=lambda r: np.where(r.w, "on", "off"))
    found = fit(rows, 'y ~ a * (x / max(x))^k * (kind == "on" or x > 9)', nonlinear=True, priors=PRIORS, sampler=QUICK)
    draws, predicted = found.draws(), found.predict({"x": [2.0, 2.0], "kind": ["on", "off"]}, type="mean")
    np.testing.assert_allclose(predicted.pred_mean, [np.mean(draws.a * (2 / rows.x.max()) ** draws.k), 0])


def test_prior_predict_needs_no_response():
    spec = spec_of(f"y ~ {CURVE}", nonlinear=True, priors=PRIORS | {"sigma": "exponential(1)"})
    run = bayesfit.prior_predict(spec, data={"x": [1.0, 3.0]}, seed=1, plots=False).run
    mean = run.model.likelihoods[0].mean(Scope(run.values, run.model.rows, run.draws))
    np.testing.assert_allclose(mean[:, 1], run.values["a"] * 3 / (run.values["k"] + 3))


def test_the_stored_spec_gives_the_same_draws(tmp_path):
    first = fit(simulated(), output=tmp_path / "a", **keys("a parameter's formula"), sampler=QUICK)
    again = bayesfit.fit(tmp_path / "a" / "spec.yaml", tmp_path / "b", plots=False)
    pd.testing.assert_frame_equal(first.draws(), again.draws(), check_exact=True)


@pytest.mark.parametrize(
    ("formula", "message", "marked"),
    [
        ("y ~ a * x / (kk + x)", '"kk" is neither a column nor a parameter with a prior', "kk"),
        ("y ~ a * expp(k * x)", 'no function named "expp"', "expp(k * x)"),
        ("y ~ a * max(k * x)", "max() cannot take a parameter", "max(k * x)"),
        ("y ~ a * log(w) + k", "log(w) is infinite on lines", "log(w)"),
        ("y ~ a * is_missing(k)", "cannot depend on a parameter", "is_missing(k)"),
        ("y ~ a * x^k + (1 | g)", "cannot hold a group term", "1 | g"),
        (["y ~ a * c + k", "c ~ (1 | g)"], "the intercept of c needs a prior", "c"),
        (["y ~ a * c", "c ~ 0 + k"], "k cannot be a predictor", "k"),
        (["y ~ a * x", "sigma ~ log(k)"], "Put it in an offset", "k"),
        ("y ~ a + sqrt(4.9 - x - k)", "sqrt(4.9 - x - k) is not finite on lines", "sqrt(4.9 - x - k)"),
        ("y ~ ifelse(x > 9, log(-k), a) + 1 / (k * w)", "1 / (k * w) is not finite on lines", "1 / (k * w)"),
    ],
)
def test_bad_input_is_located(formula, message, marked):
    with pytest.raises(InputError) as caught:
        fit(simulated(), formula, nonlinear=True, priors=PRIORS)
    where = caught.value.where
    assert message in str(caught.value) and where.text[where.start : where.end] == marked
