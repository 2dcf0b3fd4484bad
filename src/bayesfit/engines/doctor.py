"""Which engines work here, found out by fitting a tiny model on each."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bayesfit.engines.autodiff import stanli
from bayesfit.engines.cmdstan import CmdStan
from bayesfit.engines.density import Density
from bayesfit.engines.embedded import Embedded
from bayesfit.engines.interface import Engine, Nuts, Reporter
from bayesfit.engines.locate import find_cmdstan
from bayesfit.errors import BayesfitError

PROBE = "data { real m; } parameters { real x; } model { x ~ normal(m, 1); }"
TOLERANCE = 0.3  # for the mean and sd of the probe's draws: about six standard errors


@dataclass(frozen=True)
class Finding:
    """Whether one engine works here."""

    engine: str
    works: bool
    version: str = ""
    location: str = ""
    reason: str = ""  # why it does not work
    remedy: str = ""


def examine(reporter: Reporter | None = None) -> list[Finding]:
    """Try each engine. CmdStan's first trial compiles, and says so through `reporter`."""
    reporter = reporter or Reporter()
    findings = [_finding(Embedded(), Path(stanli.__file__).parent, reporter)]
    try:
        installation = find_cmdstan()
    except BayesfitError as error:
        return [*findings, Finding("cmdstan", False, reason=error.cause, remedy=error.remedy)]
    return [*findings, _finding(CmdStan(installation), installation.home, reporter)]


def try_out(engine: Engine, reporter: Reporter) -> None:
    """Raise unless the engine draws from a known normal distribution."""
    nuts = Nuts(seed=1, starts=np.zeros((2, 1)), warmup=150, draws=500, cores=2)
    draws = engine.sample(Density(PROBE, {"m": 3.0}), nuts, Reporter(reporter.note)).variables["x"]
    if not (abs(draws.mean() - 3) < TOLERANCE and abs(draws.std() - 1) < TOLERANCE):
        raise BayesfitError("It gave wrong draws for a test model.", remedy="Install it again.")


def _finding(engine: Engine, location: Path, reporter: Reporter) -> Finding:
    try:
        try_out(engine, reporter)
    except BayesfitError as error:
        return Finding(engine.name, False, engine.version, str(location), error.cause, error.remedy)
    return Finding(engine.name, True, engine.version, str(location))
