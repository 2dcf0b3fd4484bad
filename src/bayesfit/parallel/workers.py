"""Tasks on local processes or on a Dask cluster, through the interface of `concurrent.futures`."""

from __future__ import annotations

import itertools
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from bayesfit.engines.interface import Reporter
from bayesfit.errors import BayesfitError, InputError
from bayesfit.parallel.task import packed

Task = TypeVar("Task")
Found = TypeVar("Found")
TRIES_ALONE = 2  # since one death may be chance
MAX_JOBS = 1024  # more is a slip of the keyboard
PATIENCE = 2.0  # seconds, after which a cluster may have grown


class Pool(Protocol):
    lost: tuple[type[Exception], ...]  # how a task ends if a worker dies

    def room(self) -> int:
        """How many tasks to hand over at a time. Raises if the pool is gone."""

    def submit(self, payload: bytes) -> Future[Any]: ...

    def result(self, future: Future[Any]) -> Any: ...

    def close(self) -> None:
        """Stops whatever is left."""


@dataclass(frozen=True)
class Workers:
    """Where tasks run. By default, in a process for each core."""

    jobs: int | None = None
    scheduler: str | None = None
    reporter: Reporter = Reporter()

    def __post_init__(self) -> None:
        if self.jobs is not None and self.scheduler is not None:
            raise InputError("--jobs counts local processes, and --scheduler uses none", remedy="Leave one out.")
        if self.jobs is not None and not 1 <= self.jobs <= MAX_JOBS:
            raise InputError(f"--jobs must be from 1 to {MAX_JOBS:,}, not {self.jobs}")

    @property
    def is_local(self) -> bool:
        return self.scheduler is None

    def _pool(self) -> Pool:
        if self.scheduler is None:
            from bayesfit.parallel.local import Processes

            return Processes(self.jobs)
        from bayesfit.parallel.cluster import Cluster

        return Cluster(self.scheduler, self.reporter)

    def completed(
        self, function: Callable[[Task], Found], tasks: Iterable[tuple[int, Task]]
    ) -> Generator[tuple[int, Found | BayesfitError]]:
        """Each numbered task's result or error, as they come. Close the iterator to stop the workers.

        Tasks are made only as there is room for them. With none to do, no worker is started or called.
        """
        fresh = ((number, packed(function, task)) for number, task in tasks)
        if (first := next(fresh, None)) is None:
            return
        pool = self._pool()
        try:
            yield from _completed(pool, itertools.chain([first], fresh))
        finally:
            pool.close()

    def progress(self, label: str, done: int, total: int) -> None:
        """Reports progress as a bar or, for a reporter without one, as a line at each tenth."""
        if self.reporter.progress:
            self.reporter.progress(f"{label} {done:,} of {total:,}", done / total)
        elif total >= 100 and done * 10 // total > (done - 1) * 10 // total:
            self.reporter.note(f"{label} {done:,} of {total:,}.")


def _completed(pool: Pool, fresh: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, Any]]:
    """A death takes innocent tasks with it. Each is run again alone, which shows whether it was the cause."""
    running: dict[Future[Any], tuple[int, bytes]] = {}
    suspects, deaths = deque[tuple[int, bytes]](), Counter[int]()
    is_alone = False
    while True:
        room = pool.room()
        if not running and (is_alone := bool(suspects)):
            task = suspects.popleft()
            running[pool.submit(task[1])] = task
        elif not (suspects or is_alone):
            for task in itertools.islice(fresh, max(0, room - len(running))):
                running[pool.submit(task[1])] = task
        if not running:
            return
        for future in wait(running, PATIENCE, FIRST_COMPLETED).done:
            number, payload = running.pop(future)
            try:
                found = pool.result(future)
            except pool.lost:
                deaths[number] += is_alone
                if deaths[number] < TRIES_ALONE:
                    suspects.append((number, payload))
                    continue
                found = BayesfitError("its worker died on every try", remedy="It may need more memory than there is.")
            yield number, found
