"""Times whole processes."""

import csv
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

BAYESFIT = [sys.executable, "-m", "bayesfit"]
# A child's peak memory starts from its parent's, so a small process of its own starts and measures it.
LAUNCHER = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
seconds = time.perf_counter() - started
print(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    megabytes: float
    code: int
    message: str


def measure(*command: object) -> Measured:
    environment = {"BAYESFIT_ENGINE": "embedded", **os.environ}
    arguments = [sys.executable, "-S", "-c", LAUNCHER, *map(str, command)]
    done = subprocess.run(arguments, capture_output=True, text=True, env=environment, check=True)
    seconds, cpu_seconds, peak, code = done.stdout.split()
    megabytes = int(peak) / (2**20 if sys.platform == "darwin" else 2**10)
    return Measured(float(seconds), float(cpu_seconds), megabytes, int(code), done.stderr.strip())


def bayesfit(*arguments: object) -> Measured:
    return measure(*BAYESFIT, *arguments)


def convergence(run: Path) -> tuple[float, float]:
    """The least bulk ESS and the largest R-hat of the population-level parameters."""
    with (run / "summary.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["ess_bulk"]]
    return min(float(row["ess_bulk"]) for row in rows), max(float(row["r_hat"]) for row in rows)
