"""Residuals that follow an ARMA process, walked through in time."""

from __future__ import annotations

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints, Numeric
from bayesfit.data.design import CHUNK_CELLS
from bayesfit.features.series.kalman import FilterState, Forecast, stationary_covariance
from bayesfit.features.series.series import Series, Walk
from bayesfit.frozen import Frozen
from bayesfit.likelihoods.response import Response
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Planned
from bayesfit.terms.node import Node, Scope, Value

Shocks = Callable[[Scope], Numeric]
HELD_CELLS = 2**24  # 128 MB, the most that is kept in memory


class RowFile:
    """Zeros (rows, draws) on disk, for a recursion that cannot go by chunks. Mapped memory would count as in use."""

    def __init__(self, rows: int, draws: int) -> None:
        self.offsets, self.draws = np.arange(rows) * draws * 8, draws
        self.file, self.lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.file.truncate(rows * draws * 8)

    def __setitem__(self, row: int, values: Numeric) -> None:
        self.file.seek(self.offsets[row])
        self.file.write(np.full(self.draws, values, dtype=float).data)

    def __getitem__(self, rows: Ints | slice) -> Floats:
        found = np.empty((len(self.offsets[rows]), self.draws))
        with self.lock:
            for offset, row in zip(self.offsets[rows].tolist(), found, strict=True):
                self.file.seek(offset)
                self.file.readinto(row.data)
        return found


RowStore = Floats | RowFile


def row_store(rows: int, draws: int) -> RowStore:
    return np.zeros((rows, draws)) if rows * draws <= HELD_CELLS else RowFile(rows, draws)


@dataclass(frozen=True)
class Stop:
    """A row's residual given the earlier ones: its mean, and its sd over that of an innovation."""

    row: int
    carried: Floats
    spread: Numeric
    error: Floats  # the residual less that mean
    state: FilterState


class Process(Frozen, Planned[tuple[Code, Code]]):
    """`ar` and `ma` hold a node for each lag. Where they differ by row, a row's hold over the gap before it.

    Its form in Stan gives each fitted row's mean and spread, given the earlier rows.
    """

    def __init__(self, mean: Node, response: Response, series: Series, ar: Sequence[Node], ma: Sequence[Node]) -> None:
        self.mean, self.response, self.series, self.ar, self.ma = mean, response, series, list(ar), list(ma)
        self.y, self.size = response.data["y"], max(len(ar), len(ma) + 1)
        self.is_constant = all(isinstance(node, Value) for node in self.ar + self.ma)
        self.is_first_order = len(ar) == 1 and not ma
        self.has_closed_form = self.is_first_order and series.is_exact  # so that the fitted rows need no filter

    @cached_property
    def earlier(self) -> list[Ints]:
        return [self.series.before(lag) for lag in range(1, len(self.ar) + 1)]

    @cached_property
    def is_regular(self) -> Bools:
        """Whether each fitted row's mean is a plain sum over the rows at its lags."""
        is_plain = self.series.is_exact and not self.ma
        return self.series.unbroken()[self.series.stops] >= (len(self.ar) if is_plain else np.inf)

    @cached_property
    def filtered(self) -> Walk:
        """The other rows, each run after a row for every lag. Those fix the state, whatever came before."""
        walk = self.series.fitted
        kept = ~self.is_regular
        for earlier in self.earlier:
            kept[earlier[~self.is_regular & (earlier >= 0)]] = True
        return walk.only(kept[walk.rows])

    def _coefficients(self, part: Scope, leading: list[float], nodes: list[Node]) -> Floats:
        """Returns the leading values and then the nodes', padded with zeros, with the shape (rows, size, draws)."""
        found = np.zeros((1 if self.is_constant else len(part.rows), self.size, part.draws))
        for lag, value in enumerate([*leading, *map(part.of, nodes)]):
            found[:, lag] = np.atleast_2d(value).T
        return np.broadcast_to(found, (len(part.rows), *found.shape[1:]))

    def _stops(
        self, scope: Scope, walk: Walk, endings: Mapping[int, FilterState], shocks: Shocks | None, learns: bool = True
    ) -> Iterator[Stop]:
        """With no `shocks`, the residuals are those of the observed responses. Unless it `learns`, none is seen."""
        step = max(1, CHUNK_CELLS // (scope.draws * (1 if self.is_constant else self.size)))
        zero = state = FilterState(np.zeros((self.size, scope.draws)), None)
        start = None
        for first in range(0, len(walk.rows), step):
            part = scope.chunk(walk.rows[first : first + step])
            given = np.broadcast_to(shocks(part) if shocks else part.of(self.y) - part.of(self.mean), part.shape).T
            lags, loadings = self._coefficients(part, [], self.ar), self._coefficients(part, [1.0], self.ma)
            for stop, (own, ar, loading) in enumerate(zip(given, lags, loadings, strict=True), first):
                gap, ending = float(walk.gaps[stop]), endings.get(walk.series[stop]) if walk.continues[stop] else None
                if walk.begins[stop] and not ending and self.series.is_exact:
                    start = start if start and self.is_constant else Forecast(zero.mean, stationary_covariance(ar))
                    forecast = start
                elif walk.begins[stop]:
                    forecast = (ending or zero).after(gap, ar)
                elif gap:  # rows at one time share a forecast, and the last of them goes on
                    forecast = state.after(gap, ar)
                carried, variance = forecast.residual(loading)
                spread = np.sqrt(variance)
                error = own * spread if shocks else own - carried
                state = forecast.given(error, variance, loading) if learns else forecast.unseen()
                yield Stop(int(walk.rows[stop]), carried, spread, error, state)

    def _continued(self, scope: Scope, walk: Walk, shocks: Shocks | None, learns: bool = True) -> Iterator[Stop]:
        """Rows beyond a fitted series go on from its observed residuals."""
        fitted, codes = self.series.fitted, self.series.codes
        observed = fitted.only(np.isin(fitted.series, walk.series[walk.continues]) & self.response.is_measured)
        stops = self._stops(scope.on(self.series.rows), observed, {}, None)
        return self._stops(scope, walk, {int(codes[stop.row]): stop.state for stop in stops}, shocks, learns)

    def unobserved(
        self, scope: Scope, walk: Walk, part: Callable[[Stop], Numeric], shocks: Shocks | None = None
    ) -> RowStore:
        """Returns a part of each row's stop by row and draw, given only the fitted rows that it lies beyond.

        With `shocks`, which are on the scale of an innovation, each row follows those that were drawn before it.
        """
        out = row_store(len(scope.rows), scope.draws)
        with np.errstate(all="ignore"):
            for stop in self._continued(scope, walk, shocks or (lambda rows: 0.0), learns=bool(shocks)):
                out[stop.row] = part(stop)
        return out

    def forecasts(self, scope: Scope) -> tuple[Ints, RowStore, RowStore]:
        """Returns each row's stop, and by stop the `carried` and `spread` given the observed responses."""
        walk = self.filtered if scope.rows is self.series.rows else self.series.walk(scope.rows)
        carried, spread = (row_store(len(walk.rows), scope.draws) for _ in range(2))
        stops = np.zeros(len(scope.rows), dtype=np.int64)
        with np.errstate(all="ignore"):
            for number, stop in enumerate(self._continued(scope, walk, None)):
                stops[stop.row], carried[number], spread[number] = number, stop.carried, stop.spread
        return stops, carried, spread
