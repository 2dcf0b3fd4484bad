"""The workers of a Dask scheduler, which need share no files with this machine."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any

from bayesfit.engines.interface import Reporter
from bayesfit.errors import BayesfitError, InputError, Location
from bayesfit.parallel.task import SAME_VERSION, check_version, own_version, perform

SPARE = 8  # tasks beyond what the workers can take, so that an adaptive cluster sees a reason to grow
RECOUNT_SECONDS = 1.0  # between two counts of the workers, each of which is a call to the scheduler
MOST_STARTS = 3  # of one task. Dask would go on for ever with one whose worker dies each time that it sends the result.
LOGGER = logging.getLogger("distributed.client")


class NeverSent(Exception):
    """A task's result was lost with its worker, again and again."""


def _perform_counted(topic: str, key: str, version: str, payload: bytes) -> Any:
    from distributed import get_worker

    get_worker().log_event(topic, key)
    return perform(version, payload)


def _is_no_traceback(record: logging.LogRecord) -> bool:
    """Dask logs a lost connection at length. Our own message says it."""
    return record.levelno < logging.ERROR and not record.exc_info


class Cluster:
    def __init__(self, address: str, reporter: Reporter) -> None:
        try:
            from distributed import Client, KilledWorker
        except ImportError:
            remedy = "Install bayesfit with its extra named dask, or add dask[distributed] to its environment."
            raise InputError("--scheduler needs Dask, which is not installed", remedy=remedy) from None
        self.address, self.lost = address, tuple[type[Exception], ...]([KilledWorker, NeverSent])
        where, remedy = Location.of_option("--scheduler", address), "Give the address that dask scheduler prints."
        if not address.strip():  # Dask would start a cluster of its own
            raise InputError("the scheduler's address is empty", remedy=remedy)
        try:
            self.client = Client(address, set_as_default=False, name="bayesfit")
        except (ValueError, TypeError) as error:
            raise InputError(f"this is no address of a scheduler: {error}", where, remedy) from None
        except (OSError, RuntimeError) as error:
            raise BayesfitError(f"no Dask scheduler answers at {address}", remedy=remedy) from error
        self.threads, self.counted = 0, -RECOUNT_SECONDS
        self.topic, self.starts, self.pending = f"bayesfit-{self.client.id}", Counter[str](), dict[str, Any]()
        LOGGER.addFilter(_is_no_traceback)
        try:
            with self._connected():
                self._check(reporter)
                self.client.subscribe_topic(self.topic, self._count_start)
        except BaseException:
            self.close()
            raise

    def _check(self, reporter: Reporter) -> None:
        """Each task checks its worker too, since more may join."""
        try:
            self.client.run_on_scheduler(own_version)
            versions = self.client.run(own_version, on_error="return")
        except ImportError as error:
            raise BayesfitError(f"the scheduler cannot load bayesfit: {error}", remedy=SAME_VERSION) from None
        for worker, version in versions.items():
            if isinstance(version, str):
                check_version(version, own_version())
            elif not isinstance(version, OSError):  # which is a worker that has just died
                raise BayesfitError(f"the worker {worker} cannot load bayesfit: {version}", remedy=SAME_VERSION)
        if not versions:
            reporter.note(f"Waiting for workers to join {self.address}.")
        if max(self.client.nthreads().values(), default=1) > 1:
            reporter.note(
                "A worker samples one fit at a time. To use every core, start one for each, with --nthreads 1."
            )

    @contextmanager
    def _connected(self) -> Iterator[None]:
        from distributed.client import ClosedClientError

        try:
            yield
        except (CancelledError, OSError, ClosedClientError) as error:
            cause = f"lost the Dask scheduler at {self.address}"
            raise BayesfitError(cause, remedy="Start it again, and repeat the command.") from error

    def room(self) -> int:
        with self._connected():
            if self.client.status != "running":
                raise ConnectionError
            if time.monotonic() - self.counted > RECOUNT_SECONDS:
                self.threads, self.counted = sum(self.client.nthreads().values()), time.monotonic()
        return 3 * self.threads + SPARE

    def submit(self, payload: bytes) -> Future[Any]:
        """Avoids `Client.get_executor`, whose future never ends if a worker dies while it sends the result."""
        key = f"bayesfit-{os.urandom(12).hex()}"
        with self._connected():
            self.pending[key] = self.client.submit(_perform_counted, self.topic, key, own_version(), payload, key=key)
        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(self._fetched(key), loop.asyncio_loop)

    async def _count_start(self, event: tuple[float, str]) -> None:
        if (key := event[1]) in self.pending:
            self.starts[key] += 1
            if self.starts[key] > MOST_STARTS:
                await self.client.cancel(self.pending[key], asynchronous=True)

    async def _fetched(self, key: str) -> Any:
        try:
            return await self.pending[key]
        except CancelledError:
            if self.starts[key] > MOST_STARTS:
                raise NeverSent from None
            raise ConnectionError from None
        finally:
            del self.pending[key], self.starts[key]

    def result(self, future: Future[Any]) -> Any:
        with self._connected():
            return future.result()

    def close(self) -> None:
        """The scheduler drops the tasks of a client that has left."""
        try:
            self.client.close()
        finally:
            LOGGER.removeFilter(_is_no_traceback)
