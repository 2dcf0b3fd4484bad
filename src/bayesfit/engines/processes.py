"""The process in which cmdstanpy runs. Neither it, its children nor its temporary files can outlive ours."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import sys
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import IO, Any

import numpy as np

from bayesfit.engines import worker
from bayesfit.engines.locate import Installation

# Leads the worker's process group, and waits on a pipe that closes however we die, even by SIGKILL.
WATCHDOG = 'trap "" TERM HUP; read _; kill -TERM 0; sleep 1; rm -rf -- "$1"'
LINES_QUOTED, LINE_WIDTH = 5, 300  # so that a message fits on a screen, even with a C++ template in it


class TaskFailed(Exception):
    """The worker could not do a task. The message is all that it wrote to standard error."""


def quoted(lines: list[str]) -> str:
    """Indent the last few different lines of a program's output, to end a message with."""
    return "".join(f"\n  {line.strip()[:LINE_WIDTH]}" for line in list(dict.fromkeys(lines))[-LINES_QUOTED:])


class Worker:
    """A process that runs `worker.py`, with a private folder for its files."""

    def __init__(self, parent_folder: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="bayesfit-", dir=parent_folder))
        self.errors = tempfile.TemporaryFile("w+", dir=self.folder, errors="replace")  # noqa: SIM115
        watchdog = Popen(
            ["/bin/sh", "-c", WATCHDOG, "bayesfit-watchdog", self.folder],
            env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            process_group=0,
        )
        self.process = Popen(
            [sys.executable, "-P", "-u", worker.__file__],
            cwd=self.folder,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            stdin=PIPE,
            stdout=PIPE,
            stderr=self.errors,
            errors="replace",
            process_group=watchdog.pid,
        )
        self.stop = weakref.finalize(self, _stop, watchdog, self.process, self.errors, self.folder)  # Also at exit.

    def call(
        self,
        task: Callable[..., None],
        arguments: list[Any],
        installation: Installation,
        on_line: Callable[[str], None] = lambda line: None,
    ) -> None:
        """Run a function of `worker.py`, and pass each line that it prints to `on_line`."""
        assert self.process.stdin and self.process.stdout
        request = [task.__name__, arguments, {**installation.environment(), "TMPDIR": str(self.folder)}]
        print(json.dumps(request, default=np.ndarray.tolist), file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.strip() == worker.FINISHED:
                return
            on_line(line)
        self.errors.seek(0)
        raise TaskFailed(self.errors.read())


def _stop(watchdog: Popen[bytes], process: Popen[str], errors: IO[str], folder: Path) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(watchdog.pid, signal.SIGKILL)
    watchdog.communicate()
    process.communicate()
    errors.close()
    shutil.rmtree(folder, ignore_errors=True)


# Importing cmdstanpy takes longer than a small fit, so workers are used again. A forked process starts its own.
_idle: defaultdict[tuple[int, str], list[Worker]] = defaultdict(list)


@contextmanager
def workspace(awkward: re.Pattern[str]) -> Iterator[tuple[Worker, Path]]:
    """Lend a worker and an empty folder, which is in /tmp if the path of the usual place matches `awkward`.

    Any exception, Ctrl-C included, ends the worker and all the programs that it started.
    """
    parent_folder = os.path.realpath(tempfile.gettempdir())
    if awkward.search(parent_folder):
        parent_folder = "/tmp"
    idle = _idle[os.getpid(), parent_folder]
    try:
        lent = idle.pop()
    except IndexError:
        lent = Worker(parent_folder)
    if lent.process.poll() is not None or not lent.folder.is_dir():  # The system may clear either away in time.
        lent = Worker(parent_folder)
    try:
        folder = Path(tempfile.mkdtemp(dir=lent.folder))
        yield lent, folder
        shutil.rmtree(folder)
    except BaseException:
        lent.stop()
        raise
    idle.append(lent)
