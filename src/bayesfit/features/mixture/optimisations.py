"""The passes for mixtures: starts from clusters of rows, and one density for responses that share classes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, planning
from bayesfit.compiler.row_sum import RowSum
from bayesfit.data.table import Table
from bayesfit.families.categories import log_sum
from bayesfit.features.mixture.clusters import MAX_TRIES, in_order, k_means, sample_of
from bayesfit.features.mixture.likelihood import Classes, Mixture, SharedClasses, SharingResponse
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Name
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Guess, Writer
from bayesfit.terms.node import Node, Scope

STARTS_PER_CLASS = 4  # more classes have more false modes


class ClassDensity(Node):
    """The log density of all of a row's responses, were it in this class."""

    def __init__(self, parts: list[Likelihood], number: int) -> None:
        self.parts, self.role = parts, f"class{number + 1}"

    def value(self, scope: Scope) -> Numeric:
        return sum(part.full(scope, part.density) for part in self.parts)

    def stan(self, writer: Writer) -> Code:
        codes = []
        for number, part in enumerate(self.parts, 1):
            with writer.in_role(f"response{number}_{self.role}"):
                codes.append(RowSum(writer, part.inputs).by_row(part.density, is_operand=True))
        return writer.local("log_lik", Code(" + ".join(map(str, codes)), True))


@dataclass(frozen=True)
class SummedOverClasses:
    """The form of responses that share classes: their densities multiply within a class, and the classes add."""

    joint: SharedClasses

    def stan(self, writer: Writer) -> None:
        first = self.joint.margins[0]
        inputs, logs = dict(first.inputs), []
        for number, weight in enumerate(first.family.log_weights):
            key = f"density in class {number}"
            inputs[key] = ClassDensity([parts[number] for parts in self.joint.parts], number)
            logs.append(template("w + x", w=weight, x=Name(key)))
        RowSum(writer, inputs, first.weights).add(log_sum(logs))


@planning(Stage.LIKELIHOODS)
def sum_over_shared_classes(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    joints = (each.joint for each in model.likelihoods if isinstance(each, SharingResponse))
    return plan.with_forms({joint: SummedOverClasses(joint) for joint in joints})


@planning(Stage.STARTS)
def start_from_clusters(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    """A mixture's posterior has a false mode for each way to split one cluster and merge two."""
    alone = (each.inner if isinstance(each, SharingResponse) else each for each in model.likelihoods)
    shared = dict.fromkeys(each.shared for each in alone if isinstance(each, Mixture) and plan.tuning.with_likelihood)
    starts = (start for classes in shared if not classes.is_nonlinear for start in _starts(classes, model.rows))
    return replace(plan, other_starts=(*plan.other_starts, *starts))


def _starts(classes: Classes, rows: Table) -> list[Guess]:
    """One start for each distinct way in which k-means splits the rows among the classes."""
    units, count = {each: each.top.mean_units() for each in classes.responses}, len(classes.labels)
    if not (responses := [each for each in classes.responses if units[each].target is not None]):
        return []
    # A column for each response, on its link's scale.
    values = sample_of(np.array([units[each].target for each in responses]).T, responses[0].top.response.weights(rows))
    if len(np.unique(values, axis=0)) < count:
        return []
    leading = [responses.index(each) if each in responses else 0 for each in classes.leading]
    on_scale = {b for each in responses for b in each.classes if b.binding.mean_units().centre == units[each].centre}

    def guesses(number: int, cluster: Floats) -> Iterator[tuple[str, float]]:
        yield classes.weights[number], len(cluster) / len(values)
        for bound, column, whole in zip((each.classes[number] for each in responses), cluster.T, values.T, strict=True):
            if bound.intercept and bound in on_scale:
                yield bound.intercept.name, float(column.mean())
            if sigma := bound.binding.scalar("sigma"):
                yield sigma.name, float(column.std() or whole.std() / count)

    starts, rng = dict[object, Guess](), np.random.default_rng(0)
    for _ in range(min(STARTS_PER_CLASS * count, MAX_TRIES)):
        clusters, order = k_means(values, count, rng), rng.permutation(count)
        if all(map(len, clusters)):
            given = {number: clusters[k] for number, k in enumerate(order)}
            for members in classes.alike:
                given.update(zip(members, in_order([given[number] for number in members], leading), strict=True))
            start = tuple(guess for number in range(count) for guess in guesses(number, given[number]))
            starts[start] = dict(start)
    return list(starts.values())
