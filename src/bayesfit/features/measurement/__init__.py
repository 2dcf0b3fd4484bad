"""`me(x, se)`: predictors that are measured with known error."""

from bayesfit.features.measurement import optimisations
from bayesfit.features.measurement.term import MeasurementError, Noisy, NoisyBlock, TrueValues

__all__ = ["MeasurementError", "Noisy", "NoisyBlock", "TrueValues", "optimisations"]
