"""With k and c left out, s() and gp() size themselves."""

import numpy as np
import pandas as pd
import pytest
from support import assert_engines_agree, assert_same_posterior, fit, model_of, summary

import bayesfit

QUICK = {"chains": 2, "draws": 500}


def wave(cycles, rows=300, noise=0.2):
    rng = np.random.default_rng(cycles)
    x = rng.uniform(0, 1, rows)
    curve = np.sin(2 * np.pi * cycles * x)
    return pd.DataFrame({"x": 2000 + 10 * x, "curve": curve, "y": rng.normal(curve, noise)})


@pytest.mark.parametrize("cycles", [8, 20])
@pytest.mark.parametrize("term", ["s(x)", "gp(x)"])
def test_a_fast_wave_is_found_and_the_stored_spec_gives_the_same_draws(term, cycles, tmp_path):
    data = wave(cycles)
    found = fit(data, f"y ~ {term}", tmp_path / "a", sampler=QUICK)
    assert summary(found).loc["sigma", "mean"] == pytest.approx(0.2, rel=0.15)
    assert np.std(bayesfit.load(tmp_path / "a").predict(type="mean").pred_mean - data.curve) < 0.13
    assert "k = " in found.run.record["spec"]["formula"]
    again = bayesfit.fit(tmp_path / "a" / "spec.yaml", tmp_path / "b", plots=False)
    pd.testing.assert_frame_equal(found.draws(), again.draws(), check_exact=True)


def test_a_noisy_wave_that_the_penalty_flattens_is_named():
    data = wave(30, noise=0.7)
    (warning,) = fit(data, "y ~ s(x)").diagnostics.warnings
    assert "a wave of period 0.33" in warning and "gp(x)" in warning
    assert not fit(data.assign(y=data.y - data.curve), "y ~ s(x)").diagnostics.warnings


def test_counts_the_spread_and_one_level_of_by_grow_too():
    data, rng = wave(9, 500), np.random.default_rng(1)
    data = data.assign(n=rng.poisson(np.exp(1 + data.curve)), fan=rng.normal(0, np.exp(data.curve)))
    data["g"] = np.where(data.index % 2, "a", "b")
    data["half"] = data.y - data.curve * (data.g == "a")
    counts = fit(data, "n ~ s(x)", family="poisson", sampler=QUICK).predict(type="mean").pred_mean
    spread = fit(data, ["fan ~ 1", "sigma ~ s(x)"], sampler=QUICK).predict(of="sigma").pred_mean
    halves = fit(data, "half ~ g + s(x, by = g)", sampler=QUICK)
    assert min(np.corrcoef(np.log(each), data.curve)[0, 1] for each in (counts, spread)) > 0.9
    assert summary(halves).loc["sigma", "mean"] == pytest.approx(0.2, rel=0.15)


@pytest.mark.parametrize(("formula", "cycles"), [("y ~ s(x)", 1), ("y ~ gp(x)", 2)])
def test_a_slow_wave_keeps_the_first_basis(formula, cycles):
    assert fit(wave(cycles), formula, sampler=QUICK).run.record["spec"]["formula"] == formula


def test_a_basis_as_large_as_the_data_feigns_no_gain():
    assert fit(wave(15), "y ~ s(x)", sampler=QUICK).run.record["spec"]["formula"] == "y ~ s(x, k = 40)"


def test_a_given_size_is_kept_and_few_values_need_none():
    assert summary(fit(wave(8), "y ~ s(x, k = 10)", sampler=QUICK)).loc["sigma", "mean"] > 0.5
    few = model_of(wave(1).assign(x=lambda rows: rows.index % 5), "y ~ s(x)")
    assert few.parameters.latents[0].shape == (3,)


def test_the_boundary_moves_out_for_a_long_length_scale():
    found = fit(wave(1), "y ~ gp(x)", priors={"lscale": "constant(2)"}, sampler=QUICK)
    assert "c = 7" in found.run.record["spec"]["formula"]
    assert not [text for text in found.diagnostics.warnings if "gp(x)" in text]


def test_a_gp_predicts_as_the_exact_process_does_at_any_distance():
    data, (sd, length, noise) = wave(1, 40), (1.5, 2.5, 0.2)
    priors = {"sdgp": f"constant({sd})", "lscale": f"constant({length})", "sigma": f"constant({noise})"}
    found = fit(data, "y ~ 0 + gp(x, scale = false, c = 1.6)", priors=priors)
    new = np.array([1950, 1996, 1998, 2005, 2012, 2013.5, 2016, 2030.0])

    def kernel(a, b):
        return sd**2 * np.exp(-0.5 * (np.subtract.outer(a, b) / length) ** 2)

    x = data.x.to_numpy()
    gain = np.linalg.solve(kernel(x, x) + noise**2 * np.eye(len(x)), kernel(x, new)).T
    exact_sd = np.sqrt(np.diag(kernel(new, new) - gain @ kernel(x, new)))
    table = found.predict({"x": new}, type="mean")
    np.testing.assert_allclose(table.pred_sd, exact_sd, rtol=0.07)
    assert (np.abs(table.pred_mean - gain @ data.y) < 0.1 * exact_sd).all()


def test_a_large_gp_basis_keeps_the_posterior():
    data, formula = wave(5, 60, 0.5), "y ~ gp(x, k = 90, c = 0.8)"
    priors = {"lscale": "lognormal(-3, 0.3)", "sdgp": "lognormal(0, 0.5)"}
    tuned = fit(data, formula, priors=priors)
    assert "inverse_factor" in (tuned.path / "model.stan").read_text()
    assert_same_posterior(tuned, fit(data, formula, priors=priors, sampler={"tuning": "off"}))


@pytest.mark.cmdstan
def test_the_engines_agree_on_a_large_gp_basis():
    assert_engines_agree(model_of(wave(5, 60), "y ~ gp(x, k = 90)"))


@pytest.mark.parametrize("seed", range(4))
def test_a_basis_does_not_grow_to_pass_through_every_row(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, 80)
    data = {"x": x, "g": np.tile(["a", "b"], 40), "y": np.sin(x) + rng.normal(0, 0.2, 80)}
    assert fit(data, "y ~ g + s(x, by = g)", sampler=QUICK).run.record["spec"]["formula"] == "y ~ g + s(x, by = g)"
