"""LOO and WAIC against ArviZ on the full matrix, and against exact leave-one-out."""

import arviz
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import optimize, special, stats
from support import command, fit, spec_of

import bayesfit
from bayesfit.inference.psis import psis, smoothed_harmonic_mean
from bayesfit.posterior.comparison import loo_summary, stacking_weights

RNG = np.random.default_rng(5)
DATA = pd.DataFrame({"x": RNG.normal(size=80), "z": RNG.normal(size=80), "c": np.arange(80) % 4 == 0}).astype(float)
DATA["y"] = 10 + DATA.x + DATA.z + RNG.normal(size=80)
KNOWN_SIGMA = {"b_Intercept": "normal(0, 20)", "b": "normal(0, 20)", "sigma": "constant(1.5)"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    formulas = {"none": "y ~ 1", "x": "y ~ x", "z": "y ~ z"}
    return {name: fit(DATA, formula, folder / name) for name, formula in formulas.items()}


def log_likelihood(result):
    """Shape (chains, draws, rows)."""
    d = result.draws()
    slopes = sum(np.outer(d[f"b_{name}"], DATA[name]) for name in "xz" if f"b_{name}" in d)
    return stats.norm.logpdf(DATA.y, d[["b_Intercept"]].to_numpy() + slopes, d[["sigma"]].to_numpy()).reshape(4, -1, 80)


def arviz_loo(result):
    """Each row's elpd, Pareto k and penalty."""
    draws = result.draws()[result.run.parameters].to_numpy().T.reshape(-1, 4, 1000)
    r_eff = array_stats.ess(draws, method="mean", relative=True).mean()
    return array_stats.loo(log_likelihood(result), chain_axis=0, draw_axis=1, r_eff=r_eff)


def test_loo_is_arviz_s(runs):
    found = bayesfit.compare(*runs.values()).set_index("run")
    exact = {name: arviz_loo(result) for name, result in runs.items()}
    assert found.elpd_loo.is_monotonic_decreasing and found.index[-1] == "none"
    assert found.stacking_weight.sum() == pytest.approx(1) and found.stacking_weight["none"] < 0.01
    for name, (elpd, k, penalty) in exact.items():
        gaps = elpd - exact[found.index[0]][0]
        expected = [elpd.sum(), 80 * stats.sem(elpd), penalty.sum(), gaps.sum(), 80 * stats.sem(gaps)]
        np.testing.assert_allclose(found.loc[name, "elpd_loo":"se_diff"], expected, atol=0.01)
        np.testing.assert_allclose(bayesfit.compare(runs[name], table="rows").pareto_k, k, atol=0.05)


def test_waic_follows_its_definition(runs):
    found, logs = command("compare", runs["x"].path, "--criterion", "waic").table, log_likelihood(runs["x"])
    fitted, penalty = np.log(np.exp(logs).mean(axis=(0, 1))).sum(), logs.var(axis=(0, 1), ddof=1).sum()
    assert (found.elpd_waic[0], found.p_waic[0]) == pytest.approx((fitted - penalty, penalty))


def test_loo_is_exact_leave_one_out_for_a_conjugate_model():
    design, y, exact = np.c_[np.ones(80), DATA.x], DATA.y.to_numpy(), []
    for i in range(80):
        rest = np.delete(design, i, axis=0)
        covariance = np.linalg.inv(rest.T @ rest / 1.5**2 + np.eye(2) / 20**2)
        mean = covariance @ rest.T @ np.delete(y, i) / 1.5**2
        exact.append(stats.norm.logpdf(y[i], design[i] @ mean, np.sqrt(1.5**2 + design[i] @ covariance @ design[i])))
    found = bayesfit.compare(fit(DATA, "y ~ x", priors=KNOWN_SIGMA), table="rows")
    np.testing.assert_allclose(found.elpd, exact, atol=0.04)
    assert found.elpd.sum() == pytest.approx(sum(exact), abs=0.15)


def test_loo_honours_censoring_and_truncation():
    result = fit(DATA, "y | cens(c) + trunc(lb = 5) ~ 1")
    d = result.draws()
    law = stats.norm(d[["b_Intercept"]].to_numpy(), d[["sigma"]].to_numpy())
    logs = np.where(DATA.c, law.logsf(DATA.y), law.logpdf(DATA.y)) - law.logsf(5)
    exact = np.log(len(logs)) - special.logsumexp(-logs, axis=0)
    np.testing.assert_allclose(bayesfit.compare(result, table="rows").elpd, exact, atol=0.01)


def test_stacking_finds_the_best_mixture():
    rng = np.random.default_rng(0)
    elpd = stats.norm.logpdf(rng.normal(0.3, 1.3, (500, 1)), [-1, 1, 40]) - 1e4
    best = optimize.minimize_scalar(lambda w: -special.logsumexp(elpd, 1, b=[w, 1 - w, 0]).sum(), bounds=(0, 1)).x
    np.testing.assert_allclose(stacking_weights(elpd), [best, 1 - best, 0], atol=1e-4)


@pytest.mark.parametrize("spread", [0, 0.01, 1, 30, 3000])
def test_the_harmonic_mean_is_that_of_the_smoothed_weights(spread):
    logs = -spread * np.random.default_rng(0).chisquare(1, (20, 1000))
    (weights, k), (found, same_k) = psis(-logs, 0.7), smoothed_harmonic_mean(logs, 0.7)
    np.testing.assert_allclose(found, special.logsumexp(logs + weights, axis=1), atol=1e-9)
    np.testing.assert_allclose(same_k, k)


def test_an_outlier_is_named_where_it_is_not_refitted(monkeypatch):
    monkeypatch.setattr("bayesfit.parallel.held_out.REFIT_SECONDS", 1e-9)
    result = fit({"y": [*DATA.y[:20], 60]}, "y ~ 1")
    outcome = command("compare", result.path)
    assert outcome.table.k_high[0] == 1 and "line 21" in outcome.err and "--reloo" in outcome.err
    assert command("compare", result.path, "--table", "doubtful").table[["line", "y"]].to_numpy().tolist() == [[21, 60]]
    frame, notes = loo_summary(result.run)
    assert frame["elpd_loo"][0] == pytest.approx(outcome.table.elpd_loo[0]) and "line 21" in notes[-1]


def test_a_dict_names_the_runs(runs):
    found = bayesfit.compare({"flat": runs["none"], "sloped": runs["x"].path})
    assert list(found.run) == ["sloped", "flat"]


@pytest.mark.parametrize(
    ("formula", "steps"),
    [("log(y) | cens(c) + weights(w) ~ x", {}), ("v | cens(c) + weights(w) ~ x", {"derive": {"v": "log(y)"}})],
)
def test_a_logged_response_scores_as_the_lognormal_family(formula, steps):
    data, priors = DATA.assign(w=1 + np.arange(80) % 3), KNOWN_SIGMA | {"sigma": "exponential(1)"}
    logged = fit(data, formula, priors=priors, steps=steps)
    lognormal = fit(data, "y | cens(c) + weights(w) ~ x", priors=priors, family="lognormal")
    outcome = command("compare", logged.path, lognormal.path)
    assert abs(outcome.table.elpd_diff[1]) < 0.3 and "scored on y by the Jacobian" in outcome.err
    assert abs(bayesfit.compare(lognormal, logged, criterion="marginal").log_bayes_factor[1]) < 0.05
    alone = bayesfit.compare(logged).elpd_loo[0] - (data.w * (1 - data.c) * np.log(data.y)).sum()
    assert alone == pytest.approx(outcome.table.elpd_loo[0], abs=0.3)


def test_a_change_of_units_changes_no_score(runs):
    found = bayesfit.compare(runs["x"], fit(DATA, "scale(y) ~ x"), fit(DATA, "I(3 - y / 1000) ~ x"))
    assert found.elpd_diff.min() > -0.4


def test_a_weight_is_so_many_copies_of_the_row():
    counted = DATA[:30].assign(n=np.arange(30) % 4)
    expanded, tables = counted.loc[counted.index.repeat(counted.n)], []
    for data, left in ((counted, "y | weights(n)"), (expanded, "y")):
        priors = KNOWN_SIGMA | {"sigma": "exponential(1)"}
        pair = {right: fit(data, f"{left} ~ {right}", priors=priors) for right in ("x", "x + z")}
        options = ({}, {"criterion": "waic"}, {"criterion": "marginal"}, {"kfold": 3, "jobs": 1})
        tables.append([bayesfit.compare(pair, **each).set_index("run") for each in options])
    for one, other in zip(*tables, strict=True):
        np.testing.assert_allclose(one, other, atol=0.35)


def test_the_log_likelihood_can_be_stored_for_arviz(tmp_path):
    result = fit(DATA, "y ~ x", tmp_path / "run")
    for _ in range(2):
        assert command("compare", result.path, "--save-log-lik").code == 0
    stored = arviz.from_netcdf(result.path / "posterior.nc").log_likelihood.y
    np.testing.assert_allclose(stored, log_likelihood(result))
    assert bayesfit.load(result.path).draws().equals(result.draws())


@pytest.mark.parametrize(
    ("rows", "formula", "message"),
    [
        (DATA[:79], "y ~ 1", "different rows: 80 and 79"),
        (DATA[::-1], "y ~ 1", "the values of y differ"),
        (DATA, "log(y + z) ~ 1", "different responses"),
        (DATA, "abs(y - 10) ~ 1", "different responses"),
        (DATA, ["y ~ 1", "x ~ 1"], "different responses"),
        (DATA, "y | weights(1 + c) ~ 1", "the weights of"),
        (DATA, "y | cens(c) ~ 1", "the censoring of"),
    ],
)
def test_runs_that_predict_other_things_are_refused(runs, rows, formula, message):
    other = fit(rows, formula)
    outcome = command("compare", runs["x"].path, other.path)
    assert outcome.code == 2 and message in outcome.err


def test_prior_runs_and_repeats_are_refused(runs):
    prior = bayesfit.prior_predict(spec_of("y ~ 1"), data=DATA, plots=False)
    for others, message in (([prior], "from the priors"), ([runs["x"]], "named twice")):
        with pytest.raises(bayesfit.InputError, match=message):
            bayesfit.compare(runs["x"], *others)
