"""The figures that suit special models. Each fit here writes its default figures."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import spec_of, summary

import bayesfit
from bayesfit import plot
from report.helpers import assert_legible, band, bar_heights, legend, mark, marks, title, xy

USUAL = {"density", "check", "trace", "pairs"}


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def fitted(data, figures, formula=None, **keys):
    keys.setdefault("sampler", {"chains": 2, "draws": 400, "warmup": 400})
    result = bayesfit.fit(spec_of(formula, **keys), data=data, seed=1)
    assert result.run.record["has_plots"]
    assert {path.stem for path in result.path.glob("plots/*")} - USUAL == set(figures.split())
    return result


def test_a_splines_weighted_basis_sums_to_its_curve(rng):
    x = rng.uniform(0, 6, 100)
    result = fitted({"x": x, "y": np.sin(x) + rng.normal(0, 0.2, 100)}, "fit basis", "y ~ bs(x, df = 6)")
    (axes,) = plot("basis", result).axes
    parts, (at, total) = np.array(mark(axes, "weighted").get_segments())[..., 1], xy(axes, "sum")
    mean = result.predict({"x": at}, type="mean").pred_mean - summary(result).loc["b_Intercept", "mean"]
    assert len(parts) == 6
    np.testing.assert_allclose([parts.sum(axis=0), total], [mean, mean], atol=1e-9)


def test_a_smooth_has_a_curve_for_each_level(rng):
    x, g, z = rng.uniform(0, 6, 160), np.tile(["a", "b"], 80), rng.normal(size=160)
    y = np.where(g == "a", np.sin(x), -np.sin(x)) + z + rng.normal(0, 0.2, 160)
    result = fitted({"x": x, "g": g, "z": z, "y": y}, "effects", "y ~ g + z + s(x, by = g)")
    first, second = marks(plot("effects", result, x="x").axes[0], "mean")
    at = first.get_xdata()
    np.testing.assert_allclose(first.get_ydata() - second.get_ydata(), 2 * np.sin(at), atol=0.5)


def test_the_grid_of_one_parameter_is_a_beta_curve():
    keys = {"family": {"name": "binomial", "link": "identity"}, "priors": {"Intercept": "beta(2, 2)"}}
    result = fitted({"w": [6], "n": [9]}, "grid", "w | trials(n) ~ 1", sampler={"method": "grid"}, **keys)
    (axes,) = plot("grid", result).axes
    for name, shapes in {"likelihood": (7, 4), "posterior": (8, 5)}.items():
        x, height = xy(axes, name)
        np.testing.assert_allclose(height, stats.beta.pdf(x, *shapes), atol=0.01)


def test_the_grid_of_two_parameters_is_a_heat_map(rng):
    y = rng.normal(150, 8, 40)
    figure = plot("grid", fitted({"y": y}, "grid", "y ~ 1", sampler={"method": "grid"}))
    assert [title(axes) for axes in figure.axes] == ["Prior", "Likelihood", "Posterior"]
    image = mark(figure.axes[1], "likelihood")
    heat, (left, right, low, high) = image.get_array(), image.get_extent()
    up, across = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape
    assert (left + across * (right - left), low + up * (high - low)) == pytest.approx((y.mean(), y.std()), abs=0.15)


def test_each_series_of_an_ode_starts_from_its_own_dose(rng):
    data = pd.DataFrame(
        {"t": np.tile([1, 2, 4, 8], 3), "id": np.repeat([1, 2, 3], 4), "dose": np.repeat([10, 20, 80], 4)}
    )
    data["y"] = data.dose * np.exp(-0.3 * data.t + rng.normal(0, 0.05, 12))
    data.loc[5, "y"] = np.nan
    ode = {"time": "t", "by": "id", "start": 0, "states": {"C": {"rate": "-k * C", "initial": "dose"}}}
    priors = {"k": "lognormal(-1, 1)", "sigma": "exponential(5)"}
    result = fitted(data, "fit states", "y ~ log(C)", family="lognormal", ode=ode, priors=priors)
    figure = plot("fit", result, grid="t=0:12:25")
    for axes, dose in zip(figure.axes, [10, 20, 80], strict=True):
        t, mean = xy(axes, "mean")
        np.testing.assert_allclose(mean, dose * np.exp(-0.3 * t), rtol=0.15)
    assert [title(axes) for axes in figure.axes] == ["id = 1", "id = 2", "id = 3"]


def test_each_facet_shows_its_own_change_point(rng):
    places = {"A": 30, "B": 50, "C": 70}
    data = pd.DataFrame({"x": rng.uniform(0, 100, 150), "id": np.repeat(list(places), 50)})
    data["y"] = 20 + 0.5 * np.maximum(data.x - data.id.map(places), 0) + rng.normal(0, 1, 150)
    result = fitted(data, "fit fit-by-group groups", segments=["y ~ 1", "1 + (1 | id) ~ 0 + x"])

    def peak(axes):
        x, _, height = band(axes, "cp_1")
        return x[height.argmax()]

    figure = plot("fit", result, facet="id", lines=10)
    np.testing.assert_allclose([peak(axes) for axes in figure.axes], list(places.values()), atol=3)
    assert peak(plot("fit", result).axes[0]) == pytest.approx(50, abs=2)
    assert_legible(figure)
    for axes, (level, rows) in zip(plot("check", result, facet="id").axes, data.groupby("id"), strict=True):
        x, height = xy(axes, "observed")
        assert title(axes) == f"id = {level}" and np.trapezoid(x * height, x) == pytest.approx(rows.y.mean(), rel=0.03)


def test_a_censored_response_is_checked_by_survival_curves(rng):
    true, x = rng.exponential(10, 200), rng.normal(size=200)
    data = {"x": x, "t": np.minimum(true, 12), "cut": (true > 12) * 1}
    result = fitted(data, "fit", "t | cens(cut) ~ x", family="exponential")
    (axes,) = plot("check", result).axes
    assert xy(axes, "observed")[1][-1] == pytest.approx(np.mean(true > 12), abs=1e-4)
    assert np.mean([line[-1, 1] for line in mark(axes, "simulated").get_segments()]) == pytest.approx(0.3, abs=0.08)
    assert len(xy(plot("fit", result).axes[0], "censored")[0]) == np.sum(true > 12)


def test_categories_have_bars_and_a_curve_each(rng):
    levels, x = ["low", "$mid$", "high"], rng.normal(size=150)
    codes = np.digitize(x + rng.logistic(size=150), [-1, 1])
    data = {"x": x, "y": np.array(levels)[codes]}
    result = fitted(data, "fit", "y ~ x", family="cumulative", steps={"factors": {"y": levels}})
    (axes,) = plot("check", result).axes
    assert [label.get_text() for label in axes.get_xticklabels()] == levels
    np.testing.assert_array_equal(bar_heights(axes, "observed"), np.bincount(codes))
    figure = plot("fit", result)
    curves = np.array([line.get_ydata() for line in marks(figure.axes[0], "mean")])
    assert legend(figure)[:3] == [f"y = {level}" for level in levels] and curves[2, -1] > 0.6 > curves[2, 0]
    np.testing.assert_allclose(curves.sum(axis=0), 1, atol=0.03)


def test_a_multinomial_is_checked_by_its_totals(rng):
    counts = rng.multinomial(50, [0.2, 0.3, 0.5], 20)
    data = dict(zip("abc", counts.T, strict=True)) | {"n": np.full(20, 50)}
    (axes,) = plot("check", fitted(data, "", "cbind(a, b, c) | trials(n) ~ 1", family="multinomial")).axes
    np.testing.assert_array_equal(bar_heights(axes, "observed"), counts.sum(axis=0))
    np.testing.assert_allclose(xy(axes, "simulated")[1], counts.sum(axis=0), rtol=0.03)


def test_successes_are_shown_as_shares_of_their_trials(rng):
    n, x = rng.integers(5, 50, 40), rng.normal(size=40)
    y = rng.binomial(n, 1 / (1 + np.exp(-x)))
    (axes,) = plot("fit", fitted({"n": n, "x": x, "y": y}, "fit", "y | trials(n) ~ x", family="binomial")).axes
    at, mean = xy(axes, "mean")
    np.testing.assert_allclose(xy(axes, "data")[1], y / n)
    np.testing.assert_allclose(mean, 1 / (1 + np.exp(-at)), atol=0.06)


def test_a_mixtures_rows_are_shared_among_its_classes(rng):
    y = np.r_[rng.normal(0, 1, 40), rng.normal(10, 1, 80)]
    (axes,) = plot("classes", fitted({"y": y}, "classes", "y ~ 1", mixture={"low": {}, "high": {}})).axes
    assert (bar_heights(axes, "low").sum(), bar_heights(axes, "high").sum()) == pytest.approx((40, 80), abs=0.5)


def test_several_responses_have_a_panel_each_along_dates(rng):
    data = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=60, freq="7D"), "a": rng.normal(size=60)})
    data["b"] = rng.poisson(3, 60)
    result = fitted(data, "fit", ["a ~ day", "b ~ day"], family=["gaussian", "poisson"])
    figure, (first, second) = plot("fit", result), plot("check", result).axes
    assert [axes.get_ylabel() for axes in figure.axes] == ["a", "b"]
    assert "2021" in [label.get_text() for label in figure.axes[0].get_xticklabels()]
    assert len(xy(first, "observed")[0]) > 100 and bar_heights(second, "observed").sum() == 60
    assert_legible(figure)
