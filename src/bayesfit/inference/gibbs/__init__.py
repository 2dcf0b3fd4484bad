"""Metropolis within Gibbs for latent Gaussian models, in numpy. docs/samplers.md describes it."""

from bayesfit.inference.gibbs.run import sample

__all__ = ["sample"]
