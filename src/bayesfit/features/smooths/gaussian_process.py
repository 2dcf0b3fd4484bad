"""`gp(x)`: a squared exponential Gaussian process on a Hilbert-space basis (Riutort-Mayol et al., 2023)."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.features.smooths.basis_size import WorkingData, simplest_adequate
from bayesfit.features.smooths.penalised import By, Penalised, SmoothCall
from bayesfit.formula.tree import Call, Text, show
from bayesfit.parameters.base import Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.widening import MOST_SHIFT, penalty
from bayesfit.priors.prior import rounded
from bayesfit.stancode.writer import Writer
from bayesfit.streams import stream
from bayesfit.terms.context import Context
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import ModelView, Node, Scope
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.special import Slope

FIRST_SIZE, MAX_SIZE = 30, 300  # basis functions; each step of the sampler costs at least their square
LEAST_BOUNDARY, FIRST_BOUNDARY, MAX_BOUNDARY = 0.55, 1.25, 100  # in ranges from the middle, so the data end at 0.5
# The paper's rule: k functions on [-L, L] resolve length scales down to this times L / k.
RESOLUTION = 1.75
# A boundary d beyond a place takes exp(-2 (d / lscale)^2) of the variance there: a tenth at this ratio.
MARGIN = 1.07
# The scale of lscale's default prior, in ranges: 1% of it lies below a twentieth of the range, and 1% above the range.
LENGTH_PRIOR_SHAPE, LENGTH_PRIOR_SCALE = 3, 0.42
SCALE_PER_MEDIAN = 2.7  # that prior's scale, over its median
SHORTER = 0.7  # a new basis resolves length scales down to this fraction of the one found
SAME_SCALE = 0.1  # a change in its logarithm that is not worth another fit
FEW_LENGTHS = 5  # length scales in the range; fewer cannot bound the process's sd
SHORT_LENGTHS = 0.1 * 2 ** (-np.arange(10) / 2)  # in ranges: those that this prior, or the basis, may hide
# A forecast is drawn given the curve at these distances inward from the edge of the basis's reach, in length scales.
# Further values would add almost nothing to what these say.
ANCHORS = 0.5 * np.arange(8)
JITTER = 1e-9  # keeps the correlations of close anchors invertible
FEATURES = 32  # cosines in a path: enough for their sum to be near normal


def _rates(size: int, boundary: float) -> Floats:
    return np.arange(1, size + 1) * math.pi / (2 * boundary)


def _decay(length: Numeric, rates: Floats) -> Floats:
    return np.asarray(np.exp(-((length * rates) ** 2) / 4))


def _sines(place: Floats, size: int, boundary: float) -> Floats:
    """Places are in ranges from the middle. The functions run along a new last axis."""
    return np.sin((place + boundary)[..., None] * _rates(size, boundary)) / math.sqrt(boundary)


def _size_for(length: float, boundary: float) -> int:
    return min(10 * math.ceil(RESOLUTION * boundary / length / 10), MAX_SIZE)


def _basis_for(length: float) -> tuple[int, float]:
    """The k and c for length scales around this one. A short one needs little room beyond the data."""
    boundary = float(np.clip(math.ceil(20 * (0.5 + 6 * length)) / 20, LEAST_BOUNDARY, FIRST_BOUNDARY))
    return max(_size_for(SHORTER * length, boundary), FIRST_SIZE), boundary


def _correlation(a: Floats, b: Floats) -> Floats:
    return np.exp(-((a[..., :, None] - b[..., None, :]) ** 2) / 2)


def _continued(anchors: Floats, known: Floats, wanted: Floats, rng: np.random.Generator) -> Floats:
    """A process of unit sd and length scale at `wanted`, given its `known` values at `anchors`. Draws come first.

    Matheron's rule corrects a path of random Fourier features (Wilson et al., 2020). The path does not depend on
    the places that are wanted, so chunks of rows agree.
    """
    rates, phases = rng.standard_normal((FEATURES, len(known), 1)), rng.uniform(0, 2 * np.pi, (FEATURES, len(known), 1))

    def path(x: Floats) -> Floats:
        return np.sqrt(2 / FEATURES) * sum(np.cos(rate * x + phase) for rate, phase in zip(rates, phases, strict=True))

    gram = _correlation(anchors, anchors) + JITTER * np.eye(len(ANCHORS))
    weights = np.linalg.solve(gram, (known - path(anchors))[..., None])
    return np.asarray(path(wanted) + (_correlation(wanted, anchors) * weights.swapaxes(1, 2)).sum(axis=2))


class HilbertTerm(Penalised):
    def __init__(self, process: GaussianProcess, index: int) -> None:
        self.process, part = process, process.by.parts[index]
        self.sd = process.positive("sdgp", part, partial(process.spread_prior, process.by.unit))
        self.prior_scale = process.settled(f"lscale{part}", process.settled("lscale", LENGTH_PRIOR_SCALE))
        default = f"inv_gamma({LENGTH_PRIOR_SHAPE}, {rounded(self.prior_scale * process.span)})"
        self.length = process.positive("lscale", part, default)
        # Its prior is moved instead. A wider one would open a ridge along which sdgp grows with it.
        process.context.parameters.never_widened.add(self.length)
        super().__init__(process, index, "gp", process.size, [self.sd, self.length])

    def value(self, scope: Scope) -> Numeric:
        """Near the boundary, the basis pins the curve to zero and would feign certainty, so the process goes on."""
        process, found = self.process, super().value(scope)
        places, reach = process.places(scope.rows), (process.boundary + 0.5) / 2
        for side in (-1, 1):
            if (far := side * places > reach).any():
                sd, length = scope.values[self.sd.name][:, None], scope.values[self.length.name][:, None] / process.span
                anchors = np.maximum(reach - ANCHORS * length, -reach)
                weights = self.coefficients(scope.values)
                known = np.column_stack([(process.basis(side * at) * weights).sum(axis=1) for at in anchors.T])
                rng = stream(scope.seed, f"{self.about} beyond its basis", side + 1)
                curve = sd * _continued(anchors / length, known / sd, side * places / length, rng)
                found = np.where(far, curve * process.by.matrix(scope.rows)[:, self.index], found)
        return found

    def sds(self, values: Values) -> Floats:
        """Returns the square root of the spectral density at each function's frequency."""
        sd, length = values[self.sd.name][:, None], values[self.length.name][:, None]
        return np.asarray(sd * np.sqrt(math.sqrt(math.tau) * length) * _decay(length, self.process.rates))

    def stan_sds(self, writer: Writer, size: str) -> str:
        sd, length = writer.of(self.sd), writer.of(self.length)
        decay = writer.data("decay", -(self.process.rates**2) / 4, size, about="of the spectral density's square root")
        return f"{sd} * sqrt(sqrt(2 * pi()) * {length}) * exp(square({length}) * {decay})"

    def unbounded(self, values: Values) -> list[Scalar]:
        """A few length scales, like a few groups, bound neither spread nor level. Nor does a basis too coarse."""
        process = self.process
        middle, high = np.quantile(values[self.length.name], [0.5, 0.9]) / process.span
        if FEW_LENGTHS * high < 1 and middle >= RESOLUTION * process.boundary / process.size:
            return []
        levels = [term.scalars[0] for term in self.predictor.terms if isinstance(term, Linear) and term.has_intercept]
        return [self.sd, self.length, *levels]

    def freer_scale(self, values: Values) -> float | None:
        """A scale, in ranges, at which lscale's default prior is level across the draws, if it now moves them."""
        drawn = values[self.length.name]
        if self.length.key or self.unbounded(values) or penalty(self.length.prior, drawn).std() <= MOST_SHIFT:
            return None
        scale = LENGTH_PRIOR_SHAPE * float(np.median(drawn)) / self.process.span
        return scale if abs(math.log(scale / self.prior_scale)) > SAME_SCALE else None

    def needed(self, values: Values) -> tuple[int, float]:
        """The k and c that the drawn length scales call for: the present ones, if they will do."""
        process = self.process
        low, middle, high = np.quantile(values[self.length.name], [0.05, 0.5, 0.95]) / process.span
        size, boundary = process.size, process.boundary
        # The basis also serves predictions, halfway to its boundary.
        if 2 * MARGIN * middle > boundary - 0.5:
            boundary = min(math.ceil(10 * (0.5 + MARGIN * max(high, 3 * middle))) / 10, MAX_BOUNDARY)
        if middle < RESOLUTION * boundary / size:
            size = max(size, _size_for(low, boundary))
        return size, boundary

    def review(self, model: ModelView, values: Values) -> list[str]:
        process, (size, boundary) = self.process, self.needed(values)
        middle = np.median(values[self.length.name])
        if boundary > process.boundary:
            fault = "has its boundary too near the data"
        elif middle / process.span < RESOLUTION * boundary / process.size:
            fault = "has too few basis functions"
        else:
            return []
        can_grow = (size, boundary) != (process.size, process.boundary)
        remedy = f"Leave out k and c, or set k = {size}, c = {boundary:g}." if can_grow else "Use s() or ar() instead."
        return [f"{process.term} {fault} for {self.length.name} = {middle:.3g}. {remedy}"]


