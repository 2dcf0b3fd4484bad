"""What a user can say about a data file, where the file does not say it itself."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Literal

from bayesfit.data.table import Table


@dataclass(frozen=True)
class ReadOptions:
    """The spec's keys under `data`. `sheet` as a number and `header`, a line, count from 1."""

    sheet: str | int | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["dmy", "mdy", "serial", "plain"] | None = None
    encoding: str | None = None
    header: int | None = None
    na: list[str] | dict[str, list[str]] | None = None

    def __hash__(self) -> int:
        return hash(repr(self))

    def like(self, fitted: Table) -> ReadOptions:
        """The options for new rows, whose ambiguous cells are read as those of the fitted column of the same name."""
        given = {key.name: getattr(self, key.name) for key in fields(ReadOptions)}
        learned = {name.casefold(): column.convention for name, column in fitted.columns.items()}
        return _NewRowOptions(**given, learned=learned)

    def convention(self, name: str) -> str:
        """The fitted column's `convention`, or "" if there is none."""
        return ""

    def codes(self, name: str) -> list[str]:
        """The codes for a missing value in this column."""
        if isinstance(self.na, dict):
            return next((codes for key, codes in self.na.items() if key.casefold() == name.casefold()), [])
        return self.na or []

    def lists_all_codes(self, name: str) -> bool:
        """A list for all columns may have been written before this one was looked at, unless it is empty."""
        return name.casefold() in map(str.casefold, self.na) if isinstance(self.na, dict) else self.na == []


@dataclass(frozen=True, eq=False)
class _NewRowOptions(ReadOptions):
    learned: dict[str, str] = field(default_factory=dict)

    def convention(self, name: str) -> str:
        return self.learned.get(name.casefold(), "")
