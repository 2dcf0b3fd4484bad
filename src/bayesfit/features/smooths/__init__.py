"""Splines and Gaussian processes. Their weights are a `LatentGaussian`, so they need no passes of their own."""

from bayesfit.features.smooths.gaussian_process import GaussianProcess
from bayesfit.features.smooths.spline import Smooth

__all__ = ["GaussianProcess", "Smooth"]
