"""Fits the surrogate and the proposals, by Newton's method on each in turn."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.compiler.numeric.sparse_design import SparseDesign
from bayesfit.errors import BayesfitError
from bayesfit.inference.gibbs.blocks import ChainState, Partition
from bayesfit.inference.gibbs.conditional import BlockEquations, Conditional, RightSides, level_solve
from bayesfit.inference.gibbs.proposal import Proposal
from bayesfit.inference.gibbs.surrogate import expand
from bayesfit.inference.gibbs.update import BlockProposal

MOST_ROUNDS, MOST_NEWTON_STEPS, MOST_HALVINGS = 30, 50, 12
SETTLED = 0.3  # a change in posterior sds that is not worth another round
LONGEST_STEP, WIDEST_DIFFERENCE = 1.5, 0.3  # on a bounded parameter's free scale
LEAST_CURVATURE = 0.05  # on that scale, so that a flat direction gets a wide proposal and not an endless one
# Rounds of importance sampling shape a proposal. Each takes at most so many points, and about so many nanoseconds.
SHAPING_ROUNDS, MOST_POINTS, FEWEST_POINTS, SHAPING_COST = 2, 1500, 300, 2e7
# Where each hyperparameter's profile is taken: in sds about its mode, and on its free scale for a plateau far off.
NEAR_OFFSETS = np.array([-6, -4.3, -3.2, -2.4, -1.6, -0.8, 0, 0.8, 1.6, 2.4, 3.2, 4.3, 6])
FAR_OFFSETS, FARTHEST = np.array([-10, -5.5, -3.1, -1.5, 1.5, 3.1]), 12
MOST_TRIES = 12
# Proposals are made wider than the surrogate's posterior, since a chain sticks wherever one is too narrow. That is so
# for the hyperparameters, and for the coefficients that trade off with them.
HYPERPARAMETER_WIDTH, LEVEL_SETTING_WIDTH = 1.15, 1.25
START_REACH = 2  # in sds. Far beyond it the surrogate is so wrong that a chain could not leave.
PROBES = 8  # draws of the dense part, for the noise that small latents give the inputs
STEP_COST, ROW_COST = 60_000, 6  # rough nanoseconds for each chain's step, and for each of its rows


def _log_posterior(equations: BlockEquations, right: RightSides, free: Floats) -> Floats:
    """Gives the surrogate's, for hyperparameters of shape (chains, points, coordinates)."""
    packed = equations.partition.packed(equations.keys, free.reshape(-1, free.shape[2])).reshape(*free.shape[:2], -1)
    parts = np.array_split(packed, 1 + int(packed[..., 0].size * equations.cost / 5e6), axis=1)
    marginal = np.hstack([equations.given(part, right).log_marginal for part in parts if part.size])
    return np.fmax(marginal + packed[..., equations.prior_places].sum(axis=2), -np.inf)


def _maximum(density: Callable[[Floats], Floats], point: Floats, sds: Floats) -> tuple[Floats, Floats]:
    """Newton's method by finite differences, which `sds` scale. Gives the maximum and the covariance there."""
    size, axes = len(point), np.eye(len(point))
    first, second = np.triu_indices(size, 1)
    moves = np.vstack([np.zeros(size), axes, axes[first] + axes[second]])
    for _ in range(MOST_NEWTON_STEPS):
        steps = np.minimum(sds / 2, WIDEST_DIFFERENCE)
        values = density(point + np.vstack([moves, -moves[1:]]) * steps)
        if not np.isfinite(values).all():
            raise BayesfitError("its approximation is not finite")
        above, below = np.split(values[1:] - values[0], 2)
        bends, slope = -(above + below), (above - below)[:size] / (2 * steps)
        curvature = np.diag(bends[:size])
        curvature[first, second] = curvature[second, first] = (bends[size:] - bends[first] - bends[second]) / 2
        roots, directions = np.linalg.eigh(curvature / np.outer(steps, steps))
        covariance = directions / np.maximum(np.abs(roots), LEAST_CURVATURE) @ directions.T
        step, sds = covariance @ slope, np.sqrt(np.diag(covariance))
        trials = point + step / max(1, np.abs(step).max() / LONGEST_STEP) * np.array([[1], [0.4], [0.1], [0]])
        point, before = trials[density(trials).argmax()], point
        if (point - before) @ slope < 1 and np.all(steps < 2 * sds):
            break
    return point, covariance


