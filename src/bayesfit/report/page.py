"""A run as one HTML page, which holds its figures and needs no scripts and no network."""

from __future__ import annotations

import base64
import contextlib
import platform
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import resources

import jinja2
import matplotlib
import numpy

from bayesfit.arrays import Frame
from bayesfit.errors import InputError, listing, plural
from bayesfit.posterior.comparison import loo_summary
from bayesfit.posterior.estimands import Estimands
from bayesfit.posterior.explained import r_squared, variance_shares
from bayesfit.posterior.run import Run
from bayesfit.posterior.select import Selection, everything, select
from bayesfit.posterior.sensitivity import THRESHOLD, sensitivity
from bayesfit.posterior.summary import SummaryOptions, summarize
from bayesfit.report.default_figures import Choice, for_a_report
from bayesfit.report.description import describe, weights_note
from bayesfit.report.figures.registry import draw_sheet
from bayesfit.report.figures.results import Results, results_sheet
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.style import render
from bayesfit.report.notation import model_notation
from bayesfit.report.tables import is_numeric, readable
from bayesfit.spec.yaml_text import write_yaml
from bayesfit.version import __version__

MOST_ROWS, DPI, PIXELS_PER_INCH = 500, 170, 110  # they keep the page small enough to mail
# The figures about the sampler, which go in a section of their own.
SAMPLING = ("trace", "pairs")


@dataclass(frozen=True)
class Shown:
    """A table as text."""

    header: list[str]
    rows: list[tuple[str, ...]]
    is_number: list[bool]
    left_out: int

    @classmethod
    def of(cls, frame: Frame, left_out: int = 0) -> Shown:
        count = len(next(iter(frame.values())))
        cells = readable({name: column[:MOST_ROWS] for name, column in frame.items()})
        cells = {name: column for name, column in cells.items() if any(column)}
        is_number = [is_numeric(frame[name]) for name in cells]
        rows = list(zip(*cells.values(), strict=True))
        return cls(list(cells), rows, is_number, left_out + max(0, count - MOST_ROWS))


@dataclass(frozen=True)
class Picture:
    choice: Choice
    png: str = ""
    width: int = 0
    refusal: str = ""


def _picture(choice: Choice, draw: Callable[[], Sheet]) -> Picture:
    try:
        figure = draw().figure
    except InputError as error:
        return Picture(choice, refusal=error.cause)
    png = base64.b64encode(render(figure, "png", DPI)).decode()
    return Picture(choice, png, round(figure.get_figwidth() * PIXELS_PER_INCH))


@dataclass(frozen=True)
class TableSection:
    """A table, with what a reader must know of it."""

    title: str
    table: Shown | None
    notes: Sequence[str] = ()
    pictures: Sequence[Picture] = ()


def _contrast(number: int, found: Estimands) -> TableSection:
    choice = Choice(f"contrast-{number}", "forest", "The same as medians, with 50% and 95% intervals.")
    picture = _picture(choice, lambda: results_sheet([Results.of_estimands(found)]))
    title = f"Contrast in {listing(dict.fromkeys(found.keys['vary']))}"
    table, notes = Shown.of(found.table(SummaryOptions())), [*found.about, *found.notes]
    return TableSection(title, table, notes, [picture] if found.names[1:] else [])


def _loo(run: Run) -> TableSection:
    title = "Leave-one-out cross-validation"
    try:
        frame, notes = loo_summary(run)
    except InputError as error:
        return TableSection(title, None, [f"It could not be worked out: {error.cause}."])
    return TableSection(title, Shown.of(frame), notes)


def _estimates(selection: Selection) -> Shown:
    names = selection.names
    shown = selection.only(set(names[:MOST_ROWS]).__contains__)
    return Shown.of(summarize(shown), len(names) - len(shown.names))


def _further(run: Run) -> Iterator[TableSection]:
    """The tables that this model has."""
    tables = {
        "Bayesian R²": r_squared,
        "Shares of variance": variance_shares,
        "Coefficients by group": lambda run: select(run, "coef"),
    }
    for title, choose in tables.items() if not run.is_prior else ():
        with contextlib.suppress(InputError):
            if "mean" in (shown := _estimates(choose(run))).header:
                yield TableSection(title, shown)
    if not run.is_prior:
        yield _loo(run)
    with contextlib.suppress(InputError):
        title = f"Prior sensitivity, by power-scaling ({THRESHOLD} or more matters)"
        yield TableSection(title, Shown.of(sensitivity(run, select(run))))


def html_page(run: Run, priors: Frame, derive: Sequence[str] = (), contrasts: Sequence[Estimands] = ()) -> str:
    """`derive` holds definitions, as `ratio=b_x/sigma`."""
    model, asked = run.model, [_contrast(number, each) for number, each in enumerate(contrasts, 1)]
    if derive:
        derived = _estimates(everything(run).derived(derive))
        asked.insert(0, TableSection("Derived quantities", derived, ["; ".join(derive)]))
    pictures = [_picture(each, partial(draw_sheet, each.kind, [run], each.options)) for each in for_a_report(run)]
    with run.damage():
        facts = {
            "Fitted by": f"bayesfit {run.record['bayesfit']}",
            "Engine": "{name} {version}".format_map(run.record["engine"]),
            "Method": run.method,
            "Draws": f"{plural(run.chains, 'chain')} of {run.draws_per_chain:,}",
            "Seed": run.seed,
            "SHA-256 of the data": run.record["hashes"]["data"],
            "This page": f"bayesfit {__version__}, Python {platform.python_version()}, "
            + ", ".join(f"{module.__name__} {module.__version__}" for module in (numpy, matplotlib)),
        }
        code = (run.path / "model.stan").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(
        run=run,
        model=model,
        notation=model_notation(model),
        priors=Shown.of({name: column for name, column in priors.items() if name != "keys"}),
        data=Shown.of(describe(model, columns=[name for name in model.used if name in model.rows])),
        estimates=_estimates(select(run)),
        further=[*asked, *_further(run)],
        data_notes=[*model.notes, *weights_note(model)],
        pictures=[picture for picture in pictures if picture.choice.kind not in SAMPLING],
        sampling=[picture for picture in pictures if picture.choice.kind in SAMPLING],
        spec=write_yaml(run.record["spec"]),
        code=code,
        facts=facts,
    )
