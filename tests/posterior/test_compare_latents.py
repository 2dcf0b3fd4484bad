"""LOO where latent values rest on one row or a few, against closed forms and quadrature."""

import numpy as np
import pytest
from scipy import special, stats
from support import command, fit

import bayesfit
from bayesfit.parallel.held_out import make_folds
from bayesfit.posterior.loo import pointwise


def normal_loo(y, covariance):
    precision = np.linalg.inv(covariance)
    return stats.norm.logpdf(precision @ y / np.diag(precision), 0, np.diag(precision) ** -0.5)


def on_a_grid(logs, log_prior):
    """Each row's exact LOO, from its log densities (points, rows) at a grid of the parameters."""
    total = logs.sum(axis=1, keepdims=True) + log_prior[:, None]
    return special.logsumexp(total) - special.logsumexp(total - logs, axis=0)


def test_a_meta_analysis_is_ranked_by_its_exact_scores():
    rng = np.random.default_rng(3)
    se, x = rng.uniform(0.05, 0.5, 13), np.linspace(-1, 1, 13)
    y = -0.7 + 0.5 * x + rng.normal(0, np.hypot(0.3, se))
    data, priors = {"y": y, "se": se, "x": x, "study": range(13)}, {"b_Intercept": "normal(0, 2)", "sd": "normal(0, 1)"}
    runs = {
        "mean": fit(data, "y | se(se) ~ 1 + (1 | study)", priors=priors),
        "slope": fit(data, "y | se(se) ~ x + (1 | study)", priors=priors | {"b": "normal(0, 1)"}),
    }
    found = bayesfit.compare(runs).set_index("run")
    taus = np.linspace(0.005, 3, 300)
    for name, shared in (("mean", 4), ("slope", 4 + np.outer(x, x))):
        covariances = [shared + np.diag(se**2 + tau**2) for tau in taus]
        whole = np.array([stats.multivariate_normal.logpdf(y, cov=c) for c in covariances]) - taus**2 / 2
        given_tau = np.array([normal_loo(y, c) for c in covariances])
        exact = special.logsumexp(whole) - special.logsumexp(whole[:, None] - given_tau, axis=0)
        assert found.elpd_loo[name] == pytest.approx(exact.sum(), abs=0.25)
    assert not found.k_high.any()
    assert "integrated out" in command("compare", runs["mean"].path).err


@pytest.mark.parametrize("family", ["poisson", "student", "bernoulli"])
def test_an_effect_for_each_row_is_integrated_out(family):
    rng, sd = np.random.default_rng(1), 1.5
    eta, z = 2 * (family == "poisson") + sd * rng.normal(size=40), np.linspace(-7, 7, 1401)
    y, law, fixed = {
        "poisson": (rng.poisson(np.exp(eta)), lambda y, at: stats.poisson.logpmf(y, np.exp(at)), {}),
        "student": (eta, lambda y, at: stats.t.logpdf(y, 3, at, 0.3), {"nu": "constant(3)", "sigma": "constant(0.3)"}),
        "bernoulli": (1 * (rng.logistic(size=40) < eta), lambda y, at: special.log_expit((2 * y - 1) * at), {}),
    }[family]
    priors = {"Intercept": "normal(0, 2)", "sd": f"constant({sd})", **fixed}
    run, means = fit({"y": y, "row": range(40)}, "y ~ (1 | row)", family=family, priors=priors), np.linspace(-2, 4, 61)
    logs = [special.logsumexp(law(y[:, None], m + sd * z) + stats.norm.logpdf(z), axis=1) + np.log(0.01) for m in means]
    exact, found = on_a_grid(np.array(logs), stats.norm.logpdf(means, 0, 2)), pointwise(run.run)
    np.testing.assert_allclose(found.elpd, exact, atol=0.05)
    assert not found.doubtful.any() and pointwise(run.run, "waic").elpd.sum() == pytest.approx(exact.sum(), abs=0.3)
    whole = special.logsumexp(np.sum(logs, axis=1) + stats.norm.logpdf(means, 0, 2)) + np.log(0.1)
    assert bayesfit.compare(run, criterion="marginal").log_marginal[0] == pytest.approx(whole, abs=0.05)


