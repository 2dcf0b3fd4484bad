"""The `bayesfit` command."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from types import FrameType

from bayesfit.cli.progress import PROGRESS
from bayesfit.errors import BayesfitError
from bayesfit.parallel.task import collect_rarely

INTERRUPTED = 130
# Chains get the cores. BLAS threads would only spin beside them.
ONE_THREAD = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
# pyarrow.parquet would load these cloud file systems, which no command uses. It does without any that are missing.
UNUSED_MODULES = ("pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs")


def _fail(message: str, code: int) -> int:
    print(message, file=sys.stderr)
    return code


def run(arguments: list[str]) -> int:
    """Runs a command and gives its exit code. Nothing that a user can cause ends in a traceback."""
    from bayesfit.cli.app import app

    try:
        try:
            app(arguments, prog_name="bayesfit")
        finally:
            PROGRESS.stop()
            sys.stdout.flush()
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
    except BayesfitError as error:
        return _fail(str(error), error.exit_code)
    except KeyboardInterrupt:
        return _fail("Interrupted.", INTERRUPTED)
    except MemoryError:
        return _fail("Out of memory. Use fewer rows, parameters or draws.", 1)
    except OSError as error:
        return _fail(f"{error.filename or 'System error'}: {error.strerror or error}", 1)
    return 0


def _stop(number: int, frame: FrameType | None) -> None:
    """Acts as Ctrl-C would. The embedded sampler has its own handler for that, and would lose an exception."""
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)


def main() -> None:
    for name in ONE_THREAD:
        os.environ.setdefault(name, "1")
    collect_rarely()
    sys.modules.update(dict.fromkeys(UNUSED_MODULES))  # type: ignore[arg-type]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            is_prompt = stream is sys.stderr
            stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="\n", write_through=is_prompt)
    signal.signal(signal.SIGTERM, _stop)
    PROGRESS.start()
    try:
        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = INTERRUPTED
    gc.freeze()  # spares the last collection
    sys.exit(code)
