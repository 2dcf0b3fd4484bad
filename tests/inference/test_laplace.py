import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support import ROOT, command, fit, model_of

from bayesfit.errors import InputError
from bayesfit.inference import laplace
from bayesfit.inference.natural_mode import posterior_mode
from bayesfit.revision.sampler_choice import compile_for_fit

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust this result")
SHARE = {"name": "binomial", "link": "identity"}
TOSSES = "water | trials(tosses) ~ 1"


def quap(data, formula, seed=1, tuning="on", **keys):
    return fit(data, formula, seed=seed, sampler={"method": "laplace", "tuning": tuning}, **keys)


def tosses(water, count=9):
    return pd.DataFrame({"water": [water], "tosses": [count]})


def line(rows):
    rng = np.random.default_rng(2)
    x = rng.normal(45, 6, rows)
    return pd.DataFrame({"x": x, "y": 114 + 0.9 * x + rng.normal(0, 5, rows), "g": np.arange(rows) % 4})


def test_the_globe_has_the_textbook_mode_and_sd_and_stays_in_bounds():
    result = quap(tosses(6), TOSSES, family=SHARE, priors={"Intercept": "uniform(0, 1)"})
    record, sd = result.run.record["sampling"], np.sqrt(2 / 9 / 9)
    assert record["mode"]["b_Intercept"] == pytest.approx(2 / 3, abs=1e-6)
    assert record["sd"]["b_Intercept"] == pytest.approx(sd, rel=1e-4)
    cut = stats.truncnorm(-2 / 3 / sd, 1 / 3 / sd, 2 / 3, sd)
    assert stats.kstest(result.draws()["b_Intercept"], cut.cdf).statistic < 0.03
    assert result.draws()["b_Intercept"].max() < 1 and result.diagnostics.trustworthy


def test_bounds_that_only_the_likelihood_knows_hold_for_unchecked_draws(monkeypatch):
    monkeypatch.setattr(laplace, "CHECKED_CELLS", 1)
    draws = quap(tosses(6), TOSSES, family=SHARE, priors={"Intercept": "normal(0.5, 2)"}).draws()
    assert draws["b_Intercept"].between(0, 1).all()


@pytest.mark.parametrize("tuning", ["on", "off"])
@pytest.mark.parametrize("unit", [1, 1e-6])
def test_flat_priors_give_maximum_likelihood_and_its_covariance(tuning, unit):
    data = line(350) * unit
    priors = {"Intercept": f"normal(0, {1e6 * unit})", "b": "uniform(0, 5)", "sigma": f"uniform(0, {50 * unit})"}
    result = quap(data, "y ~ x", tuning=tuning, priors=priors)
    design = np.column_stack([np.ones(350), data.x / unit])
    slopes, (squares,), *_ = np.linalg.lstsq(design, data.y / unit)
    sigma, units = np.sqrt(squares / 350), np.array([unit, 1, unit])
    covariance = sigma**2 * np.linalg.inv(design.T @ design)
    record, sds = result.run.record["sampling"], [*np.sqrt(np.diag(covariance)), sigma / np.sqrt(700)]
    np.testing.assert_allclose(list(record["mode"].values()), units * [*slopes, sigma], rtol=1e-6)
    np.testing.assert_allclose(list(record["sd"].values()), units * sds, rtol=1e-3)
    correlation = result.draws()[["b_Intercept", "b_x"]].corr().iloc[0, 1]
    assert correlation == pytest.approx(covariance[0, 1] / sds[0] / sds[1], abs=0.002)


def test_no_false_alarm_on_a_regression_of_moderate_size():
    for seed in range(8):
        found = quap(line(350), "y ~ x", seed).diagnostics
        assert found.trustworthy and not found.warnings and "Pareto k" in found.verdict


def test_the_mode_of_a_normal_inverse_gamma():
    y = np.random.default_rng(1).normal(3, 2, 12)
    priors = {"mu": "normal(0, sqrt(v / 2))", "v": "inv_gamma(3, 4)", "sigma": "constant(sqrt(v))"}
    mode = posterior_mode(compile_for_fit(model_of(pd.DataFrame({"y": y}), "y ~ mu", nonlinear=True, priors=priors)))
    v = (4 + (12 * y.var() + 2 * 12 / 14 * y.mean() ** 2) / 2) / (3 + 6 + 1.5)
    assert mode == pytest.approx({"mu": y.sum() / 14, "v": v, "sigma": np.sqrt(v)}, rel=1e-5)


def test_the_mode_of_shares_and_their_draws_sum_to_one():
    data, classes = pd.DataFrame({"y": [1] * 300 + [2] * 100}), {"a": {"probs": [0.9, 0.1]}, "b": {"probs": [0.2, 0.8]}}
    result = quap(data, "y ~ 1", family="categorical", mixture=classes, priors={"theta": "dirichlet(5, 9)"})

    def minus_log_posterior(a):
        return -stats.beta.logpdf(a, 5, 9) - stats.binom.logpmf(300, 400, 0.2 + 0.7 * a)

    best = optimize.minimize_scalar(minus_log_posterior, bounds=(0, 1), options={"xatol": 1e-9}).x
    assert result.run.record["sampling"]["mode"]["theta[a]"] == pytest.approx(best, abs=1e-5)
    np.testing.assert_allclose(result.draws()[["theta[a]", "theta[b]"]].sum(axis=1), 1)


@pytest.mark.parametrize("water", [0, 9])
def test_a_mode_on_a_bound_is_found_but_has_no_curvature(water):
    keys = {"family": SHARE, "priors": {"Intercept": "uniform(0, 1)"}}
    assert posterior_mode(compile_for_fit(model_of(tosses(water), TOSSES, **keys)))["b_Intercept"] == pytest.approx(
        water / 9, abs=1e-6
    )
    with pytest.raises(InputError, match=rf"highest on a bound.*b_Intercept = {water // 9}\)"):
        quap(tosses(water), TOSSES, **keys)


@pytest.mark.parametrize(
    ("formula", "y", "priors", "said"),
    [
        ("y ~ a", [1, 3, 2, 6], {"a": "normal(0, 10)"}, "is poor"),
        ("y ~ a^2", [4, 4.2], {"a": "normal(1, 2)", "sigma": "constant(0.5)"}, "2 separate modes"),
        # Nearly flat on top and then steep, so the normal is too wide and Pareto k sees nothing.
        ("y ~ a^3", [0, 0], {"a": "normal(0, 2)", "sigma": "constant(1)"}, "is poor: it gives a"),
    ],
)
def test_a_poor_approximation_is_a_problem(formula, y, priors, said):
    (problem,) = quap(pd.DataFrame({"y": y}), formula, nonlinear=True, priors=priors).diagnostics.problems
    assert said in problem


def test_a_poor_approximation_exits_3(tmp_path):
    tosses(1, 30).to_csv(tmp_path / "few.csv", index=False)
    options = ["--data", tmp_path / "few.csv", "--set", "sampler={method: laplace}", "--seed", 1, "--no-plots"]
    outcome = command("fit", ROOT / "specs/globe.yaml", "-o", tmp_path / "run", *options)
    assert outcome.code == 3 and "The quadratic approximation is poor" in outcome.err


def test_group_terms_are_refused():
    with pytest.raises(InputError, match=r"laplace is not available with a value per group or row \(r_g\)"):
        quap(line(40), "y ~ x + (1 | g)")
