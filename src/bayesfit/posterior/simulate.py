"""One data set from a model, at chosen values or at a draw from its priors."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Frame
from bayesfit.data.table import Column, Table
from bayesfit.errors import InputError, listing
from bayesfit.formula.tree import Name, label, names_in
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.transformed import transform_of
from bayesfit.model.model import Model
from bayesfit.parameters.base import Values, element_names
from bayesfit.posterior.dependence import chain, downstream, upstream
from bayesfit.posterior.given_values import GivenValues, ValuesLike, read_given
from bayesfit.posterior.new_rows import as_frame, predictors
from bayesfit.posterior.predict import draws_of
from bayesfit.posterior.quantities import fitted_predictive_of
from bayesfit.streams import stream
from bayesfit.terms.latent import sparse_terms
from bayesfit.terms.node import Scope


@dataclass(frozen=True)
class Simulation:
    rows: Frame
    values: dict[str, float]  # all that the responses came from, by result name
    notes: list[str]


def array_names(model: Model) -> dict[str, list[str]]:
    return {latent.name: list(element_names(latent.name, latent.coordinates)) for latent in model.parameters.latents}


def given_for(model: Model, values: ValuesLike | None) -> GivenValues:
    names = list(itertools.chain(model.parameters.names, *array_names(model).values()))
    arrays = {latent.name: latent.coordinates for latent in model.parameters.latents}
    return GivenValues({}, {}) if values is None else read_given(values, names, arrays)


def _idle(model: Model, given: GivenValues) -> set[str]:
    """The spreads and correlations of deviations that are all given, which then change nothing."""
    names, idle = array_names(model), set[str]()
    for latent in {term.latent for term in sparse_terms(model.nodes)}:
        if all(name in given.values for array in latent.arrays for name in names[array.name]):
            idle.update(name for parameter in latent.hyperparameters for name in parameter.names)
    return idle - given.values.keys()


def check_given(model: Model, given: GivenValues) -> list[str]:
    """Checks that the values are possible and that the rest have priors. Returns the names of that rest."""
    for parameter in model.parameters.parameters:
        if named := [name for name in parameter.names if name in given.values]:
            where = given.places[named[0]]
            if len(named) < len(parameter.names):
                raise InputError(f"{listing(parameter.names)} go together", where, "Give them all, or none.")
            if fault := parameter.fault({name: np.array([given.values[name]]) for name in named}):
                raise InputError(fault, where, "Give values that the model can take.")
    table, settled = model.parameters, _idle(model, given).union(given.values)
    try:
        table.require(lacking := [each for each in table.lacking if not settled.issuperset(each.names)])
    except InputError as error:
        names = listing((name for each in lacking for name in each.names), 40)
        raise InputError(error.cause, remedy=f"{error.remedy}. Or under --values, give: {names}") from error
    settled.update(name for name, scalar in table.scalars.items() if scalar.is_fixed)
    return [name for name in table.names if name not in settled]


def with_given_latents(model: Model, values: dict[str, Floats], given: GivenValues) -> Values:
    for array, names in array_names(model).items():
        chosen = [given.values.get(name, drawn) for name, drawn in zip(names, values[array].ravel(), strict=True)]
        values[array] = np.reshape(chosen, values[array].shape)
    return values


def _responses(model: Model, likelihood: Likelihood, scope: Scope) -> dict[str, Column]:
    response, drawn = likelihood.response, draws_of(model, scope, fitted_predictive_of(model, likelihood))[0]
    if (bad := ~np.isfinite(drawn).reshape(len(drawn), -1).all(axis=1)).any():
        cause = f"these values give no finite {likelihood.name} on {scope.rows.place(bad)}"
        raise InputError(cause, remedy="Give other values or tighter priors.")
    if response.parts:
        return {label(part): Column(counts) for part, counts in zip(response.parts, drawn.T, strict=True)}
    return {
        likelihood.name: Column(None, drawn.astype(int), tuple(response.levels)) if response.levels else Column(drawn)
    }


def _consequences(model: Model, columns: dict[str, Column]) -> dict[str, Column]:
    """What other formulas read of these responses: m where log(m) is simulated, and the columns derived from them."""
    read, found = upstream(model.steps, predictors(model)), dict[str, Column]()
    for likelihood in model.likelihoods:
        if (transform := transform_of(likelihood.response)) and transform.name in read:
            found[transform.name] = Column(transform.undo(columns[likelihood.name].numbers))
    changed = (name for name in downstream(model.steps, [*columns, *found]) if name in read)
    steps = model.steps.replaced(derived={name: model.steps.derived[name] for name in changed})
    derived = steps.derive(model.rows.with_columns(columns | found))
    return found | {name: derived.column(name) for name in steps.derived}


def responses_at(model: Model, values: Values, seed: int, written: Model | None = None) -> dict[str, Column]:
    """Simulates responses on the model's rows from one draw, with the predictors that follow from them.

    `written` is the model as the spec has it, if this one was restated without its data steps.
    """
    rows, written = model.rows, written or model
    # A response may be another's predictor. Each pass, on the same random numbers, settles one more link.
    is_chained = len(model.likelihoods) > 1 and bool(chain(written, upstream(written.steps, predictors(written))))
    for _ in range(len(model.likelihoods) if is_chained else 1):
        scope = Scope(values, rows, 1, seed)
        columns = {name: new for each in model.likelihoods for name, new in _responses(model, each, scope).items()}
        columns |= _consequences(written, columns) if is_chained else {}
        rows = rows.with_columns(columns)
    return columns


def _replaced(model: Model, columns: dict[str, Column]) -> tuple[Table, list[str]]:
    """The source's rows, with nothing left in them of the responses that they had."""
    table, notes = model.source_rows, []
    for response in (likelihood.response for likelihood in model.likelihoods):
        for tree in response.parts or [response.tree]:
            if not isinstance(tree, Name) or tree.name in model.steps.derived:
                table = table.without(
                    set(model.steps.sources(names_in(tree))) - {*model.steps.sources(predictors(model))}
                )
                notes.append(f"{label(tree)} is simulated on the scale that the formula sees, not the file's.")
        if call := response.additions.calls.get("cens"):
            notes.append(f"Simulated values of {response.name} are not censored.")
            if isinstance(mark := call["x"], Name) and mark.name in table:
                table = table.with_columns({mark.name: Column(np.zeros(len(table)))})
    derived = model.steps.derived.keys() - {likelihood.name for likelihood in model.likelihoods}
    return table.with_columns({name: column for name, column in columns.items() if name not in derived}), notes


def simulate_once(model: Model, given: GivenValues, seed: int) -> Simulation:
    """What is not given is drawn: deviations from their spread, and the rest from their priors."""
    table, idle = model.parameters, _idle(model, given)
    unsettled = check_given(model, given)
    values = with_given_latents(model, table.draw(stream(seed, "values"), 1, given.values), given)
    shown, notes = _replaced(model, responses_at(model, values, seed))
    used = {name: float(values[name][0]) for name in table.names if name not in idle}
    if drawn := [f"{name} = {used[name]:.4g}" for name in unsettled]:
        notes.append(f"Drawn from the priors: {listing(drawn, 20)}.")
    for array, names in array_names(model).items():
        used.update(zip(names, values[array].ravel().tolist(), strict=True))
    return Simulation(as_frame(shown), used, notes)
