"""The parts of figures that need no fit."""

import io

import matplotlib
import numpy as np
import pytest
from PIL import Image
from scipy import stats

from bayesfit.likelihoods.additions import INTERVAL, LEFT, NONE, RIGHT
from bayesfit.report.figures.distributions import bin_edges
from bayesfit.report.figures.forest import Forest, draw_forests, forest_figure
from bayesfit.report.figures.scale import spelled
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.statistics import survival_curve
from bayesfit.report.figures.style import render, styled
from report.helpers import ODD, assert_legible, legend, row_labels, sticks, xy


def table_of(count, **more):
    point = np.random.default_rng(0).normal(size=count)
    return {
        "label": [f"County {i}" for i in range(count)],
        "point": point,
        "lower": point - 1,
        "upper": point + 2,
        "panel": ["Estimate"] * count,
    } | more


@styled()
def forest_of(table, quantity, sort=False, **more):
    intervals = {"95% interval": (table["lower"], table["upper"])}
    draw_forests(sheet := Sheet(), [Forest(table["label"], table["point"], intervals, quantity, **more)], sort)
    return sheet.finish()


def test_a_forest_from_a_table_is_sorted_with_its_labels():
    table = table_of(5)
    (axes,) = forest_of(table, "Effect", sort=True, rule=0).axes
    x, y = xy(axes, "points")
    assert [row_labels(axes)[int(place)] for place in y] == table["label"]
    assert list(y) == list(stats.rankdata(table["point"]) - 1) and axes.yaxis_inverted()
    np.testing.assert_array_equal(x, table["point"])
    np.testing.assert_array_equal(sticks(axes, "95% interval", upright=False)[1:], [table["lower"], table["upper"]])


def test_a_forest_has_a_panel_for_each_value_of_its_column():
    figure = forest_figure(table_of(4, panel=["a", "b", "a", "b"], point=[1, 2, 3, 4]))
    assert [(axes.get_xlabel(), list(xy(axes, "points")[0])) for axes in figure.axes] == [("a", [1, 3]), ("b", [2, 4])]


@pytest.mark.parametrize(("count", "panels", "named"), [(2, 1, 2), (400, 4, 400), (5000, 1, 0)])
def test_a_forest_stays_legible(count, panels, named):
    figure = forest_figure(table_of(count))
    assert len(figure.axes) == panels
    assert sum(label.startswith("County") for axes in figure.axes for label in row_labels(axes)) == named
    assert sum(len(xy(axes, "points")[0]) for axes in figure.axes) == count
    assert_legible(figure)


def test_the_users_settings_neither_change_a_figure_nor_are_changed():
    table = table_of(len(ODD), label=ODD)
    plain = render(forest_figure(table), "png")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "axes.facecolor": "black"}):
        before = dict(matplotlib.rcParams.copy())
        assert render(forest_figure(table), "png") == plain
        assert dict(matplotlib.rcParams.copy()) == before
    assert Image.open(io.BytesIO(plain)).format == "PNG"


def test_labels_stay_text_when_the_user_saves_the_figure():
    figure = forest_of(table_of(len(ODD), label=ODD), ODD[-1], point_name=ODD[3])
    figure.savefig(io.BytesIO(), format="pdf")  # as mathematics, the last label is an error
    assert row_labels(figure.axes[0]) == ODD and ODD[3] in legend(figure)


@pytest.mark.parametrize(
    ("ticks", "labels"),
    [
        ([-0.2, 1e-17, 0.2], ["−0.2", "0", "0.2"]),
        ([1e6, 1e6 + 0.01], ["1000000.00", "1000000.01"]),
        ([0, 5e8, 1e9], ["0", "5.0e+08", "1.0e+09"]),
        ([2e-9, 4e-9], ["2e−09", "4e−09"]),
    ],
)
def test_ticks_are_spelled_in_full(ticks, labels):
    assert spelled(ticks) == labels


def test_bins_of_counts_hold_equally_many_values():
    values = np.arange(95.0).repeat(5)
    counts = np.histogram(values, bin_edges(values))[0]
    assert counts.sum() == len(values) and len(set(counts[:-1])) == 1


def test_right_censoring_gives_the_kaplan_meier_curve():
    rng = np.random.default_rng(1)
    y, is_cut = rng.exponential(10, 80).round(), rng.random(80) < 0.4
    times, left = survival_curve(y, np.where(is_cut, RIGHT, NONE), np.zeros(80))
    expected = stats.ecdf(stats.CensoredData.right_censored(y, is_cut)).sf.evaluate(times)
    np.testing.assert_allclose(left, expected, atol=1e-4)


def test_left_and_interval_censoring_recover_the_curve():
    true = np.random.default_rng(2).exponential(3, 4000)
    kinds = np.select([true < 1, true > 6], [LEFT, RIGHT], INTERVAL)
    times, left = survival_curve(np.clip(np.floor(true), 1, 6), kinds, np.ceil(true))
    np.testing.assert_allclose(left, np.exp(-times / 3), atol=0.025)
