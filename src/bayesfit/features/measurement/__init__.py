"""`me(x, se)`: predictors that are measured with known error."""

from bayesfit.features.measurement import optimisations
from bayesfit.features.measurement.term import ErrorEffect, Noisy, NoisyBlock, TrueValues

__all__ = ["ErrorEffect", "Noisy", "NoisyBlock", "TrueValues", "optimisations"]
