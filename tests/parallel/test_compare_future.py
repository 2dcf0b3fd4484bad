"""Leave-future-out, against the closed form of a normal series with known correlation."""

import numpy as np
import pytest
from scipy import stats
from support import command, fit

import bayesfit

PRIORS = {"b_Intercept": "normal(0, 3)", "b": "normal(0, 2)", "sigma": "constant(1)"}


def simulated(times, ids):
    """In no order, with the covariances of a model with autocorrelation and of one without."""
    rng = np.random.default_rng(1)
    order = rng.permutation(len(times))
    t, ids, x = times[order], ids[order], rng.normal(size=len(times))
    noise, line = (ids[:, None] == ids) * 0.7 ** np.abs(t[:, None] - t) / (1 - 0.7**2), 9 + 4 * np.outer(x, x)
    y = 1 + x + np.linalg.cholesky(noise) @ rng.normal(size=len(t))
    return {"y": y, "x": x, "t": t, "id": ids}, {"serial": line + noise, "plain": line + np.eye(len(t))}


def given_the_past(data, covariance, row):
    past = data["t"] < data["t"][row]
    gain = np.linalg.solve(covariance[np.ix_(past, past)], covariance[row, past])
    spread = np.sqrt(covariance[row, row] - gain @ covariance[row, past])
    return stats.norm.logpdf(data["y"][row], gain @ data["y"][past], spread)


@pytest.mark.parametrize(
    ("times", "ids", "first"),
    [(np.delete(np.arange(130), np.s_[::13]), np.zeros(120), 33), (np.arange(160) % 4, np.arange(160) // 4, 2)],
    ids=["one series with gaps", "short panels"],
)
def test_a_series_and_a_plain_model_are_scored_on_the_same_future(times, ids, first):
    data, covariances = simulated(times, ids)
    runs = {
        "serial": fit(data, "y ~ x + ar(t, id)", priors=PRIORS | {"ar": "constant(0.7)"}),
        "plain": fit(data, "y ~ x", priors=PRIORS),
    }
    scored, rows = np.flatnonzero(data["t"] >= first), bayesfit.compare(runs, table="rows")
    table, loo = bayesfit.compare(runs).set_index("run"), bayesfit.compare(runs, criterion="loo").set_index("run")
    for name, covariance in covariances.items():
        exact = [given_the_past(data, covariance, row) for row in scored]
        np.testing.assert_allclose(rows.elpd[rows.run == name], exact, atol=0.15)
        assert table.elpd_lfo[name] == pytest.approx(sum(exact), abs=0.5)
    assert list(table.index) == ["serial", "plain"] and table.elpd_loo.equals(loo.elpd_loo) and not table.k_high.any()


def test_any_model_can_be_scored_on_its_future():
    """A jump halfway through makes the weights fail, so that refits must follow it."""
    data, covariances = simulated(np.arange(60), np.zeros(60))
    data["y"] += 4 * (data["t"] > 30)
    run = fit(data, "y ~ x", priors=PRIORS, steps={"keep": ["t"]})
    outcome = command("compare", run.path, "--criterion", "lfo", "--by", "t")
    exact = sum(given_the_past(data, covariances["plain"], row) for row in np.flatnonzero(data["t"] >= 15))
    assert outcome.table.elpd_lfo[0] == pytest.approx(exact, abs=1) and "last 45 rows" in outcome.err
    assert "Name the column of times" in command("compare", run.path, "--criterion", "lfo").err


def test_series_too_short_to_have_a_future_fall_back_on_loo():
    data, _ = simulated(np.arange(40) % 2, np.arange(40) // 2)
    run = fit(data, "y ~ x + ar(t, id)")
    outcome = command("compare", run.path)
    assert "elpd_lfo" not in outcome.table and "2 distinct times leave no later rows" in outcome.err
    assert command("compare", run.path, "--criterion", "lfo").code == 2
