"""A plausible point, before any is known from the data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesfit.parameters.table import ParameterTable


def typical_values(table: ParameterTable, known: Mapping[str, float] | None = None) -> dict[str, Any]:
    """Gives one draw with scalars near their priors' centres, even probabilities, and latent values of zero."""
    values = {name: np.array([1 / len(each.names)]) for each in table.parameters for name in each.names}
    values |= {name: np.array([scalar.typical(known)[0]]) for name, scalar in table.scalars.items()}
    return table.uncentred(values | {latent.name: np.zeros((1, *latent.shape)) for latent in table.latents})
