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


def _method(sampler: SamplerSpec) -> str:
    """For a Stan program, `auto` means NUTS."""
    return "nuts" if sampler.method == "auto" else sampler.method


def first_tuning(sampler: SamplerSpec) -> Tuning:
    if sampler.tuning == "off":
        return PLAIN
    spare = (sampler.cores or available_cores()) // (sampler.chains or CHAINS) if _method(sampler) == "nuts" else 1
    return Tuning(threads=max(1, spare))


def unused_settings(sampler: SamplerSpec) -> list[str]:
    unused = sampler.model_dump(include=NUTS_ONLY, exclude_defaults=True)
    if _method(sampler) == "nuts" or not unused:
        return []
    keys = listing(f"sampler.{key}" for key in unused)
    return [f"method: {sampler.method} makes no use of {keys}, which only NUTS reads."]


def infer(compiled: CompiledModel, seed: int, engine: Engine, reporter: Reporter, is_optional: bool = False) -> Result:
    """Each method is the module of its name, with a function `sample`.

    A fit that `is_optional` is given up if its chains start badly.
    """
    method = _method(compiled.document.spec.sampler)
    engine = Impatient(engine) if is_optional and method == "nuts" else engine
    return importlib.import_module(f"bayesfit.inference.{method}").sample(compiled, seed, engine, reporter)
