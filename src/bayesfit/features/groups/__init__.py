"""Group terms, as in `(1 + x | g)`. Their deviations are a `LatentGaussian`, so they need no passes of their own."""

from bayesfit.features.groups.block import GroupBlock
from bayesfit.features.groups.term import GroupTerm

__all__ = ["GroupBlock", "GroupTerm"]