class GaussianProcess(SmoothCall):
    """As in brms, x is divided by its range unless `scale` is false, and the boundary is `c` ranges from its middle."""

    takes = ("x", "by", "k", "c", "scale", "cov")

    def __init__(self, call: Call, predictor: Predictor, context: Context) -> None:
        super().__init__(call, predictor, context)
        given = self.arguments
        if given.get("cov") not in (None, Text("exp_quad")):
            raise given.wrong("cov", '"exp_quad" (other kernels are not supported)')
        self.size = given.whole("k", self.settled("k", FIRST_SIZE), 2, MAX_SIZE)
        self.boundary = given.number("c", self.settled("c", FIRST_BOUNDARY))
        if not LEAST_BOUNDARY <= self.boundary <= MAX_BOUNDARY:
            raise given.wrong("c", f"from {LEAST_BOUNDARY} to {MAX_BOUNDARY}")
        self.restate(k=self.size, c=self.boundary)
        self.low, self.high = context.columns.fitted_state.recall(f"range of {self.term}", self._range)
        self.span = 1.0 if given.flag("scale", True) else self.high - self.low  # the range, in lscale's units
        self.rates = _rates(self.size, self.boundary) / self.span
        self.by = By(given.get("by"), context)

    def _range(self) -> list[float]:
        x = self.context.columns.finite(self.x)
        if not np.ptp(x):
            raise InputError(f"{show(self.x)} is constant", self.call.where, "Remove the term, or check data.filter.")
        return [float(x.min()), float(x.max())]

    def places(self, rows: Table) -> Floats:
        """Each row's x, in ranges from the middle of the fitted rows."""
        return (self.context.columns.on(rows).finite(self.x) - self.low) / (self.high - self.low) - 0.5

    def basis(self, places: Floats) -> Floats:
        return _sines(places, self.size, self.boundary) / math.sqrt(self.span)

    def basis_at(self, rows: Table) -> Floats:
        return self.basis(self.places(rows))

    def nodes(self, slopes: list[Slope]) -> list[Node]:
        self.curves = [HilbertTerm(self, index) for index in range(len(self.by.parts))]
        return list(self.curves)

    def _hidden_length(self, data: WorkingData, drawn: Floats) -> float | None:
        """A shorter length scale that is far better than those drawn, if there is one."""

        def evidence(length: float, size: int, boundary: float) -> float:
            sds = _decay(length, _rates(size, boundary))
            return data.evidence(np.ones((len(data.x), 1)), _sines(data.x, size, boundary) * sds)

        lengths = np.quantile(drawn, [0.05, 0.5, 0.95]) / self.span
        present = max(evidence(length, self.size, self.boundary) for length in lengths)
        # Below the gaps between rows, a process is only more noise.
        shorter = [at for at in SHORT_LENGTHS.tolist() if 1 / np.count_nonzero(data.sqrt_weights) < at < lengths[0]]
        others = {length: evidence(length, *_basis_for(length)) for length in shorter}
        return simplest_adequate({None: present} | others)

    def revisions(self, model: ModelView, values: Values) -> dict[str, Any]:
        working = WorkingData.of(self.curves, self.places(model.rows), model, values)
        defaults = {curve: data for curve, data in working.items() if curve.length.key is None}
        hidden = [self._hidden_length(data, values[curve.length.name]) for curve, data in defaults.items()]
        length, scale = min(filter(None, hidden), default=np.inf), self.settled("lscale", LENGTH_PRIOR_SCALE)
        if SCALE_PER_MEDIAN * length < scale:
            size, boundary = _basis_for(length)
            if "c" in self.arguments or len(self.curves) > 1:
                size, boundary = max(self.size, _size_for(SHORTER * length, self.boundary)), self.boundary
            return self.revised(k=size, c=boundary, lscale=SCALE_PER_MEDIAN * length)
        size, boundary = (max(each) for each in zip(*(curve.needed(values) for curve in self.curves), strict=True))
        scales = {f"lscale{self.by.parts[curve.index]}": curve.freer_scale(values) for curve in self.curves}
        basis = {"k": size, "c": boundary} if (size, boundary) != (self.size, self.boundary) else {}
        return self.revised(**basis, **{word: scale for word, scale in scales.items() if scale})
