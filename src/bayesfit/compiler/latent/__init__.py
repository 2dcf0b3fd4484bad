"""The forms of any `LatentGaussian`: non-centred, centred, partially non-centred, or integrated out."""

from bayesfit.compiler.latent import indexed, vector
from bayesfit.compiler.latent.forms import with_stand_in
from bayesfit.compiler.latent.working import WorkingModel

__all__ = ["WorkingModel", "indexed", "vector", "with_stand_in"]
