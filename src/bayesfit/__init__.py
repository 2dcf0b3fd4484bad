"""Bayesian models from a short YAML spec, fitted by Stan."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from bayesfit.errors import BayesfitError, InputError
from bayesfit.version import __version__

if TYPE_CHECKING:
    from bayesfit.api.batching import batch as batch
    from bayesfit.api.calibrating import calibrate as calibrate
    from bayesfit.api.checking import check as check
    from bayesfit.api.checking import describe as describe
    from bayesfit.api.cleaning import clean as clean
    from bayesfit.api.comparing import compare as compare
    from bayesfit.api.figures import plot as plot
    from bayesfit.api.figures import plot_table as plot_table
    from bayesfit.api.figures import write_report as write_report
    from bayesfit.api.fitted import Fit as Fit
    from bayesfit.api.fitted import load as load
    from bayesfit.api.fitting import fit as fit
    from bayesfit.api.fitting import prior_predict as prior_predict
    from bayesfit.api.power import power as power
    from bayesfit.api.simulating import simulate as simulate

# Imported on first use, so that `bayesfit --help` loads no numpy.
_HOMES = {
    "Fit": "fitted",
    "batch": "batching",
    "calibrate": "calibrating",
    "check": "checking",
    "clean": "cleaning",
    "compare": "comparing",
    "describe": "checking",
    "fit": "fitting",
    "load": "fitted",
    "plot": "figures",
    "plot_table": "figures",
    "power": "power",
    "prior_predict": "fitting",
    "simulate": "simulating",
    "write_report": "figures",
}
__all__ = ["BayesfitError", "InputError", "__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bayesfit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"bayesfit.api.{_HOMES[name]}"), name)
