"""Picks the rows that a model is fitted to, and derives their columns."""

from __future__ import annotations

from typing import NamedTuple

from bayesfit.assembly.series_terms import series_terms
from bayesfit.data.steps import Counts, Steps, check_factors, scales_in
from bayesfit.data.table import Table
from bayesfit.formula.functions import CONSTANTS
from bayesfit.formula.tree import Lagged
from bayesfit.model.outline import Outline
from bayesfit.spec.document import Document


class UsedRows(NamedTuple):
    source_rows: Table  # as in the file
    rows: Table  # with the derived columns
    counts: Counts
    used: list[str]  # the columns that the model reads


def select_rows(outline: Outline, steps: Steps, table: Table, needs_response: bool) -> UsedRows:
    known = {*table.columns, *steps.derived}
    outline.meet(table, known)
    used = {
        name: node
        for name, node in outline.names().items()
        if name in known or name in table or isinstance(node, Lagged)
    }
    lacking = set() if needs_response else _unmeasured(outline, steps, table)
    optional = outline.optional()
    required = [
        node for name, node in used.items() if name not in optional and not lacking & steps.sources([node]).keys()
    ]
    scales = scales_in((formula.response for formula in outline.responses), outline.trees())
    source_rows, counts = steps.select(table, required, [used[name] for name in used if name in optional], scales)
    rows, names = steps.derive(source_rows.without(lacking), lacking), list(used)
    if series_terms(*outline.trees()):
        from bayesfit.features.series import places_in_series

        places = places_in_series(outline.trees(), table, source_rows, steps)
        source_rows, rows = source_rows.with_columns(places), rows.with_columns(places)
        names += [name for name in places if name not in used]
    check_factors(outline.document.spec.data.factors, rows, outline.document, lacking)
    if not steps.fitted_state.is_closed:
        _check_named_columns(outline.document, rows, lacking)
    return UsedRows(source_rows, rows, counts, names)


def _unmeasured(outline: Outline, steps: Steps, table: Table) -> set[str]:
    """The responses' columns that are absent or empty."""
    names = steps.sources(outline.response_names().values())
    return {n for n in names if n not in CONSTANTS and (n not in table or table.column(n).missing().all())}


def _check_named_columns(document: Document, rows: Table, lacking: set[str]) -> None:
    """Checks that the columns under `data.keep` and `data.contrasts` exist."""
    data = document.spec.data
    for name in set(data.keep) - lacking:
        rows.column(name, document.at("data", "keep"))
    for name in data.contrasts if isinstance(data.contrasts, dict) else ():
        rows.column(name, document.key_at("data", "contrasts", name))
