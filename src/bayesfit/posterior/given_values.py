"""Values keyed by result names: what `simulate` starts from, and what `summarize --truth` checks against."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayesfit.errors import InputError, Location, Mistakes, suggest
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import parse
from bayesfit.spec.document import read_text
from bayesfit.spec.yaml_text import KeyPath, Places, read_yaml

ValuesLike = str | os.PathLike[str] | Mapping[str, Any]
Arrays = Mapping[str, Mapping[str, list[str]]]  # the coordinates of each


@dataclass(frozen=True)
class GivenValues:
    values: dict[str, float]
    places: dict[str, Location]


def _leaves(value: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, (*path, key))
    else:
        yield path, value


def _name(path: KeyPath, arrays: Arrays) -> str:
    """A list runs over an array's labels, or else counts from 1. An axis with one label may be left out."""
    name, *keys = path
    axes = list(arrays.get(str(name), {}).values()) if keys else []
    labels = [
        key if isinstance(key, str) else axes[i][key] if i < len(axes) and key < len(axes[i]) else str(key + 1)
        for i, key in enumerate(keys)
    ]
    labels += [axis[0] for axis in axes[len(keys) :] if len(axis) == 1]
    return f"{name}[{','.join(labels)}]" if labels else str(name)


def _number(text: str | None, where: Location) -> float:
    """Reads a number, or arithmetic such as 1/3."""
    value = Evaluator()(parse(text, Location(where.file, where.line, text, 0, len(text)))) if text else None
    if not (isinstance(value, float) and math.isfinite(value)):
        raise InputError("a finite number is needed here", where, "Write each value as in sigma: 2.5.")
    return float(value)


def read_given(source: ValuesLike, names: Collection[str], arrays: Arrays) -> GivenValues:
    """Reads YAML, JSON or a mapping. `names` are all the results, and an array may be a mapping or a list."""
    if isinstance(source, Mapping):
        text, file = json.dumps(source, indent=1, ensure_ascii=False, default=lambda value: value.tolist()), "values"
    else:
        text, file = read_text(Path(source), "file of values"), str(source)
    places, mistakes, known, given = Places(), Mistakes(), set(names), GivenValues({}, {})
    written = read_yaml(text, file, places, numbered=not isinstance(source, Mapping))
    if not isinstance(written, dict):
        raise InputError("values are keyed by their names in results", Location(file), "Write b_x: 0.5, and so on.")
    for path, value in _leaves(written, ()):
        name, where = _name(path, arrays), places.keys.get(path) or places.values[path]
        with mistakes.caught():
            if name not in known:
                raise InputError(f'no parameter named "{name}"', where, suggest(name, list(names)[:2000], "There are"))
            if name in given.values:
                raise InputError(f"{name} is given twice", where, "Keep one.")
            given.places[name] = places.values[path]
            given.values[name] = _number(value, places.values[path])
    mistakes.check()
    return given
