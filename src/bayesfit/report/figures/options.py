"""What a user may ask of a figure. Each kind says which options it takes, and all take an appearance."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property

from bayesfit.data.table import Table
from bayesfit.errors import InputError, Location, listing, suggest
from bayesfit.posterior.intervals import check_widths
from bayesfit.posterior.new_rows import GridLike
from bayesfit.spec.schema import MAX_SEED

SIZE = re.compile(r"(\d*\.?\d+)(?:\s*(in|cm|mm)?\s*[x×]\s*(\d*\.?\d+))?\s*(in|cm|mm)?")
PER_INCH = {"in": 1.0, "cm": 2.54, "mm": 25.4}
SMALLEST, LARGEST = 1, 50  # in inches: a thumbnail and a poster
LIMITS = {"ncol": (1, 20), "lines": (1, 1000), "ndraws": (1, 10**8), "seed": (0, MAX_SEED)}
MOST_WIDTHS = 6  # more shades of one colour cannot be told apart


@dataclass(frozen=True)
class Appearance:
    title: str = ""
    xlabel: Sequence[str] = ()
    ylabel: Sequence[str] = ()
    size: str | float | Sequence[float] | None = None
    log: Sequence[str] = ()

    def __post_init__(self) -> None:
        for side in self.log:
            if side not in ("x", "y"):
                raise InputError("no such axis", Location.of_option("--log", side), "Write --log x, --log y or both.")
        if not all(SMALLEST <= side <= LARGEST for side in self.inches):
            cause = f"each side of a figure must be {SMALLEST} to {LARGEST} inches"
            raise InputError(cause, Location.of_option("--size", str(self.size)), "Name other units, as in 180x120mm.")

    @cached_property
    def inches(self) -> tuple[float, ...]:
        """The sides that the user gave: none, the width, or the width and the height."""
        if self.size is None:
            return ()
        text = "x".join(map(str, self.size)) if isinstance(self.size, tuple | list) else str(self.size)
        if not (found := SIZE.fullmatch(text.strip().lower())):
            remedy = "Write the width and height in inches, as in 7x4, or with units, as in 180x120mm."
            raise InputError("this is not a size", Location.of_option("--size", text), remedy)
        width, own_unit, height, unit = found.groups()
        sides = (width, own_unit or unit), (height, unit or own_unit)
        return tuple(float(number) / PER_INCH[unit or "in"] for number, unit in sides if number)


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
        check_widths(self.probs or self.widths(), self.interval)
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

    def check_style(self, kind: str, known: Collection[str]) -> None:
        if self.style is not None and self.style not in known:
            where = Location.of_option("--style", self.style)
            raise InputError(f"plot {kind} has no such style", where, suggest(self.style, list(known)))

    def check_taken(self, figure: str, takes: Sequence[str]) -> None:
        """Refuses any option that is given, but that this figure does not take."""
        if others := [flag(name) for name in self.given() if name not in takes]:
            remedy = f"It takes {listing(map(flag, takes), len(takes))}."
            raise InputError(f"{figure} does not take {listing(others)}", remedy=remedy)

    def widths(self, *usual: float) -> list[float]:
        """The intervals to show, the widest first."""
        return sorted(set(self.probs or usual or (0.5, 0.95)), reverse=True)


def flag(name: str) -> str:
    return "--prob" if name == "probs" else f"--{name}"
