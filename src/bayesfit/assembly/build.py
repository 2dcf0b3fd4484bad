"""From a spec and a table to a model."""

from __future__ import annotations

from collections.abc import Callable

from bayesfit.assembly.formulas import Formulas
from bayesfit.assembly.misreadings import refuse_misreadings
from bayesfit.assembly.restated import restated_formulas
from bayesfit.data.evaluate import Columns
from bayesfit.data.fitted_state import FittedState
from bayesfit.data.spelling import possible_columns, respelled
from bayesfit.data.steps import Steps, check_factors, scales_in
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Mistakes, located
from bayesfit.features.series.arma import places_in_series
from bayesfit.formula.functions import CONSTANTS
from bayesfit.formula.tree import Lagged, Name, names_in
from bayesfit.model.model import Model
from bayesfit.model.outline import Outline
from bayesfit.parameters.table import ParameterTable
from bayesfit.priors.prior import Prior, parse_prior
from bayesfit.spec.document import Document
from bayesfit.spec.limits import check_sampler_size
from bayesfit.terms.context import Context
from bayesfit.terms.node import Scope


def _outline(document: Document, mistakes: Mistakes) -> Outline:
    if document.spec.segments:
        from bayesfit.features.changepoints.outline import Segments

        return Segments(document, mistakes)
    if document.spec.ode:
        from bayesfit.features.ode.outline import OdeFormulas

        return OdeFormulas(document, mistakes)
    return Formulas(document, mistakes)


def build_model(
    document: Document,
    read: Callable[[], Table],
    fitted_state: FittedState | None = None,
    needs_response: bool = True,
    needs_priors: bool = True,
) -> Model:
    """The data are read only once the spec has parsed. A stored run passes the `fitted_state` of its fit."""
    mistakes, fitted_state = Mistakes(), fitted_state or FittedState()
    if not fitted_state.is_closed:
        check_sampler_size(document)
    outline = _outline(document, mistakes)
    priors: dict[str, Prior] = {}
    for key, text in document.spec.priors.items():
        with mistakes.caught():
            priors[key] = parse_prior(text, document.text_at(text, "priors", key))
    with mistakes.caught():
        steps = Steps(document, fitted_state)
    mistakes.check()

    table = respelled(read(), possible_columns(document.spec))
    known = {*table.columns, *steps.derived}
    table = outline.meet(table, known)
    known |= {name for name, node in outline.names().items() if isinstance(node, Lagged)}
    used = {name: node for name, node in outline.names().items() if name in known or name in table}
    lacking = set() if needs_response else _unmeasured(outline, steps, table)
    optional = outline.optional()
    required = [
        node for name, node in used.items() if name not in optional and not lacking & steps.sources([node]).keys()
    ]
    scales = scales_in((formula.response for formula in outline.responses), outline.trees())
    source_rows, counts = steps.select(table, required, [used[name] for name in used if name in optional], scales)
    rows = steps.derive(source_rows.without(lacking), lacking)
    places = places_in_series(outline.trees(), table, source_rows, steps)
    source_rows, rows = source_rows.with_columns(places), rows.with_columns(places)
    used |= {name: Name(name) for name in places}
    check_factors(document.spec.data.factors, rows, document, lacking)
    for name in () if fitted_state.is_closed else set(document.spec.data.keep) - lacking:
        rows.column(name, document.at("data", "keep"))
    if isinstance(contrasts := document.spec.data.contrasts, dict) and not fitted_state.is_closed:
        for name in contrasts:
            rows.column(name, document.key_at("data", "contrasts", name))

    columns = Columns(rows, fitted_state, steps.factors(rows), contrasts=contrasts)
    parameters = ParameterTable(priors, {key: document.key_at("priors", key) for key in priors}, columns)
    context = Context(columns, parameters, steps.notes)
    if needs_response:
        for name, node in names_in(*(formula.response for formula in outline.responses)).items():
            with mistakes.caught():
                _ = name in CONSTANTS or rows.column(name, node.where)
    with mistakes.caught():
        likelihoods = outline.likelihoods(context)
        if document.spec.rescor:
            from bayesfit.features.rescor.likelihood import correlate

            likelihoods = correlate(likelihoods, context, document.key_at("rescor"))
    mistakes.check()
    for block in context.blocks.values():
        block.finish(parameters)
    restated = outline.restated | restated_formulas(document.spec, context.restated)
    model = Model(
        *(document, steps, counts, source_rows, columns, list(used), parameters, likelihoods),
        *(outline.named, context.notes, outline.is_regular, restated, outline.axis, outline.trees()),
    )
    if not fitted_state.is_closed:
        _check_rows(model)
    parameters.resolve()
    refuse_misreadings(model, outline)
    if needs_priors:
        with located(likelihoods[0].response.tree.where):
            parameters.require(parameters.lacking)
    if not parameters.parameters:
        raise InputError("the model has no parameters", document.at("formula"), "Add an intercept or a term.")
    fitted_state.is_closed = True
    return model


def _unmeasured(outline: Outline, steps: Steps, table: Table) -> set[str]:
    """The responses' columns that are absent or empty."""
    names = steps.sources(names_in(*(formula.response for formula in outline.responses)).values())
    return {n for n in names if n not in CONSTANTS and (n not in table or table.column(n).missing().all())}


def _check_rows(model: Model) -> None:
    """Reads every column once, so that a bad cell is found now and all that new rows will need is learned."""
    mistakes, scope = Mistakes(), Scope({}, model.rows, 1)
    observed = set()
    for likelihood in model.likelihoods:
        response = likelihood.response
        if response.is_measured:
            with mistakes.caught():
                response.check(likelihood.family, model.rows)
        observed |= {node for name, node in response.data.items() if name not in ("trials", "se", "lb", "ub")}
    for node in model.nodes:
        if node.is_data and node not in observed:
            with mistakes.caught():
                scope.of(node)
    mistakes.check()
