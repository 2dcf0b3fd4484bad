"""summarize, draws and hypothesis, against numpy, ArviZ and closed forms."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import signal, stats
from support import command, fit, summary

import bayesfit
from bayesfit.inference.diagnostics import convergence
from bayesfit.posterior.intervals import interval_of, mode

RNG = np.random.default_rng(4)
LEVELS = ["A+", "A-", "é", "a,b", "a]", "<b>", "$x$", "a_b%"]
DATA = pd.DataFrame({"g": np.repeat(LEVELS, np.arange(8, 16)), "x": RNG.normal(size=92)})
DATA["y"] = 1 + DATA.x + np.repeat(RNG.normal(0, 2, 8), np.arange(8, 16)) + RNG.normal(size=92)
NOISE = RNG.normal(size=(4, 1000))


@pytest.fixture(scope="module")
def grouped():
    return fit(DATA, "y ~ x + (1 + x | g)")


@pytest.fixture(scope="module")
def conjugate():
    """A normal mean with a known sd, and its exact posterior."""
    y = np.array([0.9, -0.4, 1.3, 0.2, 0.5])
    priors = {"Intercept": "normal(0, 1)", "sigma": "constant(1)"}
    return fit({"y": y}, "y ~ 1", priors=priors, sampler={"draws": 5000}), stats.norm(y.sum() / 6, 6**-0.5)


@pytest.mark.parametrize(
    "draws",
    [NOISE, signal.lfilter([1], [1, -0.9], NOISE), NOISE + np.arange(4)[:, None] / 4, np.exp(2 * NOISE) * 1e-15],
    ids=["independent", "sticky", "apart", "skewed and tiny"],
)
def test_convergence_is_arviz_s(draws):
    found, unit = convergence(draws[..., None]), draws / draws.std()
    assert found["r_hat"][0] == pytest.approx(array_stats.rhat(unit), abs=1e-4)
    assert found["ess_bulk"][0] == pytest.approx(array_stats.ess(unit), rel=0.03)
    assert found["ess_tail"][0] == pytest.approx(array_stats.ess(unit, method="tail", prob=(0.05, 0.95)), rel=0.03)
    if found["r_hat"][0] < 1.03:  # Stan does not split the chains for this, which shows only if they disagree
        assert found["mcse_mean"][0] / draws.std() == pytest.approx(array_stats.mcse(unit), rel=0.03)


def test_the_narrowest_interval_and_the_mode_of_a_skewed_law():
    draws = stats.gamma.ppf((np.arange(20_000) + 0.5) / 20_000, 3)
    low, high = interval_of(draws, 0.9, "hdi")
    assert stats.gamma.pdf(low, 3) == pytest.approx(stats.gamma.pdf(high, 3), rel=0.01)
    assert np.diff(stats.gamma.cdf([low, high], 3)) == pytest.approx(0.9, abs=1e-3)
    assert mode(draws) == pytest.approx(2, abs=0.1) and mode(np.array([1.0, 4, 4, 9])) == 4


def test_columns_are_those_of_the_draws(grouped):
    options = ["--prob", 0.5, "--prob", 0.8, "--point", "median", "--quantiles", "0.1", "--mcse", "--pars", "^b_x"]
    found = command("summarize", grouped.path, *options, "--derive", "r=b_x/sigma", "--derive", "s=r^2").table
    d = grouped.draws()
    assert list(found.parameter) == ["b_x", "b_x", "r", "r", "s", "s"] and "mcse_mean" in found
    exact = np.quantile((d.b_x / d.sigma) ** 2, [0.5, 0.1, 0.9, 0.1])
    np.testing.assert_allclose(found.loc[5, ["median", "lower", "upper", "q10"]].astype(float), exact)
    plain = command("summarize", grouped.path).table
    assert list(plain) == ["parameter", "mean", "sd", "lower", "upper", "r_hat", "ess_bulk", "ess_tail"]
    assert list(plain.parameter) == grouped.run.parameters
    for table, exact in (("cor", d[plain.parameter].corr()), ("cov", d[plain.parameter].cov())):
        np.testing.assert_allclose(summary(grouped, table=table), exact)


def test_the_joint_mode(conjugate):
    result, exact = conjugate
    found = summary(result, point="map", derive="twice=2*b_Intercept")["map"]
    np.testing.assert_allclose(found, [exact.mean(), 1, 2 * exact.mean()], rtol=1e-4)


def test_each_group_s_coefficients_and_size(grouped):
    found, d = summary(grouped, effects="coef"), grouped.draws()
    assert len(found) == 16 and set(found.level) == set(LEVELS)
    for level, size in DATA.g.value_counts().items():
        for term in ("Intercept", "x"):
            row, exact = found.loc[f"coef_g[{level},{term}]"], d[f"b_{term}"] + d[f"r_g[{level},{term}]"]
            assert (row.level, row.term, row.n) == (level, term, size)
            assert (row["mean"], row.sd) == pytest.approx((exact.mean(), exact.std()))
    gap = summary(grouped, effects="coef", derive="gap=coef_g[A+,x] - b_x")["mean"]["gap"]
    assert gap == pytest.approx(d["r_g[A+,x]"].mean())


def test_variance_shares_average_over_the_rows(grouped):
    d = grouped.draws()
    a, b, rho = d.sd_g__Intercept, d.sd_g__x, d.cor_g__Intercept__x
    between = a**2 + 2 * a * b * rho * DATA.x.mean() + b**2 * (DATA.x**2).mean()
    found = summary(grouped, table="variance")["mean"]
    assert found["variance[g]"] == pytest.approx(between.mean())
    assert found["share[residual]"] == pytest.approx((d.sigma**2 / (between + d.sigma**2)).mean())


def test_variance_shares_of_counts_match_the_poisson_lognormal():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(40), 5)
    result = fit(
        {"g": g, "y": rng.poisson(np.exp(1 + rng.normal(0, 0.5, 40)[g]))},
        "y ~ (1 | g)",
        family="poisson",
        sampler={"draws": 250},
    )
    d, found = result.draws(), summary(result, table="variance")["mean"]
    mean = np.exp(d.b_Intercept + d.sd_g__Intercept**2 / 2)
    assert found["variance[g]"] == pytest.approx((mean**2 * np.expm1(d.sd_g__Intercept**2)).mean(), rel=1e-4)
    assert found["variance[residual]"] == pytest.approx(mean.mean(), rel=0.01)


def test_r_squared(grouped):
    d, found = grouped.draws(), summary(grouped, table="r2")["mean"]
    fixed = np.array([d.b_Intercept + d.b_x * x for x in DATA.x])
    varying = np.array([d[f"r_g[{g},Intercept]"] + d[f"r_g[{g},x]"] * x for g, x in zip(DATA.g, DATA.x, strict=True)])
    for name, mu in (("R2", fixed + varying), ("R2_marginal", fixed)):
        exact = mu.var(axis=0) / (mu.var(axis=0) + (DATA.y.to_numpy()[:, None] - mu).var(axis=0))
        assert found[name] == pytest.approx(exact.mean())


def test_the_publication_table(grouped):
    found, plain = grouped.summary(table="publication", probs=0.89).set_index("Parameter"), summary(grouped)
    assert list(found) == ["Mean", "SD", "89% CrI"] and "Correlation of Intercept and x by g" in found.index
    assert float(found.Mean["x"]) == pytest.approx(plain["mean"]["b_x"], abs=plain.sd["b_x"] / 10)
    assert (found.Mean["Observations"], found.Mean["Groups of g"]) == ("92", "8")
    latex = command("summarize", grouped.path, "--table", "publication", "--effects", "coef", "--format", "latex").out
    assert r"a\_b\%" in latex and r"\$x\$" in latex and r"95\% CrI" in latex


def test_truth_is_matched_to_the_interval(grouped, tmp_path):
    (tmp_path / "truth.yaml").write_text("b_x: 1\nsigma: 99\nr_g: {A+: {x: 0}}\n")
    found = command("summarize", grouped.path, "--truth", tmp_path / "truth.yaml", "--effects", "all").table
    known = found.dropna(subset="sim")[["parameter", "sim", "match"]].to_numpy().tolist()
    assert known == [["b_x", 1, "OK"], ["sigma", 99, "missed"], ["r_g[A+,x]", 0, "OK"]]


def test_draws_piped_to_summarize_give_the_same_table(grouped, monkeypatch):
    printed = command("draws", grouped.path, "--sampler").out
    exact = pd.read_csv(io.StringIO(printed))
    pd.testing.assert_frame_equal(exact, grouped.draws(sampler=True), rtol=1e-12)
    assert (exact.chain.max(), exact.draw.max()) == (4, 1000)
    assert exact.diverging__.sum() == grouped.diagnostics.divergences
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(printed.encode())))
    pd.testing.assert_frame_equal(command("summarize", "-").table, grouped.summary(effects="all"))


def test_summarize_loads_no_model_pandas_or_scipy(grouped):
    heavy = "{'pandas', 'scipy', 'pyarrow', 'bayesfit.model.model'}"
    code = f"import sys; from bayesfit import cli; cli.run(sys.argv[1:]); print({heavy} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code, "summarize", grouped.path], capture_output=True, text=True)
    assert done.stdout.startswith("parameter,") and done.stdout.endswith("set()\n")


def test_hypotheses_match_the_exact_posterior(conjugate):
    result, exact = conjugate
    found = result.hypothesis("b_Intercept > 0.2", "b_Intercept > 0 and b_Intercept < 1", "b_Intercept == 0")
    assert found["mean"][0] == pytest.approx(exact.mean() - 0.2, abs=0.02)
    np.testing.assert_allclose(found.probability[:2], [exact.sf(0.2), exact.cdf(1) - exact.cdf(0)], atol=0.015)
    odds = [exact.sf(0.2) / exact.cdf(0.2), exact.pdf(0) / stats.norm.pdf(0)]
    np.testing.assert_allclose(found.evidence_ratio[[0, 2]], odds, rtol=0.07)
    far = result.hypothesis("b_Intercept == -2").iloc[0]
    assert exact.pdf(-2) / stats.norm.pdf(-2) < far.evidence_ratio < 0.05 and far.note == "upper bound"


def test_odd_names_need_no_backticks():
    result = fit(DATA, "y ~ I(x^2)")
    assert result.hypothesis("b_I(x^2) > 0").probability[0] == (result.draws()["b_I(x^2)"] > 0).mean()
    with pytest.raises(bayesfit.InputError, match="need group terms"):
        result.summary(table="variance")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["summarize", "--pars", "nothing"], "no parameter matches"),
        (["summarize", "--pars", "r_g["], "not a regular expression"),
        (["summarize", "--derive", "b_x"], "NAME=EXPRESSION"),
        (["summarize", "--derive", "a=sgima"], 'Did you mean "sigma"'),
        (["summarize", "--quantiles", "a"], "not a list of numbers"),
        (["summarize", "--quantiles", "50"], "between 0 and 1"),
        (["summarize", "--table", "r2", "--effects", "coef"], "does not take --effects"),
        (["summarize", "--point", "map"], "mode"),
        (["summarize", "--truth", "absent.yaml"], "cannot read"),
        (["hypothesis", "b_x"], "not a claim"),
        (["hypothesis", "log(b_x - 1) > 0"], "undefined in"),
        (["hypothesis", "b_x != 0"], "always differ"),
        (["hypothesis", "r_g[A+,x] == 0"], "population-level"),
        (["hypothesis", "sigma == -5"], "rules this out"),
    ],
)
def test_bad_requests_are_refused(grouped, arguments, message):
    outcome = command(arguments[0], grouped.path, *arguments[1:])
    assert outcome.code == 2 and message in outcome.err and not outcome.out
