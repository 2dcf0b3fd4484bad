"""A probability that its prior keeps far below one is sampled as a logarithm, and not as log odds.

A product of powers of such parameters is then a straight ridge. The prior itself rejects any step past one, so
nothing is approximated.
"""

from __future__ import annotations

from dataclasses import dataclass

from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, optimisation
from bayesfit.formula.evaluate import Evaluator
from bayesfit.model.model import Model
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.stan import declare_bounded
from bayesfit.stancode.writer import Writer

FAR = 8  # widths of the prior, between its centre and one


def is_far_below_one(scalar: Scalar) -> bool:
    if scalar.is_fixed or scalar.circle or scalar.referents:
        return False
    prior, distribution = scalar.prior, scalar.prior.distribution
    if distribution.high != "1" or len(scalar.limits(1)) > 1:
        return False
    return bool(Evaluator()(prior.derived(f"({distribution.centre}) + {FAR} * ({distribution.width})")) < 1)


@dataclass(frozen=True)
class OnLogScale:
    scalar: Scalar

    def stan(self, writer: Writer) -> str:
        return declare_bounded(writer, [self.scalar], self.scalar.name, open_above=True)


@optimisation(Stage.STARTS)  # early, so that a pass which declares several at once can override it
def sample_small_probabilities_as_logs(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    small = filter(is_far_below_one, model.parameters.scalars.values())
    return plan.with_forms({scalar: OnLogScale(scalar) for scalar in small})
