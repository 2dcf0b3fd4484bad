"""Fits again while the draws show that a default decides the answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from bayesfit.data.memory import Memory
from bayesfit.engines.interface import Engine, Reporter
from bayesfit.errors import listing
from bayesfit.inference.methods import infer
from bayesfit.inference.result import Result
from bayesfit.model.model import Model

MAX_FITS = 8  # each revision at least doubles something, so few are ever needed


def infer_revised(
    model: Model, build: Callable[[Memory], Model], seed: int, engine: Engine, reporter: Reporter
) -> tuple[Model, Result]:
    """The last model and its draws. `build` makes the model afresh, from a memory that holds only the revisions.

    Every fit takes the same seed, so the last one is what the stored spec gives by itself.
    """
    revised: dict[str, Any] = {}
    result = infer(model, seed, engine, reporter)
    for _ in range(MAX_FITS - 1):
        if not (asked := _revisions(model, result)):
            break
        reporter.note(f"Fitting again, with another {listing(asked)}.")
        revised |= asked
        del result  # so that two sets of draws are never held
        model = build(Memory.seeded(revised))
        result = infer(model, seed, engine, reporter)
    return model, result


def _revisions(model: Model, result: Result) -> dict[str, Any]:
    known = model.steps.memory.state
    asked = {key: value for node in model.nodes for key, value in node.revisions(model, result.values).items()}
    return {key: value for key, value in asked.items() if known.get(key) != value}
