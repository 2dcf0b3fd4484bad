"""What a run may hold of its data: the used rows of the used columns, and those of `data.keep`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from bayesfit.data.table import Table
from bayesfit.errors import located
from bayesfit.formula.tree import Binary, Text, Tree, names_in, walk
from bayesfit.model.model import Model

# These keys find the rows in the source, and a filter may quote its cells. The others serve new rows too.
SOURCE_KEYS = {"path", "sheet", "header", "summary_rows", "filter", "missing", "head"}
BY_COLUMN = {"factors", "contrasts", "na"}


@dataclass(frozen=True)
class Stored:
    rows: Table  # before any column is derived
    data_keys: dict[str, Any]  # the spec's section `data` for those rows, but for its path
    learned: dict[str, Any]
    # For reading the rest from the file: the number of "columns" that are not stored, and how to "derive" them.
    left_out: dict[str, Any]

    @classmethod
    def of(cls, model: Model) -> Stored:
        data, needed, steps = model.document.spec.data, set(model.used), set[str]()
        for name, tree in reversed(model.steps.derived.items()):
            if name in needed:
                needed = needed - {name} | names_in(tree).keys()
                steps.add(name)
        rows = _only(model.source_rows, needed)
        with located(model.document.at("data", "keep")):
            kept = {name: model.rows.column(name) for name in data.keep if name not in rows and name not in steps}
        rows, unused = rows.with_columns(kept), [name for name in data.derive if name not in steps]
        scopes = tuple(f"{name}: " for name in unused)  # as Steps.derive marks what a step learns
        keys = data.model_dump(mode="json", exclude_defaults=True, exclude=SOURCE_KEYS)
        keys["derive"] = {name: text for name, text in data.derive.items() if name in steps}
        for key in keys.keys() & BY_COLUMN:
            if isinstance(keys[key], dict):
                keys[key] = {name: value for name, value in keys[key].items() if name in rows or name in steps}
        return cls(
            rows,
            {key: value for key, value in keys.items() if value != {}},
            {key: value for key, value in model.steps.fitted_state.entries.items() if not key.startswith(scopes)},
            {"columns": len(model.rows.columns.keys() - {*rows.columns, *steps}), "derive": _sayable(model, unused)},
        )


def used_rows(model: Model) -> Table:
    """`Model.rows` with only the columns that the model reads: all that a refit needs."""
    return _only(model.rows, model.used).compacted()


def _only(table: Table, names: Collection[str]) -> Table:
    """The faults of the other columns go too, since they quote cells."""
    faults = {name: fault for name, fault in table.faults.items() if name in names}
    return replace(table.without(table.columns.keys() - names), faults=faults)


def _sayable(model: Model, unused: list[str]) -> dict[str, str | None]:
    """The derived columns' steps, if some are unused. None withholds one that quotes a cell or rests on such."""
    found: dict[str, str | None] = {}
    for name, tree in model.steps.derived.items() if unused else ():
        rests_on_one = any(found.get(source, "") is None for source in names_in(tree))
        is_withheld = name in unused and (rests_on_one or _quotes_cells(tree))
        found[name] = None if is_withheld else model.document.spec.data.derive[name]
    return found


def _quotes_cells(tree: Tree) -> bool:
    """Whether an expression compares with a text, as `name == "Ada"` does."""
    tests = (node for node in walk(tree) if isinstance(node, Binary))
    return any(isinstance(part, Text) for test in tests for part in walk(test))
