"""What a contrast changes, and how the averages under those changes are compared."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data.table import Column
from bayesfit.errors import InputError, Location, listing, suggest
from bayesfit.formula.evaluate import Evaluator, is_text
from bayesfit.formula.parse import parse
from bayesfit.formula.tree import spell
from bayesfit.model.model import Model
from bayesfit.posterior.new_rows import GridLike, Rows, bare_names, is_category, read_grid, size_of
from bayesfit.posterior.slopes import shifted

AVERAGE = "average"
# How a comparison is written on each scale.
SCALES = {"difference": "{} - {}", "ratio": "{} / {}", "odds": "odds({}) / odds({})", AVERAGE: ""}
# `-1,0.5,0.5` or `a=-1,c=1`; or the same as numbers.
CoefficientsLike = str | Sequence[float] | Mapping[str, float]


@dataclass(frozen=True)
class Change:
    """A column set to each of some values, moved by a step, or with neither, differentiated."""

    name: str
    values: Column | None = None
    step: float | None = None

    @property
    def is_slope(self) -> bool:
        return self.values is None and self.step is None

    @property
    def labels(self) -> list[str]:
        if self.values is not None:
            return list(self.values.texts())
        if self.step is None:
            return ["slope"]
        return [self.name, f"({self.name} {'+' if self.step > 0 else '-'} {spell(abs(self.step))})"]

    def column(self, model: Model, rows: Rows, which: Ints) -> Column:
        """The changed column, in which `which` numbers each row's label."""
        return self.values.take(which) if self.values else shifted(model, rows, self.name, which * (self.step or 0))


def read_changes(model: Model, vary: GridLike, step: float | None = None) -> list[Change]:
    if step is not None and not (math.isfinite(step) and step):
        raise InputError(f"a step of {step:g} changes nothing that can be measured", remedy="Write --step 1.")
    changes, bare = [], bare_names(vary)
    # A mapping's None has always meant the column's range.
    numeric = {name for name in bare if not isinstance(vary, Mapping) or step is not None}
    ordinal = {name for node in model.nodes for name in node.ordinal_columns()}
    for name, values in read_grid(vary, model, "--vary").items():
        if name in bare and name in ordinal and step is None and not is_category(model, name):
            changes.append(Change(name, Column(np.unique(model.rows.numbers(name)))))
        elif name in numeric and not is_category(model, name) and (step is not None or size_of(values) > 2):
            changes.append(Change(name, step=step))
        elif len(set(labels := values.texts())) < len(labels):
            raise InputError(f"a value of {name} is given twice", remedy="List each once.")
        else:
            changes.append(Change(name, values))
    if not changes:
        raise InputError("nothing is varied", remedy="Write --vary x, or --vary x=a,b.")
    if step is not None and all(change.step is None for change in changes):
        raise InputError("--step is for a column of numbers that is given no values", remedy="Write --vary x --step 1.")
    if len(slopes := [change.name for change in changes if change.is_slope]) > 1:
        remedy = (
            f"Ask for each on its own. For their interaction, add --step 1, or give values: --vary {slopes[1]}=a,b."
        )
        raise InputError(f"slopes in {listing(slopes)} cannot be taken at once", remedy=remedy)
    return changes


