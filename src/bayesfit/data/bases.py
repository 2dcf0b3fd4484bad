"""Columns that stand for a curve in one predictor: poly(), bs() and ns(), as in R."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.evaluate import Columns
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.formula.arguments import Arguments
from bayesfit.formula.tree import Call, label, show
from bayesfit.frozen import Frozen

MAX_BASIS = 500  # columns of one term, which is held as a dense matrix


class Basis(Frozen, ABC):
    takes: tuple[str, ...]

    def __init__(self, call: Call, columns: Columns) -> None:
        self.call, self.columns = call, columns
        self.arguments = Arguments(call, self.takes)
        self.axis = self.arguments["x"]
        self.state = columns.fitted_state.recall(label(call), lambda: self.learn(columns.finite(self.axis)))
        self.size: int = self.at(np.zeros(1)).shape[1]

    @abstractmethod
    def learn(self, x: Floats) -> dict[str, Any]: ...

    @abstractmethod
    def at(self, x: Floats) -> Floats: ...

    def matrix(self, rows: Table) -> Floats:
        return self.at(self.columns.on(rows).finite(self.axis))

    def too_few_values(self) -> InputError:
        cause = f"{show(self.axis)} has too few distinct values for {show(self.call)}"
        return InputError(cause, self.call.where, "Ask for fewer columns.")


class Polynomial(Basis):
    """Orthonormal on the fitted rows, by the three-term recurrence (Kennedy and Gentle, 1980)."""

    takes = ("x", "degree", "raw")

    def learn(self, x: Floats) -> dict[str, Any]:
        degree = self.arguments.whole("degree", 1, 1, 25)
        if self.arguments.flag("raw"):
            return {"degree": degree}
        if len(np.unique(x)) <= degree:
            raise self.too_few_values()
        centres, norms = [], [float(np.sqrt(len(x)))]
        before, current = np.zeros(len(x)), np.full(len(x), 1 / norms[0])
        for _ in range(degree):
            centres.append(float(x @ current**2))
            following = (x - centres[-1]) * current - norms[-1] * before
            norms.append(float(np.linalg.norm(following)))
            before, current = current, following / norms[-1]
        return {"degree": degree, "centres": centres, "norms": norms}

    def at(self, x: Floats) -> Floats:
        if "norms" not in self.state:
            return x[:, None] ** np.arange(1.0, self.state["degree"] + 1)
        norms = self.state["norms"]
        powers = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
        for k, centre in enumerate(self.state["centres"]):
            powers.append(((x - centre) * powers[-1] - norms[k] * powers[-2]) / norms[k + 1])
        return np.column_stack(powers[2:])


class Spline(Basis):
    def place_knots(self, x: Floats, degree: int, other_columns: int) -> dict[str, Any]:
        """Inner knots as given, or at quantiles: as many as `df` leaves after the `other_columns`."""
        given = self.arguments
        ends = [float(x.min()), float(x.max())]
        if "Boundary.knots" in given:
            ends = sorted(given.numbers("Boundary.knots", self.columns))
            if len(set(ends)) != 2:
                raise given.wrong("Boundary.knots", "two different numbers")
        if "knots" in given:
            if "df" in given:
                raise InputError("df and knots both set the knots", self.call.where, "Give one of them.")
            inner = sorted(given.numbers("knots", self.columns))
            if not all(ends[0] < knot < ends[1] for knot in inner) or len(inner) > MAX_BASIS:
                raise given.wrong("knots", f"inner knots, strictly between {ends[0]:g} and {ends[1]:g}")
        else:
            count = given.whole("df", other_columns, other_columns, MAX_BASIS) - other_columns
            inside = x[(x >= ends[0]) & (x <= ends[1])]
            inner = np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1]).tolist() if len(inside) else ends
            if ends[0] == ends[1] or set(inner) & set(ends):
                raise self.too_few_values()
        return {"knots": [ends[0]] * (degree + 1) + inner + [ends[1]] * (degree + 1), "degree": degree}

    def pieces(self, x: Floats, derivative: int = 0) -> Floats:
        """The B-splines at x, by de Boor's recurrence, since importing scipy's takes as long as a whole fit."""
        knots, degree = np.array(self.state["knots"]), self.state["degree"]
        count, x = len(knots) - degree - 1, x[:, None]
        span = np.clip(np.searchsorted(knots, x, "right") - 1, degree, count - 1)
        active = np.ones(x.shape)
        for order in range(1, degree + 1):
            left, right = knots[span + np.arange(1 - order, 1)], knots[span + np.arange(1, order + 1)]
            falls, rises = (-order, order) if order > degree - derivative else (right - x, x - left)
            scaled = active / (right - left)
            active = np.pad(falls * scaled, ((0, 0), (0, 1))) + np.pad(rises * scaled, ((0, 0), (1, 0)))
        # Each column takes its place among the active pieces, or else a zero from beside them.
        places = np.clip(np.arange(not self.arguments.flag("intercept"), count) - span + degree + 1, 0, degree + 2)
        return np.take_along_axis(np.pad(active, ((0, 0), (1, 1))), places, axis=1)


class BSplines(Spline):
    """B-splines, whose outer polynomials go on beyond the ends."""

    takes = ("x", "df", "knots", "degree", "intercept", "Boundary.knots")

    def learn(self, x: Floats) -> dict[str, Any]:
        degree = self.arguments.whole("degree", 3, 1, 10)
        return self.place_knots(x, degree, degree + self.arguments.flag("intercept"))

    def at(self, x: Floats) -> Floats:
        return self.pieces(x)


class NaturalSplines(Spline):
    """Cubic splines with no curvature at the ends, which are straight beyond them."""

    takes = ("x", "df", "knots", "intercept", "Boundary.knots")

    def learn(self, x: Floats) -> dict[str, Any]:
        self.state = self.place_knots(x, 3, 1 + self.arguments.flag("intercept"))
        curvature = self.pieces(np.array(self.state["knots"])[[0, -1]], 2)
        return self.state | {"projection": np.linalg.qr(curvature.T, mode="complete").Q[:, 2:].tolist()}

    def at(self, x: Floats) -> Floats:
        nearest = np.clip(x, self.state["knots"][0], self.state["knots"][-1])
        straight = self.pieces(nearest) + (x - nearest)[:, None] * self.pieces(nearest, 1)
        return straight @ np.array(self.state["projection"])


BASES: dict[str, type[Basis]] = {"poly": Polynomial, "bs": BSplines, "ns": NaturalSplines}
