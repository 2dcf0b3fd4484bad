"""Dates in their usual spellings, which count days; and durations and times of day, which count seconds."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from functools import cache

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.table import Column, Unsettled

SECONDS_A_DAY = 86400
EPOCH = datetime(1970, 1, 1)
_SERIAL_ZERO = datetime(1899, 12, 30)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:n]: i for i, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
# Excel puts these two-digit years in the 1900s, and POSIX in the 2000s.
_DISPUTED_YEARS = range(30, 69)
CLOCK = "clock"  # the `convention` of a column of times
_HOURS = re.compile(r"(-?)(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s?([ap]m)?", re.I | re.A)
_MINUTES = re.compile(r"(\d{1,3}):([0-5]\d[.,]\d+)", re.A)


@cache
def _patterns() -> tuple[re.Pattern[str], list[re.Pattern[str]]]:
    day, name, year = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<m>[a-z]{3,9})\.?", r"(?P<y>\d{4}|\d\d)"
    forms = [
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?|[a-z]{3})[-/.](?P<d>\d\d?)",
        rf"(?P<a>\d\d?)[-/](?P<b>\d\d?)[-/]{year}",
        # With points the day is always first. `1.2.10` is a version.
        rf"(?=.*\d{{4}}|.{{8}})(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?{year}",
        rf"{day}[-/ ]?{name},?[-/ ]?{year}",
        rf"{name}[- ]{day},?[- ]{year}",
        rf"{name}[- ](?P<y>\d{{4}})",
        r"(?P<y>\d{4})-(?P<m>\d\d)",
    ]
    parts = (
        r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(.{6,20}?)"
        r"(?:(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?(?:Z|UTC|GMT|([+-]\d\d):?(\d\d)?)?)?"
    )
    return re.compile(parts, re.I | re.A), [re.compile(form, re.I | re.A) for form in forms]


def moment(text: str, order: str) -> datetime | None:
    """The time that `text` names, in UTC if it has a zone. `order` decides `03/04/2020`."""
    if not 6 <= len(text) <= 50 or not (text[-1].isdigit() or ":" in text):
        return None
    whole, forms = _patterns()
    parts = whole.fullmatch(text.replace("\u202f", " "))
    found = parts and next(filter(None, (form.fullmatch(parts[1]) for form in forms)), None)
    if not parts or not found:
        return None
    fields = found.groupdict()
    if "a" in fields:
        fields |= {order[0]: fields["a"], order[1]: fields["b"]}
    year = int(fields["y"])
    if len(fields["y"]) == 2:
        year += 2000 if year < _DISPUTED_YEARS.start else 1900
    month = int(fields["m"]) if fields["m"].isdigit() else _MONTH_NUMBERS.get(fields["m"].lower(), 0)
    _, hour, minute, second, half, zone, zone_minutes = parts.groups("")
    hours = int(hour or 0) % 12 + 12 * (half.lower() == "pm") if half else int(hour or 0)
    east = int(zone or 0) * 60 + int(zone[:1] + (zone_minutes or "0"))
    try:
        time = datetime(year, month, int(fields.get("d", 1)), hours, int(minute or 0))
        time += timedelta(seconds=float(second.replace(",", ".") or 0), minutes=-east)
    except (ValueError, OverflowError):
        return None
    if len(fields["y"]) == 2 and year % 100 in _DISPUTED_YEARS:
        raise Unsettled(text, "could be in either century", "Write the years in full.")
    return time


def days(time: datetime) -> float:
    return (time - EPOCH) / timedelta(days=1)


def as_moments(days: Floats) -> np.ndarray:
    """Days since 1970 as numpy's times, to the second."""
    return (days * SECONDS_A_DAY).round().astype("datetime64[s]")


def are_serial_numbers(first: float, last: float) -> bool:
    """Whether a spreadsheet would show these as years from 1927 to 2064. Days since 1970 stay below 30,000."""
    return bool(first >= 10_000 and 30_000 <= last <= 60_000)


def of_serial(number: float) -> datetime:
    return _SERIAL_ZERO + timedelta(seconds=round(number * SECONDS_A_DAY))


def iso(time: datetime) -> str:
    if time.tzinfo:
        time = time.astimezone(UTC).replace(tzinfo=None)
    return time.isoformat().removesuffix("T00:00:00")


class Seconds(float):
    """A cell that its file typed as a duration or a time of day."""

    @classmethod
    def of(cls, value: time | timedelta) -> Seconds:
        if isinstance(value, timedelta):
            return cls(value / timedelta(seconds=1))
        return cls(3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6)


def counting_seconds(column: Column) -> Column:
    return replace(column, convention=CLOCK, note="holds times, which count seconds: 1:30 is 5400")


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


def ambiguous_time(texts: list[str]) -> str | None:
    """A cell whose two parts may be minutes and seconds: it is past 24:00, or other cells have seconds."""
    short = {text: int(found[1]) for text in texts if (found := re.fullmatch(r"-?(\d+):\d\d", text))}
    return next((text for text, hours in short.items() if hours > 24 or len(short) < len(texts)), None)
