"""stanli's C interface. Only this file and autodiff.py use stanli's private names, which the pinned version fixes.

Its Python methods print their progress, lose the optimiser's last point on failure, and parse every
column's name on every call, which takes longer than the work itself in a model with many groups.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.engines.autodiff import library, stanli, with_stack
from bayesfit.engines.columns import STATS, ColumnLayout

MESSAGE_BYTES = 4096  # stanli cuts an error message to the size of the buffer that it is given.
PROGRAMS_KEPT = 32  # Retries and batches use the same few programs again, and parsing one is slow.
_compiled = functools.lru_cache(maxsize=PROGRAMS_KEPT)(stanli.stan_to_mir)
pointer = stanli._dptr


class StanliModel(stanli.Model):
    """A stanli model that neither warns nor lists its parameters' names. Failures are RuntimeErrors."""

    log_prob_grad = with_stack(stanli.Model.log_prob_grad)
    unconstrain = with_stack(stanli.Model.unconstrain)

    @with_stack
    def __init__(self, code: str, data: str, threads: int = 1) -> None:
        self._source, self._fast_math = (_compiled(code), None, data), False
        self._seed, self._threads_per_chain = 1, threads
        self._m = self._construct(self._seed, threads)
        self.n_unconstrained: int = library.stanli_n_unconstrained(self._m)

    @functools.cached_property
    @with_stack
    def columns(self) -> ColumnLayout:
        count = library.stanli_wa_n_columns(self._m)
        if not count and self.n_unconstrained:
            raise RuntimeError(library.stanli_warnings(self._m).decode() or "its results cannot be computed")
        return ColumnLayout(count, lambda i: library.stanli_wa_column_name(self._m, i).decode())

    @with_stack
    def row(self, point: Floats) -> Floats:
        row = np.empty(self.columns.count)
        if row.size and library.stanli_wa_row(self._m, pointer(self._points(point)), pointer(row)):
            row[:] = np.nan
        return row

    @with_stack
    def lbfgs(self, start: Floats, iterations: int) -> Floats:
        """Return the last point that L-BFGS accepted, however its search ended, or NaN if it never began."""
        start = self._points(start)
        options = stanli._OptimizeOpts()
        library.stanli_optimize_opts_init(options)
        options.seed, options.iter, options.jacobian, options.init = 1, iterations, 1, pointer(start)
        end, row = np.full_like(start, np.nan), np.empty(self.columns.count)
        error = ctypes.create_string_buffer(MESSAGE_BYTES)
        library.stanli_optimize(self._m, options, pointer(end), pointer(row), ctypes.c_double(), error, len(error))
        return end

    @with_stack
    def nuts(
        self,
        starts: Floats,
        metric: str,
        inverse_metric: Floats | None,
        step_size: float,
        progress: Callable[[int, int], None],
        refresh: int,
        **settings: float,
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Return each chain's last point, inverse metric, rows and statistics.

        `progress` is told a chain and its iteration every `refresh` iterations, or never if that is 0.
        """
        chains = len(starts)
        starts = self._points(starts, chains)
        options = stanli._SampleOpts()
        library.stanli_sample_opts_init(options)
        for name, value in {**settings, "chains": chains, "inits": pointer(starts)}.items():
            setattr(options, name, value)
        tuning = stanli._MetricOpts()
        library.stanli_metric_opts_init(tuning)
        tuning.metric, tuning.step_size = stanli._METRICS.index(metric), step_size
        tuning.adapt_engaged = options.warmup > 0
        if inverse_metric is not None:
            inverse_metric = stanli._inv_metric_buffer(inverse_metric, metric, chains, self.n_unconstrained)
            tuning.inv_metric = pointer(inverse_metric)
        adapted = np.empty((chains, *[self.n_unconstrained] * (2 if metric == "dense_e" else 1)))
        tuning.adapted_inv_metric = pointer(adapted)

        kept = library.stanli_n_stored_draws(options)
        points, rows, stats = (
            np.empty((chains, kept, width)) for width in (self.n_unconstrained, self.columns.count, len(STATS))
        )
        watch = stanli._InterruptWatch()
        raised: list[BaseException] = []

        def report(chain: int, iteration: int, *_: object) -> None:
            try:
                if not raised:
                    progress(chain - options.chain_id, iteration)
            except BaseException as error:  # It cannot cross the C frames, so stop and raise it after.
                raised.append(error)
                watch.tripped = True

        callback = stanli._SampleProgressCallback(report) if refresh else stanli._SampleProgressCallback()
        reports, error = (stanli._SampleReport * chains)(), ctypes.create_string_buffer(MESSAGE_BYTES)
        with watch:
            failed = library.stanli_sample_multi_metric(
                *(self._m, options, tuning, refresh, pointer(points), pointer(stats), pointer(rows)),
                *(callback, None, watch.poll, None, ctypes.c_int(), reports, error, len(error)),
            )
        if raised:
            raise raised[0]
        if watch.tripped:
            watch.raise_interrupt()
        if failed:
            raise RuntimeError(error.value.decode(errors="replace"))
        return points[:, -1].copy(), adapted, rows, stats

    def _points(self, points: Floats, *count: int) -> Floats:
        """The C side trusts the size of what it is given."""
        return np.ascontiguousarray(points, dtype=float).reshape(*count, self.n_unconstrained)
