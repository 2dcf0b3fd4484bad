"""What both engines must do alike. All CmdStan tests here share one program, and so one compile."""

import os
import shutil
import signal
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import psutil
import pytest

from bayesfit.engines.choose import choose_engine
from bayesfit.engines.density import Density
from bayesfit.engines.interface import Nuts, Reporter
from bayesfit.errors import BayesfitError
from engines.helpers import NUTS, QUIET, SHORT, cmdstan_log_density, density, endless_fit, eventually, processes_using


@pytest.fixture(params=["embedded", pytest.param("cmdstan", marks=pytest.mark.cmdstan)])
def engine(request):
    return choose_engine(request.param)


@pytest.mark.parametrize("metric", ["diag", "dense", "unit"])
def test_closed_form_posterior(engine, metric):
    samples = engine.sample(density(), replace(NUTS, metric=metric), QUIET)
    mu, rate = samples.variables["mu"], samples.variables["rate"]
    assert mu.mean(axis=(0, 1)) == pytest.approx([1, -2], abs=0.15)
    assert mu.std(axis=(0, 1)) == pytest.approx([1, 2], rel=0.07)
    assert (rate.mean(), rate.std()) == pytest.approx((9 / 2, 3 / 2), rel=0.07)


def test_shapes_and_statistics(engine):
    samples = engine.sample(density(), replace(SHORT, thin=3), QUIET)
    assert list(samples.variables) == ["z", "rate", "mu", "table", "nested", "echo"]
    for name in ("table", "nested"):
        assert samples.variables[name].shape == (4, 100, 2, 3)
        assert (samples.variables[name] == [[1, 2, 3], [4, 5, 6]]).all()
    assert (samples.variables["echo"] == [-np.inf, 2**40]).all()
    assert {name: (values.shape, values.dtype.kind) for name, values in samples.stats.items()} == {
        **dict.fromkeys(["lp", "acceptance_rate", "step_size", "energy"], ((4, 100), "f")),
        **dict.fromkeys(["tree_depth", "n_steps"], ((4, 100), "i")),
        "diverging": ((4, 100), "b"),
    }


def test_draws_keep_every_digit(engine):
    nuts = replace(SHORT, inverse_metric=np.array([1e-4, 1e-4, 0.1]))
    variables = engine.sample(density(y=(1e6, 1e6), sd=(0.01, 0.01)), nuts, QUIET).variables
    assert (variables["mu"] == 1e6 + variables["z"]).all()
    assert variables["mu"].std() == pytest.approx(0.01, rel=0.2)


@pytest.mark.parametrize("adapt_metric", [True, False])
def test_the_seed_alone_decides_the_draws(engine, adapt_metric):
    def draws(reporter=QUIET, **changes):
        nuts = replace(SHORT, adapt_metric=adapt_metric, **changes)
        return engine.sample(density(), nuts, reporter).variables["z"]

    first = draws(cores=1)
    assert (first == draws(Reporter(progress=lambda *_: None), cores=4)).all()
    assert (first != draws(seed=2**32 - 1)).all()
    assert (first[0] != first[1]).any()


@pytest.mark.parametrize("warmup", [60, 149, 150, 500])
@pytest.mark.parametrize("metric", ["diag", "dense"])
def test_the_metric_is_adapted_or_kept_as_asked(engine, warmup, metric):
    """The step size shows which: it is near 1 under a fitting metric, and near 0.01 under this one."""
    given = np.array([1e4, 1, 1]) if metric == "diag" else np.diag([1e4, 1, 1])
    nuts = replace(NUTS, warmup=warmup, draws=5, metric=metric, inverse_metric=given)
    assert engine.sample(density(), nuts, QUIET).stats["step_size"].min() > 0.1
    kept = engine.sample(density(), replace(nuts, adapt_metric=False), QUIET).stats["step_size"]
    assert 0.003 < kept.min() <= kept.max() < 0.03


def test_without_warm_up_the_starts_and_step_size_are_as_given(engine):
    starts = np.arange(12).reshape(4, 3) / 10
    nuts = replace(NUTS, starts=starts, warmup=0, draws=1, step_size=1e-6, max_treedepth=1)
    samples = engine.sample(density(), nuts, QUIET)
    assert samples.variables["rate"][:, 0] == pytest.approx(np.exp(starts[:, 2]), abs=1e-3)
    assert samples.stats["step_size"] == pytest.approx(1e-6)


@pytest.mark.parametrize("adapt_metric", [True, False])
def test_progress_is_reported_and_nothing_is_printed(engine, capfd, adapt_metric):
    shares = []
    reporter = Reporter(progress=lambda label, share: shares.append(share))
    engine.sample(density(flag=True), replace(SHORT, adapt_metric=adapt_metric), reporter)
    assert shares == sorted(shares) and len(shares) > 20 and shares[-1] == 1
    assert capfd.readouterr() == ("", "")


