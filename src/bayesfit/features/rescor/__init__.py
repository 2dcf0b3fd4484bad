"""Gaussian responses whose residuals are correlated."""

from bayesfit.features.rescor import optimisations  # noqa: F401
from bayesfit.features.rescor.likelihood import correlate

__all__ = ["correlate"]
