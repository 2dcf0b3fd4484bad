"""The default prior of correlated deviations holds with their predictors centred, and results hold at zero."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from support import assert_engines_agree, assert_twin_matches_stan, fit, model_of, summary

import bayesfit
from bayesfit.features.groups.term import GroupTerm

GROUPS, YEARS = 15, 10
rng = np.random.default_rng(1)
G, T = np.repeat(np.arange(GROUPS), YEARS), np.tile(np.arange(YEARS) - 4.5, GROUPS)
ETA = rng.normal(0, 3, GROUPS)[G] + rng.normal(0.8, 0.8, GROUPS)[G] * T
DATA = pd.DataFrame({"g": G, "t": T, "y": rng.normal(50 + ETA), "k": rng.poisson(np.exp(2 + ETA / 6))})
DATA = DATA.assign(year=T + 2014.5, f=list("ab") * 75, h=np.arange(150) % 7, clock=1.8e9 + 600 * T)
DATA["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(10 * (T + 4.5), "D")


def assert_alike(first, second):
    assert abs(first.mean() - second.mean()) < 0.15 * second.std() and abs(first.std() / second.std() - 1) < 0.12


def test_calendar_years_give_the_restricted_maximum_likelihood_estimates():
    z, y = np.column_stack([np.ones(YEARS), T[:YEARS]]), DATA["y"].to_numpy().reshape(GROUPS, YEARS)

    def deviance(point):
        root = np.array([[point[0], 0], [point[1], point[2]]])
        covariance = z @ root @ root.T @ z.T + point[3] ** 2 * np.eye(YEARS)
        precision = np.linalg.inv(covariance)
        information = z.T @ precision @ z
        residuals = y - z @ np.linalg.solve(information, z.T @ precision @ y.mean(axis=0))
        logs = GROUPS * np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
        return logs + np.sum(residuals @ precision * residuals)

    point = optimize.minimize(deviance, [3, 0, 1, 1]).x
    slope_sd, result = np.hypot(point[1], point[2]), fit(DATA, "y ~ year + (year | g)")
    table = summary(result)
    assert result.draws()["sd_g__year"].median() == pytest.approx(slope_sd, rel=0.15)
    assert table.loc["sigma", "mean"] == pytest.approx(abs(point[3]), rel=0.03)
    assert table.loc["b_year", "sd"] == pytest.approx(slope_sd / np.sqrt(GROUPS), rel=0.2)


@pytest.mark.parametrize(
    ("response", "family", "x", "unit", "rest"),
    [
        ("y", "gaussian", "year", 1, ""),
        ("y", "gaussian", "date", 10, " + (1 | h)"),
        ("y", "gaussian", "clock", 600, ""),
        ("k", "poisson", "year", 1, ""),
    ],
)
def test_a_new_origin_changes_only_the_intercepts(response, family, x, unit, rest):
    far, near = (fit(DATA, f"{response} ~ {own} + ({own} | g){rest}", family=family) for own in (x, "t"))
    assert far.diagnostics.trustworthy
    moved, centred = far.draws(), near.draws()
    for name in ("b_{}", "sd_g__{}", "r_g[3,{}]"):
        assert_alike(unit * moved[name.format(x)], centred[name.format("t")])
    middle = far.run.model.parameters.scalars["b_Intercept"].centring[0][1]
    assert_alike(moved["r_g[3,Intercept]"] + middle * moved[f"r_g[3,{x}]"], centred["r_g[3,Intercept]"])
    at_zero, slope = moved["sd_g__Intercept"], middle * moved[f"sd_g__{x}"]
    variance = at_zero**2 + 2 * moved[f"cor_g__Intercept__{x}"] * at_zero * slope + slope**2
    assert_alike(np.sqrt(variance), centred["sd_g__Intercept"])
    new = DATA[:3].assign(g=99)
    widths = [np.diff(each.predict(new, seed=1).filter(regex="lower|upper")) for each in (far, near)]
    np.testing.assert_allclose(*widths, rtol=0.1)


@pytest.mark.parametrize("terms", ["{0} * f", "{0} + I({0}^2)", "0 + f + {0}", "0 + f + f:{0}"])
def test_the_prior_of_richer_blocks_is_free_of_the_origin(terms):
    """The prior variance of a group's curve at each row."""

    def variances(x):
        model = model_of(DATA, f"y ~ ({terms.format(x)} | g)")
        term, values = model.find(GroupTerm)[0], model.parameters.draw(np.random.default_rng(0), 5, with_latents=False)
        return ((term.design.matrix(model.rows) @ term.block.factor(values)) ** 2).sum(axis=2)

    np.testing.assert_allclose(variances("I(t + 100)"), variances("t"), rtol=1e-4)


def test_the_stored_spec_gives_the_same_draws(tmp_path):
    result = fit(DATA, "y ~ year + (year | g)", tmp_path / "run")
    assert "sd_g__Intercept_centred" in result.run.record["spec"]["priors"]
    again = bayesfit.fit(tmp_path / "run" / "spec.yaml", tmp_path / "again", plots=False)
    pd.testing.assert_frame_equal(again.draws(), result.draws())


@pytest.mark.parametrize("priors", [{"sd": "exponential(1)"}, {"sd_g__Intercept": "exponential(1)"}])
def test_a_stated_prior_holds_at_zero(priors):
    model = model_of(DATA, "y ~ year + (year | g)", priors=priors)
    values = model.parameters.draw(np.random.default_rng(0), 4000, with_latents=False)
    assert values["sd_g__Intercept"].mean() == pytest.approx(1, abs=0.06)
    assert values["cor_g__Intercept__year"].mean() == pytest.approx(0, abs=0.04)
    assert any("hold at year = 0" in text for text in model.notes)


@pytest.mark.parametrize(
    ("terms", "is_said"),
    [("(year || g)", True), ("(1 | g) + (0 + year | g)", True), ("(t || g)", False), ("(year | g)", False)],
)
def test_an_origin_far_outside_the_data_is_named_where_it_matters(terms, is_said):
    assert any("far outside the data" in text for text in model_of(DATA, f"y ~ t + {terms}").notes) == is_said


def test_the_twin_matches_stan():
    assert_twin_matches_stan(model_of(DATA, "k ~ year + (year * f | g) + (1 | h)", family="poisson"), spread=1)


@pytest.mark.cmdstan
def test_engines_agree():
    assert_engines_agree(model_of(DATA, "k ~ year + (year | g)", family="poisson"))