class Fitter:
    def __init__(self, partition: Partition) -> None:
        self.partition, self.model, model = partition, partition.model, partition.model
        start = np.concatenate([np.zeros(0), *(own.start for own in model.hyperparameters)])
        zeros = {each: np.zeros((1, each.width, each.size)) for each in partition.large}
        self.state = ChainState(
            partition.packed(list(partition.sets), start[None]), np.zeros((1, partition.size)), zeros, dict(zeros)
        )
        self.dense = np.pad(model.priors.start, (0, partition.size - model.coefficients.count))[None]  # as values
        self.sds = 1e-3 * model.priors.widths  # of the coefficients
        self.variances: list[Numeric] = [0.0] * len(model.offsets)  # of the inputs
        self.covariances: dict[object, Floats] = {}  # of each block's hyperparameters

    def _equations(self) -> list[BlockEquations]:
        partition, count = self.partition, self.model.coefficients.count
        small = self.dense.copy()
        small[:, :count] = 0
        held = partition.held(self.state)
        latent_part = partition.inputs(held, small) if self.model.latents else held
        surrogate = expand(self.model, self.dense[0, :count], latent_part, self.variances, self.sds)
        blocks = [BlockEquations(partition, large, surrogate) for large in partition.large]
        return blocks or [BlockEquations(partition, None, surrogate)]

    def optimise(self, equations: BlockEquations, state: ChainState) -> float:
        """Moves the block's hyperparameters to their mode. Gives the greatest change, in sds."""
        if not (size := len(equations.free)):
            return 0.0
        right, start = equations.right_sides_in(state), state.hyperparameters[0, equations.free]
        sds = np.sqrt(np.diag(self.covariances.get(equations.large, 0.01 * np.eye(size))))
        point, covariance = _maximum(lambda free: _log_posterior(equations, right, free[None])[0], start, sds)
        self.covariances[equations.large] = covariance
        equations.put(state, point[None])
        return float(np.max(np.abs(point - start) / np.sqrt(np.diag(covariance))))

    def move(
        self, equations: BlockEquations, state: ChainState, noise: Callable[[tuple[int, ...]], Floats]
    ) -> Conditional:
        """Puts the block at its surrogate's centre plus this noise."""
        given = equations.given(state.hyperparameters[:, None], equations.right_sides_in(state)).chosen(0)
        state.dense = given.dense_at(noise(state.dense.shape))
        if large := equations.large:
            centre = given.level_centre(self.partition.unstandardised(state.hyperparameters, state.dense))
            state.standard[large] = level_solve(given.level_factors, centre + noise(centre.shape))
            state.values[large] = self.partition.factor(large, state.hyperparameters) @ state.standard[large]
        return given

    def _log_likelihood(self) -> float:
        known = self.model.with_offsets(self.partition.held(self.state))
        logs = self.model.log_densities(self.model.bounded(self.partition.inputs(known, self.dense)))
        return float(logs.sum() + self.model.priors.bound(self.dense[:, : self.model.coefficients.count])[1].sum())

    def _round(self, blocks: list[BlockEquations], optimises: bool) -> float:
        """Moves every block to the surrogate's centre. Gives the greatest change, in sds."""
        state, count, before, change = self.state, self.model.coefficients.count, self.dense, 0.0
        self.variances = [0.0] * len(self.variances)
        for equations in blocks:
            if len(equations.free):
                change = max(change, self.optimise(equations, state) if optimises else np.inf)
            given = self.move(equations, state, np.zeros)
            if equations.large and not self.model.is_gaussian:
                self._add_level_noise(equations.large, given)
        if self.partition.small and not self.model.is_gaussian:
            self._add_dense_noise(equations, given)
        self.dense = self.partition.unstandardised(state.hyperparameters, state.dense) + equations.origin
        self.sds = np.linalg.norm(np.linalg.inv(given.factor[0]), axis=0)[:count]
        return max(change, np.max(np.abs(self.dense - before)[0, :count] / self.sds, initial=0))

    def _add_dense_noise(self, equations: BlockEquations, given: Conditional) -> None:
        """The same few draws serve in every round, so that the rounds can settle."""
        partition, packed = self.partition, self.state.hyperparameters
        noise = np.random.default_rng(0).standard_normal((PROBES, partition.size))
        moves = partition.unstandardised(packed, given.dense_at(noise) - given.dense_at(np.zeros(partition.size)))
        shifts = partition.inputs([None] * len(self.variances), moves)
        if large := equations.large:
            following = given.level_centre(moves) - given.level_centre(0 * moves)
            shifts = large.added_to(
                shifts, partition.factor(large, packed) @ level_solve(given.level_factors, following)
            )
        self._add_variances(x if x is not None and x.shape[1] > 1 else None for x in shifts)

    def _add_level_noise(self, large: SparseDesign, given: Conditional) -> None:
        factor = self.partition.factor(large, self.state.hyperparameters)
        for k in range(large.width):
            unit = np.zeros(self.state.standard[large].shape)
            unit[:, k] = 1
            moved = factor @ level_solve(given.level_factors, unit)
            self._add_variances(large.added_to([None] * len(self.variances), moved))

    def _add_variances(self, shifts: Iterable[Floats | None]) -> None:
        pairs = zip(self.variances, shifts, strict=True)
        self.variances = [total if x is None else total + np.mean(x**2, axis=0) for total, x in pairs]

    def fit(self) -> list[BlockEquations]:
        if self.model.is_gaussian:  # only the priors and the other blocks change between rounds
            self._round(self._equations(), optimises=True)
            self._round(blocks := self._equations(), optimises=True)
            return blocks
        state, level = self.state, self._log_likelihood()
        slack = 10 + sum(each.count for each in self.model.latents)  # what shrinking the latent values may cost
        for number in range(MOST_ROUNDS):
            dense, values, blocks = self.dense, dict(state.values), self._equations()
            change = self._round(blocks, optimises=number > 1)
            for _ in range(MOST_HALVINGS):
                reached, step = self._log_likelihood(), np.abs(self.dense - dense)[0, list(self.model.priors.bounded)]
                if reached > level - slack and step.max(initial=0) < LONGEST_STEP:
                    break
                self.dense, change = (self.dense + dense) / 2, np.inf
                state.values = {each: (state.values[each] + values[each]) / 2 for each in values}
            level = reached
            if change < SETTLED:
                break
        return blocks

    def block(self, equations: BlockEquations, states: ChainState, rng: np.random.Generator) -> BlockProposal:
        """Fits the proposal of a block's hyperparameters, given the other blocks in these `states`."""
        partition, size = self.partition, len(equations.free)
        centre, covariance = (
            self.state.hyperparameters[0, equations.free],
            self.covariances.get(equations.large, np.eye(0)),
        )
        sds, right = np.sqrt(np.diag(covariance))[:, None], equations.right_sides_in(states)
        offsets = np.sort(np.hstack([sds * NEAR_OFFSETS, np.maximum(1, sds) * FAR_OFFSETS]).clip(-FARTHEST, FARTHEST))
        # The other coordinates follow each one as far as the covariance can be trusted.
        paths = np.clip(offsets, -2 * sds, 2 * sds)[..., None] * (covariance / sds**2)[:, None]
        paths[np.arange(size), :, np.arange(size)] = offsets
        first = equations.right_sides_in(self.state)
        profiles = _log_posterior(equations, first, centre + paths.reshape(1, -1, size)) if size else np.zeros(0)
        proposal = Proposal.of_profiles(
            centre[:, None] + offsets, profiles.reshape(offsets.shape).clip(-1e300), covariance
        )
        count = min(MOST_POINTS, int(SHAPING_COST / equations.cost))
        for _ in range(SHAPING_ROUNDS if size > 1 and count >= FEWEST_POINTS else 0):
            points = proposal.draw(rng, len(right.dense), count // len(right.dense))
            logs = _log_posterior(equations, right, points) - proposal.scores(points)[1]
            weights = np.exp(logs - logs.max(axis=1, keepdims=True))
            weights = (weights / weights.mean(axis=1, keepdims=True)).ravel()
            # Truncated weights (Ionides, 2008), so that one far point cannot take the proposal with it.
            proposal = proposal.matched(points.reshape(-1, size), weights.clip(max=np.sqrt(len(weights))))
        scale = np.ones(partition.size)
        if self.model.latents and not self.model.is_gaussian:
            scale[self.model.level_setting] = LEVEL_SETTING_WIDTH
        affordable = (STEP_COST + ROW_COST * self.model.row_count) / equations.cost
        tries = max(1, int(min(affordable, size, MOST_TRIES))) if equations.large else 1
        proposal = replace(proposal, factor=proposal.factor * HYPERPARAMETER_WIDTH)
        return BlockProposal(equations, proposal, tries, np.zeros(partition.size), scale)


def fit_blocks(partition: Partition, chains: int, rng: np.random.Generator) -> tuple[list[BlockProposal], ChainState]:
    """Gives the blocks, and the chains' starts, which are drawn from the proposals."""
    fitter = Fitter(partition)
    blocks, one = fitter.fit(), fitter.state
    if partition.large[1:]:
        # With the other blocks at their means, their noise would be missing from this one's sds.
        for equations in itertools.chain(blocks, blocks):
            fitter.move(equations, one, rng.standard_normal)
        for equations in blocks:
            fitter.optimise(equations, one)
    states = one.taken(np.zeros(chains, dtype=int))
    for equations in blocks:
        fitter.move(equations, states, rng.standard_normal)
    fitted = [fitter.block(equations, states, rng) for equations in blocks]
    for block in fitted:
        block.equations.put(
            states, block.proposal.at(rng.uniform(-START_REACH, START_REACH, (chains, len(block.equations.free))))
        )
    for equations in blocks:
        fitter.move(equations, states, rng.standard_normal)
    return fitted, states
