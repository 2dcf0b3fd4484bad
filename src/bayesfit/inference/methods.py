"""Every method of inference by name."""

from __future__ import annotations

import importlib

from bayesfit.compiler.compiled import CompiledModel
from bayesfit.compiler.plan import PLAIN, Tuning
from bayesfit.engines.cores import available_cores
from bayesfit.engines.interface import Engine, Reporter
from bayesfit.errors import listing
from bayesfit.inference.impatient import Impatient
from bayesfit.inference.result import CHAINS, Result
from bayesfit.spec.schema import SamplerSpec

NUTS_ONLY = {"warmup", "thin", "adapt_delta", "max_treedepth", "metric"}


def first_tuning(sampler: SamplerSpec) -> Tuning:
    if sampler.tuning == "off":
        return PLAIN
    spare = (sampler.cores or available_cores()) // (sampler.chains or CHAINS) if sampler.method == "nuts" else 1
    return Tuning(threads=max(1, spare))


def infer(compiled: CompiledModel, seed: int, engine: Engine, reporter: Reporter, is_optional: bool = False) -> Result:
    """Each method is the module of its name, with a function `sample`.

    A fit that `is_optional` is given up if its chains start badly.
    """
    sampler, notes = compiled.document.spec.sampler, list[str]()
    if sampler.method != "nuts" and (unused := sampler.model_dump(include=NUTS_ONLY, exclude_defaults=True)):
        keys = listing(f"sampler.{key}" for key in unused)
        notes.append(f"method: {sampler.method} makes no use of {keys}, which only NUTS reads.")
        reporter.note(notes[-1])
    engine = Impatient(engine) if is_optional and sampler.method == "nuts" else engine
    module = importlib.import_module(f"bayesfit.inference.{sampler.method}")
    result = module.sample(compiled, seed, engine, reporter)
    result.notes += notes
    return result
