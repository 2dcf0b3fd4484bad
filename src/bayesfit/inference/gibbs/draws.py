"""The draws that a run keeps. It thins them as it goes, so that slow mixing costs time and not memory."""

from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.compiler.numeric.level_draws import LevelDraws
from bayesfit.inference.diagnostics import worst_mixing
from bayesfit.inference.gibbs.blocks import ChainState, Partition


class Draws:
    """Room for `most` draws of each chain. Large latents are kept to seven digits, which halves their memory."""

    def __init__(self, partition: Partition, origin: Floats, chains: int, most: int) -> None:
        self.partition, self.origin, self.count, self.thin = partition, origin, 0, 1
        self.packed, self.dense = (
            np.empty((chains, most, partition.packed_size)),
            np.empty((chains, most, partition.size)),
        )
        self.levels = {each: np.empty((chains, most, each.width, each.size), np.float32) for each in partition.large}

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), self.count

    def put(self, chains: slice, place: int, state: ChainState) -> None:
        self.packed[chains, place], self.dense[chains, place] = state.hyperparameters, state.dense
        for each, kept in self.levels.items():
            kept[chains, place] = state.values[each]

    def thin_by(self, factor: int) -> None:
        """Keeps the last draw, and every so many before it."""
        count = self.count // factor
        for array in (self.packed, self.dense, *self.levels.values()):
            for place in range(count if factor > 1 else 0):
                array[:, place] = array[:, self.count - 1 - (count - 1 - place) * factor]
        self.count, self.thin = count, self.thin * factor

    def results(self) -> dict[str, Any]:
        partition = self.partition
        packed, dense = (
            array[:, : self.count].reshape(len(array) * self.count, -1) for array in (self.packed, self.dense)
        )
        values = partition.unstandardised(packed, dense) + self.origin
        coefficients = values[:, partition.spans[partition.model.coefficients]]
        found = partition.model.results([packed[:, places] for places in partition.free.values()], coefficients)
        for each in partition.small:
            assert each.latent
            centred = values[:, partition.spans[each]].reshape(-1, each.width, each.size).swapaxes(1, 2)
            found |= each.latent.as_results(each.latent.uncentred(centred))
        for each, kept in self.levels.items():
            assert each.latent
            found |= {array.name: LevelDraws(array, kept[:, : self.count]) for array in each.latent.arrays}
        return found

    def worst_levels(self) -> dict[str, Floats]:
        """Gives the draws of the large latents' values that look worst, by a name for each."""
        found: dict[str, Floats] = {}
        for each, kept in self.levels.items():
            assert each.latent
            flat, array = kept[:, : self.count].reshape(len(kept), self.count, -1), each.latent.arrays[0]
            labels = next(iter(array.coordinates.values()))
            found |= {f"{array.name}[{labels[i % each.size]}]": flat[:, :, i].astype(float) for i in worst_mixing(flat)}
        return found
