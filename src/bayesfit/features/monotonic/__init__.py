"""`mo(x)`: ordered predictors whose steps all go one way."""

from bayesfit.features.monotonic.term import Monotonic

__all__ = ["Monotonic"]
