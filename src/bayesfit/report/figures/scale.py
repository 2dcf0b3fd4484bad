"""An axis of a panel: its label, range and ticks."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axis import Axis

from bayesfit.arrays import Floats
from bayesfit.data.dates import as_moments
from bayesfit.posterior.angles import wrapped
from bayesfit.report.figures.style import SMALL, shortened

MARGIN = 0.04  # of the range, at each end
HUGE = 1e300  # beyond this, matplotlib's arithmetic overflows
DIGIT = SMALL * 0.64 / 72  # the width of one, in inches
ZERO_GAP = 0.5  # from zero to the least positive value on a logarithmic axis, in decades


class Span(NamedTuple):
    """What an axis has to hold."""

    low: float = math.inf
    high: float = -math.inf
    least_positive: float = math.inf

    def union(self, other: Span) -> Span:
        return Span(min(self.low, other.low), max(self.high, other.high), min(self[2], other[2]))

    @property
    def has_logs(self) -> bool:
        """Whether a logarithmic axis can hold it. Zero may be among the values, since it gets a place of its own."""
        return self.low >= 0 and self.high > 0


@dataclass(frozen=True)
class Scale:
    """Panels with equal scales share their range. `key` keeps apart those that only look alike."""

    label: str = ""
    key: Hashable = None
    levels: tuple[str, ...] = ()  # names for the positions 0, 1, 2...
    is_bare: bool = False  # without ticks, as the height of a density
    is_whole: bool = field(default=False, compare=False)
    is_date: bool = False
    from_zero: bool = False
    is_tight: bool = False  # without margins
    is_log: bool = False
    is_angle: bool = False  # positions run on past half a turn, where their labels start again
    is_falling: bool = False  # from the top down

    @property
    def is_numeric(self) -> bool:
        return not (self.levels or self.is_bare or self.is_date or self.is_angle)

    def cells(self, positions: Floats) -> Floats:
        """What the positions stand for."""
        if self.levels:
            places = np.where(np.isnan(positions), -1, positions.round()).astype(int)
            return np.array([*self.levels, None], dtype=object)[places]
        if self.is_date:
            moments = as_moments(positions)
            return np.datetime_as_string(moments, "s" if np.any(positions % 1) else "D").astype(object)
        return wrapped(positions) if self.is_angle else positions

    def reads_as(self, other: Scale) -> bool:
        return self == other or (self.is_bare and other.is_bare and self.label == other.label)

    def limits(self, span: Span) -> tuple[float, float]:
        low, high, least = span
        if self.levels:
            return -0.6, len(self.levels) - 0.4
        if self.is_log:
            factor = math.exp(MARGIN * (math.log(high) - math.log(least))) if high > least else 1.1
            bottom = 0 if self.from_zero else -least / 4 if low == 0 else least / factor
            return bottom, high * factor
        low, high = np.clip((low, high), -HUGE, HUGE) if low <= high else (0, 1)
        low = 0 if self.from_zero else low
        margin = MARGIN * (high - low) * (not self.is_tight)
        if high - low <= 1e-13 * abs(high):
            margin = abs(high) / 10 or 1
        return low - margin * (not self.from_zero), high + margin

    def set_ticks(self, axis: Axis, span: Span, inches: float, is_across: bool) -> list[str]:
        """Sets as many ticks as there is room for, and returns their labels."""
        limits = self.limits(span)
        if self.levels:
            return _fix(axis, range(len(self.levels)), [shortened(level, 40) for level in self.levels])
        if self.is_bare:
            axis.set_major_locator(ticker.NullLocator())
            return []
        if self.is_date:
            calendar = dates.AutoDateLocator(minticks=2, maxticks=max(4, int(inches * 1.6)))
            axis.set_major_locator(calendar)
            axis.set_major_formatter(dates.ConciseDateFormatter(calendar))
            return ["00:00"]
        bins = int(np.clip(inches * (2.6 if is_across else 3), 4, 8))
        room = max(3, int(inches * (2 if is_across else 3)))
        if self.is_log and (limits[0] <= 0 or limits[1] > 3 * limits[0]):
            ticks = _log_ticks(limits[0] if limits[0] > 0 else span.least_positive, limits[1], room)
            ticks = ticks if limits[0] > 0 else [0, *ticks]
            return _fix(axis, ticks, [f"{at:.7g}".replace("-", "−") for at in ticks])
        if self.is_angle:
            return _fix(axis, *_angle_ticks(*limits, room))
        while True:
            locator = InView(bins, steps=[1, 2, 5, 10], integer=self.is_whole)
            labels = spelled(locator.tick_values(*limits))
            if not is_across or bins <= 1 or len(labels) * (max(map(len, labels), default=0) + 1.5) * DIGIT < inches:
                break
            bins -= 1
        axis.set_major_locator(locator)
        axis.set_major_formatter(InFull())
        return labels


def height(key: object = None) -> Scale:
    """The axis of a density, whose values nobody reads."""
    return Scale("Density", key, is_bare=True, from_zero=True)


def _fix(axis: Axis, ticks: Sequence[float], labels: list[str]) -> list[str]:
    axis.set_major_locator(ticker.FixedLocator(ticks))
    axis.set_major_formatter(ticker.FixedFormatter(labels))
    return labels


def _log_ticks(low: float, high: float, most: int) -> list[float]:
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for leads in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [at for power in decades for lead in leads if low <= (at := lead * 10.0**power) <= high]
        if len(ticks) <= most:
            return ticks
    stride = math.ceil(len(ticks) / most)
    return [at for at in ticks if round(math.log10(at)) % stride == 0]


def _angle_ticks(low: float, high: float, most: int) -> tuple[list[float], list[str]]:
    """Fractions of π, or plain radians for a narrow range."""
    if high - low < 0.75 * math.pi:
        turns = 2 * math.pi * np.arange(round(low / (2 * math.pi)), round(high / (2 * math.pi)) + 1)
        locator, found = ticker.MaxNLocator(min(most, 6), steps=[1, 2, 5, 10]), []
        for turn in turns:
            ticks = np.asarray(locator.tick_values(low - turn, high - turn))
            inside = (abs(ticks) < math.pi - (ticks[1] - ticks[0]) / 2) & (low <= ticks + turn) & (ticks + turn <= high)
            found += [(at + turn, text) for at, text, ok in zip(ticks, spelled(list(ticks)), inside, strict=True) if ok]
            found += [(turn + math.pi, "±π")] if low <= turn + math.pi <= high else []
        return [at for at, _ in found], [text for _, text in found]
    step = Fraction(2) ** max(-2, math.ceil(math.log2((high - low) / math.pi / most)))
    halves = [step * k for k in range(math.ceil(low / math.pi / step), math.floor(high / math.pi / step) + 1)]
    return [math.pi * half for half in halves], [_times_pi(h if abs(h) <= 1 else 1 - (1 - h) % 2) for h in halves]


def _times_pi(share: Fraction) -> str:
    if abs(share) == 1:
        return "±π"
    top = {0: "0", 1: "π", -1: "−π"}.get(share.numerator, f"{share.numerator}π".replace("-", "−"))
    return top if share.denominator == 1 else f"{top}/{share.denominator}"


def spelled(ticks: Sequence[float]) -> list[str]:
    """Each number in full: an offset or a power in the axis's corner is easily missed."""
    step = abs(ticks[1] - ticks[0]) if len(ticks) > 1 else 0
    if not step:
        return [f"{at:.12g}".replace("-", "−") for at in ticks]
    place, top = math.floor(math.log10(step) + 1e-6), math.floor(math.log10(max(map(abs, ticks))) + 1e-9)
    form = f".{max(0, -place)}f" if -6 < top < 7 or top - place > 3 else f".{max(0, top - place)}e"
    return [(format(at, form) if abs(at) > step / 2 else "0").replace("-", "−") for at in ticks]


class InView(ticker.MaxNLocator):
    """Leaves out the tick beyond each end, which is never seen but takes as long to make as any other."""

    def tick_values(self, vmin: float, vmax: float) -> list[float]:
        (low, high), slack = sorted((vmin, vmax)), 1e-10 * abs(vmax - vmin)
        return [at for at in super().tick_values(vmin, vmax) if low - slack <= at <= high + slack]


class InFull(ticker.Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return spelled([x])[0]

    def format_ticks(self, values: Any) -> list[str]:
        return spelled(values)


def bulk(values: Floats, reach: float = 8) -> tuple[float, float]:
    """The range of the finite values, less any far tail that would squash the rest."""
    finite = np.sort(values[np.abs(values) < HUGE], axis=None)
    if not len(finite):
        return 0.0, 1.0
    lower, middle, upper = (finite[round(share * (len(finite) - 1))] for share in (0.15, 0.5, 0.85))
    if lower == upper:
        return float(finite[0]), float(finite[-1])
    low, high = middle - reach * (middle - lower), middle + reach * (upper - middle)
    return float(max(finite[0], low)), float(min(finite[-1], high))
