"""Latent classes: the `mixture` key."""

from bayesfit.features.mixture import optimisations
from bayesfit.features.mixture.binding import LatentClass, mixture_likelihoods, read_classes
from bayesfit.features.mixture.likelihood import Mixture

__all__ = ["LatentClass", "Mixture", "mixture_likelihoods", "optimisations", "read_classes"]
