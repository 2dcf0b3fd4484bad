"""Basis functions whose weights are normal about zero, with sds that follow from other parameters."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.design import chunks
from bayesfit.parameters.base import Latent, Values
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.typical import typical_values
from bayesfit.stancode.writer import Geometry, Writer, declaration
from bayesfit.terms.context import Context
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Scope
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.term import DenseTerm

CHOLESKY_LIMIT = 80  # weights; beyond it, factoring their precision at every step costs more than it gives
LOOSE = 3  # an sd of the weights, in their median standard errors, at which most of them follow the rows


class Weights(Latent):
    def __init__(self, name: str, term: Penalised) -> None:
        super().__init__(name, {f"{name}_basis": [str(k) for k in range(1, term.width + 1)]})
        self.term = term

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        return {self.name: self.term.sds(values) * rng.standard_normal((count, self.term.width))}


class Penalised(DenseTerm):
    one_sd: Scalar | None = None  # for all the weights, which spares a Cholesky factor at every step

    def __init__(self, name: str, width: int, predictor: Predictor, context: Context) -> None:
        self.about, self.width, self.predictor = name, width, predictor
        self.parameters = context.parameters
        self.weights = context.parameters.add(Weights(name, self))

    @abstractmethod
    def sds(self, values: Values) -> Floats:
        """Broadcasts to (draws, width)."""

    @abstractmethod
    def stan_sds(self, writer: Writer, size: str) -> str:
        """The same, as a vector."""

    def coefficients(self, values: Values) -> Floats:
        return np.asarray(values[self.weights.name][:, :])

    @declaration
    def stan_vector(self, writer: Writer) -> tuple[str, str]:
        program = writer.program
        size, name = program.size("K_basis", self.width), program.name("weights")
        slots = {"K": size, "sds": self.stan_sds(writer, size), "weights": name}
        writer.geometry |= Geometry.HIERARCHY
        slots["z"] = program.standard("weights_raw", {size: self.width})
        if writer.tuning.latents == "non-centred":
            program.fragment("basis_noncentred", self.about, **slots)
        else:
            self._declare_guided(writer, slots)
        program.results[self.weights.name] = (name, ())
        return name, size

    def _equations(self, writer: Writer, given: list[DenseTerm]) -> Floats:
        """Normal equations [X'WX | X'Wy] for these terms, with the others where the last pass left them."""
        predictor, rows, point = self.predictor, writer.all_rows, writer.pilot.point
        scope = Scope(point or {}, rows, 1)
        curvature = writer.pilot.curvature(predictor)
        rest = [term for term in predictor.terms if term not in given and (point or term.is_data)]
        working = curvature.weight * (curvature.at - np.ravel(sum(map(scope.of, rest)))) + curvature.score

        def of(part: slice) -> Floats:
            matrix = np.hstack([term.matrix(rows.take(part)) for term in given])
            return matrix.T @ np.column_stack([matrix * curvature.weight[part, None], working[part]])

        return np.asarray(sum(map(of, chunks(len(rows), sum(term.width for term in given)))))

    def _declare_guided(self, writer: Writer, slots: dict[str, str]) -> None:
        """Given the earlier terms. Free coefficients then give way to the weights: a shear, with no Jacobian."""
        program, size = writer.program, slots["K"]
        *earlier, _ = given = self.predictor.dense[: self.predictor.dense.index(self) + 1]
        equations, linear = self._equations(writer, given), given[0]
        free = _movable(linear) if isinstance(linear, Linear) else {}
        places = list(free)
        for place, scalar in free.items():
            centre, width = scalar.typical()
            equations[place, [place, -1]] += np.array([1, centre]) / width**2
        units = np.sqrt(equations[places, places])[:, None]
        solved = (
            np.linalg.pinv(equations[np.ix_(places, places)] / units / units.T) @ (equations[places] / units) / units
        )
        own = equations[-self.width :]
        *crosses, gram, pull = np.split(own - own[:, places] @ solved, np.cumsum([t.width for t in given]), axis=1)
        # Rounding must not leave it with a negative eigenvalue, which a large sd would blow up.
        gram = (gram + gram.T) / 2 + 1e-10 * np.trace(own[:, -self.width - 1 : -1]) * np.eye(self.width)
        if self.one_sd:
            information, axes = np.linalg.eigh(gram)
            if (middle := np.median(information)) > 0:
                # Fast wiggles have a mode of their own, which no climb from a nearly straight line would reach.
                program.other_starts.append({self.one_sd.name: LOOSE / np.sqrt(middle)})
            pull, crosses = axes.T @ pull, [axes.T @ cross for cross in crosses]
            slots["information"] = program.data("information", information, size)
            slots["axes"] = program.data("axes", axes, size, size)
            fragment = "basis_guided_alike"
        elif self.width > CHOLESKY_LIMIT:
            sds = self.sds(writer.pilot.point or typical_values(self.parameters))[0]
            precision = np.eye(self.width) + sds * gram * sds[:, None]
            scales = np.sqrt(np.diag(precision))
            root = np.linalg.inv(np.linalg.cholesky(precision / scales / scales[:, None])).T
            slots["information"] = program.data("information", np.diag(gram), size)
            slots["root"], fragment = program.data("weights_root", root, size, size), "basis_guided_large"
        else:
            slots["A"], fragment = program.data("ZZ", gram, size, size), "basis_guided"
        pulls = [program.data("Zy", pull[:, 0], size)]
        for term, cross in zip(earlier, crosses, strict=True):
            vector, count = term.stan_vector(writer)
            pulls.append(f"{program.data('ZX', cross, size, count)} * {vector}")
        slots |= {"pull": " - ".join(pulls), "log_prior": program.name("weights_log_prior")}
        program.fragment(fragment, self.about, **slots)
        if free:
            (vector, count), shear = linear.stan_vector(writer), np.zeros((linear.width, self.width))
            shear[places] = solved[:, -self.width - 1 : -1]
            moved = f"{program.data('b_shear', shear, count, size)} * {slots['weights']}"
            program.add("transformed parameters", f"{vector} -= {moved};", "they give way to the weights")
        writer.used("basis weights centred by their information")


def _movable(linear: Linear) -> dict[int, Scalar]:
    """The coefficients that have no bounds, and that no other quantity is computed from."""
    return {i: s for i, s in enumerate(linear.scalars) if not s.joint and s.is_free}
