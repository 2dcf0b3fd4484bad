"""A table for a paper: terms in words, estimates rounded to their uncertainty, and the sample's size."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bayesfit.arrays import Frame
from bayesfit.model.model import Model
from bayesfit.posterior.summary import SummaryOptions
from bayesfit.report.tables import Figures, rounded_to
from bayesfit.report.term_words import reference_levels, term_words

INTERVAL_NAMES = {"eti": "CrI", "hdi": "HDI"}
POINT_NAMES = {"mean": "Mean", "median": "Median", "mode": "Mode", "map": "MAP"}
REFERENCE, SCALE, SD = "Reference", "Scale", "SD"
Rows = dict[str, dict[str, str]]  # cells by the row's words, and then by heading


def _estimates(summary: Frame, options: SummaryOptions, model: Model | None) -> Rows:
    """The table's rows, from a summary with these options. Numbers keep two significant digits of the sd."""
    words, references = (term_words(model), reference_levels(model)) if model else ({}, {})
    rows: Rows = {}

    def spelled(key: str, at: int) -> str:
        return rounded_to(float(summary[key][at]), 10 * float(summary["sd"][at]))

    for first in range(0, len(summary["parameter"]), len(options.probs)):
        name = summary["parameter"][first]
        if name in references:
            rows.setdefault(references[name], {POINT_NAMES[options.point]: REFERENCE})
        cells = {SCALE: summary["scale"][first]} if "scale" in summary else {}
        cells |= {POINT_NAMES[options.point]: spelled(options.point, first), SD: spelled("sd", first)}
        for at, prob in enumerate(options.probs, first):
            heading = f"{100 * prob:g}% {INTERVAL_NAMES[options.interval]}"
            cells[heading] = f"[{spelled('lower', at)}, {spelled('upper', at)}]"
        rows[words.get(name, name)] = cells
    return rows


def _sizes(model: Model) -> dict[str, str]:
    groupings = (node.grouping for node in model.nodes if node.grouping)
    sizes = {f"Groups of {grouping.name}": str(len(grouping.levels)) for grouping in groupings}
    return {"Observations": f"{model.weights.sum():.12g}", **sizes}


def _frame(rows: Rows, headings: list[str]) -> Frame:
    frame: Frame = {"Parameter": np.array(list(rows), object)}
    for heading in headings:
        cells = [row.get(heading, "") for row in rows.values()]
        frame[heading] = np.array(cells, object) if heading == SCALE else Figures(cells)
    return frame


def publication_table(summary: Frame, options: SummaryOptions, model: Model | None) -> Frame:
    rows = _estimates(summary, options, model)
    sizes = {name: {POINT_NAMES[options.point]: size} for name, size in _sizes(model).items()} if model else {}
    return _frame(rows | sizes, max((list(cells) for cells in rows.values()), key=len))


def _merged(order: list[str], more: list[str]) -> list[str]:
    """New names go before the next one that both lists have, so that slopes stay above sds."""
    merged, known, place = list(order), set(order), len(order)
    for name in reversed(more):
        if name in known:
            place = merged.index(name)
        else:
            merged.insert(place, name)
    return merged


def side_by_side(summaries: Mapping[str, tuple[Frame, Model]], options: SummaryOptions) -> Frame:
    """A column for each run, of its estimates with their intervals."""
    rows: Rows = {}
    sizes: Rows = {}
    for run, (summary, model) in summaries.items():
        own = _estimates(summary, options, model)
        rows = {name: rows.get(name, {}) for name in _merged(list(rows), list(own))}
        for name, cells in own.items():
            rows[name][run] = " ".join(text for heading, text in cells.items() if heading not in (SD, SCALE))
            if SCALE in cells:
                scales = [*filter(None, rows[name].get(SCALE, "").split("; ")), cells[SCALE]]
                rows[name][SCALE] = "; ".join(dict.fromkeys(scales))
        for name, size in _sizes(model).items():
            sizes.setdefault(name, {})[run] = size
    has_scale = any(SCALE in cells for cells in rows.values())
    return _frame(rows | sizes, [SCALE, *summaries] if has_scale else list(summaries))
