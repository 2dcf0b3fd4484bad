"""What a user may change in a figure of any kind: its title, labels, size and logarithmic axes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bayesfit.errors import InputError, Location

SIZE = re.compile(r"(\d*\.?\d+)(?:\s*(in|cm|mm)?\s*[x×]\s*(\d*\.?\d+))?\s*(in|cm|mm)?")
PER_INCH = {"in": 1.0, "cm": 2.54, "mm": 25.4}
SMALLEST, LARGEST = 1, 50  # in inches: a thumbnail and a poster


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
        """Nothing, the width, or the width and the height."""
        if self.size is None:
            return ()
        text = "x".join(map(str, self.size)) if isinstance(self.size, tuple | list) else str(self.size)
        if not (found := SIZE.fullmatch(text.strip().lower())):
            remedy = "Write the width and height in inches, as in 7x4, or with units, as in 180x120mm."
            raise InputError("this is not a size", Location.of_option("--size", text), remedy)
        width, own_unit, height, unit = found.groups()
        sides = (width, own_unit or unit), (height, unit or own_unit)
        return tuple(float(number) / PER_INCH[unit or "in"] for number, unit in sides if number)
