import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT, assert_same_posterior, command, fit

from bayesfit.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Do not trust this result")
SHARE = {"name": "binomial", "link": "identity"}
RNG = np.random.default_rng(4)
LINE = pd.DataFrame({"x": (x := RNG.normal(0, 1, 30)), "y": 1 + 2 * x + RNG.normal(0, 1, 30), "g": list("abc") * 10})


def on_grid(data, formula, grid=None, **keys):
    return fit(data, formula, sampler={"method": "grid", "grid": grid or {}}, **keys)


def globe(water=6, prior="uniform(0, 1)", grid=None):
    data = pd.DataFrame({"water": [water], "tosses": [9]})
    return on_grid(data, "water | trials(tosses) ~ 1", grid, family=SHARE, priors={"Intercept": prior})


def assert_follows(result, name, law):
    assert result.diagnostics.trustworthy, result.diagnostics.problems
    assert stats.kstest(result.draws()[name], law.cdf).statistic < 0.03


@pytest.mark.parametrize(
    ("water", "prior", "grid", "exact"),
    [
        (6, "uniform(0, 1)", None, stats.beta(7, 4)),
        (6, "uniform(0, 1)", [0, 1, 20], stats.beta(7, 4)),
        (6, "uniform(0, 1)", [-1, 2, 90], stats.beta(7, 4)),
        (9, "uniform(0, 1)", None, stats.beta(10, 1)),
        (9, "beta(1, 1)", [0, 1, 50], stats.beta(10, 1)),
        (0, "beta(0.5, 0.5)", [0, 1, 5000], stats.beta(0.5, 9.5)),
        (6, "beta(2000, 20)", None, stats.beta(2006, 23)),
        (9, "uniform(0, 3)", None, stats.beta(10, 1)),  # only the likelihood knows the bound
    ],
)
def test_a_share_follows_its_beta_posterior(water, prior, grid, exact):
    result = globe(water, prior, grid and {"b_Intercept": grid})
    assert_follows(result, "b_Intercept", exact)
    draws = result.draws()["b_Intercept"]
    assert draws.between(0, 1).all() and draws.is_unique


def test_the_table_holds_prior_likelihood_and_posterior():
    result = globe(prior="beta(2, 3)", grid={"b_Intercept": [0, 1, 21]})
    table, p = pd.read_csv(result.run.path / "grid.csv"), np.linspace(0, 1, 21)
    assert list(table) == ["b_Intercept", "prior", "likelihood", "posterior"]
    exact = [p, stats.beta(2, 3).pdf(p), stats.binom(9, p).pmf(6), stats.beta(8, 6).pdf(p)]
    np.testing.assert_allclose(table.T, [exact[0], *(each / each.sum() for each in exact[1:])], atol=1e-12)


@pytest.mark.parametrize(("centre", "unit"), [(0, 1), (1e6, 0.01)])
def test_normal_inverse_gamma(centre, unit):
    y = np.random.default_rng(1).normal(3, 2, 12)
    priors = {"mu": f"normal({centre}, sqrt(v / 2))", "v": f"inv_gamma(3, {4 * unit**2})", "sigma": "constant(sqrt(v))"}
    result = on_grid(pd.DataFrame({"y": centre + unit * y}), "y ~ mu", nonlinear=True, priors=priors)
    shape, scale = 3 + 6, (4 + (12 * y.var() + 2 * 12 / 14 * y.mean() ** 2) / 2) * unit**2
    assert_follows(result, "v", stats.invgamma(shape, scale=scale))
    assert_follows(result, "mu", stats.t(2 * shape, centre + unit * y.sum() / 14, np.sqrt(scale / shape / 14)))
    np.testing.assert_allclose(result.draws()["sigma"] ** 2, result.draws()["v"])


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        ("y ~ I(x + 1)", {"priors": {"Intercept": "normal(0, 0.3)"}}),
        ("y ~ I(x + 1)", {"priors": {"Intercept": "constant(1)"}}),
        ("y ~ x + I(x^2)", {"priors": {"b_x": "normal(0, 1) T[, 1.8]"}}),
        ("g ~ x", {"family": "cumulative", "steps": {"factors": {"g": ["a", "b", "c"]}}}),
    ],
)
def test_agrees_with_nuts(formula, keys):
    result = on_grid(LINE, formula, **keys)
    assert result.diagnostics.trustworthy, result.diagnostics.problems
    assert_same_posterior(result, fit(LINE, formula, **keys))


