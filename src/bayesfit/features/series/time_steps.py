"""How long one step of a series is, and where its rows stood before some were left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Bools, Floats, Ints
from bayesfit.formula.tree import Tree, label

# A gap may miss a whole number of steps by this much of a step, as months do, or by this fraction of its length.
STEP_SLACK, GAP_SLACK = 0.15, 0.01
# A step shorter than the usual short gap must divide the gaps this closely, or any times would fit one.
FINE_SLACK, FINEST = 0.02, 4
# Gaps are too few to decide the step if they are under this fraction of all.
RARE = 0.1
MONTH = 365.25 / 12
# Round lengths of time in days, none over ten times the one before.
DURATIONS = {
    **{"second": 1 / 86400, "10 seconds": 1 / 8640, "minute": 1 / 1440, "10 minutes": 1 / 144, "hour": 1 / 24},
    **{"6 hours": 1 / 4, "day": 1.0, "week": 7.0, "month": MONTH, "quarter": 3 * MONTH, "year": 12 * MONTH},
    "decade": 120 * MONTH,
}


@dataclass(frozen=True)
class Step:
    length: float
    is_whole: bool  # whether rows lie whole steps apart, or else time is continuous

    def counted(self, gaps: Floats) -> Floats:
        return np.rint(gaps / self.length).clip(1) if self.is_whole else gaps / self.length

    def words(self, is_date: bool) -> str:
        named = (name for name, days in DURATIONS.items() if is_date and abs(self.length / days - 1) < 0.02)
        name = next(named, f"{self.length:.4g} days" if is_date else f"{self.length:.4g}")
        return name if name[0].isdigit() else f"1 {name}"


def misfits(gaps: Floats, length: float, slack: float = STEP_SLACK) -> Bools:
    """Marks the gaps that are no whole number of such steps."""
    steps = gaps / length
    return np.abs(steps - np.rint(steps).clip(1)) > np.maximum(slack, GAP_SLACK * steps)


def short_gap(gaps: Floats) -> float:
    """Returns the mean of the shortest gaps that are common, so that months come to 30.4 days."""
    near = gaps / np.quantile(gaps, RARE, method="lower")
    return float(gaps[np.abs(near - 1) <= 2 * STEP_SLACK].mean())


def _refined(gaps: Floats, length: float) -> float:
    """Each round takes in longer gaps, once the length is sure enough to count their steps."""
    for most in (4, 16, 64):
        near = gaps[gaps < (most + 0.5) * length]
        length = float(near.sum() / np.rint(near / length).clip(1).sum()) if len(near) else length
    return length


def find_step(gaps: Floats, is_date: bool) -> Step:
    """Returns the longest step of which all gaps are multiples. Failing that, a round length near the median gap."""
    short = short_gap(gaps)
    is_finer = np.mean(misfits(gaps, short)) >= RARE
    for parts in range(1, FINEST + 1 if is_finer else 2):
        length = _refined(gaps, short / parts)
        if not misfits(gaps, length, STEP_SLACK if parts == 1 else FINE_SLACK).any():
            return Step(length, True)
    # Far from the gaps' length, a flat prior on the correlation over one step would say much about theirs.
    most = 2 * float(np.median(gaps))
    fitting = [days for days in DURATIONS.values() if is_date and days <= most]
    return Step(max(fitting, default=float(10 ** np.floor(np.log10(most)))), False)


def usual_gap(gaps: Floats) -> float:
    """Returns the step of runs of format 1, whose rows count as one step apart whatever their times."""
    return float(gaps[np.abs(gaps / np.quantile(gaps, 0.5, method="lower") - 1) < 0.5].mean())


def place_column(groups: Sequence[Tree]) -> str:
    """Names the column that stands in for time once rows have been left out of series in the file's order."""
    return f"place in {':'.join(map(label, groups)) or 'series'}"


def places(codes: Ints) -> Floats:
    """Returns each row's place among the rows of its code, from 1."""
    order = np.argsort(codes, kind="stable")
    found = np.empty(len(codes))
    found[order] = 1 + np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return found
