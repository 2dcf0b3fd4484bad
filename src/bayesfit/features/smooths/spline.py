"""`s(x)`: a penalised thin plate regression spline (Wood, 2003), as a line plus normal weights."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data import weighted
from bayesfit.data.design import chunks
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.features.smooths.basis_size import WorkingData, doublings, simplest_adequate
from bayesfit.features.smooths.penalised import By, Penalised, SmoothCall
from bayesfit.formula.tree import Call, Text, show
from bayesfit.frozen import Frozen
from bayesfit.parameters.base import Values
from bayesfit.stancode.writer import Writer
from bayesfit.terms.context import Context
from bayesfit.terms.latent import FEW_VALUES
from bayesfit.terms.node import ModelView, Node
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.special import Slope

FIRST_SIZE = 10  # mgcv's default k
MAX_KNOTS = 300  # finding the basis costs their cube
LEAST_ROUGHNESS = 1e-14  # of the greatest; anything less is rounding error
OTHER_DRAWS = (0, 0.4)  # fractions of the way through a pilot's draws, far from each other and from the last
TAIL_ROOM = 2.5  # a few weights leave their sd a long tail, which a narrower default would cut


def _radial(x: Floats, knots: Floats) -> Floats:
    return np.abs(x[:, None] - knots) ** 3 / 12


class ThinPlate(Frozen):
    """Curves of equal roughness that are orthogonal to a line on the fitted rows.

    Each is a natural cubic spline, kept as its Taylor coefficients at the knots.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        self.centre, self.unit = float(state["centre"]), float(state["unit"])
        self.knots, weights = np.array(state["knots"]), np.array(state["weights"])
        gaps, line = self.knots[:, None] - self.knots, np.array(state["line"])
        signs = np.where(gaps >= 0, 1, -1) / 12
        self.taylor = [times * (signs * gaps**power) @ weights for times, power in ((1, 3), (3, 2), (3, 1), (1, 0))]
        self.taylor[0] -= line[0] + np.outer(self.knots, line[1])
        self.taylor[1] -= line[1]

    def standard(self, x: Floats) -> Floats:
        return (x - self.centre) / self.unit

    def at(self, x: Floats) -> Floats:
        x = self.standard(x)
        piece = (np.searchsorted(self.knots, x, "right") - 1).clip(0)
        value, slope, quadratic, cubic = (coefficients[piece] for coefficients in self.taylor)
        gap = (x - self.knots[piece])[:, None]
        is_inside = (gap > 0) & (x < self.knots[-1])[:, None]
        return value + gap * (slope + is_inside * gap * (quadratic + gap * cubic))

    @classmethod
    def learn(cls, x: Floats, size: int) -> dict[str, Any]:
        state: dict[str, Any] = {"centre": float(x.mean()), "unit": float(x.std(ddof=1))}
        standard = (x - state["centre"]) / state["unit"]
        knots = np.unique(standard)
        knots = knots[np.unique(np.linspace(0, len(knots) - 1, MAX_KNOTS).round().astype(int))]
        eigenvalues, vectors = np.linalg.eigh(_radial(knots, knots))
        largest = np.sort(np.argsort(-np.abs(eigenvalues))[:size])[::-1]
        eigenvalues, vectors = eigenvalues[largest], vectors[:, largest]
        free = _complement(np.column_stack([knots**0, knots]).T @ vectors)
        penalty = free.T @ (eigenvalues[:, None] * free)
        state |= {"knots": knots.tolist(), "weights": vectors @ free, "line": np.zeros((2, size - 2))}
        raw, parts = cls(state), list(chunks(len(x), size))
        # mgcv scales each column to a root mean square of one, and the penalty to the size of the matrix.
        norms = np.sqrt(sum((raw.at(x[part]) ** 2).sum(axis=0) for part in parts) / len(x))
        lengths = np.abs(standard) / np.sqrt(np.mean(standard**2)) + 1
        widest = max((np.abs(raw.at(x[part]) / norms).sum(axis=1) + lengths[part]).max() for part in parts)
        penalty = penalty / np.outer(norms, norms)
        roughness, axes = np.linalg.eigh(penalty * widest**2 / np.linalg.norm(penalty, 1))
        mixing = (axes / np.sqrt(np.maximum(roughness, LEAST_ROUGHNESS * roughness[-1]))) / norms[:, None]
        line = sum(np.vstack([standard[part] ** 0, standard[part]]) @ raw.at(x[part]) for part in parts)
        line = line / np.array([[len(x)], [len(x) - 1]])
        mixing *= np.where((raw.taylor[0][-1] - line[0] - knots[-1] * line[1]) @ mixing < 0, -1, 1)
        return state | {"weights": (vectors @ free @ mixing).tolist(), "line": (line @ mixing).tolist()}


def _complement(constraints: Floats) -> Floats:
    """An orthonormal basis of what the rows send to zero. Reflections from the last axis give mgcv's."""
    return np.linalg.qr(constraints[:, ::-1].T, mode="complete").Q[::-1, len(constraints) :]


