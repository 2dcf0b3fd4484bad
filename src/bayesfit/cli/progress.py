"""Shows on standard error that a command is at work. A quick one shows nothing."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

BAR_WIDTH = 20
# Seconds before the first report and between two. A log gets whole lines, so it gets few.
ON_TERMINAL, IN_LOG = (1.0, 0.2), (5.0, 15.0)


class Progress:
    """A thread reports the time, so that a long step inside Stan or numpy is never silent."""

    def __init__(self) -> None:
        self.label, self.share = "", 0.0
        self._is_shown = False
        self._lock, self._stopped = threading.RLock(), threading.Event()

    def start(self) -> None:
        self._stopped.clear()
        threading.Thread(target=self._report, daemon=True).start()

    def stop(self) -> None:
        with self.paused():
            self._stopped.set()

    def update(self, label: str, share: float) -> None:
        self.label, self.share = label if share < 1 else "", share

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Clears the line for other text, which also ends the step that the line told of."""
        with self._lock:
            if self._is_shown:
                print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self.label, self._is_shown = "", False
            yield

    def _report(self) -> None:
        started, is_terminal = time.monotonic(), sys.stderr.isatty()
        wait, period = ON_TERMINAL if is_terminal else IN_LOG
        while not self._stopped.wait(wait):
            bar = f" [{('=' * round(self.share * BAR_WIDTH)).ljust(BAR_WIDTH)}]" if is_terminal else ""
            step = f"{self.label}{bar} {self.share:.0%}" if self.label else "Working"
            text = f"{step}, after {time.monotonic() - started:.0f} s"
            with self._lock:
                if not self._stopped.is_set():
                    # The cursor goes back, so that other text overwrites the line.
                    print(f"\x1b[K{text}\r" if is_terminal else f"{text}.\n", end="", file=sys.stderr, flush=True)
                    self._is_shown = is_terminal
            wait = period


PROGRESS = Progress()
