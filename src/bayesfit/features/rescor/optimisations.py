"""The forms of correlated residuals: from every row, or from the rows' cross-products."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.compiler.normal_sums import NormalSums, reduced_residuals, reduction_pays
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, optimisation, planning
from bayesfit.compiler.row_sum import RowSum
from bayesfit.features.rescor.likelihood import Correlated, JointNormal, standardised
from bayesfit.formula.simplify import simplify
from bayesfit.formula.tree import Call, names_in
from bayesfit.model.model import Model
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.expression import rowwise_code


def _add_density(writer: Writer, joint: JointNormal, columns: Sequence[Code], count: str) -> None:
    """Adds the density of `count` rows of standardised residuals, which have the cross-products of the columns."""
    stacked = ", ".join(f"{column.operand()}'" for column in columns)
    writer.fragment("rescor", L=writer.of(joint.correlation), residuals=f"[{stacked}]", count=count)


@dataclass(frozen=True)
class CorrelatedRows:
    """The form that standardises every row. The log of each scale is the Jacobian of that."""

    joint: JointNormal

    def stan(self, writer: Writer) -> None:
        columns = []
        for number, margin in enumerate(self.joint.margins, 1):
            with writer.in_role(f"response{number}"):
                tree = standardised(margin)
                codes = {name: writer.of(margin.inputs[name]) for name in names_in(tree)}
                RowSum(writer, margin.inputs, margin.weights).add(simplify(Call("log", (margin.scale,))), sign="-")
                columns.append(rowwise_code(tree, codes, writer, "standardised", margin.name))
        count, copies = writer.row_count, writer.counts
        if weights := self.joint.margins[0].response.data.get("weights"):
            copies = weights.read(writer.rows) * (np.ones(len(writer.rows)) if copies is None else copies)
        if copies is not None:
            count, root = writer.data("n_joint", copies.sum()), writer.column("root_weight", np.sqrt(copies))
            columns = [Code.of("{} .* {}", root, column) for column in columns]
        _add_density(writer, self.joint, columns, count)


@dataclass(frozen=True)
class CorrelatedSums:
    joint: JointNormal
    sums: tuple[NormalSums, ...]

    def stan(self, writer: Writer) -> None:
        rows = np.arange(len(writer.all_rows))
        residuals = reduced_residuals(writer, {f"response{k}": (each, rows) for k, each in enumerate(self.sums, 1)})
        count, sigmas = writer.size("n_joint", len(writer.all_rows), "rows"), [writer.of(s.sigma) for s in self.sums]
        writer.add("model", f"target += -{count} * ({' + '.join(f'log({sigma})' for sigma in sigmas)});")
        _add_density(writer, self.joint, [Code(f"{a} / {b}") for a, b in zip(residuals, sigmas, strict=True)], count)


def _joints(model: Model) -> set[JointNormal]:
    return {each.joint for each in model.likelihoods if isinstance(each, Correlated)}


@planning(Stage.LIKELIHOODS)
def standardise_rows(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    return plan.with_forms({joint: CorrelatedRows(joint) for joint in _joints(model)})


@optimisation(Stage.MARGINALS)
def sum_correlated_rows(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    for joint in _joints(model):
        sums = tuple(filter(None, map(NormalSums.of, joint.margins)))
        if len(sums) == len(joint.margins) and reduction_pays(sums, len(model.rows)):
            plan = plan.with_forms({joint: CorrelatedSums(joint, sums)})
    return plan
