"""A first spec for a data file, and the JSON Schema of all specs."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

import numpy as np

from bayesfit.api.specs import Request, Source, read_data
from bayesfit.data.read import ReadOptions
from bayesfit.data.table import Column, Table
from bayesfit.errors import InputError, plural
from bayesfit.formula.tree import quoted
from bayesfit.spec.document import load_spec
from bayesfit.spec.schema import Spec
from bayesfit.spec.yaml_text import write_yaml

# A first spec should be short: its predictors, the levels of each, and the columns listed in its comment.
MAX_PREDICTORS, MAX_LEVELS, MAX_DESCRIBED = 3, 8, 60
IDENTIFIER = re.compile(r"(^|[_. ])(id|index|subject|patient|participant|name|surname|e-?mail|phone)$", re.IGNORECASE)
TRIAL_ROWS = 20_000  # enough to tell which columns vary
TEMPLATE = """\
# A first model of {name}. Change the formula, then run: bayesfit fit <this file>
# The columns, whose values `bayesfit describe` shows:
{columns}
data:
  {keys}
  {missing}missing: drop  # leave out rows with a gap in a column that the model uses
  # filter: x > 0 and group != "control"
  # derive:
  #   x_s: (x - mean(x)) / sd(x)
family: {family}  # such as gaussian, student, lognormal, bernoulli, poisson, negbinomial, cumulative, ...
# response ~ predictors. a * b is an interaction, and (1 | g) lets the intercept vary by g.
{formula}
# Priors are weak and follow the data's units unless given. `bayesfit priors` lists them with their keys.
# priors:
#   b: normal(0, 1)
# sampler:
#   seed: 1
"""


def schema() -> str:
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **Spec.model_json_schema()}, indent=1)


def _levels(column: Column) -> list[str]:
    codes, labels = column.labelled
    return [labels[code] for code in np.unique(codes[~column.missing()])]


def _describe(name: str, table: Table) -> str:
    """A comment on a column, without any value: specs get shared, and any column may identify people."""
    column = table.columns[name]
    gaps = int(column.missing().sum())
    if name in table.faults:
        kind = "cannot be read as it stands"
    elif gaps == len(table):
        kind = "empty"
    elif column.numbers is None or np.isnan(column.numbers).sum() > gaps:
        kind = f"text, {plural(len(_levels(column)), 'level')}"
    else:
        kind = "dates" if column.is_date else "numbers"
    text = f"#   {name}: {kind}" + (f" ({gaps:,} missing)" if 0 < gaps < len(table) else "")
    return "".join(character if character.isprintable() else " " for character in text)[:200]


def _family(column: Column) -> str:
    if len(_levels(column)) == 2:
        return "bernoulli"
    return "categorical" if column.numbers is None else "gaussian"


def _is_informative(column: Column) -> bool:
    """Whether it varies, is mostly there, and is neither a row number nor a label of many levels."""
    if column.missing().mean() > 0.5 or len(levels := _levels(column)) < 2:
        return False
    if column.numbers is None:
        return len(levels) <= MAX_LEVELS
    return len(levels) < 4 or not np.all(np.diff(column.numbers) == 1)


def _builds(table: Table, family: str, formula: str) -> bool:
    data = {"path": "-", "missing": "drop", "summary_rows": "drop"}
    try:
        document = load_spec({"data": data, "family": family, "formula": formula})
        model = Request(document, Source(table, ReadOptions())).model()
    except InputError:
        return False
    return len(model.rows) >= len(table) / 2 and len(model.parameters.names) <= max(2, len(model.rows) // 4)


def _first_model(table: Table, response: str | None) -> tuple[str, list[str]]:
    """A family, and the response followed by the predictors that it can be fitted with."""
    sample = table.take(slice(TRIAL_ROWS))
    usable = [name for name in table.columns if name not in table.faults and "`" not in name]
    useful = [name for name in usable[:200] if _is_informative(sample.columns[name]) and not IDENTIFIER.search(name)]

    def suitability(name: str) -> tuple[bool, bool, bool]:
        column = sample.columns[name]
        return name.lower() != "y", column.numbers is None or column.is_date, len(_levels(column)) < 10

    for name in [response] if response else sorted(useful, key=suitability):
        family, chosen = _family(table.column(name)), [name]
        if _builds(table, family, _formula(chosen)):
            for other in useful[: 4 * MAX_PREDICTORS]:
                has_room = other != name and len(chosen) <= MAX_PREDICTORS
                if has_room and _builds(table, family, _formula([*chosen, other])):
                    chosen.append(other)
            return family, chosen
    cause = f'"{response}" cannot' if response else f"no column of {table.source} can"
    remedy = "A response holds numbers or a few categories, varies, and has no stray cells."
    raise InputError(f"{cause} serve as a response", remedy=remedy)


def _formula(names: list[str]) -> str:
    return f"{quoted(names[0])} ~ " + " + ".join(["1", *map(quoted, names[1:])])


def first_spec(data: Path, folder: Path = Path(), response: str | None = None, sheet: str | None = None) -> str:
    """The text of a commented spec that fits as it stands, if it is saved in `folder`."""
    table = read_data(data, ReadOptions(sheet=sheet))
    if codes := {name: list(column.likely_codes) for name, column in table.columns.items() if column.likely_codes}:
        table = read_data(data, ReadOptions(sheet=sheet, na=codes))
    family, names = _first_model(table, response)
    is_near = data.resolve().parts[:2] == folder.resolve().parts[:2]  # they share more than the root
    keys = [_line("path", os.path.relpath(data.resolve(), folder.resolve()) if is_near else str(data.resolve()))]
    if sheet:
        keys.append(_line("sheet", sheet))
    if codes := {name: codes[name] for name in names if name in codes}:
        keys.append(f"na: {json.dumps(codes, ensure_ascii=False)}  # a guess, to check: codes for missing values")
    if table.summary_lines:
        keys.append("summary_rows: drop  # a guess, to check: some rows look like totals or means of the others")
    return TEMPLATE.format(
        name="".join(filter(str.isprintable, data.name)),
        columns="\n".join(_describe(name, table) for name in list(table.columns)[:MAX_DESCRIBED]),
        keys="\n  ".join(keys),
        missing="" if any(table.columns[name].missing().any() for name in names) else "# ",
        family=family,
        formula=_line("formula", _formula(names)),
    )


def _line(key: str, value: str) -> str:
    return write_yaml({key: value}).strip()
