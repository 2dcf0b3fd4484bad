"""Planning a study: its power and precision at several sample sizes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesfit.api.simulating import SIMULATIONS, check_simulations, model_on
from bayesfit.api.specs import (
    GIVEN_DATA,
    DataLike,
    Request,
    Settings,
    SpecLike,
    request,
    sampler_settings,
    seed_or_random,
)
from bayesfit.api.tables import TO_STDERR, Names, as_table, listed
from bayesfit.arrays import Frame
from bayesfit.assembly.formulas import Formulas
from bayesfit.data.table import Column, Table
from bayesfit.engines.choose import choose_engine
from bayesfit.engines.interface import Reporter
from bayesfit.errors import InputError, Mistakes, listing, plural, suggest
from bayesfit.formula.tree import Call, label, names_in, walk
from bayesfit.model.model import Model
from bayesfit.parallel.power import CONFIDENCE, Tally, read_claim, simulate_studies
from bayesfit.parallel.simulator import Simulator
from bayesfit.parallel.sizes import Counts, Dimension, Groups, GroupsLike, designs, read_dimensions
from bayesfit.parallel.workers import Workers
from bayesfit.posterior.given_values import ValuesLike
from bayesfit.posterior.new_rows import GridLike, column_of, crossed, is_derived, read_grid, refuse_both
from bayesfit.posterior.simulate import check_given, given_for
from bayesfit.spec.document import Document

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Power:
    """The result of `power`. The same `seed` repeats it, and `prob` is the width of its intervals."""

    seed: int
    prob: float
    table: Frame = field(repr=False)
    dimensions: Sequence[Dimension] = field(repr=False)
    pandas: bool = field(repr=False)

    def summary(self) -> Any:
        """Returns a row per claim and size: the power with its error, and the mean width of the interval."""
        return as_table(self.table, self.pandas)

    def plot(self) -> Figure:
        """Draws power against the size that takes the most values, with a curve for each value of the others."""
        from bayesfit.report.power_figure import power_figure

        along = max(self.dimensions, key=lambda each: len(each.counts))
        others = {each.name: each.label for each in self.dimensions if each is not along and len(each.counts) > 1}
        return power_figure(self.table, along.name, along.label, others, self.prob, CONFIDENCE)


def _unit_design(asked: Request, grid: GridLike) -> Table:
    if grid:
        return crossed(read_grid(grid))
    model = asked.model(needs_response=False, needs_priors=False)
    return model.source_rows.without([name for name in model.steps.derived if is_derived(model, name)])


def _mediators(document: Document, rows: Table) -> dict[str, Column]:
    """Stand-ins for the responses that other formulas read and the design lacks. Each study simulates its own.

    There is none for one inside a function, which might learn a mean or knots from it.
    """
    if len(document.spec.formula) < 2 or document.spec.ode:
        return {}
    outline, rng, found = Formulas(document, mistakes := Mistakes()), np.random.default_rng(0), {}
    mistakes.check()
    outline.meet(rows, {*rows.columns, *document.spec.data.derive})
    calls = (node for tree in outline.trees() for node in walk(tree) if isinstance(node, Call))
    plain = names_in(*outline.trees()).keys() - names_in(*calls).keys() - {*rows.columns, *document.spec.data.derive}
    for formula, (family, _) in zip(outline.responses, itertools.cycle(outline.families), strict=False):
        if (name := label(formula.response)) in plain:
            levels = document.spec.data.factors.get(name) or (["0", "1"] if family.support.discrete else [])
            cells = rng.permutation(np.resize(levels, len(rows))) if levels else rng.uniform(0.1, 0.9, len(rows))
            found[name] = column_of(cells.tolist())
    return found


def _check_groups(model: Model, dimensions: Sequence[Dimension]) -> None:
    """A misspelt name would only copy the rows."""
    used = list(model.steps.sources(model.used))
    for each in dimensions:
        if isinstance(each, Groups) and each.column not in used:
            remedy = f"{suggest(each.column, used, 'It reads')} For more rows, use --repeat."
            raise InputError(f'the model does not depend on a column "{each.column}"', each.where, remedy)


def _report(tallies: Sequence[Tally], reporter: Reporter) -> None:
    failures = [tally.failures[number] for tally in tallies for number in sorted(tally.failures)]
    if not any(tally.outcomes for tally in tallies):
        raise type(failures[0])(f"no simulated study could be fitted: {failures[0].cause}", remedy=failures[0].remedy)
    if failures:
        reporter.note(
            f"{plural(len(failures), 'fit')} failed, and count as no support. The first: {failures[0].cause}."
        )
    if doubtful := sum(not each.is_trustworthy for tally in tallies for each in tally.outcomes.values()):
        reporter.note(f"{plural(doubtful, 'fit')} cannot be trusted, and count as they came out.")


def power(
    spec: SpecLike,
    values: ValuesLike | None = None,
    *,
    claim: Names,
    grid: GridLike = (),
    groups: GroupsLike = (),
    repeat: Counts = 1,
    simulations: int = SIMULATIONS,
    prob: float = 0.95,
    data: DataLike = None,
    settings: Settings = (),
    seed: int | None = None,
    engine: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    reporter: Reporter = TO_STDERR,
    pandas: bool = True,
) -> Power:
    """Finds how often a study of each size would support each `claim`, such as "b_x > 0", and returns a `Power`.

    At each size it fits `simulations` studies, simulated from `values` as in `simulate`. A claim is supported if the
    central interval of probability `prob` lies wholly on its side.

    The design is the `grid`, or else the spec's rows. `repeat` lists the numbers of copies of each row to try, and
    `groups` the numbers of groups, as in `{"id": [10, 20]}`. The other arguments are as in `batch`.
    """
    check_simulations(simulations)
    if not 0 < prob < 1:
        raise InputError(f"--prob must lie between 0 and 1, not {prob:g}", remedy="For 95%, write 0.95.")
    refuse_both(grid, data)
    if not (texts := list(dict.fromkeys(listed(claim)))):
        raise InputError("there is no claim to judge", remedy='Give one, such as "b_x > 0".')
    workers, dimensions = Workers(jobs, scheduler, reporter), read_dimensions(groups, repeat)
    asked = request(spec, data, settings, sampler_settings(seed, engine), [GIVEN_DATA] if grid else [])
    sampler, sizes, simulators = asked.document.spec.sampler, [], []
    for counts, rows in designs(_unit_design(asked, grid), dimensions):
        mediators = _mediators(asked.document, rows)
        model = model_on(asked.document, rows.with_columns(mediators))
        _check_groups(model, dimensions)
        given = given_for(model, values)
        drawn, claims = check_given(model, given), [read_claim(text, model) for text in texts]
        if mediators and drawn:
            cause = f"the design has no {listing(mediators)}, so every value is needed"
            raise InputError(cause, remedy=f"Under --values, give: {listing(drawn, 40)}.")
        sizes.append(dict(zip((each.name for each in dimensions), counts, strict=True)) | {"rows": len(model.rows)})
        simulators.append(Simulator(model, choose_engine(sampler.engine).name, given))
    seed = seed_or_random(sampler.seed)
    notes = [*simulators[0].notes, *([f"Seed: {seed}."] if sampler.seed is None else [])]
    if drawn:
        notes.append(
            f"Drawn from the priors for each study, so that power is an average over them: {listing(drawn, 20)}."
        )
    for text in notes:
        reporter.note(text)
    tallies = simulate_studies(simulators, claims, prob, simulations, seed, workers)
    _report(tallies, reporter)
    reporter.note(
        f"power is the share of {simulations:,} simulated studies that give the claim a probability of at least "
        f"{(1 + prob) / 2:g}, so that its {100 * prob:g}% interval lies on its side. width is its mean width."
    )
    lines = [
        {"claim": text, **size, **tally.row(number)}
        for number, text in enumerate(texts)
        for size, tally in zip(sizes, tallies, strict=True)
    ]
    table = {key: np.array([line[key] for line in lines], object if key == "claim" else None) for key in lines[0]}
    return Power(seed, prob, table, dimensions, pandas)
