"""Figures show a response on the scale that its reader means: weighted, as a rate, as y for log(y), as an angle."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import command, fit, spec_of

import bayesfit
from bayesfit import plot
from bayesfit.api.figures import plot_table
from bayesfit.report.figures.axis_values import spaced
from bayesfit.report.figures.ribbons import evened
from report.helpers import assert_legible, band, caption, mark, row_labels, sticks, xy


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="module")
def twins():
    """Weighted rows, and the same rows expanded. The row with no weight is far from all others."""
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=40), "g": rng.choice(list("abcd"), 40), "w": rng.integers(0, 9, 40)})
    data["y"] = data.x + data.w / 2 + rng.normal(size=40)
    data["k"], data["yes"] = rng.poisson(1 + data.w / 2), (data.y > 2) * 1
    data.loc[0, ["x", "y", "k", "w"]] = 50, 50, 25, 0
    return data, data.loc[data.index.repeat(data.w)].reset_index(drop=True)


@pytest.fixture(scope="module")
def runs(twins):
    priors, sampler = {"Intercept": "normal(0, 5)", "b": "normal(0, 5)"}, {"chains": 2}
    return {
        response: [
            fit(rows, f"{response}{left} ~ x + g", family=family, priors=priors, sampler=sampler)
            for rows, left in zip(twins, (" | weights(w)", ""), strict=True)
        ]
        for response, family in {"y": "gaussian", "k": "poisson", "yes": "bernoulli"}.items()
    }


@pytest.mark.parametrize(
    ("response", "kind", "options", "name", "slack"),
    [
        ("y", "check", {}, "observed", 0.01),
        ("y", "check", {"stat": ["mean", "sd", "median", "min", "max", "skew", "q90"]}, "observed", 1e-9),
        ("y", "check", {"by": "g"}, "marks", 1e-9),
        ("y", "check", {"by": "g"}, "95% interval", 0.12),
        ("y", "shrinkage", {"by": "g"}, "marks", 1e-9),
        ("y", "shrinkage", {"by": "g"}, "95% interval", 0.06),
        ("y", "shrinkage", {"by": "g", "type": "predictive"}, "50% interval", 0.25),
        ("y", "residuals", {"x": "g"}, "errors", 0.03),
        ("y", "effects", {"x": "g"}, "mean", 0.03),
        ("y", "fit", {}, "mean", 0.05),
        ("y", "loo-pit", {}, "difference", 0.03),
        ("k", "check", {"facet": "g"}, "observed", 1e-9),
        ("yes", "check", {}, "simulated 0.95", 2.5),
        ("yes", "fit", {}, "data", 1e-9),
    ],
)
def test_a_weight_of_three_is_three_rows(runs, response, kind, options, name, slack):
    weighted, expanded = (plot_table(kind, run, **options).query(f"mark == {name!r}") for run in runs[response])
    if response == "k":  # simulation decides how many empty bars follow
        weighted, expanded = (table.query("y > 0") for table in (weighted, expanded))
    assert len(weighted)
    weighted, expanded = (table.dropna(axis=1, how="all").reset_index(drop=True) for table in (weighted, expanded))
    if (kind, name) == ("check", "observed") and not options and response == "y":  # and where a density is worked out
        weighted = weighted.assign(x=expanded.x, y=np.interp(expanded.x, weighted.x, weighted.y))
    pd.testing.assert_frame_equal(weighted, expanded, atol=slack, rtol=0)


def test_points_have_the_area_of_their_weight(runs, twins):
    figure, shown = plot("fit", runs["y"][0], grid="g=a"), twins[0].query("w > 0 and g == 'a'")
    points = mark(figure.axes[0], "data")
    np.testing.assert_allclose(points.get_offsets(), shown[["x", "y"]])
    np.testing.assert_allclose(points.get_sizes() / shown.w, points.get_sizes()[0] / shown.w.iloc[0])
    assert figure.axes[0].get_xlim()[1] < 5 and "follows its weight" in caption(figure)


@pytest.mark.parametrize("by", [None, "g"])
def test_describe_counts_weights(twins, by):
    columns = ["x", "y", "g", "k"]
    weighted = bayesfit.describe(spec_of("y | weights(w) ~ x + g"), data=twins[0], by=by, columns=columns)
    pd.testing.assert_frame_equal(
        weighted, bayesfit.describe(spec_of("y ~ x + g"), data=twins[1], by=by, columns=columns)
    )


def test_weights_that_are_shares_describe_and_check_as_their_proportions(twins):
    data = twins[0].assign(w=twins[0].w / 7)
    row = bayesfit.describe(spec_of("y | weights(w) ~ x"), data=data, columns="y").iloc[0]
    assert (row.n, row["mean"], row["max"]) == pytest.approx((data.w.sum(), twins[1].y.mean(), twins[1].y.max()))
    assert row["median"] == pytest.approx(twins[1].y.median(), abs=0.2)
    (axes,) = plot("check", fit(data, "y | weights(w) ~ x"), stat="mean").axes
    assert xy(axes, "observed")[0][0] == pytest.approx(twins[1].y.mean())


@pytest.mark.parametrize(
    ("formula", "keys", "label"),
    [
        ("n ~ age + offset(log(seconds))", {}, "n / seconds"),
        ("n ~ age + offset(ls)", {"steps": {"derive": {"ls": "log(seconds)"}}}, "n / seconds"),
        ("n ~ age + offset(logged)", {}, "n / exp(logged)"),
        (
            "n ~ log(seconds * phi * exp(k * age))",
            {"nonlinear": True, "priors": {"phi": "lognormal(-2, 1)", "k": "normal(0, 1)"}},
            "n / seconds",
        ),
    ],
)
def test_counts_with_an_exposure_are_drawn_as_rates(rng, formula, keys, label):
    data = pd.DataFrame({"age": rng.uniform(3, 16, 80), "seconds": np.exp(rng.uniform(1, 7, 80))})
    data["n"], data["logged"] = rng.poisson(data.seconds * np.exp(-2 + 0.15 * data.age)), np.log(data.seconds)
    result = bayesfit.fit(spec_of(formula, family="poisson", **keys), data=data, seed=1)
    (axes,) = plot("fit", result).axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("age", label) and (result.path / "plots/fit.png").exists()
    np.testing.assert_allclose(mark(axes, "data").get_offsets()[:, 1], data.n / data.seconds)
    age, rate = xy(axes, "mean")
    np.testing.assert_allclose(rate, np.exp(-2 + 0.15 * age), rtol=0.08)
    _, lower, upper = band(axes, "predictive 0.95")
    assert np.all((lower < rate) & (rate < upper)) and np.all(np.diff(upper) >= 0)
    assert len(np.unique(upper)) > 0.9 * len(upper)  # a curve, without the steps of counts


def test_offsets_by_category_and_by_group_and_in_the_responses_units(rng):
    data = pd.DataFrame({"g": np.repeat(list("abcd"), 10), "t": rng.integers(3, 3000, 40)})
    data["n"], data["y"] = rng.poisson(0.15 * data.t), data.t + rng.normal(5, 1, 40)
    result = fit(data, "n ~ g + offset(log(t))", family="poisson")
    np.testing.assert_allclose(xy(plot("fit", result).axes[0], "mean")[1], 0.15, rtol=0.07)
    sums = data.groupby("g")[["n", "t"]].sum()
    np.testing.assert_allclose(xy(plot("shrinkage", result, by="g").axes[0], "marks")[0], sums.n / sums.t)
    assert plot("fit", result, x="t").axes[0].get_ylabel() == "n"
    (axes,) = plot("fit", fit(data, "y ~ g + offset(t)")).axes
    assert axes.get_ylabel() == "y − t" and np.abs(np.r_[xy(axes, "data")[1], xy(axes, "mean")[1]] - 5).max() < 4


def test_a_dose_curve_is_smooth_between_the_doses(rng):
    dose = np.repeat([0, 1, 3, 10, 30, 100, 300], 6)
    data = {"dose": dose, "y": 100 * dose / (25 + dose) + rng.normal(0, 1, 42)}
    result = fit(
        data,
        "y ~ top * dose / (half + dose)",
        nonlinear=True,
        priors={"top": "normal(100, 50)", "half": "lognormal(3, 1)"},
    )
    for log in ((), "x"):
        (axes,) = plot("fit", result, log=log).axes
        between = np.array([0, 2, 5, 20, 60, 200])
        np.testing.assert_allclose(np.interp(between, *xy(axes, "mean")), 100 * between / (25 + between), atol=1)
        assert axes.get_xlim()[0] < 0


def test_ranks_have_nothing_between_them(rng):
    rank = rng.integers(1, 6, 60)
    result = fit({"rank": rank, "y": rank + rng.normal(size=60)}, "y ~ mo(rank)")
    assert list(xy(plot("fit", result).axes[0], "mean")[0]) == [1, 2, 3, 4, 5]


def test_a_curve_passes_through_every_design_point(rng):
    for _ in range(50):
        values = np.unique(rng.lognormal(0, 3, rng.integers(2, 20)) * rng.choice([-1, 1]))
        x = spaced(values, 80)
        assert np.all(np.diff(x) > 0) and np.isin(values, x).all() and np.diff(x).max() < np.ptp(values) / 50


def test_a_grid_may_start_where_a_logarithm_is_undefined(rng):
    h = rng.uniform(0.4, 1.3, 80)
    result = fit({"h": h, "w": h**3 * rng.lognormal(0, 0.1, 80)}, "w ~ log(h^3)", family="lognormal")
    figure = plot("fit", result, x="h", grid="h=0:1.3:131")
    x, mean = xy(figure.axes[0], "mean")
    np.testing.assert_allclose(mean, x**3, atol=0.08)
    assert x[0] == 0.01 and figure.axes[0].get_xlim()[0] < 0 and "undefined at h = 0." in caption(figure)
    assert command("plot", "fit", result.path, "--grid", "h=-2:-1:5").code == 2


def test_a_facets_axis_varies_within_it(rng):
    data = pd.DataFrame({"county": np.repeat(list("abcdef"), 10), "uranium": np.repeat(rng.normal(size=6), 10)})
    data["floor"], data["y"] = rng.integers(0, 2, 60), rng.normal(size=60)
    result = fit(data, "y ~ uranium + floor + (1 | county)")
    assert plot("fit", result).axes[-1].get_xlabel() == "uranium"
    for kind in ("fit", "effects"):
        assert {axes.get_xlabel() for axes in plot(kind, result, facet="county").axes} <= {"floor", ""}


def test_a_simulated_ribbon_is_smooth_and_closer_to_the_truth(rng):
    x = rng.uniform(0, 10, 300)
    result = fit({"x": x, "y": x + rng.normal(0, 3, 300)}, "y ~ x")
    at, _, upper = band(plot("fit", result).axes[0], "predictive 0.95")
    draws, raw = result.draws(), result.predict(grid={"x": at}).pred_upper
    means = draws.b_Intercept.to_numpy()[:, None] + np.outer(draws.b_x, at)

    def missed(edge):
        return np.abs(stats.norm.cdf(edge, means, draws.sigma.to_numpy()[:, None]).mean(axis=0) - 0.975).max()

    assert missed(upper) < min(0.006, missed(raw)) and np.diff(upper, 2).std() < np.diff(raw, 2).std() / 20


def test_smoothing_keeps_jumps_and_peaks(rng):
    x = np.linspace(0, 1, 200)
    guide = np.exp(1.5 * np.sin(20 * x))
    for true, lead in ((np.where(x < 0.5, 1, 3), 0 * x), (2 * guide, guide)):
        edge = true + rng.normal(0, 0.04, 200)
        found = evened(x, edge, lead, np.array([edge - 0.12, edge + 0.12]), 10)
        assert np.abs(found - true).max() < 0.1 and np.std(found - true) < 0.025


def test_effects_say_where_the_others_are_held(rng):
    data = {"a": np.arange(40) / 4, "b": np.tile([1.5, 2, 7, 1.5], 10), "y": rng.normal(size=40)}
    assert "held at b = 3, a = 4.875" in caption(plot("effects", fit(data, "y ~ a + b")))


def test_a_logged_response_is_drawn_as_itself(rng):
    data = pd.DataFrame({"x": rng.uniform(0, 2, 200), "g": rng.choice(list("abc"), 200)})
    data["y"] = np.exp(1 + data.x + rng.normal(0, 0.6, 200))
    result = fit(data, "log(y) ~ x")
    for kind, y, label, truth in ((None, data.y, "y", np.exp), ("link", np.log(data.y), "log(y)", lambda m: m - 0.18)):
        (axes,) = plot("fit", result, type=kind).axes
        x, mean = xy(axes, "mean")
        assert axes.get_ylabel() == label
        np.testing.assert_allclose(xy(axes, "data")[1], y)
        np.testing.assert_allclose(mean, truth(1.18 + x), rtol=0.17)
        _, lower, upper = band(axes, "predictive 0.95")
        assert 0.9 < np.mean((np.interp(data.x, x, lower) < y) & (y < np.interp(data.x, x, upper))) < 0.99
        assert xy(plot("check", result, stat="max", type=kind).axes[0], "observed")[0][0] == pytest.approx(y.max())
        (axes,) = plot("shrinkage", result, by="g", type=kind).axes
        np.testing.assert_allclose(xy(axes, "marks")[0], y.groupby(data.g).mean())
        np.testing.assert_allclose(sum(xy(plot("residuals", result, type=kind).axes[0], "residuals")), y)


def test_angles_go_round(rng):
    data = pd.DataFrame({"x": rng.uniform(-1, 1, 150), "g": rng.choice(list("ab"), 150)})
    data["y"] = rng.vonmises(np.pi + 0.8 * data.x, 8)
    result, direction = fit(data, "y ~ x", family="von_mises"), stats.circmean(data.y, np.pi, -np.pi)
    figure = plot("fit", result)
    (axes,), (x, mean) = figure.axes, xy(figure.axes[0], "mean")
    assert np.polyfit(x, mean, 1)[0] == pytest.approx(0.8, abs=0.15) and np.ptp(xy(axes, "data")[1]) < 3.5
    assert np.all(np.subtract(*band(axes, "predictive 0.95")[:0:-1]) < 2) and "±π" in row_labels(axes)
    np.testing.assert_allclose(plot_table("fit", result).query("mark == 'data'").y, data.y)
    assert_legible(figure)
    assert np.abs(xy(plot("residuals", result).axes[0], "residuals")[1]).max() < 1.5
    heights = xy(plot("check", result).axes[0], "observed")[1]
    assert heights[0] == pytest.approx(heights[-1], rel=0.05)
    assert plot_table("check", result, stat="mean").query("mark == 'observed'").x.item() == pytest.approx(direction)
    for kind, options in (("shrinkage", {"by": "g"}), ("predictive", {"grid": "x=-0.1,0,0.1", "style": "intervals"})):
        _, lower, upper = sticks(plot(kind, result, **options).axes[0], "95% interval", upright=False)
        assert np.all((lower < upper) & (upper < lower + 2))
    row = bayesfit.describe(spec_of("y ~ x", family="von_mises"), data=data, columns="y").iloc[0]
    assert (row["mean"], row.sd) == pytest.approx((direction, stats.circstd(data.y)))


def test_the_unweighted_basis_is_that_of_the_design(rng):
    x = rng.uniform(0, 6, 60)
    result = fit(
        {"x": x, "y": np.sin(x) + rng.normal(0, 0.2, 60)}, "y ~ 0 + bs(x, df = 6, degree = 1, intercept = TRUE)"
    )
    functions = np.array(mark(plot("basis", result, style="unweighted").axes[0], "unweighted").get_segments())[..., 1]
    np.testing.assert_allclose(functions.sum(axis=0), 1)
    assert len(functions) == 6 and (functions > 1e-9).sum(axis=0).max() == 2


def test_a_change_passes_through_a_mediator(rng):
    x = rng.normal(size=200)
    m = x + rng.normal(size=200)
    result = fit({"x": x, "m": m, "y": 2 * m + rng.normal(size=200)}, ["m ~ x", "y ~ x + m"])
    figure = plot("effects", result)
    slopes = {(a.get_ylabel() or "y", a.get_xlabel() or "x"): np.polyfit(*xy(a, "mean"), 1)[0] for a in figure.axes}
    assert slopes == pytest.approx({("m", "x"): 1, ("y", "x"): 2, ("y", "m"): 2}, abs=0.35)
    assert "passes through m" in caption(figure)


def test_ratings_as_a_score_and_as_chances_of_at_least_each(rng):
    x = rng.normal(size=100)
    result = fit({"x": x, "y": 1 + np.digitize(x + rng.logistic(size=100), [-1, 1])}, "y ~ x", family="cumulative")
    chances, score = (plot_table("fit", result, type=kind).query("mark == 'value'") for kind in ("at-least", "score"))
    assert list(chances.series.unique()) == ["y ≥ 2", "y ≥ 3"]
    np.testing.assert_allclose(1 + chances.groupby("x").y.sum(), score.y, atol=0.02)
