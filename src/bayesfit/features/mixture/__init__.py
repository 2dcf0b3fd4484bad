"""Latent classes: the `mixture` key."""

from bayesfit.features.mixture import optimisations
from bayesfit.features.mixture.binding import mixture_likelihoods
from bayesfit.features.mixture.likelihood import Mixture
from bayesfit.features.mixture.syntax import LatentClass, read_classes

__all__ = ["LatentClass", "Mixture", "mixture_likelihoods", "optimisations", "read_classes"]
