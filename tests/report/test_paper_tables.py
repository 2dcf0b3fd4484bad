"""Ratios, publication tables and shares of variance."""

import numpy as np
import pandas as pd
import pytest
from support import command, fit, model_of, summary

from bayesfit.errors import InputError
from bayesfit.posterior.ratios import ratio_kinds
from bayesfit.report.term_words import term_words

rng = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": rng.normal(size=240), "f": np.tile(["low", "mid", "top"], 80), "g": np.arange(240) // 12})
ETA = 0.8 * ROWS.x + rng.normal(0, 1, 20)[ROWS.g]
ROWS["yes"] = rng.binomial(1, 1 / (1 + np.exp(-ETA)))
ROWS["n"], ROWS["t"] = rng.poisson(np.exp(ETA / 2)), np.exp(rng.normal(ETA))
ROWS["rating"] = np.digitize(rng.logistic(ETA), [-1, 1]) + 1
ROWS["dose"] = ROWS.g % 4


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return fit(ROWS, "yes ~ x * f + (1 | g)", tmp_path_factory.mktemp("runs") / "full", family="bernoulli")


@pytest.mark.parametrize(
    ("formula", "family", "name", "kind"),
    [
        ("yes ~ x", "bernoulli", "b_Intercept", "odds"),
        ("yes ~ 0 + f + x", "bernoulli", "b_f[mid]", "odds"),
        ("yes ~ x", {"name": "bernoulli", "link": "cloglog"}, "b_x", "hazard ratio"),
        ("yes ~ x", {"name": "bernoulli", "link": "log"}, "b_x", "risk ratio"),
        ("rating ~ f", "cumulative", "b_f[top]", "odds ratio"),
        ("f ~ x", "categorical", "b_mu[mid]_x", "odds ratio"),
        ("n ~ x", "negbinomial", "b_x", "rate ratio"),
        (["n ~ x", "zi ~ x"], "zero_inflated_poisson", "b_zi_x", "zi odds ratio"),
        ("t ~ x", "weibull", "b_x", "time ratio"),
        ("t | cens(yes) ~ x", "lognormal", "b_x", "time ratio"),
        ("t ~ x", "gamma", "b_x", "mean ratio"),
        ("log(t) ~ x", "gaussian", "b_x", "median ratio"),
        (["t ~ x", "sigma ~ x"], "gaussian", "b_sigma_x", "sigma ratio"),
    ],
)
def test_each_ratio_is_named_for_what_it_is(formula, family, name, kind):
    assert ratio_kinds(model_of(ROWS, formula, family=family))[name] == kind


def test_a_model_without_ratios_says_so():
    with pytest.raises(InputError, match="no coefficient is on a log scale"):
        ratio_kinds(model_of(ROWS, "t ~ x"))


def test_exp_works_draw_by_draw_and_leaves_sds_alone(binary):
    table, draws = command("summarize", binary.path, "--exp").table.set_index("parameter"), binary.draws()
    assert table.loc["b_x", "mean"] == pytest.approx(np.exp(draws.b_x).mean())
    assert table.loc["sd_g__Intercept", "mean"] == pytest.approx(draws.sd_g__Intercept.mean())
    assert table.scale[["b_x", "sd_g__Intercept"]].tolist() == ["odds ratio", "as fitted"]


def test_a_publication_table_has_reference_levels_and_runs_side_by_side(binary, tmp_path):
    table = command("summarize", binary.path, "--table", "publication", "--exp").table.set_index("Parameter")
    assert table.index[2:7].tolist() == ["f: low", "f: mid", "f: top", "x × f: mid", "x × f: top"]
    assert table.Mean["f: low"] == "Reference" and table.Scale["f: mid"] == "odds ratio"
    small = fit(ROWS, "yes ~ x + dose", tmp_path / "small", family="bernoulli")
    both = command("summarize", small.path, binary.path, "--table", "publication", "--exp").table.set_index("Parameter")
    assert both.full["x"] == f"{table.Mean['x']} {table['95% CrI']['x']}"
    assert both.small.dropna().index.tolist() == ["Intercept", "x", "dose", "Observations"]
    assert command("summarize", small.path, binary.path).code == 2


@pytest.mark.parametrize(
    "keys",
    [
        {"formula": "t ~ s(x) + mo(dose) + gp(g) + me(n, 0.1)", "family": "student"},
        {"formula": "rating ~ x + (x | g)", "family": "cumulative"},
        {"formula": "t ~ x + arma(gr = g)"},
        {"formula": ["t ~ x", "n ~ x"], "rescor": True},
        {"formula": "t ~ x + dose", "priors": {"b": "horseshoe()"}},
        {"formula": "t ~ 1", "mixture": {"a": {}, "b": {}}},
        {"segments": ["t ~ 1", "~ 0 + x"]},
    ],
)
def test_every_term_reads_as_words(keys):
    model = model_of(ROWS, **keys)
    words = term_words(model)
    assert [name for name in model.parameters.names if words.get(name, name) == name] == []


def test_the_latent_icc(binary):
    table, draws = summary(binary, table="variance"), binary.draws().sd_g__Intercept ** 2
    assert table.loc["icc_latent[g]", "mean"] == pytest.approx(np.mean(draws / (draws + np.pi**2 / 3)))
    ratings = fit(ROWS, "rating ~ x + (1 | g)", family={"name": "cumulative", "link": "probit"})
    draws = ratings.draws().sd_g__Intercept ** 2
    assert summary(ratings, table="variance")["mean"].to_dict() == pytest.approx(
        {"icc_latent[g]": np.mean(draws / (draws + 1))}
    )


@pytest.mark.parametrize(
    ("formula", "spread"), [("y | se(se) ~ 1 + (1 | study)", "sd_study__Intercept"), ("y | se(se, true) ~ 1", "sigma")]
)
def test_i_squared_is_that_of_higgins_and_thompson(formula, spread):
    se = np.geomspace(0.06, 0.8, 13)
    found = fit({"study": np.arange(13), "se": se, "y": np.random.default_rng(1).normal(0, np.hypot(se, 0.6))}, formula)
    w, tau2 = 1 / se**2, found.draws()[spread] ** 2
    typical = 12 * w.sum() / (w.sum() ** 2 - w @ w)
    assert summary(found, table="variance").loc["I2", "mean"] == pytest.approx(np.mean(tau2 / (tau2 + typical)))


def test_a_parameter_of_a_prior_keeps_the_name_that_the_user_gave():
    priors = {"b_x": "normal(alpha, sigma_b)", "alpha": "normal(0, 1)", "sigma_b": "exponential(1)"}
    words = term_words(model_of(ROWS, "t ~ x", priors=priors))
    assert (words["alpha"], words["sigma_b"], words["sigma"]) == ("alpha", "sigma_b", "Residual SD")
