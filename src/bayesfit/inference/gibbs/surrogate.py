"""A Gaussian surrogate for the rows and the coefficients' priors. It only proposes, so its errors cost time alone."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.compiler.numeric.model import NumericModel
from bayesfit.compiler.numeric.sparse_design import Inputs, RowWeights

# Differences over this many sds give derivatives averaged over a normal, by Gauss-Hermite's rule of three points.
# At the mode's own derivatives, thousands of small groups would bias the surrogate by many posterior sds.
AVERAGING_STEP = np.sqrt(3)
LEAST_STEP = 1e-3  # in an input's own units
LEAST_PRECISION = 0.01  # of a coefficient's prior, over that of a normal as wide as it
MOST_CORRELATION = 0.95
ROUNDING = 1.01  # the slack in a test that a row's curvature has no negative direction


@dataclass(frozen=True)
class Surrogate:
    """Where the inputs depart by d from the `origin`, the rows' log density is residuals' d - d' weights d / 2."""

    origin: Floats  # of the coefficients; the latent values' is zero
    residuals: Sequence[Floats]  # for each input
    weights: RowWeights
    prior_slope: Floats
    prior_precision: Floats

    def log_prior(self, coefficients: Floats) -> Floats:
        departure = coefficients - self.origin
        return np.asarray(departure @ self.prior_slope - departure**2 @ self.prior_precision / 2)

    def residuals_given(self, held: Inputs) -> list[Floats]:
        """Gives the residuals once these parts of the inputs are known."""
        found = list(self.residuals)
        for (own, other), weight in self.weights.items():
            if (known := held[other]) is not None:
                found[own] = found[own] - weight * known
        return found


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, 0)


def _positive(weights: Floats) -> Floats:
    """Drops the rows that curve upwards, and scales the others to keep the total."""
    if weights.min() >= 0:
        return weights
    kept, total = weights.clip(0), weights.sum()
    return kept * (total / kept.sum()) if total > 0 else np.abs(weights)


def _cross(weights: Floats, first: Floats, second: Floats, is_flat: tuple[bool, bool]) -> Floats:
    """Keeps the weights between two inputs from giving the surrogate a direction that curves upwards."""
    most = np.sqrt(first * second)
    if np.abs(weights).sum() <= ROUNDING * np.minimum(np.abs(weights), most).sum():
        return weights.clip(-most, most)  # as for thresholds, which trade off with the mean on every row
    # Those of a scale are mostly noise, so only their total is kept. A flat input's own weights may lie on any rows.
    shape = first if is_flat[1] else second if is_flat[0] else most
    limit = MOST_CORRELATION * (np.sqrt(first.sum() * second.sum()) if any(is_flat) else most.sum())
    return np.asarray(shape * np.clip(weights.sum(), -limit, limit) / shape.sum())


def _derivatives(
    model: NumericModel, inputs: list[Floats], steps: list[Numeric], pairs: list[tuple[int, int]]
) -> Floats:
    """Gives each row's slope in each input, and then minus its second derivative in each pair, by differences."""

    def at(sign: int, *places: int) -> Floats:
        moved = [x + sign * steps[place] if place in places else x for place, x in enumerate(inputs)]
        return model.log_densities(model.bounded(moved))

    twice, slopes, bends = 2 * at(0), [], []
    for place, step in enumerate(steps):
        above, below = at(1, place), at(-1, place)
        slopes.append((above - below) / (2 * step))
        bends.append(twice - above - below)
    both = (bends[a] if a == b else (twice - at(1, a, b) - at(-1, a, b) - bends[a] - bends[b]) / 2 for a, b in pairs)
    return np.vstack([*slopes, *(bend / (steps[a] * steps[b]) for bend, (a, b) in zip(both, pairs, strict=True))])


def _averaged(model: NumericModel, inputs: list[Floats], variances: list[Numeric]) -> tuple[list[Floats], RowWeights]:
    """Gives the rows' slopes and weights, averaged over normal noise in each input."""
    steps, reaches = [LEAST_STEP * unit for unit in model.units], [AVERAGING_STEP * np.sqrt(v) for v in variances]
    met = {pair for case in model.cases for pair in itertools.combinations(sorted(case.inputs.values()), 2)}
    pairs = [(place, place) for place in range(len(inputs))] + sorted(met)
    if len(inputs) == 1:  # differences over the rule's own points give that average at a third of the cost
        found = _derivatives(model, inputs, [np.maximum(reaches[0], steps[0])], pairs)
    else:
        found = centre = _derivatives(model, inputs, steps, pairs)
        for place, sign in itertools.product(np.flatnonzero(list(map(np.any, reaches))), (-1, 1)):
            moved = [x + sign * reaches[place] if own == place else x for own, x in enumerate(inputs)]
            found = found + (_derivatives(model, moved, steps, pairs) - centre) / 6
    found, weights = _finite(found), dict[tuple[int, int], Floats]()
    for (a, b), weight in zip(pairs, found[len(inputs) :], strict=True):
        if a == b:
            weights[a, a] = _positive(weight)
        else:
            is_flat = inputs[a].shape[1] == 1, inputs[b].shape[1] == 1
            weights[a, b] = weights[b, a] = _cross(weight, weights[a, a], weights[b, b], is_flat)
    return list(found[: len(inputs), None]), weights


def expand(
    model: NumericModel, origin: Floats, latent_part: Inputs, variances: list[Numeric], origin_sds: Floats
) -> Surrogate:
    """Fits the surrogate where the inputs are `latent_part` beyond the origin, and vary about that by `variances`."""
    priors, moves = model.priors, np.outer([-1, 0, 1], origin_sds)
    below, level, above = priors.bound(origin + moves)[1]
    least = LEAST_PRECISION / priors.widths**2
    prior = (
        _finite((above - below) / (2 * origin_sds)),
        _finite((2 * level - above - below) / origin_sds**2).clip(least),
    )

    at_origin = model.coefficients.added_to(model.offsets, origin[None, :, None])
    known = [np.zeros((1, 1)) if each is None else each for each in at_origin]
    if model.is_gaussian:
        return Surrogate(origin, [model.weights * (model.response - known[0])], {(0, 0): model.weights}, *prior)
    inputs = [own if part is None else own + part for own, part in zip(known, latent_part, strict=True)]
    scores, weights = _averaged(model, inputs, variances)
    at_point = Surrogate(origin, scores, weights, *prior)
    return Surrogate(origin, at_point.residuals_given([x if x is None else -x for x in latent_part]), weights, *prior)
