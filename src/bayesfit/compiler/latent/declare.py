"""What every sampled form of latent values has in common."""

from __future__ import annotations

from functools import partial

import numpy as np

from bayesfit.parameters.base import Values
from bayesfit.stancode.writer import Geometry, Writer
from bayesfit.terms.latent import ALL, LatentGaussian


def _uncentred(latent: LatentGaussian, values: Values, rng: np.random.Generator | None) -> Values:
    draws = values[latent.arrays[0].name].shape[0]
    return latent.as_results(latent.seen(values, ALL, draws) @ latent.uncentring.T)


def declare(writer: Writer, latent: LatentGaussian, form: str, **slots: str) -> str:
    """Writes the fragment that has this form for the latent's shape, and returns the name of its values."""
    size, width, factor = latent.stan_covariance(writer)
    if latent.is_vector:
        shape, stem, sizes = "vector", "weights", {width: latent.width}
    else:
        shape, stem, sizes = "matrix", "r", {size: latent.size, width: latent.width}
    raw, name = writer.standard(f"{stem}_raw", sizes), writer.name(stem)
    slots |= {"J": size, "K": width, "L": factor, "log_prior": writer.name("log_prior")}
    writer.fragment(f"latent_{shape}_{form}", latent.about, raw=raw, values=name, **slots)
    writer.geometry |= Geometry.HIERARCHY
    writer.results |= {array.name: (name, () if latent.is_vector else array.index) for array in latent.arrays}
    if latent.covariances:
        writer.recoveries.insert(0, partial(_uncentred, latent))  # first, since the others read results
    return name
