"""Compiling reads a model and never changes it."""

import dataclasses
import re
from functools import cached_property

import numpy as np
import pytest
from support import ROOT

import bayesfit
from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import PLAIN, PRIORS_ONLY, Tuning
from bayesfit.frozen import Frozen
from bayesfit.inference.prepare import prepare

SPECS = sorted(ROOT.glob("specs/*.yaml"))


def state(value, seen):
    """All that can be reached from a model's fields, as plain values. What it caches is left out."""
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.dtype != object else value.tolist()
    if isinstance(value, dict):
        return [(state(key, seen), state(item, seen)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [state(item, seen) for item in value]
    if not type(value).__module__.startswith("bayesfit") or not hasattr(value, "__dict__"):
        return repr(value)
    if id(value) in seen:
        return id(value)
    seen[id(value)] = value
    fields = (name for name in vars(value) if not isinstance(getattr(type(value), name, None), cached_property))
    return {name: state(vars(value)[name], seen) for name in list(fields)}


@pytest.mark.parametrize("spec", SPECS, ids=lambda path: path.stem)
def test_compiling_leaves_the_model_as_it_was(spec):
    model, seen = bayesfit.check(spec).model, {}
    before = state(model, seen)
    first = compile_model(model, Tuning())
    for tuning in (PLAIN, PRIORS_ONLY, Tuning(latents="non-centred"), Tuning(latents="centred", threads=2)):
        compile_model(model, tuning)
    prepare(first, np.random.default_rng(0))  # which compiles it again around its mode
    again = compile_model(model, Tuning())

    assert state(model, {}) == before
    assert again.code == first.code
    np.testing.assert_equal((again.data, again.start({})), (first.data, first.start({})))
    for part in (part for part in seen.values() if isinstance(part, Frozen)):
        with pytest.raises(dataclasses.FrozenInstanceError):
            part.guess = 0


def test_a_models_lists_and_arrays_are_frozen_too():
    model = bayesfit.check(ROOT / "specs/heights.yaml").model
    (linear,) = model.likelihoods[0].predictor.terms
    for change in (model.notes.clear, linear.scalars.pop, model.parameters.scalars.clear):
        with pytest.raises(dataclasses.FrozenInstanceError):
            change()
    with pytest.raises(ValueError, match="read-only"):
        linear.means[0] = 1


@pytest.mark.parametrize("spec", SPECS, ids=lambda path: path.stem)
def test_stan_names_its_variables_by_role(spec):
    code = re.sub("//.*", "", bayesfit.check(spec).stan())
    assert not re.findall(r"\b[A-Za-z]\w*_\d+\b", code)
