"""Restates the record of an older run, so that today's code builds the model that was fitted.

A step edits a copy of run.json in memory, such as its "spec" or its "encoders". The files are never changed.
"""

from __future__ import annotations

import copy
import re
from collections.abc import Callable
from typing import Any

from bayesfit.formula.indexed import WRITTEN
from bayesfit.formula.parse import TOKEN

Record = dict[str, Any]
THETA = re.compile(r"\s*theta\s*(~.*)", re.DOTALL)
OWN_THETA = re.compile(r"b_(theta_.+?)\[")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _plain_names(value: Any) -> Any:
    """Quotes names such as `a[sex]`, which stood for one number."""
    if isinstance(value, dict):
        return {key: _plain_names(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_plain_names, value))
    if not isinstance(value, str):
        return value
    return TOKEN.sub(
        lambda m: m[0].replace(m["name"], f"`{m['name']}`") if WRITTEN.match(m["name"] or "") else m[0], value
    )


def _own_weights(lines: list[str], parameters: list[str]) -> list[str]:
    """Each response of a mixture had classes of its own, also under a line for `theta`."""
    names = dict.fromkeys(found[1] for name in parameters if (found := OWN_THETA.match(name)))
    shared = next(filter(None, map(THETA.fullmatch, lines)), None)
    if not (shared and names):
        return lines
    stated = {line.partition("~")[0].strip(" `") for line in lines}
    return [line for line in lines if line != shared[0]] + [f"`{n}` {shared[1]}" for n in names if n not in stated]


def _with_link(family: Any) -> Any:
    """The default link of angles was tan_half."""
    written = {"name": family} if isinstance(family, str) else family
    return {"link": "tan_half", **written} if written["name"].lower() == "von_mises" else family


def _restate_spec(record: Record) -> None:
    """Rewrites a spec of format 1 where the same words now mean another model."""
    spec = record["spec"]
    if spec.get("mixture"):
        spec["formula"] = _own_weights(_listed(spec["formula"]), record["parameters"])
    if spec.get("nonlinear") or spec.get("ode"):
        holders = [spec, *filter(None, spec.get("mixture", {}).values()), spec.get("ode", {})]
        for holder in holders:
            holder.update({key: _plain_names(holder[key]) for key in holder.keys() & {"formula", "states"}})
    if "family" in spec:
        spec["family"] = list(map(_with_link, _listed(spec["family"])))
    for latent in filter(None, spec.get("mixture", {}).values()):
        latent.update({"family": _with_link(latent["family"])} if "family" in latent else {})


# By format: the steps that make a record of it mean the same in the next one.
STEPS: dict[int, list[Callable[[Record], None]]] = {1: [_restate_spec]}


def migrated(stored: Record) -> Record:
    """The record in today's meaning. Its "format" still says what wrote it."""
    steps = [step for number, steps in STEPS.items() if number >= stored["format"] for step in steps]
    record = copy.deepcopy(stored) if steps else stored
    for step in steps:
        step(record)
    return record
