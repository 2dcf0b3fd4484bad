"""The rows of a model, summarized column by column. A row counts as often as its weight says."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Floats, Frame, Ints
from bayesfit.data.weighted import unit_of
from bayesfit.errors import InputError, Location
from bayesfit.model.model import Model
from bayesfit.posterior.new_rows import is_category, ordered_levels, whole_if_possible

QUANTILES = {"q25": 0.25, "median": 0.5, "q75": 0.75}
NAMED_LEVELS = 3  # the commonest of a column, which fit in a cell


def counted_as(total: float) -> str:
    """A sum of weights in words."""
    return f"{total:.0f}" if total % 1 == 0 or total >= 100 else f"{total:.3g}"


def weights_note(model: Model) -> list[str]:
    if np.all(model.weights == 1):
        return []
    return [f"Each row counts as often as its weight says, which makes {counted_as(model.weights.sum())}."]


def coded(
    model: Model, name: str, where: Location | None = None, weights: Floats | None = None
) -> tuple[Ints, list[str]]:
    """Each row's place among the column's levels, in the model's order, and -1 for a missing value."""
    column, declared = model.rows.column(name, where), model.columns.factors.get(name, ())
    codes, labels = column.labelled
    codes = np.where(column.missing(tuple(declared)), -1, codes)
    totals = np.bincount(codes + 1, model.weights if weights is None else weights)
    present = {labels[code] for code in np.flatnonzero(totals[1:])}
    levels = ordered_levels(model, name, column, present)
    places = {level: i for i, level in enumerate(levels)}
    return np.array([*(places.get(label, -1) for label in labels), -1])[codes], levels


def numbers_of(model: Model, name: str) -> Floats | None:
    """A column's numbers, or None for a column of categories."""
    if is_category(model, name) or model.rows.column(name).numbers is None:
        return None
    try:
        return model.rows.numbers(name)
    except InputError:
        return None


def described_columns(model: Model, chosen: Sequence[str] = ()) -> list[str]:
    """The columns to describe, with those that the model uses first."""
    for name in chosen:
        model.rows.column(name, Location.of_option("--column", name))
    names = dict.fromkeys(chosen or [*model.used, *model.rows.columns])
    return [name for name in names if name in model.rows and name not in model.rows.faults]


def is_angle(model: Model, name: str) -> bool:
    return any(each.name == name and each.family.support.is_circular for each in model.likelihoods)


def _statistics(values: Floats, weights: Floats, groups: Ints, count: int) -> Frame:
    """Summarizes each group's values. Quantiles follow the rule of `weighted.quantile`, for all groups at once."""
    order, unit, sizes = np.lexsort((values, groups)), unit_of(weights), np.bincount(groups, weights, count)
    values, weights, groups = values[order], weights[order], groups[order]
    ends, windows = np.cumsum(weights) - (np.cumsum(sizes) - sizes)[groups], np.minimum(unit, sizes)
    with np.errstate(all="ignore"):
        mean = np.bincount(groups, weights * values, count) / sizes
        variance = np.bincount(groups, weights * (values - mean[groups]) ** 2, count) / (sizes - unit)
        found = {"mean": mean, "sd": np.where(sizes > unit * (1 + 1e-9), np.sqrt(variance), np.nan)}
        padded, firsts = np.append(values, np.nan), np.searchsorted(groups, np.arange(count + 1))
        found["min"] = padded[np.where(sizes, firsts[:-1], -1)]
        for key, prob in QUANTILES.items():
            start, window = (prob * (sizes - windows))[groups], windows[groups]
            parts = np.clip(ends - start, 0, window) - np.clip(ends - weights - start, 0, window)
            found[key] = np.bincount(groups, np.where(parts > 0, parts * values, 0), count) / windows
        return found | {"max": padded[np.where(sizes, firsts[1:] - 1, -1)]}


def _circular(angles: Floats, weights: Floats, groups: Ints, count: int) -> Frame:
    with np.errstate(all="ignore"):
        sizes = np.bincount(groups, weights, count)
        across, up = (np.bincount(groups, weights * f(angles), count) / sizes for f in (np.cos, np.sin))
        return {"mean": np.arctan2(up, across), "sd": np.sqrt(-2 * np.log(np.minimum(np.hypot(across, up), 1)))}


def _describe(model: Model, name: str, groups: Ints, count: int) -> Frame:
    numbers, is_date, weights = numbers_of(model, name), model.rows.column(name).is_date, model.weights
    if numbers is None:
        codes, levels = coded(model, name)
    else:
        codes, levels = np.where(np.isnan(numbers), -1, np.unique(numbers, return_inverse=True)[1]), []
    known, width = (codes >= 0) & (weights > 0), max(1, int(codes.max()) + 1)
    cells, places = np.unique(groups[known] * width + codes[known], return_inverse=True)
    tallies, distinct = np.bincount(places, weights[known]), np.bincount(cells // width, minlength=count)
    is_number = known & (numbers is not None)
    counted = np.empty(0) if numbers is None else numbers[known], weights[is_number], groups[is_number], count
    found = _statistics(*counted)
    values = [""] * count
    if numbers is None:
        ranked = np.lexsort((-tallies, cells // width))
        for group, part in enumerate(np.split(ranked, np.cumsum(distinct)[:-1])):
            named = [f"{levels[cells[i] % width]} ({counted_as(tallies[i])})" for i in part[:NAMED_LEVELS]]
            values[group] = ", ".join([*named, "..."] if len(part) > NAMED_LEVELS else named)
    elif is_date:
        first, last = (np.floor(found[end]).astype("datetime64[D]") for end in ("min", "max"))
        values = [f"{a} to {b}" if n else "" for a, b, n in zip(first, last, distinct, strict=True)]
        found = dict.fromkeys(found, np.full(count, np.nan))
    elif is_angle(model, name):
        found = dict.fromkeys(found, np.full(count, np.nan)) | _circular(*counted)
    number = "date" if is_date else "angle" if is_angle(model, name) else "number"
    return {
        "column": np.full(count, name, dtype=object),
        "type": np.full(count, "category" if numbers is None else number, dtype=object),
        "n": whole_if_possible(np.bincount(groups, weights * known, count)),
        "missing": whole_if_possible(np.bincount(groups, weights * ~known, count)),
        "distinct": distinct,
        **found,
        "values": np.array(values, dtype=object),
    }


def split_rows(
    model: Model, by: str | None, option: str = "--by", weights: Floats | None = None
) -> tuple[Ints, list[str]]:
    """Each row's group. Rows with no value make a last group, named by the empty text.

    A level whose rows all have a weight of zero is no group, and those rows go in any.
    """
    if by is None:
        return np.zeros(len(model.rows), dtype=np.intp), [""]
    weights = model.weights if weights is None else weights
    codes, levels = coded(model, by, Location.of_option(option, by), weights)
    if weights[codes < 0].any():
        return np.where(codes < 0, len(levels), codes), [*levels, ""]
    return np.maximum(codes, 0), levels


def describe(model: Model, by: str | None = None, columns: Sequence[str] = ()) -> Frame:
    """A row for each column, and with `by` for each of that column's levels."""
    groups, levels = split_rows(model, by)
    names = [name for name in described_columns(model, columns) if name != by]
    if not names:
        raise InputError(f"there is no column to describe by {by}", remedy="Leave out --by, or name another column.")
    parts = [_describe(model, name, groups, len(levels)) for name in names]
    table = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    if by is None:
        return table
    return {f"{by}_" if by in table else by: np.array(levels * len(names), dtype=object), **table}
