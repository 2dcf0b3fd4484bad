"""A forest plot of parameters. Each coefficient that varies by group has a panel of its own."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bayesfit.errors import InputError, listing
from bayesfit.parameters.base import element_names
from bayesfit.posterior.ratios import AS_FITTED, baselines, exponentiated, ratio_kinds
from bayesfit.posterior.run import Run
from bayesfit.posterior.select import Selection
from bayesfit.report.figures import meta_analysis
from bayesfit.report.figures.forest import Forest, draw_forests, is_near_zero, point_and_intervals
from bayesfit.report.figures.meta_analysis import is_meta_analysis
from bayesfit.report.figures.observed import QUICK_GROUPS
from bayesfit.report.figures.options import Options, flag
from bayesfit.report.figures.parameters import note_scales, selections
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.term_words import term_words


def _places(run: Run, selection: Selection, ratios: Mapping[str, str]) -> Iterator[tuple[tuple[str, str], str]]:
    """Gives the quantity and the grouping of each name's panel, and its label there."""
    deviations = {}
    for array, coordinates in run.arrays.items() if set(selection.names) - set(run.parameters) else ():
        cells = itertools.product(*coordinates.values())
        for name, (level, *terms) in zip(element_names(array, coordinates), cells, strict=True):
            deviations[name] = (": ".join([array, *terms]), next(iter(coordinates))), level
    for block in selection.blocks:
        if {"group", "level", "term"} <= block.notes.keys():
            notes = zip(block.notes["term"], block.notes["group"], block.notes["level"], strict=True)
            yield from (((term, group), level) for term, group, level in notes)
        else:
            for name in block.names:
                words = ratios.get(name, AS_FITTED) if ratios else "value"  # each kind of ratio has a panel
                yield deviations.get(name, ((words[0].upper() + words[1:], ""), name))


def _first_groups(sheet: Sheet, run: Run, selection: Selection) -> Selection:
    counts = defaultdict[object, Iterator[int]](itertools.count)
    named = zip(selection.names, _places(run, selection, {}), strict=True)
    kept = {name for name, (kind, _) in named if next(counts[kind]) < QUICK_GROUPS}
    if len(kept) < len(selection.names):
        sheet.caption(f"The first {QUICK_GROUPS} groups; plot forest draws them all.")
    return selection.only(kept.__contains__)


def draw(sheet: Sheet, runs: Sequence[Run], options: Options) -> None:
    if not (options.pars or options.effects) and all(map(is_meta_analysis, runs)):
        meta_analysis.forest(sheet, runs, options)
        return
    if others := [flag(name) for name in options.given() if name in ("by", "type", "ndraws", "seed")]:
        cause = f"a forest of parameters does not take {listing(others)}"
        raise InputError(cause, remedy="They are for a meta-analysis.")
    forests = []
    for number, (run, selection) in enumerate(zip(runs, selections(runs, options), strict=True)):
        if not selection.blocks:
            continue
        ratios, words = (ratio_kinds(run.model), term_words(run.model)) if options.exp else ({}, {})
        bases = baselines(run.model) if ratios else set()  # such as an intercept's odds, which 1 says nothing of
        if ratios and not (options.pars or options.effects):
            selection = selection.only((ratios.keys() - bases or ratios).__contains__)
        selection = exponentiated(selection, ratios) if ratios else selection
        if sheet.is_quick:
            selection = _first_groups(sheet, run, selection)
        draws = (block.read() for block in selection.blocks)
        point, intervals = point_and_intervals(draws, options.widths(), options.interval)
        kinds, labels = zip(*_places(run, selection, ratios), strict=True)
        for quantity, noun in sheet.first(list(dict.fromkeys(kinds)), "coefficients", "--pars"):
            rows = np.flatnonzero([each == (quantity, noun) for each in kinds])
            bounds = {name: (lower[rows], upper[rows]) for name, (lower, upper) in intervals.items()}
            rule = 0 if is_near_zero(np.array(next(iter(bounds.values())))) else None
            if ratio := ratios.get(selection.names[rows[0]], ""):
                rule = None if selection.names[rows[0]] in bases else 1
            names = [words.get(labels[i], labels[i]) if ratio else labels[i] for i in rows]
            forests.append(
                Forest(names, point[rows], bounds, quantity, noun, rule=rule, run=number, is_log=bool(ratio))
            )
    for run in sheet.each(() if options.exp else runs):
        note_scales(sheet, run)
    draw_forests(sheet, forests, options.sort)
