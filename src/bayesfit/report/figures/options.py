"""What a user may ask of a figure. Each kind says which of these it takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

from bayesfit.data.table import Table
from bayesfit.errors import InputError, listing
from bayesfit.posterior.intervals import check_widths
from bayesfit.posterior.new_rows import GridLike
from bayesfit.report.figures.appearance import Appearance

LIMITS = {"ncol": (1, 20), "lines": (1, 1000), "ndraws": (1, 10**8), "seed": (0, 2**31 - 1)}
MOST_WIDTHS = 6


@dataclass(frozen=True)
class Options:
    pars: Sequence[str] = ()
    effects: str | None = None
    chains: bool = False
    sort: bool = False
    ncol: int | None = None
    probs: Sequence[float] = ()
    interval: str = "eti"
    x: str | None = None
    by: str | None = None
    facet: str | None = None
    new: Table | None = None
    grid: GridLike = ()
    groups: Sequence[str] = ()
    of: Sequence[str] = ()
    type: str | None = None
    lines: int | None = None
    style: str | None = None
    stat: Sequence[str] = ()
    ndraws: int | None = None
    seed: int | None = None
    exp: bool = False
    appearance: Appearance = field(default_factory=Appearance)
    # For the figures that a fit writes: fewer rows, draws and panels.
    is_quick: bool = False

    def __post_init__(self) -> None:
        check_widths(self.widths(), self.interval)
        if len(self.probs) > MOST_WIDTHS:
            raise InputError(f"a figure shows at most {MOST_WIDTHS} intervals", remedy="Give --prob less often.")
        for name, (low, high) in LIMITS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and low <= value <= high):
                raise InputError(f"--{name} must be a whole number from {low} to {high:,}, not {value}")
        if self.lines and (self.probs or self.ndraws or self.type == "predictive"):
            remedy = "Leave out --lines, or else --prob, --ndraws and --type predictive."
            raise InputError("--lines draws so many sampled curves in place of intervals", remedy=remedy)
        if self.new is not None and self.grid:
            raise InputError("--new and --grid both give the rows", remedy="Keep one of them.")

    def given(self) -> list[str]:
        names = (each.name for each in fields(self) if getattr(self, each.name) != each.default)
        return [name for name in names if name not in ("appearance", "is_quick")]

    def check_type(self, *known: str) -> None:
        if self.type not in (None, *known):
            raise InputError(f'this figure has no --type "{self.type}"', remedy=f"It has {listing(known)}.")

    def widths(self, *usual: float) -> Sequence[float]:
        return self.probs or usual or (0.5, 0.95)


def flag(name: str) -> str:
    return "--prob" if name == "probs" else f"--{name}"
