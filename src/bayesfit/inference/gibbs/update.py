"""The Metropolis steps that move one block. Each is accepted by the model's own density, so the chain is exact."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayesfit.arrays import Bools, Floats, Numeric
from bayesfit.inference.gibbs.blocks import ChainState
from bayesfit.inference.gibbs.conditional import BlockEquations, Conditional, level_solve, level_times
from bayesfit.inference.gibbs.proposal import Proposal, draw_scores, log_score_density

# Levels are proposed from a logistic of this scale, which is close to a standard normal but has heavier tails.
LOGISTIC_SCALE = 0.59
BUFFERED = 64  # iterations' proposals are drawn together, since their priors are slow to evaluate one by one
PARTIAL_SHARE = 0.3  # of the scores, which a partial step draws afresh
CLEAR_SLOPE = 2  # a slope is shrunk to zero at this many times its error's variance
TOO_WIDE, OVERSHOOT = 1.35, 1.2  # an sd of scores that should have one, and the margin on the proposal that follows
REMEMBERED = 400  # steps, for adaptation
LONGEST_SHIFT = 2  # in sds, for one round
OUTLYING = 8  # median absolute deviations, beyond which a log ratio is cut


@dataclass(frozen=True)
class BlockProposal:
    """A block's equations and proposals. The dense part is proposed as scores, standardised by the surrogate."""

    equations: BlockEquations
    proposal: Proposal  # of the hyperparameters
    tries: int  # of them in each step
    dense_shift: Floats
    dense_scale: Floats
    may_stick: bool = False  # whether its proposals fit so loosely that it needs partial steps too

    def standardised(self, scores: Floats) -> Floats:
        return scores * self.dense_scale + self.dense_shift

    def scores(self, standardised: Floats) -> Floats:
        return (standardised - self.dense_shift) / self.dense_scale

    def widened(self, scores: Floats) -> "BlockProposal | None":
        """Follows the coefficients whose scores spread much too far in the chains, as under separation, if any do."""
        scores = scores[:, len(self.proposal.shift) :]
        means, sds = scores.mean(axis=0), scores.std(axis=0)
        if not (is_narrow := sds > TOO_WIDE).any():
            return None
        scale = self.dense_scale * np.where(is_narrow, sds * OVERSHOOT, 1)
        return replace(self, dense_shift=self.standardised(np.where(is_narrow, means, 0)), dense_scale=scale)

    def shifted(self, moves: Floats, log_ratios: Floats) -> "BlockProposal":
        """Moves the proposals by the slope of the log acceptance ratio in their scores, as far as that is clear."""
        moves, log_ratios = moves[np.isfinite(log_ratios)], log_ratios[np.isfinite(log_ratios)]
        if len(moves) < 2 * moves.shape[1]:
            return self
        log_ratios = log_ratios - np.median(log_ratios)
        reach = OUTLYING * np.median(np.abs(log_ratios))
        log_ratios, moves = log_ratios.clip(-reach, reach), moves - moves.mean(axis=0)
        inverse = np.linalg.inv(moves.T @ moves + np.eye(moves.shape[1]))
        slopes = inverse @ moves.T @ log_ratios
        errors = np.diag(inverse) * np.var(log_ratios - moves @ slopes) * len(moves) / (len(moves) - moves.shape[1])
        slopes *= np.maximum(1 - CLEAR_SLOPE * errors / np.maximum(slopes**2, 1e-300), 0)
        own, dense = np.split(slopes.clip(-LONGEST_SHIFT, LONGEST_SHIFT), [len(self.proposal.shift)])
        return replace(
            self,
            proposal=replace(self.proposal, shift=self.proposal.shift + own),
            dense_shift=self.dense_shift + dense * self.dense_scale,
        )


class Tries(NamedTuple):
    """Values of the hyperparameters."""

    packed: Floats
    scores: Floats
    log_ratio: Floats  # of their prior to their proposal
    log_preference: Floats  # the same for the proposal without its shift, to choose among them by


class Position(NamedTuple):
    """A block's values for each chain, with all that was worked out to weigh them."""

    packed: Floats
    dense: Floats
    scores: Floats  # of the hyperparameters and the dense part
    log_weight: Floats  # the log of target over proposal, but for `level_logs`
    log_preference: Floats
    level_factors: Floats
    level_centre: Floats
    inputs: list[Floats]  # without the large latent


class LevelState(NamedTuple):
    noise: Floats  # their departures from the surrogate's centre, standardised
    standard: Floats
    values: Floats
    logs: Floats  # each level's log likelihood and log prior


def _either(is_new: Bools, new: Any, old: Any) -> Any:
    """Takes the new arrays for some chains, and the old ones for the others."""
    if is_new.all() or not is_new.any():
        return new if is_new[0] else old
    if isinstance(new, np.ndarray):
        return np.where(is_new.reshape(-1, *[1] * (new.ndim - 1)), new, old)
    parts = [_either(is_new, *pair) for pair in zip(new, old, strict=True)]
    return type(new)(*parts) if isinstance(new, tuple) else parts


