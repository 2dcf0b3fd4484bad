"""The update of a model with no large latent. Nothing is held, so proposals are weighed many at a time."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.numeric.row_density import CaseDensity, row_densities
from bayesfit.compiler.numeric.sparse_design import Inputs, SparseDesign
from bayesfit.inference.gibbs.blocks import ChainState, Partition
from bayesfit.inference.gibbs.conditional import Conditional
from bayesfit.inference.gibbs.proposal import draw_scores
from bayesfit.inference.gibbs.update import BlockProposal, BlockUpdate, Position, Tries

# Proposals times rows at a time, which stay in a processor's cache.
BATCH, BATCH_ROWS = 32, 4096


class RowChunk(NamedTuple):
    rows: slice
    offsets: Inputs
    designs: list[SparseDesign]
    cases: list[CaseDensity]

    @classmethod
    def of(cls, partition: Partition, first: int) -> Self:
        model = partition.model
        rows = slice(first, min(first + BATCH_ROWS, model.row_count))
        offsets = [x if x is None or x.shape[1] == 1 else x[:, rows] for x in model.offsets]
        return cls(rows, offsets, [x.part(rows) for x in partition.dense], [x.part(rows) for x in model.cases])


class IndependentUpdate(BlockUpdate):
    def __init__(self, block: BlockProposal, state: ChainState, rng: np.random.Generator) -> None:
        super().__init__(block, state, rng)
        self._weighed: Iterator[Position] = iter(())
        self._chunks = [RowChunk.of(self.partition, first) for first in range(0, self.model.row_count, BATCH_ROWS)]

    def _weigh(self, tries: Tries, scores: Floats | None = None, dense: Floats | None = None) -> Position:
        """At these values of the dense part, or else at fresh ones. `tries` have a row for each point."""
        given = self.equations.given(tries.packed[None], self.equations.alone)
        given, block = Conditional(*(array[0] for array in given)), self.block
        if scores is None:
            scores = (
                draw_scores(self.rng, given.centre.shape) if dense is None else block.scores(given.standardised(dense))
            )
        position, values = self.position_at(tries, given, given.dense_at(block.standardised(scores)), scores)
        if self.model.is_gaussian:
            return position
        for rows, known, parts, cases in self._chunks:
            inputs = self.model.bounded(self.partition.inputs(known, values, parts))
            position.log_weight[:] += row_densities(cases, inputs, (len(values), rows.stop - rows.start)).sum(axis=1)
        return position

    def step(self) -> None:
        state = self.state
        old = self.position or self._weigh(self.tries_at(state.hyperparameters), dense=state.dense)
        if self.is_partial():
            own, dense = np.split(old.scores, [len(self.equations.free)], axis=1)
            new = self._weigh(self.tries_from(self.refreshed(own)[:, 0]), self.refreshed(dense)[:, 0])
        elif waiting := next(self._weighed, None):
            new = waiting
        else:
            batch = self._weigh(self.draw_tries(max(BATCH // self.chains, 16) * self.chains))
            parts = (slice(first, first + self.chains) for first in range(0, len(batch.dense), self.chains))
            self._weighed = (Position._make([*(array[part] for array in batch[:-1]), []]) for part in parts)
            new = next(self._weighed)
        self.position = self.decide(new, old, new.log_weight - old.log_weight)[0]
