"""What runs on a worker, local or remote. Nothing here imports numpy."""

from __future__ import annotations

import functools
import gc
import os
import pickle
from collections.abc import Callable
from typing import Any

from bayesfit.errors import BayesfitError
from bayesfit.version import __version__

SAME_VERSION = "Install the same version of bayesfit for the scheduler and every worker, and start them again."


class OtherVersion(BayesfitError):
    """Ends the whole job, where any other error costs one task."""


def own_version() -> str:
    return __version__


def check_version(theirs: str, ours: str) -> None:
    if theirs != ours:
        raise OtherVersion(f"a worker has bayesfit {theirs}, and this is bayesfit {ours}", remedy=SAME_VERSION)


def packed(function: Callable[[Any], Any], task: Any) -> bytes:
    """Pickles a task, which stays unread until the worker's version is checked, since another might misread it."""
    return pickle.dumps((function, task), pickle.HIGHEST_PROTOCOL)


def collect_rarely() -> None:
    """Puts off garbage collection beyond the objects that the imports of a fit make, none of which is garbage."""
    gc.set_threshold(200_000)


@functools.cache
def _one_thread() -> None:
    from threadpoolctl import threadpool_limits

    os.environ["OMP_NUM_THREADS"] = "1"  # for the libraries that are not loaded yet
    threadpool_limits(1)


def perform(version: str, payload: bytes) -> Any:
    """The task's result, or the error that it ended in."""
    check_version(own_version(), version)
    _one_thread()
    try:
        function, task = pickle.loads(payload)
        return function(task)
    except BayesfitError as error:
        return error
    except MemoryError:
        return BayesfitError("out of memory", remedy="Use fewer workers on each machine, or fewer draws.")
    except Exception as error:
        return BayesfitError(f"{type(error).__name__}: {error}")
