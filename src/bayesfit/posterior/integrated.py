"""The density of a few rows with their normal latent values integrated out, for every draw of the rest.

Laplace's method is exact where the log density is quadratic in those values. Elsewhere it places a randomly shifted
grid or, in more dimensions, an importance sampler, whose estimates are unbiased. With the posterior's own draw among
their points, it is the estimate's reciprocal that is unbiased, which is what LOO and bridge sampling need.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints, Numeric, log_mean, positions_by_code
from bayesfit.data.table import Table
from bayesfit.model.model import Model
from bayesfit.parameters.base import Latent
from bayesfit.posterior.marginal import centred_factor
from bayesfit.streams import stream
from bayesfit.terms.effects import Effects, Loadings, MeasuredEffects, MeasuredNode, cholesky, log_determinant, solve
from bayesfit.terms.latent import LatentTerm, sparse_terms
from bayesfit.terms.node import Node, Scope, reachable

CHUNK_CELLS = 2**16  # fewer than elsewhere, since tens of such arrays are in use at once
LARGEST_GROUP = 500  # rows, all of whose draws are held at once
MOST_VALUES = 12  # in one integral, whose cost grows as their square
NEWTON_STEPS, SETTLED = 15, 0.05  # the latter is a mean squared step, in posterior sds
STENCIL = 0.3  # of finite differences, in posterior sds: wide enough to span a kink
# By the number of latent values: the points on each axis of a grid, and their spacing at the mode, in posterior sds.
GRIDS = {1: (17, 0.9), 2: (10, 1.2)}
STRETCH = 2.5  # the spacing widens beyond so many sds, so that heavy tails are reached
PAIRS, FREEDOM = 8, 15  # of mirrored samples from a Student's t


class GroupEffects:
    """The `Effects` of the terms that share a `LatentGaussian`, with its columns centred."""

    def __init__(self, terms: list[LatentTerm], rows: Table) -> None:
        self.terms, self.latent, self.codes = terms, terms[0].latent, terms[0].loading(rows).codes
        self.width, self.arrays = self.latent.width, list[Latent](self.latent.arrays)

    def prior(self, scope: Scope) -> tuple[Numeric, Floats]:
        return 0.0, centred_factor(self.latent, scope)[:, None]

    def drawn(self, scope: Scope) -> Floats:
        levels, places = np.unique_inverse(self.codes[scope.positions])
        return (self.latent.seen(scope.values, levels, scope.draws) @ np.linalg.inv(self.latent.uncentring).T)[
            :, places
        ]

    def loadings(self, scope: Scope) -> Loadings:
        columns = {term: term.centred_columns(scope.rows) for term in self.terms}
        return {term: list(zip(positions, matrix.T, strict=True)) for term, (matrix, positions) in columns.items()}


def true_values_of(model: Model, rows: Table) -> list[MeasuredEffects]:
    """The true values of the model's measured predictors, as a list of one or none."""
    return [node.effects(rows) for node in model.nodes if isinstance(node, MeasuredNode)][:1]


def effects_of(model: Model, rows: Table | None = None) -> list[Effects]:
    """All that can be integrated out: nothing under autocorrelation, where a row's values reach later rows."""
    if any(likelihood.time_order for likelihood in model.likelihoods):
        return []
    rows, terms = model.rows if rows is None else rows, sparse_terms(model.nodes)
    latents = dict.fromkeys(term.latent for term in terms)
    groups = (GroupEffects([term for term in terms if term.latent is latent], rows) for latent in latents)
    return [*true_values_of(model, rows), *groups]


