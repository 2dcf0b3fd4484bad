"""Averages and contrasts against closed forms: weights, left sides, mediators, groups, ratings and angles."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, ndtr
from support import command, fit

import bayesfit
from bayesfit.posterior import many_levels

QUICK = {"chains": 1, "warmup": 200, "draws": 300}
pytestmark = pytest.mark.filterwarnings("ignore:Do not trust")
RNG = np.random.default_rng(5)
N = 150
DATA = pd.DataFrame({"x": RNG.normal(size=N), "a": RNG.choice(["p", "q"], N), "b": RNG.choice(["u", "v", "w"], N)})
DATA["g"], DATA["w"], DATA["n"] = RNG.integers(40, size=N), RNG.integers(5, size=N), RNG.integers(1, 30, size=N)
DATA["m"] = RNG.normal(DATA.x)
DATA["y"] = RNG.normal(DATA.m + (DATA.a == "q") * (DATA.b == "v") + RNG.normal(size=40)[DATA.g], 0.7)
DATA["yes"], DATA["k"] = (DATA.y > 0) + 0, RNG.binomial(DATA.n, expit(DATA.x))
DATA["amount"], DATA["dose"] = np.exp(DATA.y / 3), np.exp(DATA.m / 2)


def quick(formula=None, data=DATA, **keys):
    return fit(data, formula, sampler=QUICK, **keys)


def results(table):
    """Shape (draws, results)."""
    return table.iloc[:, 2:].to_numpy()


def columns(result, *names):
    """Each (draws, 1)."""
    draws = result.draws()
    return [draws[[name]].to_numpy() for name in names]


@pytest.fixture(scope="module")
def weighted():
    return quick("yes | weights(w) ~ x + a * b", family="bernoulli")


@pytest.mark.parametrize("vary", ["a", "x", ["a", "b"]])
def test_a_weight_of_three_is_three_rows(weighted, vary):
    expanded = DATA.loc[DATA.index.repeat(DATA.w)].drop(columns="w")
    np.testing.assert_allclose(weighted.contrast(vary)["mean"], weighted.contrast(vary, expanded)["mean"])
    np.testing.assert_allclose(weighted.contrast(vary, DATA)["mean"], weighted.contrast(vary)["mean"])
    np.testing.assert_allclose(weighted.predict(by="b")["mean"], weighted.predict(expanded, by="b")["mean"])
    held = weighted.predict(grid="a")
    assert held.x[0] == pytest.approx(expanded.x.mean()) and held.b[0] == expanded.b.mode()[0]


def test_post_stratification_weights_the_cells(weighted, tmp_path):
    cells = pd.DataFrame({"x": [0, 1, 2, 0], "a": list("ppqq"), "b": list("uuvw"), "people": [10, 30, 5, 0]})
    each = weighted.predict(cells, type="mean", draws=True).pivot(index="draw", columns="row", values="pred").to_numpy()
    found = weighted.predict(cells, weights="people", by="a", draws=True)
    assert list(found.columns) == ["chain", "draw", "yes[a=p]", "yes[a=q]"]
    np.testing.assert_allclose(results(found), each @ [[0.25, 0], [0.75, 0], [0, 1], [0, 0]])
    cells.to_csv(tmp_path / "cells.csv", index=False)
    outcome = command("predict", weighted.path, tmp_path / "cells.csv", "--average", "--weights", "people")
    assert outcome.table["mean"][0] == pytest.approx(np.mean(each @ cells.people / 45))
    assert "the probability that yes is 1" in outcome.err and "4 rows of cells.csv, weighted by people" in outcome.err
    # The column that is varied need not be there.
    assert len(weighted.contrast("a", cells.drop(columns="a"), weights="people")) == 1


def test_differences_of_differences_and_custom_contrasts():
    result = quick("y ~ a * b + x:a")
    qv, qw, v, w, xp, xq = columns(result, "b_a[q]:b[v]", "b_a[q]:b[w]", "b_b[v]", "b_b[w]", "b_x:a[p]", "b_x:a[q]")
    found = result.contrast(["a", "b"], draws=True)
    assert list(found.columns[2:]) == ["a:b[(q - p):(v - u)]", "a:b[(q - p):(w - u)]"]
    np.testing.assert_allclose(results(found), np.hstack([qv, qw]))
    np.testing.assert_allclose(results(result.contrast(["x", "a"], draws=True)), xq - xp)
    np.testing.assert_allclose(results(result.contrast(["x", "a"], scale="average", draws=True)), np.hstack([xp, xq]))
    for given in ("-1,1/2,1/2", "v=0.5,w=0.5,u=-1", [-1, 0.5, 0.5], {"u": -1, "v": 0.5, "w": 0.5}):
        found = result.contrast("b", coefficients=given, hold="a=p", draws=True)
        assert found.columns[2] == "b[0.5*v + 0.5*w - u]"
        np.testing.assert_allclose(results(found), (v + w) / 2)


def test_claims_about_contrasts(weighted, monkeypatch):
    draws = weighted.contrast("b", draws=True)
    share = np.mean(draws["b[v - u]"] > draws["b[w - u]"])
    assert weighted.hypothesis("b[v - u] > b[w - u]", draws=draws).probability[0] == share
    piped = command("contrast", weighted.path, "--vary", "b", "--draws").out
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
    assert command("hypothesis", "-", "b[v - u] > b[w - u]").table.probability[0] == pytest.approx(share)


def test_a_binomial_is_contrasted_in_probability_over_its_trials():
    result = quick("k | trials(n) ~ x + a", family="binomial")
    first, x, q = columns(result, "b_Intercept", "b_x", "b_a[q]")
    eta = first + x * DATA.x.to_numpy()
    exact = np.average(expit(eta + q) - expit(eta), axis=1, weights=DATA.n)
    np.testing.assert_allclose(results(result.contrast("a", draws=True))[:, 0], exact)
    np.testing.assert_allclose(results(result.contrast("a", of="mu", draws=True))[:, 0], exact)
    np.testing.assert_allclose(results(result.predict({"x": [0], "a": ["p"]}, average=True, draws=True)), expit(first))


@pytest.mark.parametrize(
    ("left", "mean"),
    [
        ("log(amount)", lambda mu, sigma: np.exp(mu + sigma**2 / 2)),
        ("log10(2 * amount + 1)", lambda mu, sigma: (10**mu * np.exp((np.log(10) * sigma) ** 2 / 2) - 1) / 2),
        ("sqrt(amount)", lambda mu, sigma: mu**2 + sigma**2),
        ("scale(amount)", lambda mu, sigma: mu * DATA.amount.std() + DATA.amount.mean()),
        ("qnorm(amount / 10)", lambda mu, sigma: 10 * ndtr(mu / np.sqrt(1 + sigma**2))),
        ("I(1 / amount)", lambda mu, sigma: 1 / mu),  # the median: it has no mean
    ],
)
def test_a_left_side_is_undone(left, mean):
    result = quick(f"{left} ~ x")
    first, x, sigma = columns(result, "b_Intercept", "b_x", "sigma")
    exact = mean(first + x * [0, 1], sigma)
    np.testing.assert_allclose(result.predict(grid="x=0,1", type="mean").pred_mean, exact.mean(axis=0))
    ratio = result.contrast("x=0,1", scale="ratio", of="amount", draws=True)
    np.testing.assert_allclose(results(ratio)[:, 0], exact[:, 1] / exact[:, 0])
    np.testing.assert_allclose(results(result.contrast("x=0,1", type="link", draws=True)), x)
    np.testing.assert_allclose(
        result.predict(type="residual").pred_mean + result.predict(type="mean").pred_mean, DATA.amount
    )
    assert result.predict(grid="x=0", point="median").pred_median[0] == pytest.approx(mean(first, 0).mean(), rel=0.15)


def test_a_logarithm_under_other_families():
    heavy = quick("log(amount) ~ 1", family="student")
    outcome = command("predict", heavy.path, "--average")
    assert outcome.table["mean"][0] == pytest.approx(np.exp(heavy.draws().b_Intercept).mean(), rel=1e-5)
    assert "the median of amount" in outcome.err
    cut = quick("log(amount) | trunc(ub = 2) ~ 1")
    mu, sigma = columns(cut, "b_Intercept", "sigma")
    exact = np.exp(mu + sigma**2 / 2) * ndtr((2 - mu) / sigma - sigma) / ndtr((2 - mu) / sigma)
    np.testing.assert_allclose(results(cut.predict(average=True, draws=True)), exact, rtol=1e-3)


def test_a_change_passes_through_a_mediator():
    result = quick(["m ~ x", "y ~ m + x"])
    a, b, direct, first, start = columns(result, "b_m_x", "b_y_m", "b_y_x", "b_y_Intercept", "b_m_Intercept")
    for vary in ("x", "x=0,1"):
        np.testing.assert_allclose(results(result.contrast(vary, of="y", draws=True)), direct + a * b)
        np.testing.assert_allclose(results(result.contrast(vary, of="y", hold="m", draws=True)), direct)
    np.testing.assert_allclose(results(result.contrast("m=0,1", of="y", draws=True)), b)
    mean = first + direct * 2 + b * (start + a * 2)
    assert result.predict(grid="x=2", of="y", type="mean").pred_mean[0] == pytest.approx(mean.mean())
    assert result.predict({"x": [2]}, of="y", type="mean").pred_mean[0] == pytest.approx(mean.mean())
    held = result.predict(grid="x=2", of="y", type="mean", hold="m")
    assert held.pred_mean[0] == pytest.approx(np.mean(first + direct * 2 + b * DATA.m.mean()))
    assert "m" in held and "m" not in result.predict(grid="x=2")
    # New observations carry the mediator's noise, and go with its draws.
    drawn = result.predict(grid="x=" + ",".join("2" * 12), draws=True).groupby("of").pred
    noise_m, noise_y = columns(result, "sigma_m", "sigma_y")
    assert drawn.var()["y"] == pytest.approx(np.mean((b * noise_m) ** 2 + noise_y**2) + mean.var(), rel=0.1)
    assert np.corrcoef(drawn.get_group("m"), drawn.get_group("y"))[0, 1] > 0.5
    assert "Held fixed: m as each row has it" in command("contrast", result.path, "--vary", "x", "--hold", "m").err


def test_a_mediator_is_integrated_out_under_a_link():
    result = quick(
        ["log(dose) ~ x", "yes ~ d + x"],
        family=["gaussian", {"name": "bernoulli", "link": "probit"}],
        steps={"derive": {"d": "log(dose)"}},
    )
    start, a, sigma, first, b, direct = columns(
        result, "b_log(dose)_Intercept", "b_log(dose)_x", "sigma_log(dose)", "b_yes_Intercept", "b_yes_d", "b_yes_x"
    )
    x = np.array([0, 1])
    exact = ndtr((first + direct * x + b * (start + a * x)) / np.sqrt(1 + (b * sigma) ** 2))
    np.testing.assert_allclose(
        results(result.contrast("x=0,1", of="yes", scale="average", draws=True)), exact, atol=3e-3
    )


def test_the_tail_of_a_mediator_may_leave_a_later_formula_s_domain():
    data = DATA.assign(m=DATA.m / 2 + 3)
    result = quick(["m ~ x", "y ~ log(m)"], data)
    start, a, sigma, b = columns(result, "b_m_Intercept", "b_m_x", "sigma_m", "b_y_log(m)")
    noise = sigma * stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    exact = b[:, 0] * np.log((start + noise) / (start - a + noise)).mean(axis=1)
    np.testing.assert_allclose(results(result.contrast("x=-1,0", of="y", draws=True))[:, 0], exact, rtol=3e-3)
    assert np.isfinite(result.predict(grid="x=-4").pred_mean).all()


def test_a_chain_of_discrete_mediators():
    families = ["poisson", "poisson", "bernoulli"]
    result = quick(["n ~ w + a", "w ~ a", "a ~ x"], family=families)
    names = "b_a_Intercept", "b_a_x", "b_w_Intercept", "b_w_a[q]", "b_n_Intercept", "b_n_w", "b_n_a[q]"
    a0, ax, w0, wa, n0, nw, na = columns(result, *names)
    given = [np.exp(n0 + na * a + np.exp(w0 + wa * a) * np.expm1(nw)) for a in (0, 1)]
    exact = given[0] + expit(a0 + ax * [0, 3]) * (given[1] - given[0])
    np.testing.assert_allclose(results(result.contrast("x=0,3", of="n", scale="average", draws=True)), exact, rtol=2e-4)


def test_the_population_of_groups():
    result = quick("yes ~ x + (1 + x | g) + (1 | b)", family={"name": "bernoulli", "link": "probit"})
    names = "b_Intercept", "b_x", "sd_g__Intercept", "sd_g__x", "cor_g__Intercept__x", "sd_b__Intercept"
    first, b, sd, slopes, cor, other = columns(result, *names)
    x = np.array([0, 1.5])
    variance = sd**2 + 2 * cor * sd * slopes * x + (slopes * x) ** 2
    exact = ndtr((first + b * x) / np.sqrt(1 + variance + other**2))
    found = result.contrast("x=0,1.5", groups="marginal", scale="average", draws=True)
    assert np.abs(results(found) - exact).mean() < 0.02 * exact.std(axis=0).min()
    (own,) = columns(result, "r_b[u,Intercept]")
    found = result.predict(grid=["x=0,1.5", "b=u"], groups=["marginal", "b"], type="mean")
    np.testing.assert_allclose(
        found.pred_mean, ndtr((first + own + b * x) / np.sqrt(1 + variance)).mean(axis=0), atol=2e-3
    )
    drawn = result.predict(grid="x=0,1.5", groups="marginal")
    np.testing.assert_allclose(drawn.pred_mean, exact.mean(axis=0), atol=0.1)


def test_a_deviation_that_few_rows_have_is_averaged_over():
    data = DATA.assign(rare=np.isin(np.arange(N), [1, 2, 3, 4]) + 0)
    result = quick("n ~ 1 + (0 + rare | g)", data, family="poisson", priors={"sd": "constant(1)"})
    (first,) = columns(result, "b_Intercept")
    found = results(result.predict(by="rare", groups="marginal", draws=True))
    np.testing.assert_allclose(found, np.exp(first + np.array([0, 0.5])), rtol=1e-3)


def test_the_population_of_groups_in_several_formulas():
    result = quick(["m ~ x + (1 | p | g)", "n ~ m + (1 | p | g)"], family=["gaussian", "poisson"])
    names = "b_m_Intercept", "b_m_x", "sigma_m", "b_n_Intercept", "b_n_m", "sd_g__m_Intercept", "sd_g__n_Intercept"
    start, a, sigma, first, b, sd_m, sd_n, cor = columns(result, *names, "cor_g__m_Intercept__n_Intercept")
    variance = b**2 * (sigma**2 + sd_m**2) + sd_n**2 + 2 * b * cor * sd_m * sd_n
    found = result.predict(grid="x=1", of="n", groups="marginal", average=True, draws=True)
    np.testing.assert_allclose(results(found), np.exp(first + b * (start + a) + variance / 2), rtol=2e-3)


@pytest.mark.parametrize(
    "spec",
    [
        {"segments": ["v ~ 1", "1 + (1 | g) ~ 0 + t"]},
        {
            "formula": ["v ~ u", "r ~ 1 + (1 | g)"],
            "ode": {"time": "t", "by": "g", "start": 0, "states": {"u": {"rate": "exp(r) * u", "initial": 0.3}}},
            "priors": {"Intercept_r": "normal(-1.3, 0.1)", "sd": "constant(0.2)"},
        },
    ],
    ids=["change points", "states"],
)
def test_the_population_of_groups_is_the_average_of_many_new_ones(spec):
    t, g = np.tile(np.arange(10.0), 6), np.repeat(np.arange(6), 10)
    data = {"t": t, "g": g, "v": np.random.default_rng(1).normal(np.maximum(t - 2.5 - g * 0.8, 0), 0.2)}
    result = fit(data, sampler={"chains": 1, "warmup": 150, "draws": 40}, **spec)
    new = result.predict({"t": np.full(1000, 5), "g": np.arange(1000) + 100}, average=True)["mean"][0]
    assert result.predict(grid="t=5", groups="marginal", type="mean").pred_mean[0] == pytest.approx(new, rel=0.015)
    assert result.predict(grid="t=5", type="mean").pred_mean[0] != pytest.approx(new, rel=0.04)


@pytest.mark.parametrize(("levels", "scores"), [([0, 5, 10], [0, 5, 10]), (["bad", "fair", "good"], [1, 2, 3])])
def test_ratings_have_a_score_and_chances_of_at_least(levels, scores):
    data = DATA.assign(r=np.array(levels)[np.digitize(DATA.y, [-1, 1])])
    result = quick("r ~ x", data, family="cumulative", steps={"factors": {"r": levels}})
    low, high, b = columns(result, "b_Intercept[1]", "b_Intercept[2]", "b_x")
    at_least = expit(b - np.hstack([low, high]))
    np.testing.assert_allclose(results(result.predict(grid="x=1", type="at-least", average=True, draws=True)), at_least)
    gains = (at_least - expit(-np.hstack([low, high]))) @ np.diff(scores)
    np.testing.assert_allclose(results(result.contrast("x=0,1", type="score", draws=True))[:, 0], gains)


def test_angles_are_summarized_on_the_circle():
    angles = np.random.default_rng(1).vonmises(np.where(DATA.a == "p", 2.9, -2.9), 4)
    result = fit(DATA.assign(t=angles), "t ~ a", family="von_mises")
    means = [stats.circmean(angles[DATA.a == level], np.pi, -np.pi) for level in "pq"]
    found = result.predict(grid="a")
    np.testing.assert_allclose(found.pred_mean, means, atol=0.06)
    np.testing.assert_allclose(found.pred_upper - found.pred_lower, 2.1, atol=0.4)
    residuals = np.angle(np.exp(1j * (angles - np.where(DATA.a == "p", *means))))
    np.testing.assert_allclose(result.predict(type="residual").pred_mean, residuals, atol=0.03)
    assert result.contrast("a")["mean"][0] == pytest.approx(means[1] - means[0] + 2 * np.pi, abs=0.03)
    assert np.cos(result.predict(average=True)["mean"][0] - stats.circmean(angles)) > 0.999


@pytest.mark.parametrize(
    ("formula", "family", "is_quick"),
    [
        ("y ~ x + (1 + x + a | g)", "gaussian", True),
        ("y ~ factor(g) + factor(g):x + log(n)", "gaussian", True),
        ("yes | weights(w) ~ x + (1 | g) + a", "bernoulli", True),
        ("b ~ x + (1 | g)", "cumulative", True),
        ("yes ~ x + (1 + x | g)", "bernoulli", False),
    ],
)
def test_many_levels_take_a_short_way_to_the_same_answer(formula, family, is_quick, monkeypatch):
    result, short, ways = (
        quick(formula, family=family, priors={"b": "normal(0, 1)"}, steps={"factors": {"b": ["u", "v", "w"]}}),
        many_levels._quickly,
        [],
    )
    vary = "g=" + ",".join(map(str, sorted(set(DATA.g))))
    monkeypatch.setattr(many_levels, "_quickly", lambda *given: ways.append(short(*given)) or ways[-1])
    found = results(result.contrast(vary, by="a", draws=True))
    assert (ways[0] is not None) == is_quick
    monkeypatch.setattr(many_levels, "MANY_CELLS", 10**6)
    plain = results(result.contrast(vary, by="a", draws=True))
    assert (np.abs(found - plain).mean(axis=0) < 1e-3 * plain.std(axis=0)).all()


def test_a_ratio_beyond_the_draws_is_a_bound_and_a_default_prior_is_named():
    result = fit(DATA, "y ~ m + w + (1 | g)", priors={"b_w": "normal(0, 1)", "sd": "exponential(1)"})
    outcome = command("hypothesis", result.path, "sd_g__Intercept == 0", "b_m == 0", "b_w == 0", "b_w > 0")
    assert list(outcome.table.note.fillna("")) == ["upper bound", "upper bound; default prior", "", ""]
    assert "default prior of b_m" in outcome.err
    w = result.draws().b_w
    ratios = outcome.table.evidence_ratio
    assert ratios[0] < 0.01 and ratios[2] == pytest.approx(
        stats.norm.pdf(0, w.mean(), w.std()) / stats.norm.pdf(0), rel=0.2
    )


def test_predictions_keep_the_index_and_a_fit_shows_itself():
    data = DATA.set_axis([f"r{i}" for i in range(N)]).rename(columns={"x": "<x>"})
    result = bayesfit.fit(
        {"data": {"path": "given", "filter": "w > 1"}, "formula": "y ~ `<x>`"}, data=data, plots=False
    )
    assert list(result.predict().index) == list(data.index[data.w > 1])
    assert list(result.predict(data.iloc[[5, 2]], probs=[0.5, 0.9]).index) == ["r5", "r5", "r2", "r2"]
    assert list(result.predict_draws(data.iloc[[5]], ndraws=2).index) == ["r5", "r5"]
    page = result._repr_html_()
    assert "b_&lt;x&gt;" in page and "<x>" not in page
    np.testing.assert_array_equal(result.to_arviz().posterior["sigma"].values.ravel(), result.draws().sigma)
    assert result.plot("trace").axes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("contrast --vary a --vary a", "given twice"),
        ("contrast --vary a=p,p", "given twice"),
        ("contrast --vary a --step 1", "--step is for"),
        ("contrast --vary x --step 0", "step of 0"),
        ("contrast --vary a --hold a", "both varied and held"),
        ("contrast --vary a --hold b=u,v", "one value only"),
        ("contrast --vary b --coefficients 1,-1", "2 coefficients for 3 levels"),
        ("contrast --vary b --coefficients u=1,z=-1", 'no level "z"'),
        ("contrast --vary b --coefficients 1,,2", ""),
        ("contrast --vary b --type score", "ordered categories"),
        ("predict --weights x", "x is negative on lines"),
        ("predict --weights 0", "weight of zero"),
        ("predict --weights a", "holds text"),
        ("predict --average --type predictive", "--type mean"),
    ],
)
def test_bad_requests_are_refused(weighted, options, message):
    name, *rest = options.split()
    outcome = command(name, weighted.path, *rest)
    assert outcome.code == 2 and message in outcome.err
