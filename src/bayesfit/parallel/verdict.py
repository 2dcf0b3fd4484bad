"""What the ranks of a calibration say."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Frame
from bayesfit.errors import BayesfitError, InputError, listing
from bayesfit.parallel.calibration import Ranks
from bayesfit.posterior.uniformity import Uniformity

LEVEL = 0.01  # the chance that a right model fails, over all quantities
WIDTHS = (0.5, 0.8, 0.95)  # of the intervals whose coverage is shown
# Shares of the simulations, beyond which the ranks say too little.
MOST_UNUSABLE, MOST_TROUBLED = 0.5, 0.1
OK = "ok"


@dataclass(frozen=True)
class Verdict:
    table: Frame
    p_value: float  # the least, times the number of quantities
    band: tuple[Floats, Floats]  # that the ECDF of each quantity's ranks should keep within
    notes: list[str]
    problems: list[str]


def _fault(fractions: Floats) -> str:
    """The plainer of a shift and a wrong width, by their z-scores."""
    shift, spread = (fractions.mean() - 0.5) * 12**0.5, (np.abs(fractions - 0.5).mean() - 0.25) * 48**0.5
    if abs(shift) > 0.8 * abs(spread):  # a large shift drives the ranks outwards too
        return "too low" if shift > 0 else "too high"
    return "too narrow" if spread > 0 else "too wide"


def _first(causes: Mapping[int, str]) -> str:
    return f"In simulation {min(causes) + 1}: {causes[min(causes)].rstrip('.')}."


def _losses(ranks: Ranks, count: int) -> tuple[list[str], list[str]]:
    doubted = {number: each.problems[0] for number, each in ranks.ranked.items() if each.problems}
    kinds = (
        (ranks.unusable, "simulations gave data that the model cannot take, and are left out"),
        (ranks.failed, "fits failed, and are left out"),
        (doubted, "fits could not be trusted, and are ranked all the same"),
    )
    notes = [f"{len(causes):,} of {count:,} {what}. {_first(causes)}" for causes, what in kinds if causes]
    problems = []
    if len(ranks.unusable) > MOST_UNUSABLE * count:
        problems.append("Most simulations were unusable. Give tighter priors.")
    if len(ranks.failed) + len(doubted) > MOST_TROUBLED * (count - len(ranks.unusable)):
        problems.append(f"Over {MOST_TROUBLED:.0%} of the fits failed or could not be trusted.")
    return notes, problems


def judge(ranks: Ranks, count: int) -> Verdict:
    notes, problems = _losses(ranks, count)
    if not (fractions := ranks.fractions):
        kind = BayesfitError if ranks.failed else InputError
        raise kind("no simulation could be fitted", remedy=" ".join([*notes, "Tighter priors may help."]))
    test, level = Uniformity(len(ranks.ranked)), LEVEL / len(fractions)
    chances = np.array([test.p_value(each) for each in fractions.values()])
    verdicts = [OK if p >= level else _fault(each) for p, each in zip(chances, fractions.values(), strict=True)]
    table: Frame = {"quantity": np.array(list(fractions), dtype=object)}
    for width in WIDTHS:
        table[f"cover_{100 * width:g}"] = np.array(
            [np.mean(np.abs(each - 0.5) < width / 2) for each in fractions.values()]
        )
    table |= {"p_value": chances, "verdict": np.array(verdicts, dtype=object)}
    if faults := [f"{name} ({verdict})" for name, verdict in zip(fractions, verdicts, strict=True) if verdict != OK]:
        problems.insert(0, f"The posterior is off for {listing(faults)}.")
    lower, upper = test.band(level)
    return Verdict(
        table, min(1, chances.min() * len(fractions)), (lower / test.size, upper / test.size), notes, problems
    )
