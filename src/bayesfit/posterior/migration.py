"""Restates the record of an older run, so that today's code builds the model that was fitted.

A step edits a copy of run.json in memory, such as its "spec" or its "encoders". The files are never changed.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from bayesfit.posterior import earlier_specs

Record = dict[str, Any]

# By format: the steps that make a record of it mean the same in the next one.
STEPS: dict[int, list[Callable[[Record], None]]] = {
    1: [earlier_specs.restate],
}


def migrated(stored: Record) -> Record:
    """Its "format" still says what wrote it."""
    steps = [step for number, steps in STEPS.items() if number >= stored["format"] for step in steps]
    record = copy.deepcopy(stored) if steps else stored
    for step in steps:
        step(record)
    return record
