"""What every table of the Python API shares."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from bayesfit.arrays import Frame
from bayesfit.engines.interface import Reporter

if TYPE_CHECKING:
    from pandas import DataFrame

Names = str | Sequence[str]
Probabilities = float | Sequence[float]


def as_pandas(frame: Frame) -> DataFrame:
    import pandas

    return pandas.DataFrame(frame)


def as_table(frame: Frame, pandas: bool) -> Any:
    """A DataFrame, or else the mapping of columns itself, which spares the import of pandas."""
    return as_pandas(frame) if pandas else frame


def listed(value: Any) -> list[Any]:
    """One name or number stands for a list of one."""
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def tell(notes: Iterable[str]) -> None:
    """Prints each distinct note to standard error."""
    for text in dict.fromkeys(notes):
        print(text, file=sys.stderr)


TO_STDERR = Reporter(lambda text: tell([text]))
