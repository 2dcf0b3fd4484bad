"""What a search for the mode has found, for passes to write a better program around."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.model.model import Model
from bayesfit.parameters.base import Values
from bayesfit.terms.curvature import Curvature, row_curvature
from bayesfit.terms.node import Scope
from bayesfit.terms.predictor import Predictor


class Pilot:
    """`point` is one draw near the posterior's centre. Without it, rough figures from the response serve."""

    def __init__(self, model: Model, point: Values | None = None, bases: Mapping[Hashable, Floats] | None = None):
        self.model, self.point = model, point or {}
        self.bases = bases or {}  # for each vector of coefficients, one in which it would be a standard normal
        self.scope = Scope(self.point, model.rows, 1)
        centred = model.parameters.centred(self.point) if point else {}
        # The point, on the scale of the priors.
        self.estimates = {name: float(centred[name][0]) for name in model.parameters.names if point}
        self._curvatures: dict[Predictor, Curvature] = {}

    def curvature(self, predictor: Predictor) -> Curvature:
        if predictor not in self._curvatures:
            found = row_curvature(self.model, self.point, predictor) if self.point else self._rough(predictor)
            self._curvatures[predictor] = found
        return self._curvatures[predictor]

    def _rough(self, predictor: Predictor) -> Curvature:
        units, zeros = predictor.units(), np.zeros(len(self.model.rows))
        target = zeros + (units.centre or 0) if units.target is None else units.target
        return Curvature(target + predictor.offset(self.scope), zeros, zeros + units.weight)
