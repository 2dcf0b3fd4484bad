"""From a spec and a table to a model."""

from __future__ import annotations

from collections.abc import Callable

from bayesfit.assembly.formulas import Formulas
from bayesfit.assembly.misreadings import refuse_misreadings
from bayesfit.assembly.restated import restated_formulas
from bayesfit.assembly.selection import select_rows
from bayesfit.data.evaluate import Columns
from bayesfit.data.fitted_state import FittedState
from bayesfit.data.spelling import possible_columns, respelled
from bayesfit.data.steps import Steps
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Mistakes, located
from bayesfit.formula.functions import CONSTANTS
from bayesfit.frozen import freeze
from bayesfit.likelihoods.likelihood import Likelihood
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
        from bayesfit.features.changepoints import Segments

        return Segments(document, mistakes)
    return Formulas(document, mistakes)


def build_model(
    document: Document,
    read: Callable[[], Table],
    fitted_state: FittedState | None = None,
    needs_response: bool = True,
    needs_priors: bool = True,
) -> Model:
    """The data are read only once the spec has parsed. A stored run passes the `fitted_state` of its fit."""
    fitted_state = fitted_state or FittedState()
    outline, priors, steps = _parse(document, fitted_state)
    table = respelled(read(), possible_columns(document.spec))
    source_rows, rows, counts, used = select_rows(outline, steps, table, needs_response)
    columns = Columns(rows, fitted_state, steps.factors(rows), contrasts=document.spec.data.contrasts)
    parameters = ParameterTable(priors, {key: document.key_at("priors", key) for key in priors}, columns)
    context = Context(columns, parameters, steps.notes)
    likelihoods = _likelihoods(outline, context, needs_response)
    model = Model(
        document=document,
        steps=steps,
        counts=counts,
        source_rows=source_rows,
        columns=columns,
        used=used,
        parameters=parameters,
        likelihoods=likelihoods,
        named=outline.named,
        notes=context.notes,
        is_regular=outline.is_regular,
        restated=outline.restated | restated_formulas(document.spec, context.restated),
        axis=outline.axis,
        trees=outline.trees(),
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
    freeze(model)
    return model


def _parse(document: Document, fitted_state: FittedState) -> tuple[Outline, dict[str, Prior], Steps]:
    """Everything that needs no data, with all its mistakes reported together."""
    if not fitted_state.is_closed:
        check_sampler_size(document)
    mistakes, priors = Mistakes(), dict[str, Prior]()
    outline = _outline(document, mistakes)
    for key, text in document.spec.priors.items():
        with mistakes.caught():
            priors[key] = parse_prior(text, document.text_at(text, "priors", key))
    with mistakes.caught():
        steps = Steps(document, fitted_state)
    mistakes.check()
    return outline, priors, steps


def _likelihoods(outline: Outline, context: Context, needs_response: bool) -> list[Likelihood]:
    """Builds the graph, which declares every parameter."""
    mistakes, document = Mistakes(), outline.document
    for name, node in outline.response_names().items() if needs_response else ():
        if name not in CONSTANTS:
            with mistakes.caught():
                context.rows.column(name, node.where)
    with mistakes.caught():
        likelihoods = outline.likelihoods(context)
        if document.spec.rescor:
            from bayesfit.features.rescor import correlate

            likelihoods = correlate(likelihoods, context, document.key_at("rescor"))
    mistakes.check()
    for block in context.blocks.values():
        block.finish(context.parameters)
    return likelihoods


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
