"""Every method of inference by name."""

from __future__ import annotations

import importlib

from bayesfit.engines.interface import Engine, Reporter
from bayesfit.errors import listing
from bayesfit.inference.result import Result
from bayesfit.model.model import Model

NUTS_ONLY = {"warmup", "thin", "adapt_delta", "max_treedepth", "metric"}


def infer(model: Model, seed: int, engine: Engine, reporter: Reporter) -> Result:
    """Each method is the module of its name, with a `sample` of this signature."""
    sampler = model.document.spec.sampler
    if sampler.method != "nuts" and (unused := sampler.model_dump(include=NUTS_ONLY, exclude_defaults=True)):
        keys = listing(f"sampler.{key}" for key in unused)
        model.notes.append(f"method: {sampler.method} makes no use of {keys}, which only NUTS reads.")
        reporter.note(model.notes[-1])
    module = importlib.import_module(f"bayesfit.inference.{sampler.method}")
    result = module.sample(model, seed, engine, reporter)
    result.diagnostics.warnings.extend(text for node in model.nodes for text in node.review(model, result.values))
    return result
