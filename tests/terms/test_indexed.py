"""`a[g]` in a non-linear formula: a parameter per level, against closed forms and with every command."""

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_engines_agree,
    assert_recovers,
    assert_same_posterior,
    assert_twin_matches_stan,
    command,
    fit,
    model_of,
    scattered,
    spec_of,
    summary,
)

import bayesfit
from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import PLAIN, Tuning
from bayesfit.errors import InputError

RNG = np.random.default_rng(3)
ROWS = pd.DataFrame({"sex": np.tile(["male", "female"], 40), "g": np.repeat(range(1, 9), 10), "x": RNG.random(80)})
ROWS["y"] = np.where(ROWS.sex == "male", 142, 135) + RNG.normal(0, 5, 80)
ROWS["z"] = RNG.normal(0, 1, 8)[ROWS.g - 1] + RNG.normal(0, 1, 80)
POOLED = {"a[g]": "normal(m, s)", "m": "normal(0, 2)", "s": "normal(0, 1)", "sigma": "exponential(1)"}


def test_each_level_has_its_conjugate_posterior():
    found = fit(ROWS, "y ~ a[sex]", nonlinear=True, priors={"a[sex]": "normal(178, 20)", "sigma": "constant(5)"})
    precision = 40 / 25 + 1 / 400
    for level, mean in ROWS.groupby("sex").y.mean().items():
        row = summary(found).loc[f"a[{level}]"]
        assert row["mean"] == pytest.approx((40 * mean / 25 + 178 / 400) / precision, abs=0.06)
        assert row["sd"] == pytest.approx(precision**-0.5, rel=0.06)


def test_a_learned_prior_is_a_group_term():
    indexed = fit(ROWS, "z ~ a[g]", nonlinear=True, priors=POOLED).draws()
    priors = {"Intercept": POOLED["m"], "sd": POOLED["s"], "sigma": POOLED["sigma"]}
    grouped = fit(ROWS, "z ~ (1 | g)", priors=priors).draws()
    for ours, theirs in {"m": "b_Intercept", "s": "sd_g__Intercept", "sigma": "sigma"}.items():
        assert indexed[ours].mean() == pytest.approx(grouped[theirs].mean(), abs=0.1 * grouped[theirs].std())


MIXED = {
    "formula": "z ~ a[g] + log(k[g]) * x + c[sex, g] + w[sex]",
    "nonlinear": True,
    "priors": POOLED
    | {"k[g]": "lognormal(m, s)", "k[3]": "constant(1)", "c[sex,g]": "normal(0, s) T[-3, ]", "w": "beta(2, 2)"},
}


def test_the_twin_matches_stan():
    assert_twin_matches_stan(model_of(ROWS, **MIXED))


def test_stan_truncates_the_prior_of_every_level():
    model = model_of(ROWS, "z ~ a[g]", nonlinear=True, priors=POOLED | {"a[g]": "normal(m, s) T[-1, ]"})
    prepared, points = scattered(model, Tuning(enabled=False, latents="centred", with_likelihood=False), spread=5)
    values = [prepared.values_at(point) for point in points]
    jacobians = [np.log([at["s"], at["sigma"], *(at[f"a[{g}]"] + 1 for g in range(1, 9))]).sum() for at in values]
    stan = np.array([prepared.density(point)[0] for point in points]) - jacobians
    assert np.ptp(stan) > 0.1 and np.ptp(stan - [model.parameters.log_prior(at)[0] for at in values]) < 1e-8


@pytest.mark.cmdstan
def test_the_engines_agree():
    assert_engines_agree(model_of(ROWS, **MIXED))


def test_tuning_leaves_a_lognormal_prior_as_it_is():
    keys = {"nonlinear": True, "priors": POOLED | {"a[g]": "lognormal(m, s)"}}
    rows = ROWS.assign(z=np.exp(ROWS.z / 2))
    tuned = fit(rows, "z ~ a[g]", **keys)
    assert_same_posterior(tuned, fit(rows, "z ~ a[g]", **keys, sampler={"tuning": "off", "adapt_delta": 0.95}))


def test_a_rate_can_differ_by_series():
    t, rate = np.tile(np.arange(1.0, 9), 2), np.repeat([0.2, 0.5], 8)
    rows = {
        "t": t,
        "id": np.repeat(["A", "B"], 8),
        "y": 10 * np.exp(-rate * t) + np.random.default_rng(2).normal(0, 0.05, 16),
    }
    ode = {"time": "t", "by": "id", "start": 0, "states": {"u": {"rate": "-k[id] * u", "initial": 10}}}
    found = fit(rows, "y ~ u", ode=ode, priors={"k[id]": "lognormal(-1, 1)"}, sampler={"chains": 2, "draws": 400})
    assert_recovers(found, {"k[A]": 0.2, "k[B]": 0.5})


def test_every_command_takes_it(tmp_path):
    priors = {"a[sex]": "normal(140, 20)", "sigma": "lognormal(1.5, 0.3)"}
    run = tmp_path / "run"
    found = fit(ROWS, "y ~ a[sex]", run, nonlinear=True, priors=priors, sampler={"draws": 300})
    means = summary(found)["mean"]
    predicted = command("predict", run, "--grid", "sex", "--type", "mean").table
    np.testing.assert_allclose(predicted.iloc[:, 1], means[["a[female]", "a[male]"]])
    assert command("hypothesis", run, "a[male] > a[female]").table.probability[0] > 0.99
    for arguments in (
        ("contrast", run, "--vary", "sex"),
        ("compare", run, "--kfold", 2, "--jobs", 1),
        ("simulate", run / "spec.yaml"),
        ("prior-predict", run / "spec.yaml", "-o", tmp_path / "prior", "--no-plots"),
        ("report", run, "-o", tmp_path / "report.html"),
    ):
        assert (outcome := command(*arguments)).code == 0, outcome.err
    with pytest.raises(InputError, match='unknown level "other"'):
        found.predict({"sex": ["other"]})


@pytest.mark.parametrize(
    ("formula", "priors", "message"),
    [
        ("y ~ a[sx]", {"a[sx]": "normal(0, 1)"}, 'no column named "sx"'),
        ("y ~ a[sex]", {"a[male]": "normal(0, 1)"}, r"a\[female\] has no prior"),
        ("y ~ a[g] + a[x]", {"a[g]": "normal(0, 1)"}, "has no prior"),
    ],
)
def test_bad_input_is_located(formula, priors, message):
    with pytest.raises(InputError, match=message) as caught:
        model_of(ROWS, formula, nonlinear=True, priors=priors)
    assert caught.value.where


def test_numbers_and_backticks_name_one_parameter():
    priors = dict.fromkeys(("b[1]", "a[sex]"), "normal(0, 1)")
    checked = bayesfit.check(spec_of("y ~ b[1] * x + `a[sex]`", nonlinear=True, priors=priors), data=ROWS)
    assert checked.model.parameters.names == ["b[1]", "a[sex]", "sigma"]


def test_a_loop_over_rows_gathers_no_vector_again():
    rows = {"y": np.arange(12.0), "x": np.arange(12.0) % 5, "g": np.tile(["a", "b", "c"], 4)}
    priors = {"a": "normal(0, 1)", "c": "normal(0, 1)"}
    model = model_of(rows, "y ~ ifelse(x > c, a[g], 0)", nonlinear=True, priors=priors)
    code = compile_model(model, PLAIN).code
    assert "[n]" in code
    assert "][n]" not in code
    assert_twin_matches_stan(model)