def _joined(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else ":".join(f"({part})" if " " in part else part for part in parts)


def cell_labels(changes: Sequence[Change]) -> list[str]:
    """The first change runs fastest, as in a grid."""
    return [_joined(cell[::-1]) for cell in itertools.product(*(change.labels for change in reversed(changes)))]


def _number(text: str, where: Location) -> float:
    value = Evaluator()(parse(text, Location.of_option(where.file, text)))
    if is_text(value):
        raise InputError(f"{text} is not a number", where)
    return float(value)


def _read_coefficients(given: CoefficientsLike, labels: list[str]) -> Floats:
    where = Location.of_option("--coefficients", given if isinstance(given, str) else str(given))
    if isinstance(given, str):
        parts = [part.rpartition("=") for part in given.split(",")]
        numbers = [_number(text, where) for _, _, text in parts]
        names = [name.strip() for name, _, _ in parts]
        if any(names) and len(set(names)) < len(names):
            raise InputError("a level is given twice", where, "List each once.")
        given = dict(zip(names, numbers, strict=True)) if any(names) else numbers
    if isinstance(given, Mapping):
        by_label = {str(name): value for name, value in given.items()}
        for name in by_label.keys() - set(labels):
            raise InputError(f'no level "{name}" is varied', where, suggest(name, labels, "The levels are"))
        given = [by_label.get(label, 0) for label in labels]
    if len(given) != len(labels):
        cause = f"there are {len(given)} coefficients for {len(labels)} levels"
        raise InputError(
            cause, where, f"Give one for each of: {listing(labels)}. Or name some: {labels[0]}=-1,{labels[-1]}=1."
        )
    found = np.array(given, dtype=float)
    if not (np.isfinite(found).all() and found.any()):
        raise InputError("the coefficients must be finite, and not all zero", where)
    return found


def _sum_label(coefficients: Floats, labels: list[str], scale: str) -> str:
    """Writes coefficients as `0.5*b + 0.5*c - a`, or `b^0.5 * c^0.5 / a`."""
    is_sum, text = scale in ("difference", AVERAGE), ""
    for k in sorted(np.flatnonzero(coefficients).tolist(), key=lambda k: coefficients[k] < 0):
        size, label = f"{abs(coefficients[k]):.4g}", f"odds({labels[k]})" if scale == "odds" else labels[k]
        term = label if size == "1" else f"{size}*{label}" if is_sum else f"{label}^{size}"
        signs = (" + ", " - ") if is_sum else (" * ", " / ")
        leads = ("", "-") if is_sum else ("", "1 / ")
        text += (signs if text else leads)[int(coefficients[k] < 0)] + term
    return text


class Comparison:
    """Turns the averages in each cell into results. Several changes give differences of differences."""

    def __init__(
        self,
        changes: Sequence[Change],
        scale: str,
        pairwise: bool = False,
        coefficients: Sequence[CoefficientsLike] = (),
    ) -> None:
        if scale not in SCALES:
            raise InputError(f'no scale named "{scale}"', remedy=suggest(scale, list(SCALES)))
        self.changes, self.scale, self.pairwise = changes, scale, pairwise
        self.sizes = [len(change.labels) for change in changes]
        self.is_ratio = scale in ("ratio", "odds")
        for change in changes:
            if change.is_slope and scale != "difference" and (self.is_ratio or len(changes) == 1):
                remedy = f"Write --vary {change.name}=a,b, or add --step 1."
                raise InputError(f"--scale {scale} needs values of {change.name}", remedy=remedy)
        if pairwise and coefficients:
            raise InputError("--pairwise and --coefficients both say what to compare", remedy="Leave one out.")
        self.compared = [] if scale == AVERAGE or coefficients else [not change.is_slope for change in changes]
        for change, size, is_compared in zip(changes, self.sizes, self.compared, strict=False):
            if is_compared and size < 2:
                remedy = f"Write --vary {change.name}=a,b. To fix it at one value, use --hold."
                raise InputError("a contrast needs two values or more", remedy=remedy)
        levels = [change for change in changes if not change.is_slope] or changes
        self.levels = cell_labels(levels) if coefficients else []
        self.coefficients = np.array([_read_coefficients(each, self.levels) for each in coefficients])

    @property
    def count(self) -> int:
        """The number of cells or of results, whichever is larger."""
        pairs = (size * (size - 1) // 2 if self.pairwise and self.compared else size for size in self.sizes)
        return max(math.prod(self.sizes), math.prod(max(each, 1) for each in pairs), len(self.coefficients))

    @property
    def null(self) -> int | None:
        return None if self.scale == AVERAGE else int(self.is_ratio)

    def _pairs(self, size: int) -> list[tuple[int, int]]:
        return list(itertools.combinations(range(size), 2)) if self.pairwise else [(0, b) for b in range(1, size)]

    def labels(self) -> list[str]:
        if len(self.coefficients):
            return [_sum_label(each, self.levels, self.scale) for each in self.coefficients]
        axes = [change.labels for change in self.changes]
        for k in np.flatnonzero(self.compared).tolist():
            axes[k] = [SCALES[self.scale].format(axes[k][b], axes[k][a]) for a, b in self._pairs(len(axes[k]))]
        return [_joined(cell[::-1]) for cell in itertools.product(*reversed(axes))]

    def __call__(self, cells: Floats) -> Floats:
        """Takes (draws, strata, cells, quantities), and returns (draws, strata, results, quantities)."""
        with np.errstate(all="ignore"):
            if self.scale == "odds":
                if ((cells < 0) | (cells > 1)).any():
                    raise InputError("odds need predictions that are probabilities", remedy="Use --scale ratio.")
                cells = cells / (1 - cells)
            if len(self.coefficients):
                sums = np.einsum("dsck,rc->dsrk", np.log(cells) if self.is_ratio else cells, self.coefficients)
                return np.asarray(np.exp(sums) if self.is_ratio else sums)
            found = cells.reshape(*cells.shape[:2], *reversed(self.sizes), -1)
            for k in np.flatnonzero(self.compared).tolist():
                first, second = (np.take(found, side, axis=-2 - k) for side in np.transpose(self._pairs(self.sizes[k])))
                found = second / first if self.is_ratio else second - first
            return found.reshape(*cells.shape[:2], -1, cells.shape[-1])
