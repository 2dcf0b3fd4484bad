"""Differential equations: the `ode` key."""

from bayesfit.features.ode import optimisations
from bayesfit.features.ode.equations import Equations, note_gaps
from bayesfit.features.ode.state import State

__all__ = ["Equations", "State", "note_gaps", "optimisations"]
