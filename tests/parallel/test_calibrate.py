"""Simulation-based calibration: its test of ranks, its simulations, and that it can fail."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT, command, spec_of

import bayesfit
from bayesfit.api.specs import request
from bayesfit.engines.interface import Reporter
from bayesfit.families.registry import FAMILIES
from bayesfit.parallel.calibration import Ranked, Ranks, rank_fraction
from bayesfit.parallel.simulator import Simulator
from bayesfit.parallel.verdict import judge
from bayesfit.posterior.uniformity import Uniformity, counts_below
from bayesfit.terms.registry import SPECIAL

X = np.linspace(-1, 1, 12)
PRIORS = {"Intercept": "normal(0, 1)", "b": "normal(0, 1)"}
SPEC = "data: rows.csv\nformula: y ~ x\nsampler: {draws: 250, seed: 1}\n"


def simulator(data, formula, **keys):
    return Simulator(request(spec_of(formula, **keys), data).model(needs_response=False), "embedded")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.yaml").write_text(SPEC)
    pd.DataFrame({"x": X, "y": 50 + 3 * X + np.cos(9 * X)}).to_csv("rows.csv", index=False)
    return tmp_path


@pytest.mark.parametrize("size", [7, 200])
def test_uniform_shares_leave_the_band_as_often_as_it_says(size):
    test, samples = Uniformity(size), np.random.default_rng(1).random((20_000, size))
    lower, upper = test.band(0.05)
    counts = np.array([counts_below(shares) for shares in samples])
    leaves = ((counts < lower) | (counts > upper)).any(axis=1)
    assert 0.042 < leaves.mean() < 0.054
    assert [test.p_value(shares) < 0.05 for shares in samples[:150]] == leaves[:150].tolist()


@pytest.mark.parametrize("draw", [lambda rng: rng.normal(size=4), lambda rng: rng.integers(2, size=4)])
def test_a_rank_among_few_or_tied_draws_is_uniform(draw):
    rng = np.random.default_rng(2)
    shares = [rank_fraction(values[0], values[1:], rng) for values in (draw(rng) for _ in range(3000))]
    assert stats.kstest(shares, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("shift", "width", "word"),
    [(0, 1, "ok"), (0.5, 1, "too high"), (-0.5, 1, "too low"), (0, 0.6, "too narrow"), (0, 1.8, "too wide")],
)
def test_the_verdict_names_the_fault(shift, width, word):
    shares = stats.norm(shift, width).cdf(np.random.default_rng(3).standard_normal(300))
    found = judge(Ranks({i: Ranked({"a": share}, [], []) for i, share in enumerate(shares)}), 300)
    assert found.table["verdict"][0] == word and bool(found.problems) == (word != "ok")
    edges = stats.norm(shift, width).ppf([0.1, 0.9])
    assert found.table["cover_80"][0] == pytest.approx(np.diff(stats.norm.cdf(edges))[0], abs=0.07)


def test_uniform_ranks_do_not_pass_if_many_fits_are_in_doubt():
    ranked = {i: Ranked({"a": (i + 0.5) / 50}, ["Stuck."] * (i < 4), []) for i in range(50)}
    assert not judge(Ranks(ranked), 50).problems
    found = judge(Ranks(ranked, failed=dict.fromkeys(range(50, 53), "no start")), 53)
    assert "Over 10%" in found.problems[0] and "In simulation 51: no start." in found.notes[0]


def test_a_right_model_passes_with_its_default_priors_held_fixed(here):
    found = command("calibrate", "m.yaml", "-n", 100, "-o", "ecdf.svg")
    assert found.table.quantity.tolist() == ["b_Intercept", "b_x", "sigma", "log likelihood"]
    assert (found.table.verdict == "ok").all() and (found.table.cover_95 > 0.85).all()
    assert "log likelihood" in (here / "ecdf.svg").read_text()


def test_a_wrong_model_fails(here):
    wrong = ("--set", "priors.sigma=constant(2)", "--fit", "priors.sigma=constant(1)")
    found = command("calibrate", "m.yaml", "-n", 60, "--no-plots", "--jobs", 1, *wrong)
    assert found.code == 3 and "Not calibrated" in found.err and "b_x (too narrow)" in found.err
    # Intervals of half the width: 1.96 / 2 standard errors to each side.
    assert pd.read_csv(io.StringIO(found.out)).cover_95[:2].mean() == pytest.approx(0.67, abs=0.12)


def test_only_the_log_likelihood_shows_a_fit_that_ignores_the_data():
    spec = spec_of("y | se(1) ~ x", priors=PRIORS, sampler={"draws": 250})
    found = bayesfit.calibrate(
        spec, 60, data={"x": X}, fit={"formula": "y | weights(0.001) + se(1) ~ x"}, seed=1, jobs=1
    )
    assert found.summary().verdict.tolist() == ["ok", "ok", "too low"] and not found.passed


def test_simulations_out_of_range_are_counted():
    spec, notes = (
        spec_of("y ~ 1", family="lognormal", priors={"Intercept": "normal(0, 3000)", "sigma": "constant(1)"}),
        [],
    )
    found = bayesfit.calibrate(spec, 20, data={"x": X}, seed=1, jobs=1, reporter=Reporter(notes.append))
    assert len(found.found.unusable) + len(found.ranks()) + len(found.found.failed) == 20
    assert f"{len(found.found.unusable)} of 20 simulations gave data" in " ".join(notes)
    assert "Most simulations were unusable" in " ".join(found.verdict.problems)


def test_a_category_that_a_simulation_misses_keeps_its_threshold():
    made = simulator({"y": [1, 2, 3, 4, 5]}, "y ~ 1", family="cumulative")
    missing = next(each for each in made.simulations(1, 50) if len(set(each.columns["y"].codes)) < 3)
    assert (
        made.refit.model(made.rows.with_columns(missing.columns)).parameters.written()
        == made.model.parameters.written()
    )


def test_each_row_is_censored_by_its_own_limits():
    data = {"y": np.exp([0, 0.5, -0.5, 0]), "top": [1.0] * 4, "kind": ["none", "right", "left", "interval"]}
    made = simulator(data, "log(y) | cens(kind, top) ~ 1", priors={"Intercept": "constant(0)", "sigma": "constant(1)"})
    models = [made.refit.model(made.rows.with_columns(each.columns)) for each in made.simulations(1, 400)]
    y, kinds = (np.array([m.likelihoods[0].response.data[k].read(m.rows) for m in models]) for k in ("y", "censoring"))
    np.testing.assert_allclose((kinds != 0).mean(axis=0), [0, 0.3085, 0.3085, 0.3413], atol=0.07)
    assert y[:, 1].max() == pytest.approx(0.5) and y[:, 2].min() == pytest.approx(-0.5)
    assert not ((y[:, 3] > 0) & (y[:, 3] <= 1)).any() and set(kinds[:, 3]) == {0, 2}


def test_noisy_measurements_are_simulated_too():
    priors = {"Intercept": "constant(0)", "b": "constant(1)", "sigma": "constant(0.01)"}
    priors |= {"meanme": "constant(5)", "sdme": "constant(2)"}
    found = next(simulator({"x": np.linspace(-1, 1, 2000)}, "y ~ me(x, 1)", priors=priors).simulations(1, 1))
    x, y = (found.columns[name].numbers for name in "xy")
    np.testing.assert_allclose([x.mean(), y.mean()], 5, atol=0.2)
    np.testing.assert_allclose(np.cov(x, y), [[5, 4], [4, 4]], rtol=0.12)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--set", "formula=y | weights(x + 2) ~ x"], "weighted data"),
        (["--fit", "formula=x ~ y"], "changes the responses or the rows"),
        (["--fit", "data.head=5"], "changes the responses or the rows"),
        (["--set", "formula=z ~ x"], "no default prior"),
        (["-n", 10**6], "from 2 to 100,000"),
        (["-o", "rows.csv"], "does not say what to write"),
    ],
)
def test_refusals(here, arguments, words):
    found = command("calibrate", "m.yaml", *arguments)
    assert found.code == 2 and words in found.err


def test_the_tools_own_calibration_reaches_every_family_and_term_and_still_builds(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    from calibration_checks import CHECKS, data

    text = " ".join(str(check.spec) for check in CHECKS.values())
    assert set(FAMILIES) <= set(CHECKS) and {name for name in SPECIAL if f" {name}(" not in text} <= {"ma"}
    for check in CHECKS.values():
        made = Simulator(request(check.spec, data(check.rows)).model(needs_response=False), "embedded")
        found = next(made.simulations(1, 1))
        fitted = made.refit.model(made.model.rows.with_columns(found.columns))
        assert np.isfinite(fitted.log_likelihood(found.truth, 1)).all(), check.name
