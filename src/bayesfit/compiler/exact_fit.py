"""Data that the model can fit without any noise, where the density grows without bound as sigma shrinks."""

from __future__ import annotations

import numpy as np

from bayesfit.compiler.normal_sums import NormalSums
from bayesfit.errors import InputError
from bayesfit.formula.parse import template
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.parameters.base import Values
from bayesfit.terms.latent import sparse_terms
from bayesfit.terms.node import Scope, Value
from bayesfit.terms.predictor import Predictor

# Below these fractions of the response's sd, of its size, or of a group term's sd, sigma is rounding error.
OF_SD, OF_SIZE, OF_GROUPS = 1e-11, 1e-14, 1e-6
SPREAD_RANGE = 7  # of a spread's logarithm over the rows: a thousandfold, which real data seldom have


def _noiseless(model: Model, point: Values) -> Likelihood | None:
    """Finds a likelihood whose sigma has vanished at this point."""
    latent_sds = [term.latent.centred_factor(point)[0, 0, 0] for term in sparse_terms(model.nodes)]
    for likelihood in model.likelihoods:
        sigma = likelihood.inputs.get("sigma")
        if isinstance(sigma, Value) and not sigma.scalar.is_fixed and "se" not in likelihood.inputs:
            y = likelihood.response.evaluate(template(likelihood.family.rough), model.rows)
            y = y[np.isfinite(y)]  # a hurdle's zeros have no logarithm
            floor = max(OF_SD * y.std(), OF_SIZE * np.abs(y).max()) if len(y) else 0
            if len(model.likelihoods) == 1 and NormalSums.of(likelihood):
                floor = max(floor, OF_GROUPS * max(latent_sds, default=0))
            if point[sigma.scalar.name][0] < floor:
                return likelihood
    return None


def _has_noiseless_rows(model: Model, point: Values) -> bool:
    """Whether deviations fit some rows exactly, and a formula has taken those rows' spread towards zero.

    That spike has next to no mass, but rounding makes it a trap for a chain that starts there.
    """
    scope = Scope(point, model.rows, 1)
    for likelihood in model.likelihoods if sparse_terms(model.nodes) else ():
        spreads = {dpar.name for dpar in likelihood.family.dpars if dpar.link == "log"}
        for node in likelihood.inputs.values():
            if isinstance(node, Predictor) and spreads & {*node.naming.tags} and np.ptp(scope.of(node)) > SPREAD_RANGE:
                return True
    return False


def refuse_noiseless(model: Model, point: Values, size: int) -> None:
    """With no more rows than Stan's `size` parameters an exact fit is no surprise, and the posterior exists."""
    if (likelihood := _noiseless(model, point)) and len(model.rows) > size:
        cause = f"the formula explains {likelihood.name} exactly, so sigma has no posterior but a spike at zero"
        remedy = (
            "Check that no predictor is computed from the response, and that rows are not copies within groups. "
            "If the data are truly noiseless, fix the noise, as in sigma: constant(0.01)."
        )
        raise InputError(cause, likelihood.response.tree.where, remedy)


def is_noiseless(model: Model, point: Values, size: int) -> bool:
    """Whether this point lies in a spike where rows have no noise. Data that leave nothing else are refused."""
    if _noiseless(model, point):
        refuse_noiseless(model, point, size)
        return True
    return _has_noiseless_rows(model, point)