def _log_cosh(noise: Floats) -> Floats:
    return np.asarray(np.log(np.cosh(noise * (0.5 / LOGISTIC_SCALE)).prod(axis=1)))


class BlockUpdate:
    """Moves one block of some chains, and keeps what one step can leave for the next."""

    def __init__(self, block: BlockProposal, state: ChainState, rng: np.random.Generator) -> None:
        self.block, self.state, self.rng, self.equations = block, state, rng, block.equations
        self.partition, self.large = block.equations.partition, block.equations.large
        self.model, self.chains = self.partition.model, len(state.dense)
        self.others = [each for each in self.partition.large if each is not self.large]
        self.position: Position | None = None
        self.levels: LevelState | None = None
        # For each recent step: the scores before it, their proposed change, and its log acceptance ratio.
        self.moves: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=REMEMBERED)
        self.steps = self.accepted = 0
        self._buffer: Iterator[tuple[Tries, Floats]] = iter(())

    def tries_at(self, packed: Floats) -> Tries:
        proposal = self.block.proposal
        scores, log_density = proposal.scores(packed[..., self.equations.free])
        log_ratio = packed[..., self.equations.prior_places].sum(axis=-1) - log_density
        unshifted = (
            log_score_density(scores) - log_score_density(scores + proposal.shift) if self.block.tries > 1 else 0
        )
        return Tries(packed, scores, log_ratio, log_ratio + unshifted)

    def tries_from(self, scores: Floats) -> Tries:
        free = self.block.proposal.at(scores).reshape(np.prod(scores.shape[:-1]), scores.shape[-1])
        return self.tries_at(self.partition.packed(self.equations.keys, free).reshape(*scores.shape[:-1], -1))

    def draw_tries(self, *shape: int) -> Tries:
        return self.tries_from(draw_scores(self.rng, (*shape, len(self.equations.free))))

    def is_partial(self) -> bool:
        """Whether this step keeps most of the scores. Every other one does, in a block that may stick."""
        return self.block.may_stick and self.steps % 2 == 1

    def refreshed(self, scores: Floats, tries: int = 1) -> Floats:
        """Gives tries in which a few of each chain's scores are drawn afresh: (chains, tries, scores)."""
        is_fresh = self.rng.random(scores.shape) < PARTIAL_SHARE
        return np.where(
            is_fresh[:, None], draw_scores(self.rng, (self.chains, tries, scores.shape[1])), scores[:, None]
        )

    def _proposals(self) -> tuple[Tries, Floats]:
        if not (found := next(self._buffer, None)):
            tries = self.draw_tries(BUFFERED, self.chains, self.block.tries)
            scores = draw_scores(self.rng, (BUFFERED, self.chains, self.partition.size))
            self._buffer = zip(map(Tries, *tries), scores, strict=True)
        return found or next(self._buffer)

    def position_at(self, tries: Tries, given: Conditional, dense: Floats, scores: Floats) -> tuple[Position, Floats]:
        """Weighs all but the rows and the levels, and leaves `inputs` empty. Also gives the dense part's values."""
        departure, count = self.partition.unstandardised(tries.packed, dense), self.model.coefficients.count
        values = departure + self.equations.origin
        log_weight = (
            tries.log_ratio + self.model.priors.bound(values[:, :count])[1].sum(axis=1) - log_score_density(scores)
        )
        if self.model.is_gaussian:  # the surrogate is exact but for the coefficients' priors
            log_weight += given.log_marginal - self.equations.surrogate.log_prior(values[:, :count])
            log_weight -= (self.block.standardised(scores) ** 2).sum(axis=1) / 2
        else:
            log_weight -= given.log_determinant + (dense[:, count:] ** 2).sum(axis=1) / 2
        preference, scores = given.log_marginal + tries.log_preference, np.hstack([tries.scores, scores])
        centre = given.level_centre(departure)
        return Position(tries.packed, dense, scores, log_weight, preference, given.level_factors, centre, []), values

    def _levels_at(self, position: Position, noise: Floats) -> LevelState:
        assert self.large
        standard = level_solve(position.level_factors, position.level_centre + noise)
        factor = self.partition.factor(self.large, position.packed)
        values = factor * standard if self.large.width == 1 else factor @ standard
        if self.model.is_gaussian:
            return LevelState(noise, standard, values, np.zeros((self.chains, 0)))
        logs = self.large.by_level(self.model.log_densities(self.large.added_to(position.inputs, values)))  # type: ignore[arg-type]
        logs -= np.einsum("ckj,ckj->cj", standard, standard) / 2
        return LevelState(noise, standard, values, logs)

    def step(self) -> None:
        """Moves the hyperparameters and the dense part with the levels' noise held, and then each level."""
        assert self.large
        state, equations, is_gaussian = self.state, self.equations, self.model.is_gaussian
        held = self.partition.held(state, self.large)
        right = equations.right_sides(held) if self.others else equations.alone
        known = self.model.with_offsets(held)

        def placed(tries: Tries, given: Conditional, dense: Floats, scores: Floats) -> Position:
            position, values = self.position_at(tries, given, dense, scores)
            return (
                position
                if is_gaussian
                else position._replace(inputs=self.model.bounded(self.partition.inputs(known, values)))
            )

        old, old_levels, is_partial, size = self.position, self.levels, self.is_partial(), len(equations.free)
        present = self.tries_at(state.hyperparameters[:, None]) if old is None or self.others else None
        if is_partial:
            own = present.scores[:, 0] if present else old.scores[:, :size]  # type: ignore[union-attr]
            tries = self.tries_from(self.refreshed(own, self.block.tries))
        else:
            tries, scores = self._proposals()
        if present:
            tries = Tries(*(np.concatenate(pair, axis=1) for pair in zip(tries, present, strict=True)))
        given = equations.given(tries.packed, right)
        if present:
            last = given.chosen(-1)
            old = placed(
                Tries(*(x[:, -1] for x in tries)),
                last,
                state.dense,
                self.block.scores(last.standardised(state.dense)),
            )
            if not is_gaussian:
                old_levels = self._levels_at(
                    old, level_times(old.level_factors, state.standard[self.large]) - old.level_centre
                )
        assert old is not None
        scores = self.refreshed(old.scores[:, size:])[:, 0] if is_partial else scores

        pick, log_choice = self._pick((given.log_marginal + tries.log_preference)[:, : self.block.tries], old)
        given, index = given.chosen(pick), (slice(None) if isinstance(pick, int) else np.arange(self.chains), pick)
        new = placed(Tries(*(x[index] for x in tries)), given, given.dense_at(self.block.standardised(scores)), scores)
        log_ratio = new.log_weight - old.log_weight
        if old_levels and not is_gaussian:
            new_levels = self._levels_at(new, old_levels.noise)
            log_ratio += (new_levels.logs - old_levels.logs).sum(axis=1)
        position, is_new = self.decide(new, old, log_ratio, log_choice)
        self.position = position
        if is_gaussian:
            self.levels = self._levels_at(position, self.rng.standard_normal(position.level_centre.shape))
        else:
            self.levels = self._move_levels(position, _either(is_new, new_levels, old_levels))
        state.standard[self.large], state.values[self.large] = self.levels.standard, self.levels.values

    def decide(
        self, new: Position, old: Position, log_ratio: Floats, log_choice: Numeric = 0
    ) -> tuple[Position, Bools]:
        is_new = -self.rng.standard_exponential(self.chains) < log_ratio + log_choice
        self.moves.append((old.scores, new.scores - old.scores, log_ratio))
        self.steps, self.accepted = self.steps + 1, self.accepted + int(is_new.sum())
        position, columns = _either(is_new, new, old), self.equations.columns
        self.state.hyperparameters[:, columns], self.state.dense = position.packed[:, columns], position.dense
        return position, is_new

    def _pick(self, logs: Floats, old: Position) -> tuple[Any, Numeric]:
        """Chooses among the tries by the surrogate. Gives each chain's, and the log odds of choosing the way back."""
        if logs.shape[1] == 1:
            return 0, 0.0
        logs, chains = np.fmax(logs, -np.inf), np.arange(self.chains)
        pick = (logs + self.rng.gumbel(size=logs.shape)).argmax(axis=1)
        forward = logs[chains, pick] - np.logaddexp.reduce(logs, axis=1)
        logs[chains, pick] = old.log_preference
        return pick, old.log_preference - np.logaddexp.reduce(logs, axis=1) - forward

    def _move_levels(self, position: Position, old: LevelState) -> LevelState:
        """Levels share no rows, so all take a step of their own at once."""
        uniform = self.rng.random(old.noise.shape)
        new = self._levels_at(position, LOGISTIC_SCALE * np.log(uniform / (1 - uniform)))
        log_ratio = new.logs - old.logs + 2 * (_log_cosh(new.noise) - _log_cosh(old.noise))
        moves = np.log(self.rng.random(log_ratio.shape)) < log_ratio
        # Few stay, so copying those back is quicker than np.where.
        stays = np.flatnonzero(~moves)
        values = np.flatnonzero(np.repeat(~moves, old.noise.shape[1], axis=0)) if old.noise.shape[1] > 1 else stays
        for fresh, kept, places in zip(new, old, (values, values, values, stays), strict=True):
            fresh.put(places, kept.take(places))
        return new
