"""The forms of a likelihood whose rows are independent."""

from __future__ import annotations

from dataclasses import dataclass

from bayesfit.compiler.normal_sums import NormalSums
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, optimisation, planning
from bayesfit.compiler.row_sum import RowSum
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.stancode.writer import Writer


@dataclass(frozen=True)
class RowByRow:
    likelihood: Likelihood
    fuses: bool  # whether Stan's densities that take the design matrix may be used

    def stan(self, writer: Writer) -> None:
        RowSum(writer, self.likelihood.inputs, self.likelihood.weights, self.fuses).add(self.likelihood.density)


@planning(Stage.LIKELIHOODS)
def add_up_rows(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    """A likelihood whose rows or responses depend on each other gets its form from its feature."""
    plain = (each for each in model.likelihoods if each.is_independent)
    return plan.with_forms({each: RowByRow(each, plan.tuning.enabled) for each in plain})


@optimisation(Stage.MARGINALS)
def use_sufficient_statistics(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    return plan.with_forms({each: sums for each in model.likelihoods if (sums := NormalSums.of(each))})
