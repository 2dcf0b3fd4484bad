"""From a spec and a table to a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from bayesfit.assembly.formulas import Formulas
from bayesfit.assembly.misreadings import refuse_misreadings
from bayesfit.data.evaluate import Columns
from bayesfit.data.fitted_state import FittedState
from bayesfit.data.spelling import possible_columns, respelled
from bayesfit.data.steps import Counts, Steps, check_factors
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Mistakes, located
from bayesfit.formula.expand import selectors_in
from bayesfit.formula.functions import CONSTANTS
from bayesfit.formula.parse import parse
from bayesfit.formula.tree import Lagged, Tree, names_in, show, total
from bayesfit.frozen import freeze
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.model.outline import Outline
from bayesfit.parameters.table import ParameterTable
from bayesfit.priors.prior import Prior, parse_prior
from bayesfit.spec.document import Document
from bayesfit.spec.limits import check_sampler_size
from bayesfit.spec.schema import Spec
from bayesfit.terms.context import Context
from bayesfit.terms.node import Scope
from bayesfit.terms.registry import ordinal_terms, series_terms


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
    if any(selectors_in(total(*outline.trees()))):
        from bayesfit.assembly.selectors import with_named_columns

        document, notes = with_named_columns(document, table, steps)
        outline, priors, steps = _parse(document, fitted_state)
        steps.notes += notes
    source_rows, rows, counts, used = _select(outline, steps, table, needs_response)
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
        restated=outline.restated | _restated(document.spec, context.restated),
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
    if document.spec.segments:
        from bayesfit.features.changepoints import Segments

        outline: Outline = Segments(document, mistakes)
    else:
        outline = Formulas(document, mistakes)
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


def _select(
    outline: Outline, steps: Steps, table: Table, needs_response: bool
) -> tuple[Table, Table, Counts, list[str]]:
    """The rows to fit as in the file and with their derived columns, their counts, and the columns that are read."""
    known = {*table.columns, *steps.derived}
    outline.meet(table, known)
    known |= {name for name, node in outline.names().items() if isinstance(node, Lagged)}
    used = {name: node for name, node in outline.names().items() if name in known or name in table}
    sources = () if needs_response else steps.sources(outline.response_names().values())
    lacking = {n for n in sources if n not in CONSTANTS and (n not in table or table.column(n).missing().all())}
    optional = outline.optional()
    needed = (node for name, node in used.items() if name not in optional)
    required = [node for node in needed if not lacking & steps.sources([node]).keys()]
    # On these scales, a category that nobody chose keeps its place.
    scales = set(names_in(*(formula.response for formula in outline.responses), *ordinal_terms(*outline.trees())))
    source_rows, counts = steps.select(table, required, [used[name] for name in used if name in optional], scales)
    rows, names = steps.derive(source_rows.without(lacking), lacking), list(used)
    if series_terms(*outline.trees()):
        from bayesfit.features.series import places_in_series

        places = places_in_series(outline.trees(), table, source_rows, steps)
        source_rows, rows = source_rows.with_columns(places), rows.with_columns(places)
        names += [name for name in places if name not in used]
    document, data = outline.document, outline.document.spec.data
    check_factors(data.factors, rows, document, lacking)
    if not steps.fitted_state.is_closed:  # the columns that the spec names must exist
        for name in set(data.keep) - lacking:
            rows.column(name, document.at("data", "keep"))
        for name in data.contrasts if isinstance(data.contrasts, dict) else ():
            rows.column(name, document.key_at("data", "contrasts", name))
    return source_rows, rows, counts, names


def _restated(spec: Spec, terms: Mapping[Tree, Tree]) -> dict[str, Any]:
    """The keys that hold formulas, with these terms as a stored run must have them. Other lines stay as written."""

    def replaced(tree: Tree) -> Tree:
        return terms.get(tree) or tree.map(replaced)

    def line(text: str) -> str:
        tree = parse(text)
        return text if replaced(tree) == tree else show(replaced(tree))

    if not terms:
        return {}
    keys = spec.model_dump(mode="json", include={"formula", "segments", "mixture"}, exclude_defaults=True)
    for section in (keys, *filter(None, keys.get("mixture", {}).values())):
        for key in section.keys() & {"formula", "segments"}:
            section[key] = [line(text) for text in section[key]]
    return keys
