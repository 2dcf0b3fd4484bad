"""Starts, retries and verdicts."""

import numpy as np
import pytest
from scipy import signal, stats
from support import command, fit, summary

from bayesfit.errors import InputError
from bayesfit.inference.diagnostics import diagnose

rng = np.random.default_rng(0)
X = np.linspace(0, 6, 60)
RIDGE = {
    "data": {"x": X + 1, "y": rng.normal(2 * (X + 1), 0.3)},
    "formula": "y ~ a * b^2 * x",
    "nonlinear": True,
    "priors": {"a": "exponential(0.5)", "b": "normal(0.5, 0.1)"},
}


def attempts(result):
    return result.run.record["sampling"]["attempts"]


def test_a_retry_is_recorded_and_ends_clean():
    result = fit(**RIDGE)
    assert len(attempts(result)) > 1
    assert attempts(result)[-1]["adapt_delta"] > attempts(result)[0]["adapt_delta"]
    assert result.diagnostics.is_clean


def test_what_the_user_sets_is_kept_through_retries():
    given = {"warmup": 200, "draws": 60, "adapt_delta": 0.6, "max_treedepth": 6, "metric": "diag", "thin": 2}
    result = fit(**RIDGE, sampler={"chains": 3, **given})
    assert all(attempt.items() >= given.items() for attempt in attempts(result))
    assert result.draws().shape[0] == 180


def test_a_false_mode_is_found_and_discarded():
    data = {"x": X, "y": np.random.default_rng(2).normal(np.sin(3 * X), 0.2)}
    result = fit(data, "y ~ sin(k * x)", nonlinear=True, priors={"k": "uniform(0, 4)"})
    assert summary(result).loc["k", "mean"] == pytest.approx(3, abs=0.05)
    assert result.run.record["sampling"]["discarded_modes_log_density_below"]
    assert result.diagnostics.is_clean


def test_a_real_second_mode_is_not_hidden(tmp_path):
    (tmp_path / "d.csv").write_text("y\n" + "\n".join(map(str, np.random.default_rng(2).normal(4, 0.1, 30))))
    spec = tmp_path / "s.yaml"
    spec.write_text("data: d.csv\nnonlinear: true\nformula: y ~ a^2\npriors:\n  a: normal(0.2, 2)\n")
    outcome = command("fit", spec, "-o", tmp_path / "run", "--no-plots", "--seed", 1)
    assert outcome.code == 3
    assert "2 separate modes" in outcome.err
    assert outcome.out.startswith("parameter,") and (tmp_path / "run/posterior.nc").exists()
    assert command("fit", spec, "-o", tmp_path / "run", "--no-plots", "--seed", 1).code == 3


def verdict(draws, divergences=0, energy=None):
    diverging = (np.arange(draws.size) < divergences).reshape(draws.shape)
    energy = GOOD if energy is None else energy
    return diagnose(
        {"a": draws}, {"diverging": diverging, "tree_depth": np.ones(draws.shape), "energy": energy}, 10, {}
    )


GOOD = rng.normal(size=(4, 1000))


@pytest.mark.parametrize(
    ("draws", "divergences", "problem"),
    [
        (GOOD, 0, None),
        (GOOD * 1e-20 + 1e-15, 40, None),
        (GOOD, 41, "diverged"),
        (GOOD + np.array([[0], [0], [0], [1]]), 0, "chains disagree about a"),
        (GOOD[:, :15], 0, "worth only"),
        (GOOD * 0, 0, "chains disagree"),
        (GOOD[:, :2], 0, "worth only"),
    ],
)
def test_verdicts(draws, divergences, problem):
    found = verdict(draws, divergences)
    assert problem in " ".join(found.problems) if problem else found.trustworthy


def test_a_tail_that_is_visited_in_one_stretch_fails_the_verdict():
    draws = np.random.default_rng(2).normal(size=(4, 4000))
    for chain in draws:
        lowest = np.argsort(chain)[:200]
        chain[:] = np.insert(np.delete(chain, lowest), 1900, chain[lowest])
    found = verdict(draws)
    assert found.ess_tail < found.ess_bulk and not found.mixes
    assert "In the tails of a" in " ".join(found.problems + found.warnings)


@pytest.mark.parametrize(("correlation", "is_warned"), [(0.5, False), (0.92, True)])
def test_e_bfmi_is_that_of_an_autoregressive_energy(correlation, is_warned):
    energy = signal.lfilter([1], [1, -correlation], np.random.default_rng(3).normal(size=(4, 50_000)))
    found = verdict(GOOD, energy=energy)
    assert found.e_bfmi == pytest.approx(2 * (1 - correlation), rel=0.1)
    assert ("E-BFMI" in " ".join(found.warnings)) == is_warned != found.is_clean


@pytest.mark.parametrize(
    ("y", "formula"),
    [(3 * X + 1, "y ~ x"), (np.repeat(rng.normal(size=10), 6), "y ~ (1 | g)")],
    ids=["a line", "copies within groups"],
)
def test_noiseless_data_are_refused(y, formula):
    with pytest.raises(InputError, match="explains y exactly"):
        fit({"x": X, "y": y, "g": np.arange(60) // 6}, formula)


def test_faint_noise_is_fitted():
    noise = np.random.default_rng(2).normal(0, 0.01, 60)
    table = summary(fit({"x": X, "y": 1e6 * X + noise}, "y ~ x"))
    assert table.loc["sigma", "mean"] == pytest.approx(noise.std(), rel=0.1)


def test_more_predictors_than_rows_give_the_exact_posterior_of_sigma():
    generator = np.random.default_rng(1)
    x, y = generator.normal(size=(8, 12)), generator.normal(0, 2, 8)
    data = {"y": y, **{f"x{i}": column for i, column in enumerate(x.T)}}
    priors = {"b": "normal(0, 0.3)", "sigma": "exponential(1)"}
    draws = fit(data, "y ~ 0 + " + " + ".join(list(data)[1:]), priors=priors).draws()["sigma"]
    grid = np.linspace(0.005, 10, 1000)
    density = [stats.multivariate_normal(cov=0.09 * x @ x.T + s**2 * np.eye(8)).pdf(y) * np.exp(-s) for s in grid]
    assert draws.mean() == pytest.approx(np.average(grid, weights=density), rel=0.05)


def test_starting_values_choose_the_mode():
    data = {"y": np.random.default_rng(2).normal(4, 0.1, 30)}
    result = fit(data, "y ~ a^2", nonlinear=True, priors={"a": "normal(1, 2)"}, sampler={"init": {"a": -1.5}})
    assert result.draws()["a"].max() < 0