def test_two_modes_get_their_shares():
    data = pd.DataFrame({"y": [4.0, 4.2, 3.8]})
    result = on_grid(data, "y ~ a^2", nonlinear=True, priors={"a": "normal(1, 2)", "sigma": "constant(0.5)"})
    assert result.diagnostics.trustworthy
    assert np.mean(result.draws()["a"] > 0) == pytest.approx(1 / (1 + np.exp(-1)), abs=0.03)


@pytest.mark.parametrize(("low", "is_cut"), [(0.27, False), (0.31, True), (0.7, True)])
def test_a_range_may_cut_off_one_per_cent(low, is_cut):
    problems = globe(grid={"b_Intercept": [low, 1, 100]}).diagnostics.problems
    assert len(problems) == is_cut
    if is_cut:
        assert f"cuts off {stats.beta(7, 4).cdf(low):.1%}" in problems[0]


def test_a_range_that_misses_the_posterior_names_its_parameter():
    (problem,) = on_grid(LINE, "y ~ 1", {"b_Intercept": [-3, 5, 80], "sigma": [20, 21, 80]}).diagnostics.problems
    assert "cuts off 100.0% of the posterior, most of all along sigma" in problem


def test_a_ridge_too_narrow_for_the_grid_is_a_problem():
    (problem,) = on_grid(LINE, "y ~ I(x + 2000)", priors={"sigma": "constant(1)"}).diagnostics.problems
    assert "too coarse" in problem and "b_Intercept and b_I(x+2000) form a narrow ridge" in problem


def test_a_milder_ridge_gets_a_finer_grid():
    result = on_grid(LINE, "y ~ I(x + 20)", priors={"sigma": "constant(1)"})
    assert result.diagnostics.trustworthy and result.run.record["sampling"]["grid"]["b_Intercept"][2] > 100


@pytest.mark.parametrize(
    ("grid", "code", "said"),
    [("[0, 1, 101]", 0, "101 points"), ("[0, 1, 4]", 3, "too coarse"), ("[0.5, 1, 50]", 3, "cuts off 17.2%")],
)
def test_exit_codes(tmp_path, grid, code, said):
    settings = ["--set", f"sampler.grid.b_Intercept={grid}", "--set", "sampler.warmup=50"]
    outcome = command("fit", ROOT / "specs/globe.yaml", "-o", tmp_path / "run", "--no-plots", "--seed", 1, *settings)
    assert outcome.code == code and said in outcome.err
    assert "makes no use of sampler.warmup" in outcome.err


@pytest.mark.parametrize(
    ("formula", "grid", "said"),
    [
        ("y ~ x + g", {}, "at most 4 parameters, and this model has 5"),
        ("y ~ (1 | g)", {}, "not available with a value per group"),
        ("y ~ 1", {"Intercept": [0, 1, 9]}, 'Did you mean "b_Intercept"'),
        ("y ~ 1", {"sigma": [9, 4, 9]}, "the grid of sigma is empty"),
        ("y ~ 1", {"sigma": [4, 9, 1]}, "the grid of sigma is empty"),
        ("y ~ 1", {"sigma": [4, 9, 10**12]}, "too large"),
        ("y ~ 1", {"sigma": [-9, -4, 10]}, "zero at every point"),
    ],
)
def test_refusals(formula, grid, said):
    with pytest.raises(InputError, match=said):
        on_grid(LINE, formula, grid)
