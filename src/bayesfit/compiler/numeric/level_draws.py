"""A large latent's draws as results."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.terms.latent import LatentArray


@dataclass(frozen=True)
class LevelDraws:
    """One array of results, made on demand as `self[:, levels]`, so that the whole is never held twice."""

    array: LatentArray
    centred: Floats  # (chains, draws, width, size)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.centred) * self.centred.shape[1], *self.array.shape

    def __getitem__(self, index: tuple[Any, Ints | slice]) -> Floats:
        latent, draws = self.array.gaussian, np.divmod(np.arange(self.shape[0])[index[0]], self.centred.shape[1])
        part = self.centred[..., index[1]][draws].swapaxes(1, 2).astype(float, order="C")
        return self.array.part_of(latent.uncentred(part.reshape(-1, latent.width)).reshape(part.shape))
