"""A model as Stan code and data, with all else that inference needs of it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.exact_fit import is_noiseless
from bayesfit.compiler.not_finite import explain_not_finite
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Tuning, plan_for
from bayesfit.errors import InputError
from bayesfit.model.model import Model
from bayesfit.parameters.base import Values
from bayesfit.parameters.correlation import Correlation
from bayesfit.stancode.program import Program
from bayesfit.stancode.writer import Guess, Writer


def _written(model: Model, plan: Plan) -> Writer:
    spec, tuning = model.document.spec, plan.tuning
    families = ", ".join(f"{each.family.name} ({each.link.name} link)" for each in model.likelihoods)
    title = "\n".join([*spec.formula, *spec.segments, f"Family: {families}"])
    writer = Writer(title, model.rows, model.rows, plan.forms, plan.guesses)
    writer.threads, writer.other_starts = tuning.threads, list(plan.other_starts)
    if plan.merged:
        writer.rows, writer.counts = model.rows.take(plan.merged[0]), plan.merged[1].astype(float)
        writer.used("identical rows merged")
    if not (tuning.enabled and tuning.with_likelihood):
        # In one order, so that the plain program has the same parameters with and without its likelihood.
        for node in (node for each in model.likelihoods for node in each.nodes if not node.is_data):
            writer.of(node)
    for number, likelihood in enumerate(model.likelihoods if tuning.with_likelihood else (), 1):
        with writer.in_role(f"response{number}" if model.likelihoods[1:] else ""):
            writer.of(likelihood)
    for parameter in model.parameters.parameters:
        writer.of(parameter)
    return writer


class CompiledModel:
    """Inference reads this and never the model's graph."""

    def __init__(self, model: Model, plan: Plan) -> None:
        writer = _written(model, plan)
        self._model, self._writer, self.plan, self.tuning = model, writer, plan, plan.tuning
        self.document, self.parameters, self.row_count = model.document, model.parameters, len(model.rows)
        self.is_regular, self.named = model.is_regular, list(model.named)
        self.log_likelihood = model.log_likelihood  # in numpy, from results
        self.code, self.data = writer.render(), writer.values
        self.variables, self.latent, self.whitenings = writer.results, writer.latent, writer.whitenings
        self.geometry, self.is_threaded, self.other_starts = writer.geometry, writer.is_threaded, writer.other_starts
        self.optimisations, self.variances = list(writer.optimisations), writer.variances
        self.has_recoveries = bool(writer.recoveries)  # whether some results are drawn after the others
        # Whether Stan goes through every row, as `log_likelihood` does.
        self.reads_every_row = any(np.shape(value)[:1] == (self.row_count,) for value in self.data.values())

    def recompiled(
        self, tuning: Tuning, point: Values | None = None, bases: Mapping[Hashable, Floats] | None = None
    ) -> CompiledModel:
        """The same model under another plan, which may be written around a pilot's point and bases."""
        return compile_model(self._model, tuning, Pilot(self._model, point, bases))

    def start(self, known: Guess) -> dict[str, Any]:
        """Stan's parameters at these results, and at the plan's guesses for the others."""
        known = {**self.plan.guesses, **known}
        return {name: value for starter in self._writer.starters for name, value in starter(known).items()}

    def results(self, variables: Mapping[str, Floats], rng: np.random.Generator | None) -> dict[str, Any]:
        """Every result, from Stan's variables with the draws along their first axis."""
        values = {name: variables[variable][:, *index] for name, (variable, index) in self.variables.items()}
        values = self.parameters.uncentred(values)
        for recover in self._writer.recoveries:
            values.update(recover(values, rng))
        return values

    def jacobian(self) -> Program:
        """The parameters with no statements, whose density is what Stan adds for its change of variables."""
        bare = self._writer.parameters_alone()
        for parameter in self.parameters.parameters:
            if isinstance(parameter, Correlation):  # It is flat on the matrix, so this is the Jacobian of its factor.
                bare.add("model", f"{self._writer.of(parameter)} ~ lkj_corr_cholesky(1);")
        return bare

    def why_not_finite(self, known: Guess) -> InputError:
        return explain_not_finite(self._model, {**self.plan.guesses, **known})

    def is_noiseless(self, point: Values, size: int) -> bool:
        """Whether a sigma has vanished at this point. Refuses rows that `size` parameters should not fit exactly."""
        return is_noiseless(self._model, point, size)


def compile_model(model: Model, tuning: Tuning, pilot: Pilot | None = None) -> CompiledModel:
    return CompiledModel(model, plan_for(model, tuning, pilot))
