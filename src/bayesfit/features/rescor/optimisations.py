"""The forms of correlated residuals: from every row, or from the rows' cross-products."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesfit.compiler.normal_sums import NormalSums, reduced_residuals, reduction_pays
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, planning
from bayesfit.compiler.row_sum import RowSum
from bayesfit.features.rescor.likelihood import Correlated, JointNormal, standardised
from bayesfit.formula.simplify import simplify
from bayesfit.formula.tree import Call, names_in
from bayesfit.model.model import Model
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer
from bayesfit.terms.expression import rowwise_code


@dataclass(frozen=True)
class StandardisedResiduals:
    """The form of a joint normal. With `sums`, one for each response, it needs only the rows' cross-products."""

    joint: JointNormal
    sums: tuple[NormalSums, ...]

    def _from_rows(self, writer: Writer) -> tuple[list[Code], str]:
        columns = []
        for number, margin in enumerate(self.joint.margins, 1):
            with writer.in_role(f"response{number}"):
                tree = standardised(margin)
                codes = {name: writer.of(margin.inputs[name]) for name in names_in(tree)}
                RowSum(writer, margin.inputs, margin.weights).add(simplify(Call("log", (margin.scale,))), sign="-")
                columns.append(rowwise_code(tree, codes, writer, "standardised", margin.name))
        copies = writer.counts
        if weights := self.joint.margins[0].response.data.get("weights"):
            copies = weights.read(writer.rows) * (np.ones(len(writer.rows)) if copies is None else copies)
        if copies is None:
            return columns, writer.row_count
        root = writer.column("root_weight", np.sqrt(copies))
        return [Code.of("{} .* {}", root, column) for column in columns], writer.data("n_joint", copies.sum())

    def _from_sums(self, writer: Writer) -> tuple[list[Code], str]:
        rows = np.arange(len(writer.all_rows))
        residuals = reduced_residuals(writer, {f"response{k}": (each, rows) for k, each in enumerate(self.sums, 1)})
        count, sigmas = writer.size("n_joint", len(rows), "rows"), [writer.of(each.sigma) for each in self.sums]
        writer.add("model", f"target += -{count} * ({' + '.join(f'log({sigma})' for sigma in sigmas)});")
        return [Code(f"{a} / {b}") for a, b in zip(residuals, sigmas, strict=True)], count

    def stan(self, writer: Writer) -> None:
        """Either way adds the Jacobian of the scales, and gives a vector for each response and the count of rows."""
        columns, count = self._from_sums(writer) if self.sums else self._from_rows(writer)
        stacked = ", ".join(f"{column.operand()}'" for column in columns)
        writer.fragment("rescor", L=writer.of(self.joint.correlation), residuals=f"[{stacked}]", count=count)


@planning(Stage.LIKELIHOODS)
def standardise_residuals(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    for joint in {each.joint for each in model.likelihoods if isinstance(each, Correlated)}:
        sums = tuple(filter(None, map(NormalSums.of, joint.margins)))
        can_sum = plan.tuning.enabled and len(sums) == len(joint.margins) and reduction_pays(sums, len(model.rows))
        plan = plan.with_forms({joint: StandardisedResiduals(joint, sums if can_sum else ())})
    return plan