@dataclass(frozen=True)
class RowSets:
    """Sets of rows, end to end. Each has one integral, over the `effects` at the levels of its anchor row."""

    effects: Sequence[Effects]
    anchors: Ints
    rows: Ints
    starts: Ints  # of each unit among the rows

    @classmethod
    def of(cls, effects: Sequence[Effects], anchors: Ints, members: Sequence[Ints]) -> RowSets:
        return cls(effects, anchors, np.concatenate(members), np.cumsum([0, *map(len, members[:-1])]))

    @classmethod
    def alone(cls, effects: Sequence[Effects], rows: Ints) -> RowSets:
        return cls(effects, rows, rows, np.arange(len(rows)))

    @cached_property
    def homes(self) -> Ints:
        """The number of each row's set."""
        return np.repeat(np.arange(len(self.anchors)), np.diff(self.starts, append=len(self.rows)))

    @property
    def is_anchor(self) -> Bools:
        return np.asarray(self.rows == self.anchors[self.homes])

    def chunks(self, draws: int) -> Iterator[RowSets]:
        ends = np.append(self.starts, len(self.rows))
        firsts = np.unique(self.starts * draws // CHUNK_CELLS, return_index=True)[1]
        for a, b in itertools.pairwise([*firsts, len(self.anchors)]):
            yield RowSets(self.effects, self.anchors[a:b], self.rows[ends[a] : ends[b]], self.starts[a:b] - ends[a])


def by_pattern(effects: Sequence[Effects], chosen: Bools, rows: Ints) -> Iterator[tuple[list[Effects], Ints]]:
    """The rows for which the same effects are chosen, where `chosen` is (rows, effects)."""
    patterns, kinds = np.unique(chosen, axis=0, return_inverse=True)
    for kind, pattern in enumerate(patterns):
        own = list(itertools.compress(effects, pattern))
        if 0 < sum(each.width for each in own) <= MOST_VALUES:
            # In the order that the largest array is stored in, so that each part of it is read once.
            alike, codes = rows[kinds.ravel() == kind], max(own, key=lambda each: each.codes.max()).codes
            yield own, alike[np.argsort(codes[alike], kind="stable")]


def units_around(effects: Sequence[Effects], rows: Ints, shared: int) -> list[RowSets]:
    """Sets up each row's integral over its own latent values and those of its `shared` smallest groups."""
    if not (effects and len(rows)):
        return []
    sizes = np.column_stack([np.bincount(each.codes)[each.codes[rows]] for each in effects])
    ranks = sizes.argsort(axis=1, kind="stable").argsort(axis=1)
    wanted = (sizes == 1).sum(axis=1) + shared
    chosen = (ranks < wanted[:, None]) & (sizes <= LARGEST_GROUP)
    is_able, found = chosen.sum(axis=1) == wanted, []
    for own, anchors in by_pattern(effects, chosen[is_able], rows[is_able]):
        if not shared:
            found.append(RowSets.alone(own, anchors))
            continue
        levels = [(positions_by_code(each.codes), each.codes) for each in own]
        members = [np.unique(np.concatenate([groups[codes[row]] for groups, codes in levels])) for row in anchors]
        found.append(RowSets.of(own, anchors, members))
    return found


def _squared(vectors: Floats) -> Floats:
    return np.asarray(sum(vectors[..., j] ** 2 for j in range(vectors.shape[-1])))


Points = Iterator[tuple[Floats, Floats]]  # each with the log of the volume that it stands for


def _on_a_grid(shape: tuple[int, ...], rng: np.random.Generator, drawn: Floats | None) -> Points:
    """The trapezoidal rule after a sinh transform. The grid passes through `drawn`, or else is shifted at random."""
    count, spacing = GRIDS[shape[-1]]
    half, step = count / 2, spacing / STRETCH
    own = count * rng.random(shape) if drawn is None else np.arcsinh(drawn / STRETCH) / step + half
    # A draw beyond the grid takes the place of the nearest point.
    shifts, nearest, axis = own % 1, np.floor(own).clip(0, count - 1), []
    for index in range(count):
        at = (np.where(nearest == index, own, index + shifts) - half) * step
        axis.append((STRETCH * np.sinh(at), np.log(spacing * np.cosh(at))))
    for indexes in itertools.product(range(count), repeat=shape[-1]):
        white = np.stack([axis[index][0][..., j] for j, index in enumerate(indexes)], axis=-1)
        yield white, np.asarray(sum(axis[index][1][..., j] for j, index in enumerate(indexes)))


def _from_a_t(shape: tuple[int, ...], rng: np.random.Generator, drawn: Floats | None) -> Points:
    """Mirrored pairs of samples, of which `drawn` is one."""
    size = shape[-1]
    constant = math.lgamma((FREEDOM + size) / 2) - math.lgamma(FREEDOM / 2) - size / 2 * math.log(FREEDOM * math.pi)
    for number in range(PAIRS):
        fresh = rng.standard_normal(shape) * np.sqrt(FREEDOM / rng.chisquare(FREEDOM, (*shape[:-1], 1)))
        white = fresh if number or drawn is None else drawn
        log_weight = (FREEDOM + size) / 2 * np.log1p(_squared(white) / FREEDOM) - constant - math.log(2 * PAIRS)
        yield from ((white, log_weight), (-white, log_weight))


class Integral:
    """An integral over z, the latent values scaled to a standard normal prior. Points are (draws, units, z)."""

    def __init__(self, model: Model, scope: Scope, units: RowSets) -> None:
        self.model, self.units, self.scope = model, units, scope.chunk(units.rows)
        self.is_alone = len(units.rows) == len(units.anchors)
        anchored = self.scope if self.is_alone else scope.chunk(units.anchors)
        self.rng = stream(scope.seed, "latent integrals", int(units.anchors[0]))
        self.loadings: Loadings = {}
        drawn, starts = list[Floats](), list[Floats]()
        for effects in units.effects:
            (means, factor), values = effects.prior(anchored), effects.drawn(anchored)
            first, by_row = sum(z.shape[-1] for z in drawn), factor if factor.shape[1] == 1 else self._by_row(factor)
            is_reached = effects.codes[units.rows] == effects.codes[units.anchors[units.homes]]
            for term, loadings in effects.loadings(self.scope).items():
                self.loadings[term] = [
                    (first + j, is_reached * sum(loading * by_row[..., k, j] for k, loading in loadings))
                    for j in range(max(k for k, _ in loadings) + 1)
                ]
            drawn.append(solve(factor, values - means))
            # The search must not start from the draw itself, or the proposal would depend on it.
            starts.append(solve(factor, values.mean(axis=0, keepdims=True) - means))
        self.drawn, self.start = np.concatenate(drawn, axis=-1), np.concatenate(starts, axis=-1)
        self.at_zero = {term: self.scope.of(term) - self._effect(term, self.drawn) for term in self.loadings}
        moving = {node for node in model.nodes if not self.loadings.keys().isdisjoint(reachable(node))}
        inputs = [each for node in moving for each in node.inputs()]
        inputs += [node for likelihood in model.likelihoods for node in likelihood.nodes]
        self.still = {node: self.scope.of(node) for node in inputs if node not in moving}

    def _by_row(self, by_unit: Floats) -> Floats:
        return by_unit if self.is_alone else by_unit[:, self.units.homes]

    def _effect(self, term: Node, z: Floats) -> Numeric:
        return sum(loading * self._by_row(z[..., j]) for j, loading in self.loadings[term])

    def _log_likelihood(self, z: Floats, shares: Floats) -> Floats:
        known = self.still | {term: self.at_zero[term] + self._effect(term, z) for term in self.loadings}
        logs = np.fmax(self.model.log_density(replace(self.scope, known=known)), -np.inf)
        if np.any(shares != 1):
            logs = np.where(shares > 0, logs * shares, 0)
        return logs if self.is_alone else np.add.reduceat(logs, self.units.starts, axis=1)

    def _newton(self, z: Floats, level: Floats, widths: Floats, shares: Floats) -> tuple[Floats, Floats]:
        """The step to the mode, and the Cholesky factor of the precision there."""
        size = z.shape[-1]
        steps = [STENCIL * widths * axis for axis in np.eye(size)]
        above, below = ([self._log_likelihood(z + sign * step, shares) for step in steps] for sign in (1, -1))
        slope, precision, h = np.empty(z.shape), np.zeros((*z.shape, size)), STENCIL * widths
        for j in range(size):
            slope[..., j] = (above[j] - below[j]) / (2 * h[..., j])
            precision[..., j, j] = (2 * level - above[j] - below[j]) / h[..., j] ** 2
            for k in range(j):
                both = self._log_likelihood(z + steps[j] + steps[k], shares)
                precision[..., j, k] = (above[j] + above[k] - both - level) / (h[..., j] * h[..., k])
        # Where the density is undefined or not concave, the prior's shape stands in.
        slope, precision = (np.where(np.isfinite(each), each, 0) for each in (slope, precision))
        root = cholesky(precision + np.eye(size), 1)
        return solve(root, solve(root, slope - z), is_transposed=True), root

    def _laplace(self, shares: Floats) -> tuple[Floats, Floats, Floats | None]:
        """The mode, the precision's factor, and the integral if that is exact."""
        z, level = self.start, self._log_likelihood(self.start, shares)
        best, (step, root) = level - _squared(z) / 2, self._newton(z, level, np.ones(z.shape), shares)
        for number in range(NEWTON_STEPS):
            trial, gain = z + step, _squared((root * step[..., None]).sum(axis=-2))
            if number and np.minimum(gain, 1).mean(axis=0).max() < SETTLED:
                break
            level = self._log_likelihood(trial, shares)
            height = level - _squared(trial) / 2
            if not number and np.all(np.abs(height - best - gain / 2) <= 1e-6 * gain + 1e-9):
                return trial, root, height - log_determinant(root)
            widths = 1 / np.diagonal(root, axis1=-2, axis2=-1)
            (new_step, new_root), is_up = self._newton(trial, level, widths, shares), height >= best - SETTLED
            z, step = np.where(is_up[..., None], trial, z), np.where(is_up[..., None], new_step, step / 4)
            best, root = np.where(is_up, height, best), np.where(is_up[..., None, None], new_root, root)
        return z + step, root, None

    def log_evidence(self, shares: Floats, from_posterior: bool = False) -> Floats:
        """The log integral, as (draws, units), with each row's density raised to its share.

        `from_posterior` says that the scope's latent values were drawn given just these rows, and may be used.
        """
        if not shares.any():
            return np.zeros(self.start.shape[:2])
        mode, root, exact = self._laplace(shares)
        if exact is not None:
            return exact
        drawn = (root * (self.drawn - mode)[..., None]).sum(axis=-2) if from_posterior else None
        points = _on_a_grid if mode.shape[-1] in GRIDS else _from_a_t
        terms = []
        for white, log_weight in points(mode.shape, self.rng, drawn):
            z = mode + solve(root, white, is_transposed=True)
            terms.append(self._log_likelihood(z, shares) - _squared(z) / 2 + log_weight)
        constant = math.log(len(terms)) - mode.shape[-1] * math.log(math.tau) / 2
        return log_mean(np.moveaxis(np.array(terms), 0, -1)) + constant - log_determinant(root)
