"""Predictions from stored draws: their scope, their draws and their summaries."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesfit.arrays import Floats, Frame, Ints
from bayesfit.errors import InputError, Location, listing, suggest
from bayesfit.model.model import Model
from bayesfit.posterior.angles import circular_mean, unwrapped
from bayesfit.posterior.chunks import by_row, in_chunks, run_scope
from bayesfit.posterior.integration import Unknown, evaluate
from bayesfit.posterior.intervals import check_widths, interval_of, quantile
from bayesfit.posterior.marginal import NewGroup, integrated_terms
from bayesfit.posterior.mediators import mediators_of
from bayesfit.posterior.new_rows import Rows, as_frame, grouping_columns, whole_if_possible
from bayesfit.posterior.quantities import Quantity
from bayesfit.posterior.run import Run
from bayesfit.posterior.scenario import altered
from bayesfit.posterior.summary import beside
from bayesfit.terms.node import Node, Scope

Groups = str | Sequence[str] | None
MARGINAL = "marginal"  # for --groups: the terms that are not named are averaged over their population


def chosen_groups(model: Model, rows: Rows, names: Sequence[str]) -> list[Node] | None:
    """The group terms to include, or None for all. By default, all that the rows name groups for."""
    terms = [node for node in model.nodes if node.grouping]
    known = ["all", "none", MARGINAL, *sorted({name for node in terms for name in node.group_names()})]
    for name in names:
        if name not in known:
            where = Location.of_option("--groups", name)
            raise InputError(f'no group terms go by the name "{name}"', where, suggest(name, known))
    if names:
        chosen = [node for node in terms if "all" in names or node.group_names().intersection(names)]
    else:
        chosen = [node for node in terms if node not in rows.ungrouped]
    for node in chosen:
        if node in rows.ungrouped:
            column = grouping_columns(node)[-1]
            remedy = f"Add --grid {column} for the fitted groups, or --grid {column}=new for one that is not."
            raise InputError(f"the grid names no {listing(grouping_columns(node))}", remedy=remedy)
        if lacking := [name for name in grouping_columns(node) if name not in rows.table]:
            remedy = "Add it, with any new label for a new group. --groups none predicts for a typical group."
            raise InputError(f'{rows.table.source} has no column "{lacking[0]}"', remedy=remedy)
    return None if len(chosen) == len(terms) else chosen


def scope_for(run: Run, rows: Rows, groups: Groups = None, ndraws: int | None = None, seed: int | None = None) -> Scope:
    """The scope for these rows, with at most `ndraws` evenly spaced draws. The seed is the run's by default."""
    if ndraws is not None and ndraws < 1:
        raise InputError("at least one draw is needed")
    names = [groups] if isinstance(groups, str) else list(groups or ())
    model, included = run.model, chosen_groups(run.model, rows, names)
    scope = replace(run_scope(run, ndraws), rows=rows.table, seed=run.seed if seed is None else seed, groups=included)
    unknowns: list[Unknown] = list(mediators_of(model, rows))
    terms = [node for node in model.nodes if node.grouping]
    # A grouping that is called "marginal" keeps its name.
    is_marginal = MARGINAL in names and not any(MARGINAL in node.group_names() for node in terms)
    if is_marginal and included is not None and (left_out := [node for node in terms if node not in included]):
        unknowns.insert(0, NewGroup(left_out, has_mediators=bool(unknowns)))
    return altered(scope, moved=(), unknowns=unknowns) if unknowns else scope


def notes_on(model: Model, rows: Rows, scope: Scope) -> list[str]:
    """What a reader could not tell from a result."""
    averaged = integrated_terms(scope)
    names = (node.grouping.name for node in rows.ungrouped if node.grouping and node not in averaged)
    left_out = [f"The grid names no {name}, so this is for a typical one, with no deviation." for name in names]
    return [*rows.notes, *left_out, *unseen_groups(model, scope)]


def unseen_groups(model: Model, scope: Scope) -> list[str]:
    """A note for each grouping with groups that were not fitted."""
    active = model.nodes if scope.groups is None else scope.groups
    unseen = {node.grouping.name: node.grouping.match(scope.rows)[1] for node in active if node.grouping}
    quoted = {name: listing(f'"{label}"' for label in labels) for name, labels in unseen.items() if labels}
    return [f"New in {name}, and drawn from the spread between groups: {labels}." for name, labels in quoted.items()]


def draws_of(model: Model, scope: Scope, quantity: Quantity) -> Floats:
    """Returns all draws at once, as (draws, rows) or (draws, rows, labels), so they must be few."""
    return by_row(model, scope, lambda chunk: evaluate(quantity, chunk).swapaxes(0, 1)).swapaxes(0, 1)


