"""Runs the chains until they have enough effective draws."""

import math
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bayesfit.arrays import Floats, keep_working_memory
from bayesfit.compiler.numeric.model import NumericModel
from bayesfit.engines.cores import available_cores
from bayesfit.engines.interface import Reporter
from bayesfit.errors import BayesfitError
from bayesfit.inference.diagnostics import ENOUGH_ESS, GOOD_ESS, checked_columns, diagnose
from bayesfit.inference.gibbs.blocks import ChainState, Partition
from bayesfit.inference.gibbs.draws import Draws
from bayesfit.inference.gibbs.independent import IndependentUpdate
from bayesfit.inference.gibbs.pilot import fit_blocks
from bayesfit.inference.gibbs.update import BlockProposal, BlockUpdate
from bayesfit.inference.result import CHAINS, DRAWS, Result, check_memory
from bayesfit.streams import stream_seed

# Chains share their arrays in pairs, or up to this many rows in all, which spreads numpy's cost for each call. It does
# not depend on the cores, so that a seed gives the same draws on any number of them.
SHARED_ROWS = 2**17
# Warm-up goes in rounds of at least so many iterations, after each of which the proposals are shifted.
WARMUP, MOST_WARMUPS, MOST_WIDENINGS = 24, 3, 3
MOVES_FOR_SLOPE = 3  # in a round, for each coordinate whose shift is estimated
# Warm-up ends at the first rate. Below the second, steps are partial too. Below the third, NUTS is quicker.
GOOD_ACCEPTANCE, LOW_ACCEPTANCE, HOPELESS_ACCEPTANCE = 0.55, 0.3, 0.03
FIRST_ITERATIONS = 1400  # in all chains, which a chain that is nearly independent needs
MOST_ITERATIONS = 60  # for each effective draw; NUTS is quicker than a chain that needs more
MARGIN = 1.08  # on the iterations that seem to be needed, since an estimate of ESS is noisy
HELD_VALUES = 4 * 10**7  # of large latents, beyond which fewer draws are kept
FEWEST_DRAWS, FEWEST_IN_CHAIN = 2000, 100  # that there is always room for, so that the checks can pass
# The factors by which chains grow between checks. The last is for chains that have their ESS but disagree.
LEAST_GROWTH, MOST_GROWTH, GROWTH_TO_AGREE = 1.1, 3, 1.3
SEGMENT = 64  # iterations between reports of progress, and between chances to stop


class Chains:
    """Some of the chains, which move together."""

    def __init__(self, places: slice, starts: ChainState, seed: int) -> None:
        self.places, self.rng = places, np.random.Generator(np.random.SFC64(stream_seed(seed, "gibbs", places.start)))
        self.state = starts.taken(np.arange(len(starts.dense))[places])

    def use(self, blocks: list[BlockProposal]) -> None:
        kinds = (BlockUpdate if block.equations.large else IndependentUpdate for block in blocks)
        self.updates = [kind(block, self.state, self.rng) for kind, block in zip(kinds, blocks, strict=True)]

    def advance(self, count: int, draws: Draws | None) -> None:
        with np.errstate(all="ignore"):
            for number in range(count):
                for update in self.updates * (draws.thin if draws else 1):
                    update.step()
                if draws:
                    draws.put(self.places, draws.count + number, self.state)


