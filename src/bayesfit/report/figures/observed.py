"""The fitted rows as figures use them: sampled if they are many, split by a column, and placed along an axis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data.weighted import unit_of
from bayesfit.errors import InputError, listing
from bayesfit.posterior.marginal import integrated_terms
from bayesfit.posterior.new_rows import fitted_rows
from bayesfit.posterior.predict import scope_for
from bayesfit.posterior.run import Run
from bayesfit.report.description import split_rows
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import Outcome
from bayesfit.report.figures.sheet import Sheet
from bayesfit.terms.node import Scope

MOST_ROWS, QUICK_ROWS = 50_000, 5000  # more points would only hide each other
CELLS, QUICK_CELLS = 2**22, 2**19  # draws times rows
MOST_GROUPS, QUICK_GROUPS = 2000, 500  # more intervals than these merge into a band
MOST_CELLS = 2**24  # where the user sets the draws, the rows give way to stay below this


def require_response(run: Run, kind: str) -> None:
    if not run.model.is_measured:
        raise InputError(f"plot {kind} needs a measured response, and {run.path} has none", remedy="Try plot check.")


def _chosen(sheet: Sheet, count: int, most: int) -> Ints:
    """At most so many of the places up to `count`, the same ones every time."""
    if count <= most:
        return np.arange(count)
    sheet.caption(f"Drawn from a random {most:,} of {count:,} rows.")
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def _most_rows(sheet: Sheet, most: int) -> int:
    return min(most, QUICK_ROWS if sheet.is_quick else MOST_ROWS)


def sampled(sheet: Sheet, positions: Ints, most: int = MOST_ROWS) -> Ints:
    return positions[_chosen(sheet, len(positions), _most_rows(sheet, most))]


def note_weights(sheet: Sheet, weights: Floats) -> None:
    if np.any((weights != 1) & (weights != 0)):
        sheet.caption("Each row counts as often as its weight says.")


def note_groups(sheet: Sheet, run: Run, scope: Scope, subject: str) -> None:
    """Says of each grouping whether its deviations are the fitted ones, averaged over or zero."""
    terms, averaged = [node for node in run.model.nodes if node.grouping], integrated_terms(scope)
    kept = terms if scope.groups is None else scope.groups
    left_out = [node for node in terms if node not in kept and node not in averaged]
    ways = {
        "include the deviations by": kept,
        "are averaged over the population of": averaged,
        "are for a typical": left_out,
    }
    for words, nodes in ways.items():
        if names := dict.fromkeys(node.grouping.name for node in nodes if node.grouping):
            sheet.run_caption(f"{subject} {words} {listing(names)}.")


def copies(sheet: Sheet, weights: Floats, most: int) -> tuple[Ints, Floats]:
    """Each row as often as its weight says, or a sample of those, and the weight that is left to each copy.

    That is 1 for whole weights. A weight of 2.4 gives three copies of 0.8.
    """
    note_weights(sheet, weights)
    counts = np.ceil(np.minimum(weights, 2**62 / len(weights))).astype(np.int64)
    positions = np.searchsorted(np.cumsum(counts), _chosen(sheet, int(counts.sum()), most), "right")
    return positions, np.minimum(weights[positions] / counts[positions], 1)


def whole_groups(sheet: Sheet, codes: Ints, most: int) -> tuple[Ints, Ints]:
    """Chooses some groups that have rows, and gives those rows group after group. A code of -1 is in no group.

    Only if there are too many rows do the largest groups lose some.
    """
    rng, most = np.random.default_rng(0), min(most, 4 * QUICK_ROWS if sheet.is_quick else MOST_ROWS)
    count = len(present := np.unique(codes[codes >= 0]))
    kept = np.sort(rng.permutation(present)[: min(most, QUICK_GROUPS if sheet.is_quick else MOST_GROUPS)])
    if len(kept) < count:
        sheet.caption(f"A random {len(kept):,} of {count:,} groups.")
    rows = rng.permutation(np.flatnonzero(np.isin(codes, kept)))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    ranks = np.arange(len(rows)) - np.searchsorted(codes[rows], codes[rows])
    each = int(np.searchsorted(np.cumsum(np.bincount(ranks)), most, "right"))
    if each <= ranks.max():
        sheet.caption(f"Drawn from a random {each:,} rows of the larger groups.")
    return kept, rows[ranks < each]


@dataclass(frozen=True)
class Sample:
    """A sample of the fitted rows and the draws, small enough to hold at once."""

    scope: Scope
    positions: Ints  # among the fitted rows
    weights: Floats
    codes: Ints  # each row's facet
    titles: Sequence[str]

    def facets(self) -> Iterator[tuple[str, Ints]]:
        return ((title, np.flatnonzero(self.codes == code)) for code, title in enumerate(self.titles))


def scope_on(sheet: Sheet, run: Run, options: Options, positions: Ints, draws: int) -> Scope:
    """A scope on these fitted rows with at most `draws`, and fewer for many rows unless the user said how many."""
    affordable = max(50, (QUICK_CELLS if sheet.is_quick else CELLS) // len(positions))
    count = options.lines or options.ndraws or min(draws, affordable)
    return scope_for(run, fitted_rows(run.model), options.groups, count, options.seed).chunk(positions)


def rows_afforded(run: Run, options: Options) -> int:
    return max(100, MOST_CELLS // min(options.lines or options.ndraws or 1, run.draws))


def samples_of(
    sheet: Sheet, outcomes: Sequence[Outcome], options: Options, draws: int, panels: int = 1, is_copied: bool = False
) -> Iterator[tuple[Outcome, Sample]]:
    """The rows of the first facets, at so many `panels` each. Responses with the same weights share them.

    Rows to simulate for must be `is_copied`, since each copy of a row has noise of its own.
    """
    run, most = outcomes[0].run, _most_rows(sheet, rows_afforded(outcomes[0].run, options))
    for before, outcome in zip([None, *outcomes], outcomes, strict=False):
        if not (before and np.array_equal(before.weights, outcome.weights)):
            codes, levels = split_rows(run.model, options.facet, "--facet", outcome.weights)
            levels = list(sheet.first(levels, f"levels of {options.facet}", "data.filter", panels))
            weights = np.where(codes < len(levels), outcome.weights, 0)
            if is_copied:
                positions, weights = copies(sheet, weights, most)
            else:
                note_weights(sheet, weights)
                weights = weights[positions := sampled(sheet, np.flatnonzero(weights), most)]
            titles = [facet_title(options.facet, level) for level in levels]
            scope = scope_on(sheet, run, options, positions, draws)
            sample = Sample(scope, positions, weights, codes[positions], titles)
        yield outcome, sample


def facet_title(column: str | None, level: str) -> str:
    return f"{column} = {level}" if column else ""


def binned(x: Floats, y: Floats, weights: Floats, bins: int) -> tuple[Floats, Floats, Floats]:
    """The mean x, the mean y and its standard error: at each value of x if they are few, or in bins of equal count."""
    values, places = np.unique(x, return_inverse=True)
    if len(values) > bins:
        totals = np.bincount(places, weights)
        middles = (np.cumsum(totals) - totals / 2) / totals.sum()
        places = np.unique((middles * bins).astype(int), return_inverse=True)[1][places]
    totals = np.bincount(places, weights)
    means, counts = np.bincount(places, weights * y) / totals, totals / unit_of(weights)
    errors = np.sqrt(np.bincount(places, weights * (y - means[places]) ** 2) / totals / (counts - 1))
    return np.bincount(places, weights * x) / totals, means, errors


def jitter(count: int, width: float, seed: int = 0) -> Floats:
    return np.random.default_rng(seed).uniform(-width, width, count)
