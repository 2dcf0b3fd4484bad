"""The numbers behind a figure's marks, as one long table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Frame, Numeric
from bayesfit.report.figures.scale import Scale

LABELS = ("run", "panel", "x_axis", "y_axis", "mark", "series")
NUMBERS = ("line", "x", "x_lower", "x_upper", "y", "y_lower", "y_upper", "value")


@dataclass(frozen=True)
class Mark:
    """The numbers of one mark. They broadcast against each other, and are named as in NUMBERS."""

    name: str
    series: str
    numbers: Mapping[str, Numeric]

    def frame(self, x: Scale, y: Scale, run: str, panel: str) -> Frame:
        arrays = np.broadcast_arrays(*(np.asarray(values, dtype=float) for values in self.numbers.values()))
        numbers = {name: values.ravel() for name, values in zip(self.numbers, arrays, strict=True)}
        for side, scale in (("x", x), ("y", y)):
            lower, upper = f"{side}_lower", f"{side}_upper"
            if scale.levels and lower in numbers:  # a bar's edges say only which level it stands at
                numbers[side] = (numbers.pop(lower) + numbers.pop(upper)) / 2
            numbers |= {name: scale.cells(numbers[name]) for name in (side, lower, upper) if name in numbers}
        labels = zip(LABELS, (run, panel, x.label, y.label, self.name, self.series), strict=True)
        return {name: np.full(arrays[0].size, text, dtype=object) for name, text in labels if text} | numbers


def joined(frames: Sequence[Frame]) -> Frame:
    """Stacks frames, with the columns that any of them has. A column of both labels and numbers has None for a gap."""
    table, sizes = {}, [len(frame["mark"]) for frame in frames]
    for name in (name for name in (*LABELS, *NUMBERS) if any(name in frame for frame in frames)):
        is_text = any(frame[name].dtype == object for frame in frames if name in frame)
        gap = None if is_text else np.nan
        table[name] = np.concatenate([f.get(name, np.full(size, gap)) for f, size in zip(frames, sizes, strict=True)])
    return table
