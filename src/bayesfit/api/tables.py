"""What every table of the Python API shares."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from bayesfit.arrays import Frame

if TYPE_CHECKING:
    from pandas import DataFrame

Names = str | Sequence[str]
Shares = float | Sequence[float]


def as_pandas(frame: Frame) -> DataFrame:
    import pandas

    return pandas.DataFrame(frame)


def listed(value: Any) -> list[Any]:
    """One name or number stands for a list of one."""
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def tell(notes: Iterable[str]) -> None:
    for text in dict.fromkeys(notes):
        print(text, file=sys.stderr)