class Sampler:
    """All the chains of one fit, in groups that share the pool's threads."""

    def __init__(self, partition: Partition, chains: int, seed: int, pool: Executor) -> None:
        self.partition, self.chains, self.pool = partition, chains, pool
        with np.errstate(all="ignore"):
            self.blocks, starts = fit_blocks(partition, chains, np.random.default_rng(seed))
        together = max(SHARED_ROWS // partition.model.row_count, 2)
        self.groups = [Chains(slice(first, first + together), starts, seed) for first in range(0, chains, together)]

    def advance(self, count: int, draws: Draws | None = None) -> None:
        list(self.pool.map(lambda group: group.advance(count, draws), self.groups))

    def _use(self, blocks: list[BlockProposal]) -> None:
        self.blocks = blocks
        for group in self.groups:
            group.use(blocks)

    def _history(self, place: int) -> list[Floats]:
        """Gives the arrays of one block's recent `moves`, over all the chains."""
        moves = (move for group in self.groups for move in group.updates[place].moves)
        return [np.concatenate(arrays) for arrays in zip(*moves, strict=True)]

    def warm_up(self) -> tuple[int, float]:
        """Shifts the proposals. Gives the iterations, and the least acceptance rate."""
        widest = self.partition.size + max(len(block.equations.free) for block in self.blocks)
        length, iterations, rates = max(WARMUP, math.ceil(MOVES_FOR_SLOPE * widest / self.chains)), 0, np.zeros(1)
        while rates.min() <= GOOD_ACCEPTANCE and iterations < MOST_WARMUPS * length:
            self._use(self.blocks)
            self.advance(length)
            rates = np.sum([[x.accepted for x in group.updates] for group in self.groups], 0) / self.chains / length
            self.blocks = [block.shifted(*self._history(place)[1:]) for place, block in enumerate(self.blocks)]
            iterations += length
        may_stick = (rates < LOW_ACCEPTANCE).tolist()
        self._use([replace(block, may_stick=own) for block, own in zip(self.blocks, may_stick, strict=True)])
        return iterations, rates.min()

    def widen(self) -> bool:
        """Widens the proposals that the chains have shown to be too narrow, and says whether there were any."""
        wider = [block.widened(self._history(place)[0]) for place, block in enumerate(self.blocks)]
        if any(wider):
            self._use([new or old for new, old in zip(wider, self.blocks, strict=True)])
        return any(wider)

    def fill(self, draws: Draws, goal: int, reporter: Reporter) -> None:
        while count := min(goal - draws.count, max(1, SEGMENT // draws.thin)):
            self.advance(count, draws)
            draws.count += count
            if reporter.progress:
                reporter.progress("Sampling", draws.count / goal)


def _columns(draws: Draws, values: dict[str, Any]) -> dict[str, Floats]:
    return checked_columns(draws.partition.model.parameters, values, draws.shape) | draws.worst_levels()


def _shortfall(draws: Draws) -> float:
    """Gives the factor by which the chains must grow, or 1 if they need not."""
    columns, names = _columns(draws, draws.results()), draws.partition.model.parameters.names
    own = diagnose({name: columns.pop(name) for name in names})
    levels = diagnose(columns) if columns else own
    factor = max(ENOUGH_ESS / own.least_ess, GOOD_ESS / levels.least_ess)
    if factor > 1:
        return max(MARGIN * factor, LEAST_GROWTH)
    return 1 if own.mixes and levels.mixes else GROWTH_TO_AGREE


def sample(model: NumericModel, seed: int, reporter: Reporter, may_give_up: bool = False) -> Result:
    """With `may_give_up`, chains that mix too slowly are an error and not a result with poor diagnostics."""
    spec, partition = model.document.spec.sampler, Partition(model)
    chains, held = spec.chains or CHAINS, sum(each.count for each in partition.large)
    most = spec.draws or min(DRAWS * CHAINS, HELD_VALUES // max(held, 1)) // chains
    most *= math.ceil(FEWEST_DRAWS / chains / most) if spec.draws else 1
    most = max(most, math.ceil(FEWEST_DRAWS / chains), FEWEST_IN_CHAIN)
    check_memory(model, chains * most, held // 2 + partition.size + partition.packed_size)
    keep_working_memory()
    # The threads of BLAS only slow such small products, and their number would change the draws.
    with ThreadPoolExecutor(spec.cores or available_cores()) as pool, threadpool_limits(1):
        try:
            sampler = Sampler(partition, chains, seed, pool)
            warmup, acceptance = sampler.warm_up()
            if may_give_up and acceptance < HOPELESS_ACCEPTANCE:
                raise BayesfitError("it accepts too few proposals")
            draws = Draws(partition, sampler.blocks[0].equations.origin, chains, most)
            goal, widenings = max(math.ceil(FIRST_ITERATIONS / chains), FEWEST_IN_CHAIN), 0
            while True:
                sampler.fill(draws, most if spec.draws else goal, reporter)
                factor, iterations = _shortfall(draws), draws.count * draws.thin
                if factor > MOST_GROWTH and widenings < MOST_WIDENINGS and sampler.widen():
                    # Draws are kept only from a chain whose proposals no longer change.
                    warmup, widenings, draws.count = warmup + iterations, widenings + 1, 0
                    continue
                if factor == 1 or chains * iterations * factor > MOST_ITERATIONS * ENOUGH_ESS:
                    break
                needed = iterations * min(factor, MOST_GROWTH)
                draws.thin_by(math.ceil(needed / draws.thin / most))
                goal = min(most, math.ceil(needed / draws.thin))
        except np.linalg.LinAlgError as error:
            raise BayesfitError("its approximation has no maximum") from error
    if may_give_up and factor > 1:
        raise BayesfitError("its chains mix too slowly")
    draws.thin_by(most // (spec.draws or most))
    draws.count = spec.draws or draws.count
    values = draws.results()
    record = {"warmup": warmup, "thin": draws.thin, "blocks": len(sampler.blocks)}
    return Result("gibbs", values, *draws.shape, model.code, diagnose(_columns(draws, values)), record=record)
