"""What a run may hold of its data: the used rows of the used columns, and those of `data.keep`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from bayesfit.data.table import Table
from bayesfit.errors import located
from bayesfit.formula.tree import Text, Tree, names_in, walk
from bayesfit.model.model import Model

# These keys find the rows in the source, and a filter may quote its cells. The others serve new rows too.
SOURCE_KEYS = {"path", "sheet", "header", "summary_rows", "filter", "missing", "head"}
BY_COLUMN = {"factors", "contrasts", "na"}


@dataclass(frozen=True)
class Stored:
    rows: Table  # before any column is derived
    data_keys: dict[str, Any]  # the spec's section `data` for those rows, but for its path
    learned: dict[str, Any]
    unused_derive: dict[str, str]  # steps that the model does without, for columns that are read from the file again

    @classmethod
    def of(cls, model: Model) -> Stored:
        data, needed, steps = model.document.spec.data, set(model.used), set[str]()
        for name, tree in reversed(model.steps.derived.items()):
            if name in needed:
                needed = needed - {name} | names_in(tree).keys()
                steps.add(name)
        rows = model.source_rows.without(model.source_rows.columns.keys() - needed)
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
            {key: value for key, value in model.steps.memory.state.items() if not key.startswith(scopes)},
            {name: data.derive[name] for name in unused if not _quotes_cells(model.steps.derived[name], model)},
        )


def used_rows(model: Model) -> Table:
    """`Model.rows` with only the columns that the model reads: all that a refit needs."""
    return model.rows.without(model.rows.columns.keys() - model.used).compacted()


def _quotes_cells(tree: Tree, model: Model) -> bool:
    """As `name == "Ada"` does."""
    texts = {node.value for node in walk(tree) if isinstance(node, Text)}
    columns = (model.source_rows.columns.get(name) for name in names_in(tree))
    return any(column and not texts.isdisjoint(column.labels) for column in columns)
