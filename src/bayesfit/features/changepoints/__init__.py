"""Change-point models, which a spec states under `segments`.

The modules here hold the model. `optimisations` plans its Stan, from the `starts` that least squares finds: `forms`
writes the change points and coefficients, and `jumps` the sums over the gaps between rows.
"""

from bayesfit.features.changepoints import optimisations
from bayesfit.features.changepoints.outline import Segments

__all__ = ["Segments", "optimisations"]
