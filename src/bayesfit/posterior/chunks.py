"""Work on a scope's rows a chunk at a time, on every core, so that no draws-by-rows matrix is ever held."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from bayesfit.arrays import Floats, Ints, keep_working_memory
from bayesfit.engines.cores import available_cores
from bayesfit.model.model import Model, row_chunks
from bayesfit.posterior.netcdf import HELD_CELLS
from bayesfit.posterior.run import Run
from bayesfit.terms.node import Scope

Found = TypeVar("Found")
MAX_THREADS = 8  # beyond it they only wait for the interpreter


def run_scope(run: Run, count: int | None = None) -> Scope:
    """The fitted rows, with at most `count` evenly spaced draws."""
    if count is None or count >= run.draws:
        return Scope(run.values, run.model.rows, run.draws, run.seed)
    return Scope(run.values.subset(run.thinned(count)), run.model.rows, count, run.seed)


def reading_order(model: Model, scope: Scope) -> Ints:
    """Sorts the rows by the largest grouping if its deviations are too many to hold, so that each is read once."""
    active = model.nodes if scope.groups is None else scope.groups
    groupings = [node.grouping for node in active if node.grouping]
    largest = max(groupings, key=lambda grouping: (len(grouping.levels), grouping.name), default=None)
    if largest is None or len(largest.levels) * scope.draws <= HELD_CELLS // 32:
        return np.arange(len(scope.rows))
    return np.argsort(largest.match(scope.rows)[0], kind="stable")


def in_chunks(
    model: Model, scope: Scope, work: Callable[[Scope], Found], in_order: bool = False
) -> Iterator[tuple[Ints, Found]]:
    """Each chunk's positions among the rows, and its result. Chunks do not depend on the number of cores."""
    order = np.arange(len(scope.rows)) if in_order else reading_order(model, scope)

    def done(part: slice) -> tuple[Ints, Found]:
        with np.errstate(all="ignore"):
            return order[part], work(scope.chunk(order[part]))

    keep_working_memory()
    first, *rest = row_chunks(len(order), scope.draws)
    yield done(first)  # alone, since it works out what all chunks share
    threads = min(available_cores(), MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[tuple[Ints, Found]]] = deque()
        for part in rest:
            waiting.append(pool.submit(done, part))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def by_row(model: Model, scope: Scope, work: Callable[[Scope], Floats]) -> Floats:
    """Joins results whose first axis is the rows, in the rows' order."""
    result = None
    for positions, part in in_chunks(model, scope, work):
        if result is None:
            result = np.empty((len(scope.rows), *part.shape[1:]))
        result[positions] = part
    assert result is not None
    return result


def summed(model: Model, scope: Scope, work: Callable[[Scope], Floats]) -> Floats:
    return np.asarray(sum(part for _, part in in_chunks(model, scope, work)))
