"""Fits that stop when they have enough, go on when they are short, and retry from where they were."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import stats
from support import fit, model_of

import bayesfit
from bayesfit.engines.embedded import Embedded
from bayesfit.engines.interface import Reporter
from bayesfit.inference import nuts, rounds
from bayesfit.revision.sampler_choice import compile_for_fit

rng = np.random.default_rng(0)
X = np.linspace(1, 7, 60)
DATA = {"x": X, "y": rng.normal(2 * X, 0.3)}
# Paths of one step mix slowly, and no retry may change the settings.
SLOW = {"max_treedepth": 1, "adapt_delta": 0.9, "tuning": "off", "method": "nuts"}
KNOWN = {"formula": "y ~ 1", "priors": {"Intercept": "normal(0, 100)", "sigma": "constant(3)"}}


class Recording(Embedded):
    def __init__(self):
        self.calls = []

    def sample(self, density, nuts, reporter):
        self.calls.append((nuts, super().sample(density, nuts, reporter)))
        return self.calls[-1][1]


def sampled(**keys):
    engine = Recording()
    return nuts.sample(compile_for_fit(model_of(DATA, **keys)), 1, engine, Reporter()), engine.calls


def test_a_cheap_fit_that_has_enough_keeps_its_thousand_draws():
    result, calls = sampled(formula="y ~ x")
    assert (result.draws, len(calls)) == (1000, 1)


def test_a_short_fit_continues_its_chains_until_it_has_enough():
    result, calls = sampled(**KNOWN, sampler=SLOW)
    assert result.diagnostics.least_ess >= 1000 and len(calls) > 1 and len(result.record["attempts"]) == 1
    for (_, before), (settings, after) in pairwise(calls):
        assert settings.warmup == 0 and (settings.ends == before.ends).all()
        assert (settings.inverse_metric == before.inverse_metric).all()
        np.testing.assert_allclose(after.stats["step_size"][:, 0], before.stats["step_size"][:, -1])
    exact = stats.norm(DATA["y"].mean(), 3 / np.sqrt(60))
    assert stats.kstest(result.values["b_Intercept"], exact.cdf).statistic < 0.05


def test_a_fit_too_large_to_hold_more_draws_is_thinned(monkeypatch):
    monkeypatch.setattr(rounds, "HELD", 1)
    result, _ = sampled(**KNOWN, sampler=SLOW)
    assert result.draws <= 1000 and result.record["attempts"][0]["thin"] > 1 and result.diagnostics.least_ess >= 1000
    assert result.stats["lp"].shape == (4, result.draws)


def test_a_hopeless_fit_does_not_go_on():
    result, calls = sampled(formula="y ~ x", sampler=SLOW | {"metric": "unit", "warmup": 0})
    assert (result.draws, len(calls)) == (1000, 1) and not result.diagnostics.trustworthy


def test_given_draws_are_kept_exactly(monkeypatch):
    assert sampled(**KNOWN, sampler=SLOW | {"draws": 1000})[0].draws == 1000
    monkeypatch.setattr(rounds, "COSTLY", 1)
    assert sampled(formula="y ~ x", sampler={"draws": 1000})[0].draws == 1000


def test_a_costly_fit_stops_at_enough_and_its_stored_spec_repeats_it(monkeypatch, tmp_path):
    monkeypatch.setattr(rounds, "COSTLY", 1)
    first = fit(DATA, "y ~ x", tmp_path / "first")
    assert len(first.draws()) < 4000 and first.diagnostics.least_ess >= 1000
    again = bayesfit.fit(first.path / "spec.yaml", tmp_path / "again", data=DATA, plots=False)
    assert again.draws().equals(first.draws())


def test_a_retry_starts_where_the_chains_ended_with_the_metric_that_they_learned(monkeypatch):
    monkeypatch.setattr(rounds, "COSTLY", 1)
    priors = {"a": "exponential(0.5)", "b": "normal(0.5, 0.1)"}
    _, calls = sampled(formula="y ~ a * b^2 * x", nonlinear=True, priors=priors, sampler={"draws": 1000})
    (learning, learned), (retried, _) = calls[1:3]
    assert learning.learns_metric and not retried.learns_metric and retried.adapt_delta > learning.adapt_delta
    assert (retried.ends == learned.ends).all() and (retried.inverse_metric == learned.inverse_metric).all()


def test_another_form_starts_from_the_draws_of_the_first(monkeypatch):
    monkeypatch.setattr(nuts, "MAX_ATTEMPTS", 2)
    monkeypatch.setattr(nuts.Diagnostics, "reaches_tails", False)
    pilots, prepare_around = [], nuts.prepare_around
    monkeypatch.setattr(nuts, "prepare_around", lambda *given: pilots.append(prepare_around(*given)) or pilots[-1])
    data = {"g": np.arange(60) // 3, "y": rng.poisson(np.exp(rng.normal(1, 0.5, 20)).repeat(3))}
    result = fit(data, "y ~ (1 | g)", family="poisson", sampler={"draws": 300})
    assert [each["groups"] for each in result.run.record["sampling"]["attempts"]][1] == "non-centred"
    start, sds = pilots[0].values_at(pilots[0].modes[0].point), result.draws()["sd_g__Intercept"]
    assert start["sd_g__Intercept"][0] == pytest.approx(sds.median(), abs=0.5 * sds.std())
