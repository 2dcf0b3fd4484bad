"""Which engine runs a fit."""

from __future__ import annotations

import os

from bayesfit.engines.embedded import Embedded
from bayesfit.engines.interface import Engine
from bayesfit.engines.locate import find_cmdstan
from bayesfit.errors import BayesfitError, InputError, suggest

ENGINES = ("auto", "embedded", "cmdstan")


def requested_engine(name: str) -> str:
    """The spec's engine, or if that is `auto` the one in BAYESFIT_ENGINE."""
    return (os.environ.get("BAYESFIT_ENGINE", "").strip() or name) if name == "auto" else name


def choose_engine(name: str = "auto") -> Engine:
    """Return the engine that is requested. `auto` takes CmdStan if it is usable."""
    name, origin = requested_engine(name), " in BAYESFIT_ENGINE" if name == "auto" else ""
    if name not in ENGINES:
        raise InputError(f'no engine named "{name}"{origin}', remedy=suggest(name, ENGINES))
    if name == "embedded":
        return Embedded()
    try:
        installation = find_cmdstan()
    except BayesfitError:
        if name == "auto":
            return Embedded()
        raise
    from bayesfit.engines.cmdstan import CmdStan

    return CmdStan(installation)
