"""What is particular to smooths, Gaussian processes, monotonic and noisy predictors, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.interpolate import CubicSpline
from support import assert_same_posterior, fit, model_of, scattered

from bayesfit import InputError
from bayesfit.compiler.plan import Tuning
from bayesfit.features.smooths.spline import ThinPlate
from bayesfit.terms.node import Scope
from features.test_terms import DATA, SHORT

REFUSED = [
    ("wave ~ s(x, u)", {}, "several predictors"),
    ("wave ~ s(x, bs = 'cr')", {}, "other bases are not supported"),
    ("wave ~ s(x, k = 1000)", {}, "from 3 to 300"),
    ("wave ~ s(dose, k = 10)", {}, "4 distinct values"),
    ("wave ~ s(g)", {}, "where numbers are needed"),
    ("wave ~ x + s(x)", {}, "cannot tell x, s"),
    ("wave ~ s(x) + s(x, k = 5)", {}, "would name two parameters"),
    ("wave ~ g:s(x)", {}, "cannot be part of an interaction"),
    ("wave ~ (s(x) | id)", {}, "or a group term"),
    ("wave ~ gp(x, cov = 'matern32')", {}, "other kernels"),
    ("wave ~ gp(x, c = 0.2)", {}, "from 0.55 to 100"),
    ("wave ~ gp(0 * x)", {}, "is constant"),
    ("wave ~ mo(g)", {}, "order of the levels of g"),
    ("wave ~ mo(x)", {}, "not a whole number"),
    ("wave ~ mo(dose > 1)", {}, "needs 3 to 101 levels"),
    ("wave ~ me(u)", {}, 'needs "sdx"'),
    ("wave ~ me(u, v)", {}, "v is not above 0"),
    (["wave ~ me(u, se)", "sigma ~ me(u, 2 * se)"], {}, "two standard errors"),
    ("wave ~ ar(t)", {}, "t repeats within a series"),
    ("wave ~ ar(t, x)", {}, "one row only"),
    ("wave ~ ar(t, g) + ma(x, g)", {}, "differ in time or gr"),
    ("wave ~ ar(t, g) + arma(t, g)", {}, "two ar terms"),
    ("counts ~ ar(t, g)", {"family": "poisson"}, "does not apply to the poisson"),
    ("wave | trunc(lb = -9) ~ ar(t, g)", {}, "cannot be combined with trunc"),
    (["wave ~ 1", "sigma ~ ar(t, g)"], {}, "cannot be used in this formula"),
    ("wave ~ ar(t, g)", {"mixture": {"a": {}, "b": {}}}, "cannot be used in this formula"),
    ("wave ~ x", {"rescor": True}, "needs 2 to 30 responses"),
    (["wave ~ x", "counts ~ x"], {"rescor": True, "family": ["gaussian", "poisson"]}, "counts is poisson"),
    (["wave ~ x", "line | se(se) ~ x"], {"rescor": True}, "cannot be combined with se"),
    (["wave ~ x", "line ~ ar(t, g)"], {"rescor": True}, "cannot be combined with autocorrelation"),
    ("wave ~ x", {"priors": {"sigma": "horseshoe()"}}, "sigma cannot take horseshoe"),
    ("wave ~ x", {"priors": {"b": "horseshoe(df = -1)"}}, "must be positive"),
    ("wave ~ x", {"priors": {"b": "horseshoe(par_ratio = 1, scale_global = 1)"}}, "both set the global scale"),
    ("wave ~ x", {"priors": {"b": "R2D2()"}}, "two slopes or more"),
    ("wave ~ x + u", {"priors": {"b": "R2D2(mean_R2 = 2)"}}, "between 0 and 1"),
    ("wave ~ x + u", {"priors": {"b": "R2D2()", "b_x": "horseshoe()"}}, "each give a shrinkage prior"),
]


@pytest.mark.parametrize(("formula", "keys", "words"), REFUSED)
def test_refusals(formula, keys, words):
    with pytest.raises(InputError, match=words):
        model_of(DATA, formula, **keys)


@pytest.mark.parametrize("term", ["s(x)", "s(x, by = u)", "gp(x, k = 8, scale = false)", "mo(dose)", "me(x, se)"])
def test_default_priors_follow_the_units(term):
    other = DATA.assign(wave=1000 * DATA.wave, x=100 * DATA.x, se=100 * DATA.se, u=10 * DATA.u)
    means = []
    for built in (model_of(data, f"wave ~ {term}") for data in (DATA, other)):
        values = built.parameters.draw(np.random.default_rng(0), 20)
        means.append(built.likelihoods[0].mean(Scope(values, built.rows, 20)))
    np.testing.assert_allclose(1000 * means[0], means[1], rtol=1e-6, atol=1e-3)


def test_a_smooth_is_penalised_by_its_curvature_and_straight_beyond_the_data():
    x = np.random.default_rng(0).gamma(3, size=500) + 1e6
    basis, grid = ThinPlate(ThinPlate.learn(x, 8)), np.linspace(x.min(), x.max(), 4000)
    np.testing.assert_allclose(np.vstack([x**0, x - x.mean()]) @ basis.at(x), 0, atol=1e-6)
    bends = CubicSpline(grid, basis.at(grid))(grid, 2)
    roughness = bends.T @ bends
    np.testing.assert_allclose(roughness / roughness[0, 0], np.eye(6), atol=1e-3)
    for beyond in (x.min() - np.arange(3), x.max() + np.arange(3)):
        np.testing.assert_allclose(np.diff(basis.at(beyond), 2, axis=0), 0, atol=1e-7)


@pytest.mark.parametrize(("scale", "unit"), [("true", np.ptp(DATA.x)), ("false", 1)])
def test_a_gp_has_the_squared_exponential_covariance(scale, unit):
    built = model_of(DATA, f"wave ~ gp(x, scale = {scale})")
    term = built.likelihoods[0].predictor.terms[-1]
    root = term.matrix(built.rows) * term.sds({"sdgp_x": np.array([2.0]), "lscale_x": np.array([1.2 / unit])})
    exact = 4 * np.exp(-0.5 * (np.subtract.outer(DATA.x.values, DATA.x.values) / 1.2) ** 2)
    np.testing.assert_allclose(root @ root.T, exact, atol=1e-4)


def test_a_gp_says_when_its_basis_is_too_small_and_the_advice_works():
    data = DATA.assign(y=np.sin(3 * DATA.x) + 0.2 * DATA.w)
    small = fit(data, "y ~ gp(x, k = 16)", sampler=SHORT)
    (warning,) = (text for text in small.diagnostics.warnings if "too few basis functions" in text)
    advice = warning.partition("or set ")[2].removesuffix(".")
    larger = fit(data, f"y ~ gp(x, {advice})", sampler=SHORT)
    assert not [text for text in larger.diagnostics.warnings if "gp(x)" in text]


def test_a_gp_says_when_its_boundary_is_too_near():
    run = fit(DATA, "wave ~ gp(x, k = 8, c = 1.25)", priors={"lscale": "constant(2)"}, sampler=SHORT)
    assert any("boundary too near" in text for text in run.diagnostics.warnings)


def test_monotonic_levels_follow_factors_and_an_empty_one_keeps_its_step():
    levels = ["none", "low", "mid", "high", "top"]
    data = DATA.assign(dose=np.array(["none", "low", "high", "top"])[DATA.dose])
    built = model_of(data, "steps ~ mo(dose)", steps={"factors": {"dose": levels}})
    values = {"b_Intercept": 1, "b_mo(dose)": 2} | {f"simo_dose[{k}]": k / 10 for k in range(1, 5)}
    mean = built.likelihoods[0].mean(Scope({name: np.array([v]) for name, v in values.items()}, built.rows, 1))
    np.testing.assert_allclose(mean[0], 1 + 2 * 4 * np.array([0, 0.1, 0.6, 1])[DATA.dose])


def test_true_values_are_integrated_out_exactly():
    """A row's measurements and response are jointly normal."""
    built = model_of(DATA, "plane ~ me(u_seen, se) + me(v_seen, 2 * se)")
    prepared, points = scattered(built, Tuning(), count=3, spread=2)
    names, gaps = built.parameters.names, []

    def flat(point):
        return np.array([prepared.values_at(point)[name][0] for name in names])

    for point in points:
        v = dict(zip(names, flat(point), strict=True))
        sds, rho = np.array([v["sdme_u_seen"], v["sdme_v_seen"]]), v["corme__u_seen__v_seen"]
        loads = np.array([[1, 0], [0, 1], [v["b_me(u_seen)"], v["b_me(v_seen)"]]])
        mean = loads @ [v["meanme_u_seen"], v["meanme_v_seen"]] + [0, 0, v["b_Intercept"]]
        shared = loads @ (np.outer(sds, sds) * [[1, rho], [rho, 1]]) @ loads.T
        exact = sum(
            stats.multivariate_normal.logpdf(row, mean, shared + np.diag([se, 2 * se, v["sigma"]]) ** 2)
            for *row, se in DATA[["u_seen", "v_seen", "plane", "se"]].to_numpy()
        )
        jacobian = np.linalg.slogdet([flat(point + step) - flat(point - step) for step in 1e-5 * np.eye(len(point))])
        prior = built.parameters.log_prior(prepared.values_at(point))[0]
        gaps.append(prepared.density(point)[0] - exact - prior - jacobian[1])
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-5, rtol=0)


def test_three_noisy_predictors_give_the_same_posterior_integrated_or_sampled():
    formula = "line ~ me(u_seen, se) + me(u_seen + w, 0.4) + me(u_seen + w + v, 0.5)"
    runs = [fit(DATA[:40], formula, sampler=SHORT | {"tuning": tuning, "warmup": 300}) for tuning in ("on", "off")]
    assert_same_posterior(*runs)


def test_a_new_measurement_is_shrunk_by_its_error():
    run = fit(DATA, "line ~ me(u_seen, se)", sampler=SHORT)
    draws, new = run.draws(), pd.DataFrame({"u_seen": 3.0, "se": [1e-6, 1.0]})
    found, trust = run.predict(new, type="mean"), draws.sdme_u_seen**2 / (draws.sdme_u_seen**2 + 1)
    for row, true in enumerate([3, 3 * trust + (1 - trust) * draws.meanme_u_seen]):
        assert found.pred_mean[row] == pytest.approx(
            (draws.b_Intercept + draws["b_me(u_seen)"] * true).mean(), abs=0.15
        )
    assert found.pred_sd[1] == pytest.approx((draws["b_me(u_seen)"] * np.sqrt(trust)).mean(), rel=0.15)
