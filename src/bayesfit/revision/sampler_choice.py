"""One fit of a model, by the method that its spec names or else by the one that suits it."""

import numpy as np

from bayesfit.compiler.compiled import CompiledModel, compile_model
from bayesfit.compiler.exact_fit import refuse_noiseless
from bayesfit.compiler.normal_sums import NormalSums
from bayesfit.compiler.numeric.structure import Structure
from bayesfit.engines.interface import Engine, Reporter
from bayesfit.errors import BayesfitError, InputError
from bayesfit.inference.methods import NUTS_ONLY, first_tuning, infer, unused_settings
from bayesfit.inference.result import Result
from bayesfit.model.model import Model

# NUTS pays for each row that is not summed in advance, and about this many times as much for a sampled latent value.
# Below the least cost, a fit by NUTS is mostly the time that Python takes to start.
LATENT_COST, LEAST_COST = 8, 1500
# Beyond these, the Gibbs sampler's proposals are dear or seldom accepted.
MOST_DENSE, MOST_HYPERPARAMETERS, FEWEST_ROWS_EACH = 300, 40, 15


def compile_for_fit(model: Model) -> CompiledModel:
    return compile_model(model, first_tuning(model.document.spec.sampler))


def suits_gibbs(model: Model) -> bool:
    """Whether `method: auto` tries the Gibbs sampler. It goes by counts alone, so that a seed repeats."""
    if model.document.spec.sampler.model_dump(include={*NUTS_ONLY, "init", "tuning"}, exclude_defaults=True):
        return False
    found = Structure(model)
    if not found.is_latent_gaussian:
        return False
    rows, is_summed = len(model.rows), all(map(NormalSums.of, model.likelihoods))
    is_integrated = is_summed and len(found.latents) == 1
    return (
        (0 if is_summed else rows) + (1 if is_integrated else LATENT_COST) * found.latent_count >= LEAST_COST
        and found.dense_count <= min(MOST_DENSE, rows / FEWEST_ROWS_EACH)
        and found.hyperparameter_count <= MOST_HYPERPARAMETERS
    )


def _by_gibbs(model: Model, seed: int, reporter: Reporter, may_give_up: bool) -> Result:
    from bayesfit.compiler.numeric.model import NumericModel
    from bayesfit.inference import gibbs

    structure, names = Structure(model), model.parameters.names
    if not structure.is_latent_gaussian:
        cause = "method: gibbs needs independent rows, linear predictors, and priors that name no other parameter"
        raise InputError(cause, model.document.at("sampler", "method"), "Leave sampler.method out, or write nuts.")
    result = gibbs.sample(NumericModel(structure), seed, reporter, may_give_up)
    if result.diagnostics.trustworthy:
        middle = {name: np.median(result.values[name], keepdims=True) for name in names}
        refuse_noiseless(model, middle, len(names) + structure.latent_count)
    return result


def infer_once(model: Model, seed: int, engine: Engine, reporter: Reporter, is_optional: bool = False) -> Result:
    sampler, notes = model.document.spec.sampler, unused_settings(model.document.spec.sampler)
    result = None
    for note in notes:
        reporter.note(note)
    if sampler.method == "gibbs" or (sampler.method == "auto" and suits_gibbs(model)):
        try:
            result = _by_gibbs(model, seed, reporter, may_give_up=sampler.method == "auto")
        except InputError:
            raise
        except BayesfitError as error:
            if sampler.method == "gibbs":
                remedy = "Leave sampler.method out, or write nuts."
                raise BayesfitError(f"the Gibbs sampler failed, since {error.cause}", remedy=remedy) from error
            reporter.note(f"Sampling with NUTS. The Gibbs sampler was given up, since {error.cause}.")
    result = result or infer(compile_for_fit(model), seed, engine, reporter, is_optional)
    result.notes += notes
    return result
