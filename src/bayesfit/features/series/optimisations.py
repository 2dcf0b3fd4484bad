"""The forms of an autocorrelated likelihood: row by row, or mostly from cross-products."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesfit.compiler.likelihoods import RowByRow
from bayesfit.compiler.normal_sums import NormalSums, reduced_residuals, reduction_pays
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, optimisation, planning
from bayesfit.features.series.lags import Lag
from bayesfit.features.series.likelihood import Autocorrelated
from bayesfit.features.series.process import Process
from bayesfit.features.series.stan_filter import StanFilter
from bayesfit.model.model import Model
from bayesfit.stancode.writer import Element, Geometry, Writer
from bayesfit.terms.latent import sparse_terms
from bayesfit.terms.node import reachable

# A step of the filter's loop costs about as much as this many rows in closed form.
LOOP_COST = 10


def _has_spike(process: Process) -> bool:
    """Whether deviations can cancel every error of a series, so that the density peaks at the edge of the region."""
    one_row = process.series.rows.take(slice(1))
    width = sum(len(term.loading(one_row).positions) for term in sparse_terms(reachable(process.mean)))
    return bool(width and np.diff(process.series.firsts).max() <= width + max(len(process.ar), len(process.ma)))


@dataclass(frozen=True)
class OneStepRows:
    """The form that gives each row its density given the earlier ones."""

    rows: RowByRow
    has_spike: bool

    def stan(self, writer: Writer) -> None:
        if self.has_spike:
            writer.geometry |= Geometry.MISLEADING_MODE
        writer.of(self.rows)


@dataclass(frozen=True, eq=False)
class LaggedSums:
    """The form that takes the regular rows through their cross-products, and the others through the filter."""

    sums: NormalSums
    filter: StanFilter

    def stan(self, writer: Writer) -> None:
        sums, process, chosen = self.sums, self.filter.process, self.filter.rows
        lags = [np.arange(len(writer.all_rows)), *process.earlier]
        parts = {f"lag{lag}": (sums, np.where(process.is_regular, at, -1)) for lag, at in enumerate(lags)}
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


def _autocorrelated(model: Model) -> list[Autocorrelated]:
    return [each for each in model.likelihoods if isinstance(each, Autocorrelated)]


@planning(Stage.PARAMETERS)
def declare_lags_together(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    lags = (each for each in model.parameters.scalars.values() if isinstance(each, Lag) and each.lags.order > 1)
    return plan.with_forms({each: Element(each.lags, each.index) for each in lags})


@planning(Stage.LIKELIHOODS)
def predict_one_step(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    for each in _autocorrelated(model):
        rows = RowByRow(each.on_fitted_rows, plan.tuning.enabled)
        plan = plan.with_forms({each: OneStepRows(rows, _has_spike(each.process))})
        if not each.process.has_closed_form:
            plan = plan.with_forms({each.process: StanFilter(each.process)})
    return plan


@optimisation(Stage.MARGINALS)
def sum_regular_rows(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    for each in _autocorrelated(model):
        process, sums, count = each.process, NormalSums.of(each.plain), len(model.rows)
        if not (sums and process.is_constant and process.is_regular.any()):
            continue
        if not reduction_pays([sums] * (len(process.ar) + 1), count):
            continue
        form = LaggedSums(sums, StanFilter(process))
        if not process.has_closed_form or (each.series.step.is_whole and LOOP_COST * len(form.filter.gaps) <= count):
            plan = plan.with_forms({each: form})
    return plan
