"""The one look of every figure, and figures as the bytes of a file."""

from __future__ import annotations

import io
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path

from bayesfit.errors import one_line

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, PINK, VERMILLION, SKY = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9"
INK, GREY = "#222222", "#737373"
COLOURS = (BLUE, ORANGE, GREEN, PINK, VERMILLION, SKY, INK, GREY)
MARKERS = "os^DvP<X"
Look = dict[str, Any]  # keywords for an artist
TITLE, FONT, SMALL = 10.5, 9, 8  # sizes of text, in points
DPI, QUICK_DPI = 200, 130  # for print, and for the figures that a fit writes
MOST_PIXELS = 10**8  # a poster at full resolution would take gigabytes
LONGEST_LABEL = 60  # in characters
# For the scripts that matplotlib's own font lacks, where one is installed.
FALLBACK_FONTS = ("Noto Sans CJK JP", "Noto Sans", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI")
RC: dict[Any, Any] = {
    "text.parse_math": False,  # a level named $x$ is text
    "font.size": FONT,
    "axes.titlesize": FONT,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed place spares a search at every draw
    "axes.titlepad": 4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.7,
    "axes.axisbelow": True,
    **{f"{axis}tick.color": GREY for axis in "xy"},
    **{f"{axis}tick.labelsize": SMALL for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
    **{f"{axis}tick.major.pad": 2.5 for axis in "xy"},
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], INK),
    "legend.fontsize": SMALL,
    "legend.frameon": False,
    "lines.solid_capstyle": "butt",
    "agg.path.chunksize": 20_000,
    "svg.fonttype": "none",
    "svg.hashsalt": "bayesfit",
    "pdf.fonttype": 42,  # journals refuse type 3
}
# matplotlib's settings and the filters of warnings are shared by all threads.
_DRAWING = threading.RLock()
_is_styled = ContextVar("is_styled", default=False)


@cache
def _fonts() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in FALLBACK_FONTS if name in installed), "sans-serif"]


@contextmanager
def styled() -> Iterator[None]:
    """Draw inside this. The caller's own matplotlib settings have no effect on it, and are back afterwards."""
    if _is_styled.get():
        yield
        return
    with _DRAWING, matplotlib.rc_context(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", r"(?s)Glyph \d+ .* missing from|Matplotlib currently does not support")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(RC | {"font.family": _fonts()})
        entered = _is_styled.set(True)
        try:
            yield
        finally:
            _is_styled.reset(entered)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def tint(shade: str, strength: float) -> tuple[float, float, float]:
    """The colour thinned with white."""
    red, green, blue = (1 - strength * (1 - part) for part in to_rgb(shade))
    return red, green, blue


def shortened(text: str, most: int = LONGEST_LABEL) -> str:
    """Cuts long text in the middle, since names that share a start often differ at the end."""
    text = one_line(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


@lru_cache(1024)
def _width(text: str, size: float) -> float:
    return text_to_path.get_text_width_height_descent(text, font_manager.FontProperties(size=size), False)[0] / 72


def text_width(texts: list[str], size: float) -> float:
    """The width of the widest text, in inches. Use it inside `styled()`."""
    likely = sorted(texts, key=lambda text: len(text) + sum(map(str.isupper, text)) / 4)[-3:]
    return max((_width(text, size) for text in likely), default=0)


def percent(prob: float) -> str:
    return f"{100 * prob:g}%"


def render(figure: Figure, form: str, dpi: int = DPI) -> bytes:
    """The figure as a file. It holds no date, so that the same figure is the same file."""
    extras: dict[str, dict[str, Any]] = {
        "png": {"pil_kwargs": {"compress_level": 1 if dpi <= QUICK_DPI else 6}},
        "svg": {"metadata": {"Date": None}},
        "pdf": {"metadata": {"CreationDate": None}},
    }
    stream = io.BytesIO()
    dpi = min(dpi, int(math.sqrt(MOST_PIXELS / math.prod(figure.get_size_inches()))))
    with styled():
        figure.savefig(stream, format=form, dpi=dpi, **extras[form])
    return stream.getvalue()
