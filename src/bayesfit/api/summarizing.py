"""The tables of `summarize`, for a run or for draws in a file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesfit.api.tables import tell
from bayesfit.arrays import Frame
from bayesfit.errors import InputError, listing, suggest
from bayesfit.posterior.run import Run, names_of
from bayesfit.posterior.select import Selection, everything, of_columns, select, table_draws
from bayesfit.posterior.summary import MAP, SummaryOptions, association, summarize

if TYPE_CHECKING:
    from bayesfit.api.specs import DataLike
    from bayesfit.posterior.given_values import ValuesLike

TABLES = ("summary", "cor", "cov", "variance", "r2", "publication", "sensitivity")


def _joint_mode(run: Run | None, derive: Sequence[str]) -> Mapping[str, float]:
    if run is None or run.is_prior:
        raise InputError("--point map needs a fitted run", remedy="--point mode gives each parameter's own mode.")
    from bayesfit.inference.natural_mode import posterior_mode
    from bayesfit.revision.sampler_choice import compile_for_fit

    found = of_columns({name: np.array([value]) for name, value in posterior_mode(compile_for_fit(run.model)).items()})
    found = found.plus(found.derived(derive))
    return dict(zip(found.names, found.matrix()[0].tolist(), strict=True))


def _needed(run: Run | None, table: str) -> Run:
    if run is None:
        raise InputError(f"--table {table} needs a run, and not just its draws")
    return run


def _as_ratios(run: Run | None, chosen: Selection, options: SummaryOptions) -> tuple[Selection, SummaryOptions]:
    from bayesfit.posterior.ratios import exponentiated, ratio_kinds

    if run is None:
        raise InputError("--exp needs a run, and not just its draws", remedy='Use --derive "ratio=exp(b_x)".')
    kinds = ratio_kinds(run.model)

    def changed(values: Mapping[str, float]) -> dict[str, float]:
        return {name: float(np.exp(value)) if name in kinds else value for name, value in values.items()}

    truth = None if options.truth is None else changed(options.truth)
    return exponentiated(chosen, kinds), replace(options, joint_mode=changed(options.joint_mode), truth=truth)


def summary_table(
    source: Run | Selection,
    options: SummaryOptions,
    pars: Sequence[str] = (),
    effects: str | None = None,
    derive: Sequence[str] = (),
    table: str = "summary",
    truth: ValuesLike | None = None,
    exp: bool = False,
) -> Frame:
    if table not in TABLES:
        raise InputError(f'no table named "{table}"', remedy=suggest(table, TABLES))
    run, is_variance = source if isinstance(source, Run) else None, table in ("variance", "r2")
    unsuited = {
        "--effects": effects and is_variance,
        "--exp": exp and table not in ("summary", "publication"),
        "--point map": options.point == MAP and is_variance,
        "--truth, --quantiles or --mcse": (truth or options.quantiles or options.mcse)
        and table in ("cor", "cov", "publication", "sensitivity"),
    }
    for option in (option for option, is_given in unsuited.items() if is_given):
        raise InputError(f"--table {table} does not take {option}", remedy="Leave it out.")
    if is_variance:
        from bayesfit.posterior.explained import about_table, r_squared, variance_shares

        run = _needed(run, table)
        known = r_squared(run) if table == "r2" else variance_shares(run)
        tell([about_table(run.model, table)])
        chosen = known.matching(pars)
    elif isinstance(source, Selection):
        if effects:
            raise InputError("--effects needs a run", remedy="Give it to bayesfit draws, or choose with --pars.")
        known, chosen = source, source.matching(pars)
    else:
        chosen = select(source, effects, pars)
        known = everything(source) if derive or truth else chosen
        known = known.plus(chosen) if effects == "coef" else known
    derived = known.derived(derive)
    chosen = chosen.plus(derived)
    if table in ("cor", "cov"):
        return association(chosen, table)
    if table == "sensitivity":
        from bayesfit.posterior.sensitivity import sensitivity

        return sensitivity(_needed(run, table), chosen)
    if options.point == MAP:
        options = replace(options, joint_mode=_joint_mode(run, derive))
    if truth is not None:
        from bayesfit.posterior.given_values import read_given

        options = replace(options, truth=read_given(truth, known.plus(derived).names, run.arrays if run else {}).values)
    if exp:
        chosen, options = _as_ratios(run, chosen, options)
    if table != "publication":
        return summarize(chosen, options)
    from bayesfit.report.publication import publication_table

    return publication_table(summarize(chosen, options), options, run.model if run else None)


def summaries(sources: Sequence[Run | Selection], options: SummaryOptions, table: str, **chosen: Any) -> Frame:
    """The `summary_table` of one source, or the publication table with a column for each of several runs."""
    if len(sources) == 1:
        return summary_table(sources[0], options, table=table, **chosen)
    from bayesfit.report.publication import side_by_side

    if table != "publication":
        raise InputError("only --table publication takes several runs", remedy="Add it, or name one run.")
    runs = [_needed(source if isinstance(source, Run) else None, table) for source in sources]
    columns = [(summary_table(run, options, **chosen), run.model) for run in runs]
    widths = listing(f"{100 * prob:g}%" for prob in options.probs)
    tell([f"Each cell is the posterior {options.point}, with its {widths} interval."])
    return side_by_side(dict(zip(names_of(runs), columns, strict=True)), options)


def read_draws(data: DataLike) -> Selection:
    """The draws in a table, a file, or `-` for standard input."""
    from bayesfit.api.specs import read_data

    return table_draws(read_data(data))
