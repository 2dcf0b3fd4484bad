"""Counts beyond Stan's integers, and zeros at which an expression has a limit but no gradient."""

import numpy as np
import pytest
from scipy import stats
from support import assert_engines_agree, assert_recovers, assert_twin_matches_stan, fit, model_of

from bayesfit.errors import InputError
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import parse
from bayesfit.formula.singular import Limit
from bayesfit.terms.node import Scope

RNG = np.random.default_rng(8)
X, DOSE = RNG.normal(size=40), np.tile([0.0, 1, 3, 10, 30, 100, 300, 1000], 5)
QUICK = {"chains": 2, "draws": 500}


@pytest.mark.parametrize("size", [22, 30])
@pytest.mark.parametrize("family", ["negbinomial", "poisson", "hurdle_negbinomial"])
def test_huge_counts_are_fitted(family, size):
    rng = np.random.default_rng(2)
    mean = np.exp(size + 0.3 * X)
    y = rng.poisson(mean if family == "poisson" else rng.gamma(30, mean / 30))
    found = fit({"y": y, "x": X}, "y ~ x", family=family, sampler=QUICK)
    assert_recovers(found, {"b_Intercept": size, "b_x": 0.3})
    assert found.predict({"x": [0]})["pred_mean"][0] == pytest.approx(np.exp(size), rel=0.15)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_counts_without_overdispersion_keep_a_finite_shape(seed):
    found = fit({"y": np.random.default_rng(seed).poisson(4, 40), "x": X}, "y ~ x", family="negbinomial", seed=seed)
    assert_recovers(found, {"b_Intercept": np.log(4), "b_x": 0})


def test_huge_trials_are_fitted():
    rows = {
        "y": np.random.default_rng(2).binomial(8 * 10**9, 1 / (1 + np.exp(-X))),
        "n": np.full(40, 8 * 10**9),
        "x": X,
    }
    assert_recovers(fit(rows, "y | trials(n) ~ x", family="binomial"), {"b_Intercept": 0, "b_x": 1})


def test_the_density_of_huge_counts_is_scipys():
    y = np.array([3e9, 5e9, 0])
    model = model_of({"y": y}, "y ~ 1", family="negbinomial")
    scope = Scope({"b_Intercept": np.array([22.0]), "shape": np.array([3.0])}, model.rows, 1)
    np.testing.assert_allclose(model.log_density(scope)[0], stats.nbinom.logpmf(y, 3, 3 / (3 + np.exp(22))), rtol=1e-5)


def test_a_limit_on_censored_counts_is_named():
    with pytest.raises(InputError, match="go up to 2,147,483,647"):
        fit({"y": [3e9, 3.0001e9], "c": [0, 1]}, "y | cens(c) ~ 1", family="poisson")


CURVES = [
    "top / (1 + (half / dose)^h)",
    "top * dose^h / (half^h + dose^h)",
    "top * inv_logit(h * (log(dose) - log(half)))",
    "top / (1 + exp(-h * log(dose / half)))",
    "top - top / (1 + (dose / half)^h)",
    "top / (1 + 10^((log10(half) - log10(dose)) * h))",
    "top / (1 + pow(dose / half, -h))",
    "ifelse(dose > 0, top / (1 + (half / dose)^h), 0)",
]
PRIORS = {"top": "normal(100, 50)", "half": "lognormal(3, 2)", "h": "normal(1, 1)"}
CURVE = {"dose": DOSE, "y": 80 * DOSE**1.4 / (20**1.4 + DOSE**1.4) + RNG.normal(0, 3, 40), "g": np.arange(40) // 20}


@pytest.mark.parametrize("curve", CURVES)
def test_each_spelling_of_a_curve_is_fitted_at_zero(curve):
    found = fit(CURVE, f"y ~ {curve}", nonlinear=True, priors=PRIORS, sampler=QUICK)
    assert_recovers(found, {"top": 80, "half": 20, "h": 1.4})
    assert found.predict({"dose": [0]}, type="mean").iloc[0, 1] == 0


BY_GROUP = {
    "formula": ["y ~ top / (1 + (exp(half) / dose)^h) + sqrt(h * dose)", "half ~ g"],
    "nonlinear": True,
    "priors": {"top": "normal(100, 50)", "h": "lognormal(0, 0.5)", "Intercept_half": "normal(3, 1)"},
}


def test_the_twin_matches_stan():
    assert_twin_matches_stan(model_of(CURVE, **BY_GROUP))


@pytest.mark.cmdstan
def test_the_engines_agree():
    assert_engines_agree(model_of(CURVE, **BY_GROUP))


@pytest.mark.parametrize(
    ("curve", "message"),
    [("top + h * log(dose)", r"log\(dose\) is infinite on"), ("top + h / dose", "where dose is 0")],
)
def test_a_curve_with_no_limit_names_the_rows(curve, message):
    with pytest.raises(InputError, match=message):
        fit(CURVE, f"y ~ {curve}", nonlinear=True, priors={"top": PRIORS["top"], "h": PRIORS["h"]})


def random_expression(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "x", "x", "2"])
    form = rng.choice(["({} + {})", "({} - {})", "({} * {})", "({} / {})", "({}^{})", "exp({})", "log({})", "sqrt({})"])
    return form.format(*(random_expression(rng, rng.integers(depth)) for _ in range(2)))


def test_a_limit_is_the_value_that_floating_point_gives():
    rng = np.random.default_rng(0)
    values = {"a": np.array([0.37, 2.3]), "b": np.array([1.9, 0.61]), "x": np.float64(0)}
    for _ in range(1000):
        tree = parse(random_expression(rng, 4))
        expected, found = np.broadcast_arrays(Evaluator(values)(tree), Evaluator(values)(Limit(tree, {"x": 0}).tree))
        np.testing.assert_allclose(found[np.isfinite(expected)], expected[np.isfinite(expected)], err_msg=str(tree))
