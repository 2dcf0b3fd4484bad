"""How a model's unknowns are split into blocks that are updated in turn, and where a chain keeps them."""

from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.compiler.numeric.model import NumericModel
from bayesfit.compiler.numeric.sparse_design import Inputs, SparseDesign

# With up to this many values in all, one Cholesky factor serves them, and no level needs a step of its own.
ALL_DENSE = 100
# Multiplications for each value of the hyperparameters that joining a small grouping to a large one may cost.
JOINING_COST, JOINING_COST_PER_ROW = 1_000_000, 50


@dataclass
class ChainState:
    """Some chains' unknowns. Every array has a row for each chain."""

    hyperparameters: Floats  # as `Partition.packed` gives them
    dense: Floats  # the coefficients, and then the small latents as standard normals
    standard: dict[SparseDesign, Floats]  # each large latent as standard normals, (chains, width, size)
    values: dict[SparseDesign, Floats]  # the same, times their covariance's factor

    def taken(self, chains: Ints) -> "ChainState":
        """Gives a copy of these chains."""
        levels = ({each: array[chains] for each, array in own.items()} for own in (self.standard, self.values))
        return ChainState(self.hyperparameters[chains], self.dense[chains], *levels)


class Partition:
    """The coefficients and the small latents form the dense part. Each large latent is a block together with that.

    Blocks that share the intercept mix far better than those that take turns with it (Papaspiliopoulos, Roberts and
    Zanella, 2020).
    """

    def __init__(self, model: NumericModel) -> None:
        self.model, self.small = model, [each for each in model.latents if each.codes is None]
        self.large = [each for each in model.latents if each.codes is not None]
        budget = max(JOINING_COST, JOINING_COST_PER_ROW * model.row_count)
        is_all_dense = model.coefficients.count + sum(each.count for each in model.latents) <= ALL_DENSE
        while self.large:
            size = model.coefficients.count + sum(each.count for each in [*self.small, self.large[0]])
            if not (is_all_dense or (self.large[1:] and self.large[-1].count * size**2 <= budget)):
                break
            self.small.append(self.large.pop(0))
        self.dense = [model.coefficients, *self.small]
        ends = np.cumsum([0, *(each.count for each in self.dense)]).tolist()
        self.spans, self.size = dict(zip(self.dense, map(slice, ends, ends[1:]), strict=True)), ends[-1]

        # Each set of hyperparameters is packed as its free coordinates, its log prior, and a Cholesky factor or sigma.
        self.sets = dict(zip([*model.latents, None], model.hyperparameters, strict=False))
        self.free: dict[SparseDesign | None, Ints] = {}
        self.factors: dict[SparseDesign | None, slice] = {}
        self.packed_size = 0
        for key, own in self.sets.items():
            self.free[key] = self.packed_size + np.arange(len(own.start))
            first = self.packed_size + len(own.start) + 1
            self.packed_size = first + (key.width if key else 1) ** 2
            self.factors[key] = slice(first, self.packed_size)

    def packed(self, keys: list[SparseDesign | None], free: Floats) -> Floats:
        """Works out all that follows from these sets' free coordinates. Other columns are zero."""
        packed = np.zeros((len(free), self.packed_size))
        for key in keys:
            own, free = np.split(free, [len(self.free[key])], axis=1)
            values, log_prior = self.sets[key].bound(own)
            is_valid = np.isfinite(log_prior)
            if not is_valid.all():  # which could not be factored
                values = self.sets[key].bound(np.where(is_valid[:, None], own, self.sets[key].start))[0]
            factor = key.latent.cholesky(values) if key and key.latent else next(iter(values.values()))
            packed[:, self.free[key]], packed[:, self.factors[key]] = own, factor.reshape(len(own), -1)
            packed[:, self.factors[key].start - 1] = np.where(is_valid, log_prior, -np.inf)
        return packed

    def factor(self, design: SparseDesign, packed: Floats) -> Floats:
        return packed[..., self.factors[design]].reshape(*packed.shape[:-1], design.width, design.width)

    def unstandardised(self, packed: Floats, dense: Floats) -> Floats:
        """Multiplies each small latent's part of the last axis by its covariance's factor."""
        dense = dense.copy()
        for design in self.small:
            part = dense[..., self.spans[design]]
            part[:] = (self.factor(design, packed) @ part.reshape(*part.shape[:-1], design.width, -1)).reshape(
                part.shape
            )
        return dense

    def held(self, state: ChainState, but: SparseDesign | None = None) -> Inputs:
        """Gives the large latents' part of the inputs."""
        inputs: Inputs = [None] * len(self.model.offsets)
        for each in (each for each in self.large if each is not but):
            inputs = each.added_to(inputs, state.values[each])
        return inputs

    def inputs(self, known: Inputs, dense: Floats, parts: list[SparseDesign] | None = None) -> Inputs:
        """Adds the dense part's values to the inputs. `parts` stand in for its design, on some of the rows."""
        for whole, part in zip(self.dense, parts or self.dense, strict=True):
            known = part.added_to(known, dense[:, self.spans[whole]].reshape(len(dense), whole.width, whole.size))
        return known