@pytest.mark.parametrize("weights", [[1], [1, 2, 0.5]], ids=["plain", "weighted"])
def test_small_groups_need_no_refit(weights):
    """Each group has a line of its own, and one to three rows."""
    rng, g = np.random.default_rng(2), np.repeat(np.arange(24), [1, 2, 3] * 8)
    x, w = rng.normal(size=48), np.resize(weights, 49)[1:]
    y = 1 + 3 * rng.normal(size=24)[g] + 2 * rng.normal(size=24)[g] * x + 0.3 * rng.normal(size=48)
    priors = {"Intercept": "normal(0, 2)", "sd_g__Intercept": "constant(3)", "sd_g__x": "constant(2)"}
    data, priors = {"y": y, "x": x, "g": g, "w": w}, priors | {"sigma": "constant(0.3)"}
    run, exact = fit(data, "y | weights(w) ~ 1 + (1 + x || g)", priors=priors), []
    signal = 4 + (g[:, None] == g) * (9 + 4 * np.outer(x, x))
    for i in range(48):
        left = w - np.eye(48)[i] * min(w[i], 1)
        gain = np.linalg.solve(signal + np.diag(0.09 / np.maximum(left, 1e-12)), signal[i])
        exact.append(stats.norm.logpdf(y[i], gain @ y, np.sqrt(0.09 + signal[i, i] - gain @ signal[i])))
    found = pointwise(run.run)
    assert not found.doubtful.any() and found.integrated > 20
    assert np.median(np.abs(found.elpd - exact)) < 0.01 and found.elpd @ w == pytest.approx(exact @ w, abs=1)


def test_a_true_value_is_integrated_out_given_its_measurement():
    rng = np.random.default_rng(4)
    true, se = rng.normal(size=30), rng.uniform(0.3, 1, 30)
    x, y = rng.normal(true, se), rng.normal(1 + 2 * true, 0.2)
    priors = {"b_Intercept": "normal(0, 3)", "b": "constant(2)", "sigma": "constant(0.2)"}
    priors |= {"meanme": "constant(0)", "sdme": "constant(1)"}
    run = fit({"y": y, "x": x, "se": se}, "y ~ me(x, se)", priors=priors)
    rest, covariance = y - 2 * x / (1 + se**2), 9 + np.diag(0.04 + 4 * se**2 / (1 + se**2))
    np.testing.assert_allclose(bayesfit.compare(run, table="rows").elpd, normal_loo(rest, covariance), atol=0.04)
    whole = stats.multivariate_normal.logpdf(rest, cov=covariance) + stats.norm.logpdf(x, 0, np.hypot(1, se)).sum()
    assert bayesfit.compare(run, criterion="marginal").log_marginal[0] == pytest.approx(whole, abs=0.05)
    serial = fit({"y": y, "x": x, "se": se}, "y ~ me(x, se) + ar()", priors=priors | {"ar": "constant(0)"})
    assert bayesfit.compare(serial, criterion="marginal").log_marginal[0] == pytest.approx(whole, abs=0.05)
    folds = bayesfit.compare(run, kfold=2, jobs=1, table="rows").elpd
    for fold in make_folds(np.ones(30), None, 2, 0):
        at = np.r_[fold.rows[0], np.setdiff1d(np.arange(30), fold.rows)]
        assert folds[at[0]] == pytest.approx(normal_loo(rest[at], covariance[np.ix_(at, at)])[0], abs=0.04)
    with pytest.raises(bayesfit.InputError, match=r"differ in me\(\)"):
        plain = fit({"y": y}, "y ~ 1", priors={"Intercept": "normal(0, 3)", "sigma": "constant(1)"})
        bayesfit.compare(run, plain, criterion="marginal")