def test_a_failure_gives_stans_reason_and_a_remedy(engine):
    with pytest.raises(BayesfitError, match="the rate is absurd") as raised:
        engine.sample(density(), replace(SHORT, starts=np.full((4, 3), 20.0)), QUIET)
    assert "--engine" in raised.value.remedy


@pytest.mark.cmdstan
def test_log_density_and_gradient_agree():
    points = np.random.default_rng(1).normal(size=(8, 3))
    values, gradients = cmdstan_log_density(density(), points)
    expected = choose_engine("embedded").log_density(density(), points)
    np.testing.assert_allclose(values, expected[0], rtol=1e-12)
    np.testing.assert_allclose(gradients, expected[1], rtol=1e-12)


def test_a_rejected_point_has_no_density():
    values, gradients = choose_engine("embedded").log_density(density(), np.array([[1.0, 1, 20], [1, 1, 1]]))
    assert values[0] == -np.inf and not gradients[0].any() and np.isfinite(values[1])


def test_embedded_threads_within_a_chain():
    code = """
    functions { real part(array[] real y, int a, int b, real m) { return normal_lpdf(y | m, 1); } }
    data { array[10000] real y; } parameters { real m; } model { target += reduce_sum(part, y, 1, m); }
    """
    nuts = Nuts(1, np.zeros((2, 1)), warmup=150, draws=200, cores=2, threads_per_chain=2)
    samples = choose_engine("embedded").sample(Density(code, {"y": np.full(10000, 3.0)}), nuts, QUIET)
    assert samples.variables["m"].mean() == pytest.approx(3, abs=0.01)


@pytest.mark.cmdstan
def test_cmdstan_leaves_this_process_as_it_was_and_keeps_no_data(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("STAN_NUM_THREADS", "7")
    before = dict(os.environ)
    nuts = replace(SHORT, inverse_metric=np.ones(3))
    first, second = (choose_engine("cmdstan").sample(density(), nuts, QUIET).variables["z"] for _ in range(2))
    assert (first == second).all() and dict(os.environ) == before
    (folder,) = tmp_path.iterdir()  # One worker served both.
    assert folder.stat().st_mode & 0o077 == 0 and not [path for path in folder.rglob("*") if path.is_file()]

    shutil.rmtree(folder)  # As a system does with old temporary files.
    assert (choose_engine("cmdstan").sample(density(), nuts, QUIET).variables["z"] == first).all()


@pytest.mark.cmdstan
def test_pathfinder_draws_each_path_apart_even_with_a_comma_in_the_temporary_folder(tmp_path, monkeypatch):
    (scratch := tmp_path / "a, b").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    variables, log_ratios = choose_engine("cmdstan").pathfinder(density(), np.ones((2, 3)), 500, 2**32 - 1, 2, QUIET)
    assert (variables["table"] == [[1, 2, 3], [4, 5, 6]]).all() and len(np.unique(variables["rate"])) == 1000
    assert np.average(variables["rate"], weights=np.exp(log_ratios)) == pytest.approx(9 / 2, rel=0.07)


@pytest.mark.cmdstan
def test_a_chain_that_is_killed_ends_the_fit():
    def kill_a_chain(label, share):
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if "method=sample" in child.cmdline() and "id=1" in child.cmdline():
                    child.kill()

    with pytest.raises(BayesfitError, match=r"(?s)code '-9'.*memory"):
        choose_engine("cmdstan").sample(density(), replace(NUTS, warmup=10**9), Reporter(progress=kill_a_chain))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_fit_leaves_nothing_behind(engine, tmp_path, stop):
    scratch, stop = tmp_path / "témp orary", signal.Signals[stop]
    with endless_fit(scratch, engine.name) as fit:
        try:
            assert fit.stdout.readline()
            assert bool(processes_using(scratch)) == (engine.name == "cmdstan")
            fit.send_signal(stop)
            assert fit.wait(60) == -stop
        finally:
            fit.kill()
    assert eventually(lambda: not processes_using(scratch))
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("metric", ["diag", "dense", "unit"])
def test_chains_continue_from_their_ends_with_their_own_steps_and_metrics(engine, metric):
    target, nuts = density(sd=(0.01, 2.0) if metric != "unit" else (1.0, 2.0)), replace(SHORT, metric=metric)
    first = engine.sample(target, nuts, QUIET)
    steps = first.stats["step_size"][:, -1] * [1, 1, 1, 0.1]
    further = replace(nuts, seed=2, warmup=0, ends=first.ends, step_size=steps, inverse_metric=first.inverse_metric)
    barely_moved = engine.sample(target, replace(further, draws=1, max_treedepth=1, step_size=1e-9), QUIET)
    np.testing.assert_allclose(barely_moved.variables["mu"][:, 0], first.variables["mu"][:, -1], atol=1e-6)
    stats = engine.sample(target, further, QUIET).stats
    np.testing.assert_allclose(stats["step_size"][:, -1], steps, rtol=1e-5)
    lengths = stats["n_steps"].mean(axis=1)
    assert lengths[:3].max() < 15 and lengths[3] > 30 and not stats["diverging"].any()
