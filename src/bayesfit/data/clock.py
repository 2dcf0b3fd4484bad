"""Durations and times of day, which count seconds."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import time, timedelta

from bayesfit.data.table import Column

CONVENTION = "clock"
_HOURS = re.compile(r"(-?)(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s?([ap]m)?", re.I | re.A)
_MINUTES = re.compile(r"(\d{1,3}):([0-5]\d[.,]\d+)", re.A)


class Seconds(float):
    """A cell that its file typed as a duration or a time of day."""

    @classmethod
    def of(cls, value: time | timedelta) -> Seconds:
        if isinstance(value, timedelta):
            return cls(value / timedelta(seconds=1))
        return cls(3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6)


def counting_seconds(column: Column) -> Column:
    return replace(column, convention=CONVENTION, note="holds times, which count seconds: 1:30 is 5400")


def seconds(text: str) -> float | None:
    """Reads `18:30`, `6:30 PM`, `26:00:15` or `1:23.4`. Two whole parts are hours and minutes, as in a spreadsheet."""
    if found := _MINUTES.fullmatch(text):
        return 60 * int(found[1]) + float(found[2].replace(",", "."))
    if not (found := _HOURS.fullmatch(text)):
        return None
    sign, hour, minute, second, half = found.groups("")
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    total = 3600 * hours + 60 * int(minute) + float(second.replace(",", ".") or 0)
    return -total if sign else total


def ambiguous(texts: list[str]) -> str | None:
    """A cell whose two parts may be minutes and seconds: it is past 24:00, or other cells have seconds."""
    short = {text: int(found[1]) for text in texts if (found := re.fullmatch(r"-?(\d+):\d\d", text))}
    return next((text for text, hours in short.items() if hours > 24 or len(short) < len(texts)), None)
