"""Which engine runs a fit."""

from __future__ import annotations

import os

from bayesfit.engines.embedded import Embedded
from bayesfit.engines.interface import Engine
from bayesfit.engines.locate import find_cmdstan
from bayesfit.errors import BayesfitError, InputError, suggest

ENGINES = ("auto", "embedded", "cmdstan")


def choose_engine(name: str = "auto") -> Engine:
    """Return the engine of this name. `auto` follows BAYESFIT_ENGINE, then takes CmdStan if it is usable."""
    origin = ""
    if name == "auto":
        name, origin = os.environ.get("BAYESFIT_ENGINE", "").strip() or "auto", " in BAYESFIT_ENGINE"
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
