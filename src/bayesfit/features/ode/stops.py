"""Where a solver must stop: at each series' start, at its rows' times, and where a rate jumps in time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints
from bayesfit.errors import InputError, Location

GRID = 256  # cells per series in which jumps are sought
MAX_JUMPS = 10_000  # per series
SAME_TIME = 1e-13  # times that differ by this fraction differ by rounding alone
STOPS_PER_PULSE = 2  # of its typical width, which leaves room for a narrower one


@dataclass(frozen=True)
class Switch:
    """Something that is constant in time but for jumps, as a function of a series and the time since its start."""

    value: Callable[[Ints, Floats], Floats]
    where: Location | None


@dataclass(frozen=True)
class Stops:
    """In order of series, then of time."""

    series: Ints
    elapsed: Floats  # since the series' start
    restarts: Bools  # at a start or a jump
    of_rows: Ints

    @property
    def first(self) -> Ints:
        return np.flatnonzero(np.diff(self.series, prepend=-1))

    @property
    def last(self) -> Ints:
        return np.flatnonzero(np.diff(self.series, append=-1))

    @property
    def middles(self) -> Floats:
        """Of the interval that ends at each stop. A series' first stop has none, and is its own middle."""
        return np.where(self.elapsed > 0, (self.elapsed + np.roll(self.elapsed, 1)) / 2, 0)

    def pieces(self) -> tuple[Ints, Ints]:
        """The first and last stops of each stretch over which the rates are smooth."""
        ends = np.union1d(np.flatnonzero(self.restarts), self.last)
        within = np.diff(self.series[ends]) == 0
        return ends[:-1][within], ends[1:][within]


def find_stops(
    series: Ints, elapsed: Floats, starts: Floats, switches: Sequence[Switch], estimated: Sequence[Switch]
) -> Stops:
    """`series` and `elapsed` are the rows'; `starts` has a time for each series.

    The `estimated` switches depend on parameters, and are given at typical values of those.
    """
    spans = np.zeros(len(starts))
    np.maximum.at(spans, series, elapsed)
    owners, times = map(np.concatenate, zip(_jumps(spans, switches), _within_pulses(spans, estimated), strict=True))
    owners = np.concatenate([series, np.arange(len(starts)), owners])
    times = np.concatenate([elapsed, np.zeros(len(starts)), times])
    order = np.lexsort((times, owners))
    owners, times = owners[order], times[order]
    is_new = np.diff(times, prepend=0) > SAME_TIME * np.abs(starts[owners]) + 100 * SAME_TIME * times
    is_new |= np.diff(owners, prepend=-1) > 0
    places = np.empty(len(order), dtype=np.intp)
    places[order] = np.cumsum(is_new) - 1
    restarts = np.bincount(places[len(series) :], minlength=int(is_new.sum())) > 0
    return Stops(owners[is_new], times[is_new], restarts, places[: len(series)])


def _within_pulses(spans: Floats, switches: Sequence[Switch]) -> tuple[Ints, Floats]:
    """Evenly spaced stops, so that a pulse at an unknown time holds some of them and cannot be stepped over."""
    owners, times = _jumps(spans, switches)
    order = np.lexsort((times, owners))
    gaps = np.diff(times[order])[np.diff(owners[order]) == 0]
    narrowest = gaps[gaps > 1e-9 * spans.max(initial=0)].min(initial=np.inf)
    counts = np.minimum(STOPS_PER_PULSE * spans / narrowest, MAX_JUMPS).astype(np.intp)
    evenly = [np.linspace(0, span, count + 2)[1:-1] for span, count in zip(spans, counts, strict=True) if count]
    return np.repeat(np.arange(len(spans)), counts), np.concatenate([np.zeros(0), *evenly])


def _jumps(spans: Floats, switches: Sequence[Switch]) -> tuple[Ints, Floats]:
    """By bisection. Inner switches come first, so that `t %% 24 < 0.1` is searched one day at a time."""
    owners, jumps = [np.zeros(0, dtype=np.intp)], [np.zeros(0)]
    if not switches:
        return owners[0], jumps[0]
    series, times = np.repeat(np.arange(len(spans)), GRID + 1), np.outer(spans, np.linspace(0, 1, GRID + 1)).ravel()
    for switch in switches:
        while True:
            values = np.nan_to_num(switch.value(series, times))
            is_open = (np.diff(series) == 0) & (np.diff(times) > 1e-15 * spans[series[1:]])
            cells = np.flatnonzero(is_open & (values[1:] != values[:-1]))
            if not len(cells):
                break
            own, low, high = series[cells], times[cells], times[cells + 1]
            for _ in range(52):
                middle = (low + high) / 2
                same = np.nan_to_num(switch.value(own, middle)) == values[cells]
                low, high = np.where(same, middle, low), np.where(same, high, middle)
            owners.append(own[low > 0])
            jumps.append(high[low > 0])
            if np.bincount(np.concatenate(owners), minlength=1).max() > MAX_JUMPS:
                cause = f"the rates jump over {MAX_JUMPS:,} times in one series"
                raise InputError(cause, switch.where, "Use a smooth function of time.")
            series = np.insert(series, np.repeat(cells + 1, 2), np.repeat(own, 2))
            times = np.insert(times, np.repeat(cells + 1, 2), np.column_stack([low, high]).ravel())
    return np.concatenate(owners), np.concatenate(jumps)
