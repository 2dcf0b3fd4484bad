"""Worker processes on this machine, which cannot outlive this one."""

from __future__ import annotations

import contextlib
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import psutil
from loky import BrokenProcessPool, ProcessPoolExecutor

from bayesfit.engines.cores import available_cores
from bayesfit.parallel.task import collect_rarely, own_version, perform

# loky would take a worker's first large fit for a leak, restart it and warn.
NO_LEAK_CHECK = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}


def _begin(parent: int, scratch: str) -> None:
    def follow_parent() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.status() != psutil.STATUS_ZOMBIE:
                with contextlib.suppress(psutil.TimeoutExpired):
                    process.wait(1)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    tempfile.tempdir = scratch  # so that a killed worker leaves nothing behind
    collect_rarely()
    threading.Thread(target=follow_parent, daemon=True).start()


def _perform_to_file(payload: bytes) -> str:
    """The executor would wait for ever on a long message whose sender died halfway."""
    found = perform(own_version(), payload)
    with tempfile.NamedTemporaryFile(delete=False) as file:
        pickle.dump(found, file, pickle.HIGHEST_PROTOCOL)
    return file.name


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Blocks Ctrl-C, to which a worker that is still starting would answer with a traceback. Windows cannot."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # which unblocks the signal when it starts
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


class Processes:
    lost: tuple[type[Exception], ...] = (BrokenProcessPool,)

    def __init__(self, count: int | None) -> None:
        self.count, self.scratch = count or available_cores(), tempfile.mkdtemp(prefix="bayesfit-")
        self.executor = self._executor()

    def _executor(self) -> ProcessPoolExecutor:
        start = {"initializer": _begin, "initargs": (os.getpid(), self.scratch), "env": NO_LEAK_CHECK}
        return ProcessPoolExecutor(self.count, **start)

    def room(self) -> int:
        return 2 * self.count

    def submit(self, payload: bytes) -> Future[Any]:
        try:
            with _interrupts_held():
                return self.executor.submit(_perform_to_file, payload)
        except BrokenProcessPool:
            self.executor.shutdown(kill_workers=True)
            self.executor = self._executor()
            return self.submit(payload)

    def result(self, future: Future[Any]) -> Any:
        path = Path(future.result())
        found = pickle.loads(path.read_bytes())
        path.unlink()
        return found

    def close(self) -> None:
        try:
            self.executor.shutdown(kill_workers=True)
        finally:
            shutil.rmtree(self.scratch, ignore_errors=True)
