"""A second back end: a latent Gaussian model compiled to arrays, for samplers that run in numpy."""
