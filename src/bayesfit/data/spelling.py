"""Finds the columns that a spec names, when the file has them in another letter case."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from bayesfit.data.table import Table
from bayesfit.formula.functions import CONSTANTS
from bayesfit.formula.parse import TOKEN
from bayesfit.spec.schema import Spec

NAMING_KEYS: Any = {
    **dict.fromkeys(("formula", "segments", "along", "ode", "mixture"), True),
    "data": {"filter", "derive"},
}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def _names(text: str) -> list[str]:
    found = (match for match in TOKEN.finditer(text) if match["name"] and text[match.end() : match.end() + 1] != "(")
    return [match["name"].strip("`") for match in found]


def possible_columns(spec: Spec) -> set[str]:
    """Every name in the spec but those that it defines itself: a parameter k is never the column K."""
    texts = _texts(spec.model_dump(include=NAMING_KEYS, exclude_defaults=True))
    named = {name for text in texts for name in _names(text)}
    own = {*spec.priors, *CONSTANTS, *(spec.ode.states if spec.ode else ())}
    own |= {name for name, text in spec.data.derive.items() if name not in _names(text)}
    if spec.nonlinear or spec.ode:
        own |= {name for line in spec.formula[1:] for name in _names(line)[:1]}
    return (named | spec.data.factors.keys()) - own


def respelled(table: Table, names: Collection[str]) -> Table:
    """Spells each column as in `names`, where only the case differs and nothing else could be meant."""
    wanted = {name.casefold(): name for name in names}
    uses = Counter(name.casefold() for name in (*set(names), *table.columns))
    new = {old: wanted.get(old.casefold(), old) for old in table.columns if uses[old.casefold()] == 2}
    columns = {new.get(name, name): column for name, column in table.columns.items()}
    return replace(table, columns=columns, faults={new.get(name, name): fault for name, fault in table.faults.items()})
