"""`me(x, se)`: a predictor measured with known error. Its true values are normal, and correlated with others'."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Ints, Numeric
from bayesfit.data import weighted
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.formula.tree import Call, Tree, label, names_in, show
from bayesfit.frozen import Frozen
from bayesfit.parameters.base import Latent, Values
from bayesfit.parameters.correlation import Correlation
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.table import ParameterTable
from bayesfit.parameters.unconstrained import Bijection, Bound, log_joint_normal, log_normal
from bayesfit.priors.prior import rounded
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Geometry, Writer
from bayesfit.streams import stream
from bayesfit.terms.context import Context
from bayesfit.terms.effects import Loadings, MeasuredNode, cholesky, log_determinant, solve
from bayesfit.terms.inputs import NodeInput
from bayesfit.terms.node import Node, Scope
from bayesfit.terms.predictor import Predictor
from bayesfit.terms.special import WiderDesign

MAX_NOISY = 10  # since each row has a covariance matrix of them


class TrueValues(Latent):
    """One predictor's true value on each fitted row, with the mean and sd of their distribution."""

    def __init__(self, x: Tree, se: Tree, block: NoisyBlock) -> None:
        name, parameters = label(x), block.context.parameters
        super().__init__(f"Xme_{name}", {"row": [str(row + 1) for row in range(len(block.context.rows))]})
        self.x, self.se, self.block, self.role = x, se, block, f"me{len(block.members) + 1}"
        measured, weights = self.read(block.context.rows)[0], block.context.weights
        centre, spread = float(weighted.mean(measured, weights)), float(weighted.sd(measured, weights)) or 1.0
        prior = f"student_t(3, {{}}, {rounded(2.5 * spread)})".format
        self.mean = Scalar(f"meanme_{name}", ["meanme"], prior(rounded(centre, spread)), stem="meanme#", rank=2)
        self.sd = Scalar(f"sdme_{name}", ["sdme"], prior(0), stem="sdme#", rank=2, low=0)
        parameters.add(self.mean, x.where).guess = centre
        parameters.add(self.sd, x.where).guess = spread

    def read(self, rows: Table) -> tuple[Floats, Floats]:
        columns = self.block.context.columns.on(rows)
        if (bad := (se := columns.finite(self.se)) <= 0).any():
            remedy = "A standard error is positive. For an exact value, give a tiny one."
            raise InputError(f"{show(self.se)} is not above 0 on {rows.place(bad)}", self.se.where, remedy)
        return columns.finite(self.x), se

    def draw(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        block = self.block
        noise = rng.standard_normal((2, count, *self.shape, len(block.members)))
        drawn = block.given_measured(values, block.context.rows, noise)[0]
        return {member.name: drawn[..., k] for k, member in enumerate(block.members)}

    def transforms(self, values: Values) -> list[Bijection]:
        return [self.block] if self is self.block.members[0] else []

    def measure(self, rng: np.random.Generator, values: Values) -> dict[Tree, Floats]:
        (means, factor), se = self.block.spread(values), self.block.read(self.block.context.rows)[1]
        measured = means + rng.standard_normal(se.shape) @ factor[0].T + se * rng.standard_normal(se.shape)
        return {member.x: measured[:, k] for k, member in enumerate(self.block.members)}


class NoisyBlock(Frozen):
    """Every noisy predictor of a model. Formulas that name the same one share its true values."""

    role = ""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.members: list[TrueValues] = []
        self.errors: list[MeasurementError] = []
        self.correlation: Correlation | None = None

    def index(self, x: Tree, se: Tree) -> int:
        for k, member in enumerate(self.members):
            if member.x == x and member.se != se:
                raise InputError(f"{show(x)} has two standard errors", se.where, f"Use {show(member.se)} in both.")
            if member.x == x:
                return k
        if len(self.members) == MAX_NOISY:
            raise InputError(f"the model has over {MAX_NOISY} noisy predictors", x.where, "Keep me() for the noisiest.")
        self.members.append(self.context.parameters.add(TrueValues(x, se, self), x.where))
        self.errors.append(MeasurementError(self, len(self.errors)))
        return len(self.members) - 1

    def finish(self, parameters: ParameterTable) -> None:
        if len(self.members) > 1:
            self.correlation = parameters.add(Correlation("corme", [label(m.x) for m in self.members], ["corme"]))

    def read(self, rows: Table) -> Floats:
        """The measurements and their standard errors, each (rows, members)."""
        return np.array([member.read(rows) for member in self.members]).transpose(1, 2, 0)

    def spread(self, values: Values) -> tuple[Floats, Floats]:
        """Each draw's means of the true values, and the Cholesky factor of their covariance."""
        means, sds = np.array([[values[m.mean.name], values[m.sd.name]] for m in self.members]).transpose(1, 2, 0)
        return means, sds[:, :, None] * (self.correlation.factor(values) if self.correlation else 1)

    def given_measured(self, values: Values, rows: Table, noise: Floats) -> tuple[Floats, Floats]:
        """True values (draws, rows, members) from two arrays of standard normals, by Matheron's rule.

        Also their covariance, with one more axis.
        """
        measured, se = self.read(rows)
        means, factor = self.spread(values)
        covariance = (factor @ factor.swapaxes(1, 2))[:, None]
        unseen = means[:, None] + noise[0] @ factor.swapaxes(1, 2)
        total = covariance + se[:, :, None] ** 2 * np.eye(len(self.members))
        gain = covariance @ np.linalg.inv(total) if self.correlation else covariance / total
        true = unseen + np.einsum("drjk,drk->drj", gain, measured - unseen - se * noise[1])
        return true, gain * se[:, None] ** 2

    def free(self, values: Values) -> Floats:
        """With `bound`, this makes it the `Bijection` of its true values, which have no bounds."""
        found = np.stack([values[member.name][:, :] for member in self.members], axis=2)
        return found.reshape(len(found), -1)

    def bound(self, free: Floats, values: Values) -> Bound:
        """The true values, and their log density together with the measurements'."""
        (measured, se), (means, factor) = self.read(self.context.rows), self.spread(values)
        true = free.reshape(len(free), *se.shape)
        results = {member.name: true[..., k] for k, member in enumerate(self.members)}
        return results, log_joint_normal(true - means[:, None], factor) + log_normal(true - measured, se)

    def at(self, scope: Scope, index: int) -> Floats:
        """One member's true values: the fitted ones, or for new rows draws given the measurements."""
        if scope.whole.rows is self.context.rows:
            return np.asarray(scope.values[self.members[index].name][:, scope.positions])
        if self not in scope.known:
            # Seeded by the row, so that chunks and contrasts see the same true values.
            shape, places = (2, scope.draws, len(self.members)), np.arange(len(scope.whole.rows))[scope.positions]
            noise = [stream(scope.seed, "true values", place).standard_normal(shape) for place in places.tolist()]
            scope.known[self] = self.given_measured(scope.values, scope.rows, np.stack(noise, axis=2))[0]
        return np.asarray(scope.known[self][..., index])

    def stan(self, writer: Writer) -> list[Code]:
        """Gives each member's errors: the true values less the measured ones."""
        size, errors, shocks = writer.row_count, list[Code](), list[str]()
        writer.geometry |= Geometry.MISLEADING_MODE
        factor = writer.of(self.correlation) if self.correlation else None
        for k, member in enumerate(self.members, 1):
            (measured, se), sd = member.read(writer.rows), writer.of(member.sd)
            # Their distribution given the true values of the members before.
            earlier = [f"{sd} * {factor}[{k}, {j}] * {shock}" for j, shock in enumerate(shocks, 1)]
            mean = Code(" + ".join([writer.of(member.mean), *earlier]))
            left = Code(f"{sd} * {factor}[{k}, {k}]" if earlier else sd)
            with writer.in_role(member.role):
                x, true = writer.column("x", measured, show(member.x)), writer.name("x_true")
                slots = {"se": writer.column("se", se, show(member.se)), "z": writer.standard("z", {size: len(se)})}
                about = f"True values of {show(member.x)}"
                writer.fragment("true_values", about, N=size, x=x, true=true, mean=mean, sd=left, **slots)
                errors.append(writer.local("error", Code(f"{true} - {x}", True)))
            writer.results[member.name] = (true, ())
            shocks.append(f"({true} - {mean.operand()}) / {left.operand()}")
        return errors


class NoisyEffects:
    """The true values as `MeasuredEffects`."""

    def __init__(self, block: NoisyBlock, rows: Table) -> None:
        self.block, self.measurements = block, [member.x for member in block.members]
        self.codes: Ints = np.arange(len(rows))
        self.width, self.arrays = len(block.members), list[Latent](block.members)

    def prior(self, scope: Scope) -> tuple[Numeric, Floats]:
        noise = np.zeros((2, *scope.shape, self.width))
        means, covariance = self.block.given_measured(scope.values, scope.rows, noise)
        return means, cholesky(covariance, 0)

    def drawn(self, scope: Scope) -> Floats:
        return np.stack([self.block.at(scope, index) for index in range(self.width)], axis=-1)

    def loadings(self, scope: Scope) -> Loadings:
        return {term: [(term.index, 1.0)] for term in self.block.errors}

    def log_measured(self, scope: Scope) -> Floats:
        (measured, se), (means, factor) = self.block.read(scope.rows), self.block.spread(scope.values)
        root = cholesky((factor @ factor.swapaxes(1, 2))[:, None] + se[:, :, None] ** 2 * np.eye(self.width), 0)
        gaps = solve(root, measured - means[:, None])
        return -0.5 * ((gaps**2).sum(axis=-1) + self.width * math.log(math.tau)) - log_determinant(root)


@dataclass(eq=False)
class MeasurementError(MeasuredNode):
    """One predictor's true value less the measured one."""

    block: NoisyBlock
    index: int

    def value(self, scope: Scope) -> Numeric:
        return self.block.at(scope, self.index) - self.block.members[self.index].read(scope.rows)[0]

    def altered_value(self, scope: Scope, moved: Collection[str]) -> Numeric:
        """To set the column is to set the true value, which leaves no error."""
        is_set = not names_in(self.block.members[self.index].x).keys().isdisjoint(moved)
        return np.zeros((1, 1)) if is_set else self.value(scope.without_slopes())

    def effects(self, rows: Table) -> NoisyEffects:
        return NoisyEffects(self.block, rows)

    def stan(self, writer: Writer) -> Code:
        return writer.of(self.block)[self.index]


class Noisy(NodeInput):
    takes, required = ("x", "sdx"), 2

    def __init__(self, call: Call, predictor: Predictor, context: Context) -> None:
        super().__init__(call, predictor, context)
        self.block: NoisyBlock = context.blocks.setdefault(NoisyBlock, NoisyBlock(context))
        self.index, self.labels = self.block.index(self.x, self.arguments["sdx"]), [self.term]

    def matrix(self, rows: Table) -> Floats:
        return self.block.members[self.index].read(rows)[0][:, None]

    def gap(self, others: WiderDesign) -> Node:
        return self.block.errors[self.index]
