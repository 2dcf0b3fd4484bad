"""Forests of studies, ratios and contrasts, the funnel, and what the report says of results."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import command, fit, spec_of

import bayesfit
from bayesfit import plot
from bayesfit.api.figures import plot_table
from report.helpers import assert_legible, assert_refused, caption, row_labels, rows_of, sticks, xy

RNG = np.random.default_rng(4)
STUDIES = pd.DataFrame({"study": [f"Trial {i}" for i in range(12, 0, -1)], "s": RNG.uniform(0.1, 0.6, 12)})
STUDIES["y"], STUDIES["m"] = RNG.normal(-0.5, np.hypot(0.4, STUDIES.s)), RNG.normal(size=12)
PEOPLE = pd.DataFrame(
    {"x": RNG.normal(size=200), "f": RNG.choice(list("abc"), 200), "site": RNG.choice(["N", "S"], 200)}
)
PEOPLE["y"], PEOPLE["secret"] = RNG.binomial(1, stats.logistic.cdf(PEOPLE.x + (PEOPLE.f == "b"))), "unused-cell"


@pytest.fixture(scope="module")
def logistic():
    return fit(PEOPLE, "y ~ x + f * site", family="bernoulli", sampler={"chains": 2})


@pytest.mark.parametrize(
    ("formula", "spread"), [("y | se(s) ~ 1 + (1 | study)", "sd"), ("y | se(s, sigma = TRUE) ~ 1", "sigma")]
)
def test_the_forest_of_studies_matches_the_closed_form(formula, spread):
    result = fit(STUDIES, formula, priors={"Intercept": "normal(0, 100)", spread: "constant(0.4)"})
    table, z = plot_table("forest", result).set_index("mark"), stats.norm.ppf(0.975)
    precisions, kept = 1 / (STUDIES.s**2 + 0.16), STUDIES.s**2 / (STUDIES.s**2 + 0.16)
    mean, variance = np.average(STUDIES.y, weights=precisions), 1 / precisions.sum()
    expected = {
        "observed 0.95": (STUDIES.y, STUDIES.s, 1e-12),
        "shrunken 0.95": (STUDIES.y + kept * (mean - STUDIES.y), np.sqrt(0.16 * kept + kept**2 * variance), 0.06),
        "pooled": (mean, np.sqrt(variance), 0.03),
        "prediction 0.95": (mean, np.sqrt(variance + 0.16), 0.07),
    }
    for name, (centre, sd, slack) in expected.items():
        np.testing.assert_allclose(
            table.loc[name][["x_lower", "x_upper"]].T.astype(float), [centre - z * sd, centre + z * sd], atol=slack
        )
    funnel = plot_table("funnel", result).set_index("mark")
    np.testing.assert_allclose(funnel.loc["data", ["x", "y"]], STUDIES[["y", "s"]])
    inner, outer = funnel.loc["sampling error 0.95"], funnel.loc["heterogeneity upper"]
    np.testing.assert_allclose(
        [inner.x_upper, outer.x], [mean + z * inner.y, mean + z * np.hypot(outer.y, 0.4)], atol=0.05
    )


def test_studies_as_ratios_with_a_moderator():
    result = bayesfit.fit(spec_of("y | se(s) ~ m + (1 | study)"), data=STUDIES, seed=1)
    figure, draws = plot("forest", result, exp=True, sort=True), result.draws()
    assert figure.axes[0].get_xscale() == "log" and "averaged over the studies' moderators" in caption(figure)
    assert (
        row_labels(figure.axes[0])[:12] == list(STUDIES.sort_values("y").study)
        and (result.path / "plots/forest.png").exists()
    )
    pooled = plot_table("forest", result, exp=True).query("mark == 'pooled'").x.item()
    assert pooled == pytest.approx(np.exp(draws.b_Intercept + draws.b_m * STUDIES.m.mean()).median())
    assert_legible(figure)
    assert "b_m" in row_labels(plot("forest", result, effects="population").axes[0])
    assert plot("funnel", result).axes[0].yaxis_inverted()


def test_a_common_effect_has_no_prediction_and_takes_its_names_from_the_file(tmp_path):
    STUDIES.to_csv(tmp_path / "studies.csv", index=False)
    result = bayesfit.fit(
        {"data": str(tmp_path / "studies.csv"), "formula": "y | se(s) ~ 1"}, tmp_path / "run", plots=False, seed=1
    )
    assert row_labels(plot("forest", result.path, by="study").axes[0]) == [*STUDIES.study, "", "Pooled effect"]
    assert "Trial" not in str(row_labels(plot("forest", result).axes[0]))
    assert len(xy(plot("residuals", result.path, x="m").axes[0], "residuals")[0]) == 12


def test_odds_ratios(logistic):
    assert [axes.get_xlabel() for axes in plot("forest", logistic, exp=True).axes] == ["Odds ratio"]
    (axes,) = plot("forest", logistic, exp=True, pars="b_x").axes
    assert (axes.get_xlabel(), axes.get_xscale(), xy(axes, "rule")[0][0]) == ("Odds ratio", "log", 1)
    ends = np.exp(logistic.draws().b_x).quantile([0.025, 0.975])
    np.testing.assert_allclose(np.ravel(sticks(axes, "95% interval", upright=False)[1:]), ends, rtol=1e-4)


@pytest.mark.parametrize(
    "arguments", ["contrast --vary f --by site", "contrast --vary f --scale odds", "predict --average --by f"]
)
def test_a_forest_of_results_is_the_same_from_a_run_a_table_and_draws(logistic, monkeypatch, arguments):
    name, *options = arguments.split()
    printed = command(name, logistic.path, *options)
    found = [command("plot", "forest", logistic.path, *options, "--prob", "0.95", "--format", "csv").table]
    for text in (printed.out, command(name, logistic.path, *options, "--draws").out):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        found.append(command("plot", "forest", "-", "--format", "csv").table)
    for table in found:
        ends = table.query("mark in ('95% interval', 'Interval')")[["x_lower", "x_upper"]]
        np.testing.assert_allclose(ends, printed.table.filter(regex="lower|upper"))


def test_a_forest_of_a_dataframe(logistic):
    table = logistic.contrast("f", scale="ratio", probs=[0.5, 0.9])
    figure = plot("forest", table)
    assert row_labels(figure.axes[0]) == ["b / a", "c / a"] and figure.axes[0].get_xscale() == "log"
    np.testing.assert_allclose(
        sticks(figure.axes[0], "90% interval", upright=False)[2], table.query("prob == 0.9").upper
    )
    assert "veraged over" in caption(plot("forest", logistic, vary="f"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("plot fit RUN --vary f", "for plot forest"),
        ("plot forest RUN --average --vary f", "one kind at a time"),
        ("plot forest RUN --scale ratio", "Add --vary"),
        ("plot forest RUN --by f", "does not take --by"),
        ("plot forest RUN --vary f --scale ratio --exp", "ratios already"),
        ("plot forest people.csv", "neither estimates with intervals nor draws"),
        ("report RUN --by f", "are for contrasts"),
        ("report RUN --derive nonsense", "NAME=EXPRESSION"),
    ],
)
def test_bad_requests_for_results_are_refused(logistic, tmp_path, arguments, message):
    PEOPLE.to_csv(tmp_path / "people.csv", index=False)
    assert_refused(tmp_path, [logistic.path if word == "RUN" else word for word in arguments.split()], message)


def test_the_report_has_contrasts_derived_quantities_and_loo_but_no_unused_cell(logistic, tmp_path):
    asked = ["--contrast", "f", "--contrast", "x", "--derive", "twice=2*b_x"]
    page = (tmp_path / command("report", logistic.path, *asked, "-o", tmp_path / "a.html").out.strip()).read_text(
        "utf-8"
    )
    rows = rows_of(page)
    assert float(next(row for row in rows if row[0] == "twice")[1]) == pytest.approx(
        2 * logistic.draws().b_x.mean(), abs=1e-3
    )
    assert float(next(row for row in rows if "b - a" in row)[2]) == pytest.approx(
        logistic.contrast("f")["mean"][0], abs=1e-3
    )
    elpd = float(rows_of(page[page.index("Leave-one-out") :])[0][0])
    assert elpd == pytest.approx(bayesfit.compare(logistic).elpd_loo[0], abs=0.06)
    assert 'id="figure-contrast-1"' in page and "unused-cell" not in page
    assert "unused-cell" not in bayesfit.write_report(logistic, tmp_path / "b.html").read_text("utf-8")