class SplineTerm(Penalised):
    def __init__(self, smooth: Smooth, index: int) -> None:
        self.smooth, self.row_weights = smooth, smooth.context.weights
        self.sd = self.shared_sd = smooth.positive("sds", smooth.by.parts[index], self._default)
        super().__init__(smooth, index, "s", smooth.basis.taylor[0].shape[1], [self.sd])
        if self.width <= FEW_VALUES:
            smooth.context.parameters.never_widened.add(self.sd)

    def _default(self) -> str | None:
        rows = self.smooth.context.rows
        squares = [(self.matrix(rows.take(part)) ** 2).sum(axis=1) for part in chunks(len(rows), self.width)]
        height = float(np.sqrt(weighted.mean(np.concatenate(squares), self.row_weights)))
        return self.smooth.spread_prior((height or 1) / TAIL_ROOM)

    def sds(self, values: Values) -> Floats:
        return np.asarray(values[self.sd.name][:, None])

    def stan_sds(self, writer: Writer, size: str) -> str:
        return f"rep_vector({writer.of(self.sd)}, {size})"

    def review(self, model: ModelView, values: Values) -> list[str]:
        return [] if self.index else self.smooth.review(model, values)


class Smooth(SmoothCall):
    takes = ("x", "by", "k", "bs")
    shows_slopes = False

    def __init__(self, call: Call, predictor: Predictor, context: Context) -> None:
        super().__init__(call, predictor, context)
        if self.arguments.get("bs") not in (None, Text("tp")):
            raise self.arguments.wrong("bs", '"tp" (other bases are not supported)')
        self.distinct = len(np.unique(context.columns.finite(self.x)))
        first = self.settled("k", np.clip(self.distinct, 3, FIRST_SIZE))
        self.size = size = self.arguments.whole("k", first, 3, MAX_KNOTS)
        self.restate(k=size)
        self.basis = ThinPlate(context.columns.fitted_state.recall(f"{self.term} of size {size}", self._learn))
        self.by = By(self.arguments.get("by"), context)
        self.labels = [self.term + part for part in self.by.parts]
        if self.by.is_number:  # such a curve is not centred, as in mgcv
            self.labels.append(self.by.parts[0].removeprefix(":"))

    def _learn(self) -> dict[str, Any]:
        if (count := self.distinct) < self.size:
            remedy = f"Write s({show(self.x)}, k = {count})." if count > 2 else "Use it as it is, without s()."
            cause = f"{show(self.x)} has {count} distinct values, too few for k = {self.size}"
            raise InputError(cause, self.call.where, remedy)
        return ThinPlate.learn(self.context.columns.finite(self.x), self.size)

    def matrix(self, rows: Table) -> Floats:
        times = self.by.matrix(rows)
        lines = self.basis.standard(self.context.columns.on(rows).finite(self.x))[:, None] * times
        return np.hstack([lines, times]) if self.by.is_number else lines

    def basis_at(self, rows: Table) -> Floats:
        return self.basis.at(self.context.columns.on(rows).finite(self.x))

    def nodes(self, slopes: list[Slope]) -> list[Node]:
        self.curves = [SplineTerm(self, index) for index in range(len(self.by.parts))]
        return list(self.curves)

    def _working(self, model: ModelView, values: Values, fraction: float = 1) -> list[WorkingData]:
        x = self.context.columns.finite(self.x)
        return list(WorkingData.of(self.curves, x, model, values, fraction).values())

    def review(self, model: ModelView, values: Values) -> list[str]:
        """The penalty on curvature can flatten a fast and noisy wave, however large the basis is."""
        for data in () if "k" in self.arguments else self._working(model, values):
            if period := data.period_left(np.column_stack([data.x**0, data.x, self.basis.at(data.x)])):
                return [
                    f"The residuals have a wave of period {period:.3g} in {show(self.x)}, which {self.term} is too "
                    f"stiff to follow. Use gp({show(self.x)}), or add a sine and a cosine of that period."
                ]
        return []

    def revisions(self, model: ModelView, values: Values) -> dict[str, Any]:
        sizes = doublings(self.size, min(self.distinct, MAX_KNOTS))
        if "k" in self.arguments or len(sizes) == 1 or not (found := self._working(model, values)):
            return {}
        bins = found[0].x
        line = np.column_stack([np.ones(len(bins)), self.basis.standard(bins)])
        bases = {size: ThinPlate(ThinPlate.learn(bins, size)).at(bins) for size in sizes}

        def needed(curves: Iterable[WorkingData]) -> int:
            wanted = (simplest_adequate({size: data.evidence(line, bases[size]) for size in sizes}) for data in curves)
            return max(wanted, default=self.size)

        if (first := needed(found)) == self.size:
            return {}
        # One draw of another parameter, such as a sigma that varies, can feign a pattern.
        others = [needed(self._working(model, values, at)) for at in OTHER_DRAWS]
        size = sorted([first, *others])[1]
        return self.revised(k=size) if size > self.size else {}
