"""The parts of figures that need no fit, and the helpers with which the other tests read a figure."""

import io
import itertools

import matplotlib
import numpy as np
import pytest
from PIL import Image
from scipy import stats

from bayesfit.likelihoods.additions import INTERVAL, LEFT, NONE, RIGHT
from bayesfit.report.figures.distributions import bin_edges
from bayesfit.report.figures.forest import forest_figure
from bayesfit.report.figures.scale import spelled
from bayesfit.report.figures.style import render
from bayesfit.report.figures.survival import survival_curve

ODD = ["<b>", "$x$", "a_b%", "_x", "=1+1", r"$\frac$"]


def marks(axes, name):
    return [artist for artist in axes.get_children() if artist.get_label() == name]


def mark(axes, name):
    (found,) = marks(axes, name)
    return found


def xy(axes, name):
    return tuple(np.asarray(part, dtype=float) for part in mark(axes, name).get_data())


def band(axes, name, number=0):
    """x, lower and upper."""
    outline = marks(axes, name)[number].get_paths()[0].vertices[:-1]
    half = len(outline) // 2
    return outline[:half, 0], outline[:half, 1], outline[half:, 1][::-1]


def sticks(axes, name, upright=True):
    """Place, lower and upper."""
    places, ends = xy(axes, name)[:: 1 if upright else -1]
    return places[::3], ends[::3], ends[1::3]


def bar_heights(axes, name):
    return np.array([path.vertices[1, 1] - path.vertices[0, 1] for path in mark(axes, name).get_paths()])


def row_labels(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def title(axes):
    return axes.get_title("left")


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def caption(figure):
    return " ".join(text.get_text() for text in figure.texts).replace("\n", " ")


def assert_legible(figure):
    """Every label is on the page, and none overlaps another."""
    figure.draw_without_rendering()
    texts = [*figure.texts, *figure.legends]
    for axes in figure.axes:
        texts += [text for text in axes.get_children() if isinstance(text, matplotlib.text.Text) and text.get_text()]
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
            texts += [text for text in (*ticks, axis.label) if text.get_text() and text.get_visible()]
    boxes = [(text.get_window_extent().padded(-1.5), text) for text in texts]
    for box, text in boxes:
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max), text
    for (one, first), (other, second) in itertools.combinations(boxes, 2):
        assert not one.overlaps(other), (first, second)


def table_of(count, **more):
    point = np.random.default_rng(0).normal(size=count)
    return {
        "label": [f"County {i}" for i in range(count)],
        "point": point,
        "lower": point - 1,
        "upper": point + 2,
    } | more


def test_a_forest_from_a_table_is_sorted_with_its_labels():
    table = table_of(5)
    (axes,) = forest_figure(table, "Effect", sort=True, rule=0).axes
    x, y = xy(axes, "points")
    assert [row_labels(axes)[int(place)] for place in y] == table["label"]
    assert list(y) == list(stats.rankdata(table["point"]) - 1) and axes.yaxis_inverted()
    np.testing.assert_array_equal(x, table["point"])
    np.testing.assert_array_equal(sticks(axes, "95% interval", upright=False)[1:], [table["lower"], table["upper"]])


def test_a_forest_has_a_panel_for_each_value_of_its_column():
    figure = forest_figure(table_of(4, panel=["a", "b", "a", "b"], mark=[1, 2, 3, 4]))
    assert [(axes.get_xlabel(), list(xy(axes, "marks")[0])) for axes in figure.axes] == [("a", [1, 3]), ("b", [2, 4])]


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
    figure = forest_figure(table_of(len(ODD), label=ODD), ODD[-1], mark_name=ODD[3], point_name=ODD[3])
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
