"""Reading figures and pages, as the tests of the report do."""

import contextlib
import itertools
import re

import matplotlib
import numpy as np
from support import command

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


def rows_of(page):
    cells = (re.findall(r"<td[^>]*>(.*?)</td>", row) for row in re.findall(r"<tr>(.*?)</tr>", page))
    return [row for row in cells if row]


def assert_refused(folder, arguments, message):
    """The command, run in this folder, fails as bad input and writes nothing."""
    before = set(folder.iterdir())
    with contextlib.chdir(folder):
        outcome = command(*arguments)
    assert outcome.code == 2 and message in outcome.err
    assert set(folder.iterdir()) == before
