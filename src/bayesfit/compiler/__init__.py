"""From a model to a Stan program. Importing these modules registers the passes that any model may need."""

from bayesfit.compiler import coefficients, latent, likelihoods, merged_rows, small_probabilities

__all__ = ["coefficients", "latent", "likelihoods", "merged_rows", "small_probabilities"]
