"""The parameters that a figure shows, run by run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from bayesfit.arrays import Floats
from bayesfit.errors import InputError
from bayesfit.posterior.run import Run
from bayesfit.posterior.select import Selection, select
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import Outcome, link_label
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import colour
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import reachable


def _choice(run: Run, effects: str | None, pars: Sequence[str]) -> Selection | InputError:
    try:
        return select(run, effects, pars)
    except InputError as error:
        return error


def selections(runs: Sequence[Run], options: Options) -> list[Selection]:
    """A pattern is an error only if it finds nothing in any of the runs, which may be of different models."""
    usable: list[list[str]] = [[] for _ in runs]
    for pars in [[pattern] for pattern in options.pars] or [[]]:
        found = [_choice(run, options.effects, pars) for run in runs]
        if all(isinstance(each, InputError) for each in found) and isinstance(found[0], InputError):
            raise found[0]
        for patterns, each in zip(usable, found, strict=True):
            patterns += pars if isinstance(each, Selection) else []
    chosen = (_choice(run, options.effects, own or options.pars) for run, own in zip(runs, usable, strict=True))
    return [each if isinstance(each, Selection) else Selection(1, []) for each in chosen]


def columns(selection: Selection, names: Sequence[str]) -> dict[str, Floats]:
    kept = selection.only(set(names).__contains__)
    return dict(zip(kept.names, kept.matrix().T, strict=True)) if kept.blocks else {}


def each_parameter(sheet: Sheet, runs: Sequence[Run], options: Options) -> Iterator[tuple[Run, str, Floats]]:
    """Draws are (chains, draws). A run that lacks a parameter leaves a gap, so that the others line up."""
    chosen = selections(runs, options)
    names = sheet.first(list(dict.fromkeys(name for each in chosen for name in each.names)), "parameters", "--pars")
    for run, selection in zip(sheet.each(runs), chosen, strict=False):
        found = columns(selection, names)
        for name in names:
            if name in found:
                yield run, name, found[name].reshape(run.chains, -1)
            else:
                sheet.skip()


def note_scales(sheet: Sheet, run: Run) -> None:
    """Where a linear formula's coefficients are not in the response's own units."""
    for likelihood in () if run.model.document.spec.nonlinear else run.model.likelihoods:
        has_formula = not likelihood.classes or any(isinstance(node, Linear) for node in reachable(*likelihood.nodes))
        if has_formula and (scale := link_label(run, likelihood.name)) != Outcome(run, likelihood).name:
            sheet.run_caption(f"The formula's coefficients are for {scale}.")


def chain_colour(sheet: Sheet, chain: int, chains: int) -> str:
    if 1 < chains <= 8:
        sheet.line_key(f"Chain {chain + 1}", color=colour(chain))
    return colour(chain)
