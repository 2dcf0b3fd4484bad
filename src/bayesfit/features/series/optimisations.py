"""The forms of an autocorrelated likelihood: in closed form, through the Kalman filter, or from cross-products."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Ints
from bayesfit.compiler.likelihoods import RowByRow
from bayesfit.compiler.normal_sums import NormalSums, reduced_residuals, reduction_pays
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, optimisation, planning
from bayesfit.features.series.lags import Lag
from bayesfit.features.series.likelihood import Autocorrelated
from bayesfit.features.series.one_step import OneStepMean
from bayesfit.features.series.process import Process
from bayesfit.model.model import Model
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Element, Geometry, Writer, declaration
from bayesfit.terms.latent import sparse_terms
from bayesfit.terms.node import Node, reachable

# A step of the filter's loop costs about as much as this many rows in closed form.
LOOP_COST = 10
# Series without gaps are quicker taken one by one, if they are this long and no more than so many are alike.
FEW_SERIES, LONG_SERIES = 6, 40


class StanFilter:
    """The form of a process. Runs of rows with the same gaps share their variances, and go through it side by side."""

    def __init__(self, process: Process) -> None:
        self.process, walk = process, process.filtered
        patterns: dict[object, list[Ints]] = {}
        parts = np.split(np.arange(len(walk.rows)), np.flatnonzero(walk.begins)[1:])
        is_long = min(map(len, parts)) >= max(LONG_SERIES, 2 * process.size)
        is_long = is_long and len(parts) <= FEW_SERIES * len(set(map(len, parts)))
        self.is_unbroken = bool(process.ma) and process.is_constant and is_long and (walk.gaps == 1).all()
        shares = process.is_constant and not self.is_unbroken
        for stops in parts:
            patterns.setdefault(walk.gaps[stops[1:]].tobytes() if shares else stops[0], []).append(stops)
        runs = [np.column_stack(alike) for alike in patterns.values()]
        self.rows = walk.rows[np.concatenate([run.ravel() for run in runs])]
        lengths, counts = np.array([run.shape for run in runs]).T
        before = (np.cumsum(sizes) - sizes for sizes in (lengths, lengths * counts))
        self.shapes = np.column_stack([lengths, counts, *before])
        self.gaps = walk.gaps[np.concatenate([run[:, 0] for run in runs])].astype(np.int64)

    @declaration
    def size(self, writer: Writer) -> str:
        return writer.size("n_filtered", len(self.rows), "rows that go through the Kalman filter")

    def _declare_gaps(self, writer: Writer) -> str:
        """Declares a row for each gap: how many binary digits it has, and then those from the lowest."""
        counts = np.frexp(self.gaps)[1]
        digits = np.column_stack([counts, self.gaps[:, None] >> np.arange(counts.max()) & 1])
        sizes = map(writer.size, ("n_run_gaps", "n_gap_digits"), digits.shape)
        return writer.data("run_gaps", digits, *sizes, about="steps since the row before, in binary")

    def run(self, writer: Writer, residuals: str, index: str = "") -> tuple[str, str]:
        """Returns the means and spreads of the `residuals` of `rows`. Coefficients that vary need their `index`."""
        process, size = self.process, self.size(writer)

        def matrix(leading: list[Code], nodes: list[Node]) -> str:
            codes = [*leading, *map(writer.of, nodes)]
            codes += [Code("0.0")] * (max(process.size, 2) - len(codes))
            if process.is_constant:
                return f"[[{', '.join(map(str, codes))}]]"
            return "[" + ", ".join(f"{code.at(index, True).spread(size)}'" for code in codes) + "]'"

        # Every argument is named, since the embedded engine works an expression out again at each use.
        kind = f"matrix[{1 if process.is_constant else size}, {max(process.size, 2)}]"
        ar = writer.define("model", kind, "ar_rows", matrix([], process.ar))
        patterns = writer.size("n_patterns", len(self.shapes), "patterns of gaps")
        shapes = writer.data("run_shapes", self.shapes, patterns, "4", about="length, runs, gaps and rows before")
        if process.is_constant and not process.ma and (process.series.fitted.gaps == 1).all():
            function, arguments = "ar_start", [shapes]
        else:
            loading = writer.define("model", kind, "loading", matrix([Code("1.0")], process.ma))
            function = "arma_unbroken" if self.is_unbroken else "arma_filter"
            arguments = [loading, shapes, str(len(process.ma)) if self.is_unbroken else self._declare_gaps(writer)]
        for name in ("partials", "stationary_covariance", function):
            writer.include(name)
        value = f"{function}({', '.join([residuals, ar, *arguments])})"
        found = writer.define("model", f"vector[2 * {size}]", "filtered", value, "the means, then the variances")
        return f"head({found}, {size})", f"sqrt(tail({found}, {size}))"

    def stan(self, writer: Writer) -> tuple[Code, Code]:
        process, size = self.process, self.size(writer)
        index, mean = writer.indexes("filtered_rows", self.rows, size), writer.of(process.mean)
        own = writer.define("model", f"vector[{size}]", "mu_filtered", mean.at(index, True).spread(size))
        residuals = f"{writer.of(process.y)}[{index}] - {own}"
        residuals = writer.define("model", f"vector[{size}]", "residual_filtered", residuals)
        carried, spread = self.run(writer, residuals, index)
        places = np.zeros(len(writer.rows), dtype=np.int64)
        places[self.rows] = np.arange(len(self.rows))
        found = [f"{own} + {carried}", spread]
        if process.is_regular.any():
            places[process.is_regular] = len(self.rows) + np.flatnonzero(process.is_regular)
            lagged = OneStepMean(process.y, process.mean, process.series, process.ar)
            regular = writer.of(lagged), f"rep_vector(1, {writer.row_count})"
            found = [f"append_row({a}, {b})" for a, b in zip(found, regular, strict=True)]
        back = writer.indexes("filtered_place", places, writer.row_count)
        ahead = writer.local("mu_next", Code(found[0], True).at(back, True), "given the earlier rows")
        return ahead, writer.local("spread", Code(found[1], True).at(back, True), "the sd given them, over sigma")


def _has_spike(process: Process) -> bool:
    """Whether deviations can cancel every error of a series, so that the density peaks at the edge of the region."""
    one_row = process.series.rows.take(slice(1))
    width = sum(len(term.loading(one_row).positions) for term in sparse_terms(reachable(process.mean)))
    return bool(width and np.diff(process.series.firsts).max() <= width + max(len(process.ar), len(process.ma)))


class RowsWithSpike(RowByRow):
    def stan(self, writer: Writer) -> None:
        writer.geometry |= Geometry.MISLEADING_MODE
        super().stan(writer)


@dataclass(frozen=True, eq=False)
class LaggedSums:
    """The form that takes the regular rows through their cross-products, and the others through the filter."""

    sums: NormalSums
    filter: StanFilter

    def stan(self, writer: Writer) -> None:
        sums, process, chosen = self.sums, self.filter.process, self.filter.rows
        lags = [np.arange(len(writer.all_rows)), *process.earlier]
        roles = (f"lag{lag}_{writer.role}".rstrip("_") for lag in range(len(lags)))
        parts = {role: (sums, np.where(process.is_regular, at, -1)) for role, at in zip(roles, lags, strict=True)}
        reduced = reduced_residuals(writer, parts)
        weights = ["", *(f"{writer.of(node)} * " for node in process.ar)]
        innovations = " - ".join(weight + vector for weight, vector in zip(weights, reduced, strict=True))
        size, rows = self.filter.size(writer), writer.all_rows.take(chosen)
        value = writer.data("y_filtered", sums.less_offsets(writer.all_rows)[chosen], size)
        for term in sums.predictor.dense:
            vector, count = term.stan_vector(writer)
            value += f" - {writer.data('X_filtered', term.matrix(rows), size, count)} * {vector}"
        residuals = writer.define("model", f"vector[{size}]", "residual_filtered", value)
        carried, spread = self.filter.run(writer, residuals)
        is_irregular = writer.data("is_irregular", (~process.is_regular[chosen]).astype(float), size)
        slots = {"n": size, "innovations": innovations, "residual": residuals, "carried": carried, "spread": spread}
        writer.fragment("ar_sums", N=writer.row_count, sigma=writer.of(sums.sigma), is_irregular=is_irregular, **slots)


@planning(Stage.PARAMETERS)
def declare_lags_together(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    lags = (each for each in model.parameters.scalars.values() if isinstance(each, Lag) and each.lags.order > 1)
    return plan.with_forms({each: Element(each.lags, each.index) for each in lags})


@planning(Stage.LIKELIHOODS)
def predict_one_step(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    for each in (each for each in model.likelihoods if isinstance(each, Autocorrelated)):
        form = RowsWithSpike if _has_spike(each.process) else RowByRow
        plan = plan.with_forms({each: form(each.on_fitted_rows, plan.tuning.enabled)})
        if not each.process.has_closed_form:
            plan = plan.with_forms({each.process: StanFilter(each.process)})
    return plan


@optimisation(Stage.MARGINALS)
def sum_regular_rows(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    for each in (each for each in model.likelihoods if isinstance(each, Autocorrelated)):
        process, sums, count = each.process, NormalSums.of(each.plain), len(model.rows)
        has_regular_rows = process.is_constant and process.is_regular.any()
        if not (sums and has_regular_rows and reduction_pays([sums] * (len(process.ar) + 1), count)):
            continue
        form = LaggedSums(sums, StanFilter(process))
        if not process.has_closed_form or (each.series.step.is_whole and LOOP_COST * len(form.filter.gaps) <= count):
            plan = plan.with_forms({each: form})
    return plan