@dataclass(frozen=True)
class Summary:
    """A quantity's summaries, each (rows,) or (rows, labels). The bounds have an axis of widths before that."""

    mean: Floats
    median: Floats
    sd: Floats
    lower: Floats
    upper: Floats


def summary_of(
    model: Model, scope: Scope, quantity: Quantity, probs: Sequence[float] = (0.95,), interval: str = "eti"
) -> Summary:
    check_widths(probs, interval)

    def work(chunk: Scope) -> Floats:
        # Sorting is several times quicker where a row's draws lie together.
        values = unwrapped(evaluate(quantity, chunk)) if quantity.is_angle else evaluate(quantity, chunk)
        ordered = np.array(np.moveaxis(values, 0, -1), dtype=float, order="C")
        ordered.sort()
        mean, draws = ordered.mean(axis=-1), np.moveaxis(ordered, -1, 0)
        bounds = [bound for prob in probs for bound in interval_of(draws, prob, interval)]
        median, is_known = quantile(draws, 0.5), ~np.isnan(draws[-1])
        centre = circular_mean(np.moveaxis(values, 0, -1)) if quantity.is_angle and quantity.is_random else mean
        found = np.stack([centre, median, mean, *bounds], axis=1)
        ordered -= mean[..., None]
        found[:, 2] = np.sqrt(np.einsum("...i,...i", ordered, ordered) / max(chunk.draws - 1, 1))
        return np.where(is_known[:, None], found, np.nan)

    found = by_row(model, scope, work).swapaxes(0, 1)
    return Summary(found[0], found[1], found[2], found[3::2], found[4::2])


def keys_of(chosen: Sequence[Quantity]) -> Frame:
    """What tells apart the results for one row: a cell for each quantity and label."""
    pairs = [(quantity, label) for quantity in chosen for label in quantity.labels or [""]]
    keys = {"of": [quantity.name for quantity, _ in pairs]} if len(chosen) > 1 else {}
    keys |= {quantity.axis: [label for _, label in pairs] for quantity in chosen if quantity.labels}
    return {name: np.array(cells, dtype=object) for name, cells in keys.items()}


def prediction_table(
    model: Model,
    rows: Rows,
    scope: Scope,
    chosen: Sequence[Quantity],
    probs: Sequence[float] = (0.95,),
    interval: str = "eti",
    point: str = "mean",
) -> Frame:
    """A line for each row, quantity, category and width, in that order."""
    if point not in ("mean", "median"):
        raise InputError(f'predictions have no point estimate "{point}"', remedy="Choose mean or median.")
    count, summaries = len(scope.rows), [summary_of(model, scope, quantity, probs, interval) for quantity in chosen]

    def joined(field: str, widths: int = 1) -> Floats:
        parts = np.concatenate([getattr(each, field).reshape(widths, count, -1) for each in summaries], axis=2)
        return np.broadcast_to(parts, (len(probs), *parts.shape[1:])).transpose(1, 2, 0).ravel()

    found = {f"pred_{field}": joined(field) for field in dict.fromkeys(("mean", point, "sd"))}
    row, key, width = np.indices((count, len(found["pred_sd"]) // (count * len(probs)), len(probs))).reshape(3, -1)
    added = {name: cells[key] for name, cells in keys_of(chosen).items()} | found
    added |= {"prob": np.array(probs)[width]} if len(probs) > 1 else {}
    added |= {f"pred_{field}": joined(field, len(probs)) for field in ("lower", "upper")}
    return beside(as_frame(rows.given), row, added)


def labelled(quantity: Quantity, values: Floats) -> np.ndarray:
    """Shows categories by their labels, and counts as integers."""
    return np.array(quantity.levels, dtype=object)[values.astype(int)] if quantity.levels else whole_if_possible(values)


def prediction_draws(
    model: Model, rows: Rows, scope: Scope, chosen: Sequence[Quantity], draws: Ints
) -> Iterator[Frame]:
    """A line for each row, quantity, category and draw, in pieces. `draws` are the numbers to show."""
    given, keys = as_frame(rows.given), keys_of(chosen)

    def work(chunk: Scope) -> np.ndarray:
        parts = [labelled(each, evaluate(each, chunk)).reshape(*chunk.shape, -1) for each in chosen]
        return np.concatenate(parts, axis=2).transpose(1, 2, 0)

    for positions, values in in_chunks(model, scope, work, in_order=True):
        row, key, draw = np.indices(values.shape).reshape(3, -1)
        added = {"row": positions[row] + 1, **{name: cells[key] for name, cells in keys.items()}}
        yield beside(given, positions[row], added | {"draw": draws[draw], "pred": values.ravel()})
