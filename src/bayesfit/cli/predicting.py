"""The commands hypothesis, predict, contrast and simulate."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from bayesfit.cli.common import keywords, opened, show
from bayesfit.cli.options import (
    Comparison,
    DataFile,
    Format,
    Grid,
    Groups,
    Interval,
    NDraws,
    NewFile,
    Of,
    PredictionType,
    Probs,
    Reading,
    RunFolder,
    Seed,
    Settings,
    SpecFile,
)

commands = typer.Typer()

By = Annotated[
    list[str] | None, typer.Option("--by", metavar="COLUMN", help="An average for each of its values; may be repeated.")
]
Weights = Annotated[
    str | None,
    typer.Option("--weights", metavar="COLUMN", help="The rows' weights in the average; by default the formula's."),
]
Hold = Annotated[
    list[str] | None,
    typer.Option("--hold", metavar="COLUMN[=A]", help="Keep a mediator as it is, or fix a column; may be repeated."),
]
Point = Annotated[Literal["mean", "median", "mode"], typer.Option(help="The point estimate.")]
Draws = Annotated[bool, typer.Option("--draws", help="Every draw, in place of a summary.")]


@commands.command()
def hypothesis(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="A run directory, or - for draws on standard input, as of a contrast.")
    ],
    claims: Annotated[list[str], typer.Argument(metavar="EXPR...", help='Claims, such as "b_x > 0".')],
    probs: Probs = None,
    interval: Interval = "eti",
    point: Point = "mean",
    form: Format = None,
) -> None:
    """The probability and evidence ratio of claims about parameters, averages or contrasts."""
    from bayesfit.api.summarizing import read_draws
    from bayesfit.api.tables import tell
    from bayesfit.posterior.hypothesis import hypotheses
    from bayesfit.posterior.summary import SummaryOptions

    source = read_draws("-") if str(run) == "-" else opened(run).run
    frame, notes = hypotheses(source, claims, SummaryOptions(probs or [0.95], interval, point))
    tell(notes)
    show(frame, form)


@commands.command()
def predict(
    context: typer.Context,
    run: RunFolder,
    new: NewFile = None,
    type: Annotated[
        PredictionType | None,
        typer.Option(
            help="New observations (the default), their mean (the default of averages), the linear predictor, "
            "a rating's expected score or P(Y >= k), residuals or classes."
        ),
    ] = None,
    average: Annotated[bool, typer.Option("--average", help="Average over the rows, draw by draw.")] = False,
    by: By = None,
    weights: Weights = None,
    hold: Hold = None,
    grid: Grid = None,
    groups: Groups = None,
    of: Of = None,
    probs: Probs = None,
    interval: Interval = "eti",
    point: Annotated[Literal["mean", "median"], typer.Option(help="median adds pred_median.")] = "mean",
    draws: Draws = False,
    ndraws: NDraws = None,
    seed: Seed = None,
    settings: Reading = None,
    form: Format = None,
) -> None:
    """Predict for the fitted rows, new rows or a grid, or average those predictions."""
    fit = opened(run)
    if draws and not (average or by or weights is not None):
        options = keywords(context, "run", "average", "draws", "probs", "interval", "point")
        show(fit.stream_predictions(**options), form or "csv")
    else:
        show(fit.predict(**keywords(context, "run")), form or ("csv" if draws else None))


@commands.command()
def contrast(
    context: typer.Context,
    run: RunFolder,
    vary: Annotated[
        list[str],
        typer.Option(
            metavar="COLUMN[=A,B]",
            help="The column to change. Without values: its levels, or a slope. Repeat it for an interaction.",
        ),
    ],
    new: NewFile = None,
    by: By = None,
    weights: Weights = None,
    hold: Hold = None,
    scale: Annotated[Comparison, typer.Option(help="How the averages are compared.")] = "difference",
    pairwise: Annotated[bool, typer.Option("--pairwise", help="Every pair, not each against the first.")] = False,
    coefficients: Annotated[
        list[str] | None,
        typer.Option(metavar="NUMBERS", help="Your own contrast, as -1,0.5,0.5 or a=-1,c=1; may be repeated."),
    ] = None,
    step: Annotated[float | None, typer.Option(help="The change for this much more, in place of the slope.")] = None,
    type: Annotated[
        Literal["mean", "link", "score", "at-least"],
        typer.Option(help="The mean, the linear predictor, or a rating's expected score or P(Y >= k)."),
    ] = "mean",
    grid: Grid = None,
    groups: Groups = None,
    of: Of = None,
    probs: Probs = None,
    interval: Interval = "eti",
    point: Point = "mean",
    draws: Draws = False,
    ndraws: NDraws = None,
    seed: Seed = None,
    settings: Reading = None,
    form: Format = None,
) -> None:
    """Differences, ratios or slopes of predictions, averaged over the rows."""
    show(opened(run).contrast(**keywords(context, "run")), form or ("csv" if draws else None))


@commands.command()
def simulate(
    context: typer.Context,
    spec: SpecFile,
    values: Annotated[
        Path | None, typer.Option(metavar="FILE", help="YAML or JSON, by result names. The rest come from the priors.")
    ] = None,
    data: DataFile = None,
    grid: Grid = None,
    repeat: Annotated[int, typer.Option(min=1, help="Rows at each point of the grid.")] = 1,
    save_values: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every value used, for summarize --truth.")
    ] = None,
    settings: Settings = None,
    seed: Seed = None,
    form: Format = None,
) -> None:
    """Simulate responses from chosen values or from the priors."""
    from bayesfit.api.simulating import simulate

    show(simulate(**keywords(context), pandas=False), form)
