"""Importance weights, and the two methods that resample by them."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import ROOT, assert_same_posterior, command, fit, model_of, summary

from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import Tuning
from bayesfit.engines.interface import Reporter
from bayesfit.inference import importance
from bayesfit.inference.diagnostics import convergence
from bayesfit.inference.prepare import prepare
from bayesfit.inference.psis import psis
from bayesfit.inference.weights import ImportanceWeights

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust this result")
IMPORTANCE = {"method": "importance"}
PATHFINDER = {"method": "pathfinder", "engine": "cmdstan"}
BOTH = [IMPORTANCE, pytest.param(PATHFINDER, marks=pytest.mark.cmdstan)]
CONJUGATE = {"mu": "normal(0, sqrt(v / 2))", "v": "inv_gamma(3, 4)", "sigma": "constant(sqrt(v))"}


@pytest.mark.parametrize(("draws", "relative_ess"), [(100, 1.0), (4000, 1.0), (4000, 0.3)])
def test_psis_matches_arviz(draws, relative_ess):
    from arviz_stats.base import array_stats

    ratios = np.random.default_rng(0).standard_normal((4, draws)) * [[0.1], [1], [3], [8]]
    logs, k = psis(ratios, relative_ess)
    their_logs, their_k = array_stats.psislw(-ratios, r_eff=relative_ess, axis=-1)
    np.testing.assert_allclose(k, their_k, atol=1e-6)
    np.testing.assert_allclose(logs, their_logs, atol=1e-6)


@pytest.mark.parametrize("k", [0.2, 0.9])
def test_psis_recovers_the_shape_of_a_pareto_tail(k):
    ratios = np.log(stats.genpareto(k).rvs((40, 4000), random_state=1))
    assert psis(ratios)[1].mean() == pytest.approx(k, abs=0.06)


@pytest.mark.parametrize(
    ("ratios", "k", "ess"),
    [([0.0] * 100, 0, 100), ([0.0] + [-np.inf] * 99, np.inf, 1), ([np.nan] * 100, np.inf, 1), ([0, -900], np.inf, 1)],
)
def test_degenerate_weights(ratios, k, ess):
    weights = ImportanceWeights.of(np.array(ratios))
    assert (weights.pareto_k, weights.ess, weights.is_reliable) == (k, pytest.approx(ess), k == 0)


@pytest.mark.parametrize("shift", [0.2, 1.0])
def test_bulk_ess_of_resampled_draws_is_what_they_are_worth(shift):
    rng, means, claimed = np.random.default_rng(3), [], []
    for repeat in range(600):
        proposals = rng.standard_normal(1000)
        draws = proposals[ImportanceWeights.of(shift * proposals).resample(1000, rng)]
        means.append(draws.mean())
        if repeat < 50:
            claimed.append(convergence(draws.reshape(4, -1, 1))["ess_bulk"][0])
    assert 0.6 < np.mean(claimed) * np.var(means) < 1.25


@pytest.mark.parametrize("sampler", BOTH)
def test_normal_inverse_gamma(sampler):
    y = np.random.default_rng(1).normal(3, 2, 40)
    result = fit(pd.DataFrame({"y": y}), "y ~ mu", nonlinear=True, priors=CONJUGATE, sampler=sampler)
    shape, scale = 3 + 20, 4 + (40 * y.var() + 2 * 40 / 42 * y.mean() ** 2) / 2
    exact = {"v": stats.invgamma(shape, scale=scale), "mu": stats.t(46, y.sum() / 42, np.sqrt(scale / shape / 42))}
    for name, law in exact.items():
        assert stats.kstest(result.draws()[name], law.cdf).statistic < 0.04
    record = result.run.record["sampling"]
    assert result.diagnostics.trustworthy and "Pareto k" in result.diagnostics.verdict
    assert 1000 < summary(result)["ess_bulk"].min() < 1.1 * record["importance_ess"]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_group_terms_agree_with_nuts(family):
    rng, formula = np.random.default_rng(5), "y ~ x + (1 | g)"
    x, g = rng.normal(size=240), np.arange(240) % 12
    data = pd.DataFrame({"x": x, "g": g, "y": rng.poisson(np.exp(2 + 0.3 * x + rng.normal(0, 0.5, 12)[g]))})
    result = fit(data, formula, family=family, sampler=IMPORTANCE)
    assert result.diagnostics.trustworthy
    names = [*result.run.parameters, "r_g[3,Intercept]"]
    assert_same_posterior(result, fit(data, formula, family=family), names)


def test_two_modes_get_their_shares():
    priors = {"a": "normal(1, 2)", "sigma": "constant(0.5)"}
    result = fit(pd.DataFrame({"y": [4, 4.2, 3.8]}), "y ~ a^2", nonlinear=True, priors=priors, sampler=IMPORTANCE)
    assert np.mean(result.draws()["a"] > 0) == pytest.approx(special.expit(1), abs=0.03)


def test_many_rows_are_weighed_in_numpy_as_stan_would():
    rng = np.random.default_rng(6)
    x = rng.normal(size=importance.MANY_ROWS)
    data = pd.DataFrame({"x": x, "y": rng.negative_binomial(3, special.expit(-0.3 * x))})
    prepared = prepare(compile_model(model_of(data, "y ~ x", family="negbinomial"), Tuning()), rng)
    target, points = importance._target(prepared, rng, Reporter()), prepared.starts(6, rng)
    assert target.__name__ == "by_numpy"
    assert np.ptp(target(points) - [prepared.density(point)[0] for point in points]) < 1e-6


def test_a_ring_is_beyond_correction_and_exits_3(tmp_path):
    (tmp_path / "y.csv").write_text("y\n4\n4.01\n")
    priors = "{a: 'normal(0.5, 2)', b: 'normal(0, 2)', sigma: 'constant(0.01)'}"
    spec = f"data: y.csv\nformula: y ~ a^2 + b^2\nnonlinear: true\npriors: {priors}\nsampler: {{method: importance}}"
    (tmp_path / "ring.yaml").write_text(spec)
    outcome = command("fit", tmp_path / "ring.yaml", "-o", tmp_path / "run", "--seed", 1, "--no-plots")
    assert outcome.code == 3 and "method: nuts" in outcome.err


def test_pathfinder_on_the_embedded_engine_names_importance(tmp_path):
    outcome = command("fit", ROOT / "specs/globe.yaml", "-o", tmp_path / "run", "--set", "sampler={method: pathfinder}")
    assert outcome.code == 2 and "needs CmdStan" in outcome.err and "method: importance" in outcome.err
