"""What a count is per: an offset's exposure, or a column that multiplies a non-linear mean."""

from __future__ import annotations

from contextlib import suppress
from functools import partial, reduce

import numpy as np

from bayesfit.errors import InputError
from bayesfit.formula.tree import Binary, Call, Name, Sum, Tree
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.posterior.new_rows import fitted_column, grid_rows, is_category, predictors
from bayesfit.posterior.predict import scope_for
from bayesfit.posterior.run import Run
from bayesfit.terms.special import Known

PROBING_DRAWS = 8  # a mean that is proportional in so many is so in all


def offsets(likelihood: Likelihood) -> list[Tree]:
    terms = likelihood.predictor.inputs() if likelihood.predictor else []
    return [term.tree for term in terms if isinstance(term, Known)]


def exposure_of(model: Model, logs: list[Tree]) -> Tree:
    """The product of these offsets' antilogarithms, as plainly as it can be written."""

    def antilog(tree: Tree) -> Tree:
        match tree:
            case Call("log", (inner,), ()):
                return inner
            case Sum(signs, parts) if "-" not in signs:
                return exposure_of(model, list(parts))
            case Name(name) if isinstance(source := model.steps.derived.get(name), Call) and source.function == "log":
                # Only a column of the file is sure to be at hand, and to mean what it meant in the derivation.
                if isinstance(inner := source.arguments[0], Name) and inner.name not in model.steps.derived:
                    return inner
        return Call("exp", (tree,))

    return reduce(partial(Binary, "*"), map(antilog, logs))


def exposure_columns(run: Run, likelihood: Likelihood) -> list[Name]:
    """The one predictor of several that a count's mean is proportional to, as `seconds` in `n ~ seconds * rate`."""
    model, family = run.model, likelihood.family
    is_count = family.support.discrete and not family.has_categories and not family.has_trials
    if not (is_count and model.document.spec.nonlinear) or model.axis or len(names := predictors(model)) < 2:
        return []
    found = [Name(name) for name in names if not is_category(model, name) and _multiplies(run, likelihood, name)]
    return [] if found[1:] else found


def _multiplies(run: Run, likelihood: Likelihood, name: str) -> bool:
    values = np.asarray(fitted_column(run.model, name).numbers)
    if not 0 < values.min() < values.max():
        return False
    probes = np.linspace(values.min(), values.max(), 3)
    with suppress(InputError):
        rates = likelihood.mean(scope_for(run, grid_rows(run.model, {name: probes}), ndraws=PROBING_DRAWS)) / probes
        return bool(rates.any() and np.allclose(rates, rates[:, :1], rtol=1e-9, atol=0))
    return False
