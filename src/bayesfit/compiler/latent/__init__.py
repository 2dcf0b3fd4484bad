"""The forms of any `LatentGaussian`: non-centred, centred, partially non-centred, or integrated out."""

from bayesfit.compiler.latent import indexed, joint
from bayesfit.compiler.latent.equations import WorkingModel
from bayesfit.compiler.latent.forms import with_stand_in

__all__ = ["WorkingModel", "indexed", "joint", "with_stand_in"]
