"""Lets any thread call Stan. Import stanli from here, so that the thread that loaded it is known.

Stan's autodiff stack is thread-local, and only the thread that loaded stanli has one: on any other, a gradient is a
segfault. stanli's BridgeStan functions alone lend a stack to their caller, for as long as they run. So another thread
evaluates a program that only prints, and does its work inside the callback for print(). stanli makes one such callback
at a time, so the work must not print too; no program of ours does.
"""

from __future__ import annotations

import ctypes
import functools
import json
import sys
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

_loads_stanli = "stanli" not in sys.modules

import stanli  # noqa: E402
from stanli import _lib as library  # noqa: E402

__all__ = ["library", "stanli", "with_stack"]

Arguments = ParamSpec("Arguments")
Found = TypeVar("Found")
LENDER = "parameters { real x; } model { print(x); }"


class _Thread(threading.local):
    has_stack = False
    work: Callable[[], None] | None = None


_thread = _Thread()
_thread.has_stack = _loads_stanli


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_size_t)
def _on_print(text: bytes, size: int) -> None:
    """The text is dropped, since standard output carries results."""
    work, _thread.work = _thread.work, None
    if work:
        work()


library.bs_set_print_callback(_on_print, None)
library.bs_model_construct.restype = ctypes.c_void_p


@functools.cache
def _lender() -> ctypes.c_void_p:
    program = {"build_id": stanli.build_id(), "mir": stanli.stan_to_mir(LENDER), "name": "lender"}
    return ctypes.c_void_p(library.bs_model_construct(json.dumps({"__stanli": program}).encode(), 1, None))


def with_stack(function: Callable[Arguments, Found]) -> Callable[Arguments, Found]:
    """Make a function that evaluates a Stan program safe to call from any thread."""

    @functools.wraps(function)
    def on_any_thread(*arguments: Arguments.args, **options: Arguments.kwargs) -> Found:
        if _thread.has_stack:
            return function(*arguments, **options)
        found: list[Any] = []
        raised: list[BaseException] = []

        def work() -> None:
            try:
                _thread.has_stack = True
                found.append(function(*arguments, **options))
            except BaseException as error:  # It cannot cross the C frames.
                raised.append(error)
            finally:
                _thread.has_stack = False

        lender, (point, value, gradient) = _lender(), (ctypes.pointer(ctypes.c_double()) for _ in range(3))
        _thread.work = work
        library.bs_log_density_gradient(lender, True, True, point, value, gradient, None)
        if not found:
            raise raised.pop() if raised else KeyboardInterrupt  # ctypes drops one that comes before `work` begins
        return found[0]

    return on_any_thread
