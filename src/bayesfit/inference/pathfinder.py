"""CmdStan's Pathfinder (Zhang, Carpenter, Gelman and Vehtari, 2022): a path per chain, resampled together."""

from __future__ import annotations

import math

import numpy as np

from bayesfit.compiler.compiled import CompiledModel
from bayesfit.engines.cmdstan import CmdStan
from bayesfit.engines.cores import available_cores
from bayesfit.engines.interface import Engine, Reporter
from bayesfit.errors import InputError
from bayesfit.inference.prepare import prepare
from bayesfit.inference.result import Result, check_memory, planned_draws
from bayesfit.inference.weights import FEWEST_PROPOSALS, ImportanceWeights, resampled_result


def sample(compiled: CompiledModel, seed: int, engine: Engine, reporter: Reporter) -> Result:
    if not isinstance(engine, CmdStan):
        raise InputError(
            f"method: pathfinder needs CmdStan, and the {engine.name} engine is in use",
            compiled.document.at("sampler", "method"),
            "Use method: importance, which is as quick and needs no compiler; or --engine cmdstan, after "
            "`bayesfit install-cmdstan` if need be.",
        )
    rng, (paths, draws) = np.random.default_rng(seed), planned_draws(compiled)
    prepared = prepare(compiled, rng, reporter)
    each = max(draws, math.ceil(FEWEST_PROPOSALS / paths))
    check_memory(compiled, paths * each, 3 * prepared.density.size)
    starts, cores = prepared.starts(paths, rng), compiled.document.spec.sampler.cores or available_cores()
    variables, log_ratios = engine.pathfinder(prepared.density, starts, each, int(rng.integers(2**31)), cores, reporter)
    # Shuffled, so that no chain holds one path alone and R-hat does not compare paths.
    order = rng.permutation(len(log_ratios))
    weights = ImportanceWeights.of(log_ratios[order])
    chosen = order[weights.resample(paths * draws, rng)]
    return resampled_result("pathfinder", prepared, {name: v[chosen] for name, v in variables.items()}, weights, rng)
