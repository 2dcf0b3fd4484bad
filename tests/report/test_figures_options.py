"""Titles, labels, sizes, logarithmic axes and the plotted numbers, for every kind of figure."""

import numpy as np
import pandas as pd
import pytest
from support import command, fit, summary

from bayesfit import InputError, plot
from bayesfit.api.figures import plot_table
from bayesfit.report.figures.options import Appearance
from bayesfit.report.figures.registry import KINDS
from report.helpers import assert_legible, band, caption, xy

RNG = np.random.default_rng(3)
DATA = pd.DataFrame({"x": np.exp(RNG.uniform(0, 5, 60)), "g": RNG.choice(["=1+1", "b", "c", "d"], 60), "e": 0.3})
DATA["y"] = np.exp(1 + 0.5 * np.log(DATA.x) + RNG.normal(0, 0.3, 60))
SHORT = {"chains": 2, "draws": 500}


@pytest.fixture(scope="module")
def run():
    return fit(DATA, "y ~ log(x) + (1 | g)", family="lognormal", sampler=SHORT)


@pytest.fixture(scope="module")
def special():
    return {
        "basis": fit(DATA, "y ~ bs(x, df = 4)", sampler=SHORT),
        "classes": fit({"y": np.r_[DATA.e + DATA.y / 9, DATA.y + 50]}, "y ~ 1", mixture={"a": {}, "b": {}}),
        "grid": fit(DATA, "y ~ 1", sampler={"method": "grid"}),
        "funnel": fit(DATA, "y | se(e * x) ~ 1", sampler=SHORT),
    }


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_takes_a_title_labels_and_a_size_and_gives_its_numbers(run, special, kind):
    shown = special.get(kind, run)
    figure = plot(kind, shown, title="Costs in $ and $", xlabel="Across", ylabel="Up", size="180x150mm")
    np.testing.assert_allclose(figure.get_size_inches() * 25.4, [180, 150])
    labels = {text for axes in figure.axes for text in (axes.get_xlabel(), axes.get_ylabel())}
    assert labels | {text.get_text() for text in figure.texts} >= {"Costs in $ and $", "Across", "Up"}
    assert_legible(figure)
    table = command("plot", kind, shown.path, "--format", "csv").table
    assert table["mark"].notna().all() and table.filter(regex="^[xy](_lower|_upper)?$").notna().any(axis=1).all()


def test_the_numbers_are_those_drawn_and_no_file_is_written_unasked(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = command("plot", "fit", run.path, "--format", "csv").table
    assert not list(tmp_path.iterdir())
    np.testing.assert_allclose(table.query("mark == 'data'")[["x", "y"]], DATA[["x", "y"]])
    ribbon = table.query("mark == 'mean 0.95'")
    expected = run.predict(grid={"x": ribbon.x.to_numpy()}, type="mean")
    np.testing.assert_allclose(ribbon[["y_lower", "y_upper"]], expected[["pred_lower", "pred_upper"]])
    assert (
        command("plot", "fit", run.path, "--format", "json", "-o", "a.svg").out[0] == "["
        and (tmp_path / "a.svg").exists()
    )


def test_the_numbers_name_their_levels_as_text(run):
    table = plot_table("forest", run, probs=0.9).query("mark == '90% interval'").set_index("y")
    np.testing.assert_allclose(
        table[["x_lower", "x_upper"]], summary(run, probs=0.9).loc[table.index, ["lower", "upper"]]
    )
    assert ",'=1+1" in command("plot", "forest", run.path, "--effects", "group", "--format", "csv").out


def test_a_power_law_is_straight_on_logarithmic_axes(run):
    figure = plot("fit", run, log=["x", "y"])
    (axes,), (x, y) = figure.axes, xy(figure.axes[0], "mean")
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
    assert np.ptp(np.diff(np.log(x))) < 1e-9 and np.corrcoef(np.log(x), np.log(y))[0, 1] > 0.9999
    assert {"1", "10", "100"} <= {label.get_text() for label in axes.get_xticklabels()}
    assert_legible(figure)


def test_a_density_on_a_logarithmic_axis_is_that_of_the_logarithm(run):
    x, height = xy(plot("check", run, log="x").axes[0], "observed")
    assert np.trapezoid(np.log(x) * height, np.log(x)) == pytest.approx(np.log(DATA.y).mean(), abs=0.01)
    x, _, height = band(plot("density", run, pars="sd_", log="x", probs=0.8).axes[0], "interval 0.8")
    assert np.trapezoid(height, np.log(x)) == pytest.approx(0.8, abs=0.03)


def test_a_logarithmic_axis_never_hides_negative_values(run):
    figure = plot("density", run, pars=["sigma", r"r_g\[b"], log="x")
    assert [axes.get_xscale() for axes in figure.axes] == ["log", "linear"] and "is linear" in caption(figure)
    with pytest.raises(InputError, match="has values below zero"):
        plot("residuals", run, log="y")


def test_labels_go_one_to_each_axis_that_differs(run):
    figure = plot("density", run, pars="^b_", xlabel=["First", "Second"])
    assert [axes.get_xlabel() for axes in figure.axes] == ["First", "Second"]


@pytest.mark.parametrize(
    ("size", "inches"),
    [("7x4", (7, 4)), ("8.89cm", (3.5,)), ("254 x 127 mm", (10, 5)), ((6, 4.5), (6, 4.5)), (5, (5,))],
)
def test_sizes(size, inches):
    assert Appearance(size=size).inches == pytest.approx(inches)
