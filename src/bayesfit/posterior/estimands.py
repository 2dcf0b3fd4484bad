"""Draws of averages and contrasts, with the names and words that say what they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Frame
from bayesfit.posterior.angles import unwrapped
from bayesfit.posterior.predict import keys_of
from bayesfit.posterior.quantities import Quantity
from bayesfit.posterior.run import Run
from bayesfit.posterior.select import INDEXES
from bayesfit.posterior.summary import SummaryOptions, beside, estimates


@dataclass(frozen=True)
class Estimands:
    keys: Frame  # a line for each result
    names: list[str]  # for `hypothesis` and figures, as arm[b - a,old=1]
    draws: Floats  # (draws, results). Angles lie within half a turn of their mean
    null: int | None = None  # the value that means no effect
    about: Sequence[str] = ()  # the scale, what is averaged over and what is held fixed
    notes: Sequence[str] = ()

    def table(self, options: SummaryOptions = SummaryOptions()) -> Frame:
        frame = estimates(self.draws, self.keys, options)
        if self.null is not None:
            above = np.where(np.isnan(self.draws).any(axis=0), np.nan, (self.draws > self.null).mean(axis=0))
            frame[f"p_above_{self.null}"] = np.repeat(above, len(options.probs))
        return frame

    def draws_table(self, run: Run) -> Frame:
        """A row per draw, as `bayesfit draws` prints parameters."""
        chain, draw = np.divmod(run.thinned(len(self.draws)), run.draws_per_chain)
        return {"chain": chain + 1, "draw": draw + 1} | dict(zip(self.names, self.draws.T, strict=True))


def estimands(
    draws: Floats, strata: Frame, chosen: Sequence[Quantity], vary: str = "", contrasts: Sequence[str] = ("",)
) -> Estimands:
    """Names and flattens draws of shape (draws, strata, contrasts, quantities and labels)."""
    stratum, which, key = np.indices(draws.shape[1:]).reshape(3, -1)
    added = {"vary": np.full(len(key), vary, object), "contrast": np.array(contrasts, object)[which]} if vary else {}
    kinds = {name: cells[key] for name, cells in keys_of(chosen).items()}
    owners = [quantity for quantity in chosen for _ in quantity.labels or [""]]
    marks = [(name, cells[stratum]) for name, cells in strata.items()]
    marks += [(name, cells) for name, cells in kinds.items() if vary or name != "of"]
    names = []
    for line in range(len(key)):
        parts = [contrasts[which[line]], *(f"{name}={cells[line]}" for name, cells in marks if cells[line])]
        head, inside = vary or owners[key[line]].name, ",".join(filter(None, parts))
        names.append(f"{head}[{inside or 'all'}]" if inside or head in INDEXES else head)
    draws, is_angle = draws.reshape(len(draws), -1), np.array([quantity.is_angle for quantity in owners])[key]
    draws = np.where(is_angle, unwrapped(draws), draws) if is_angle.any() else draws
    return Estimands(beside(strata, stratum, added | kinds), names, draws)
