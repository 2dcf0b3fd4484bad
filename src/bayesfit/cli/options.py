"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

TableFormat = Literal["table", "csv", "json", "markdown", "latex"]
PredictionType = Literal["predictive", "mean", "link", "score", "at-least", "residual", "class"]
Comparison = Literal["difference", "ratio", "odds", "average"]

SpecFile = Annotated[Path, typer.Argument(metavar="SPEC", help="A YAML spec.", show_default=False)]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A run directory.", show_default=False)]
DataFile = Annotated[
    str | None, typer.Option("--data", metavar="FILE", help="Data in place of the spec's; - is standard input.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in priors.b='normal(0, 1)'.")
]
Seed = Annotated[int | None, typer.Option(min=0, max=2**31 - 1, help="The random seed.")]
EngineName = Annotated[Literal["auto", "embedded", "cmdstan"] | None, typer.Option("--engine", help="The engine.")]
Format = Annotated[
    TableFormat | None, typer.Option("--format", help="By default table on a terminal, and csv in a pipe.")
]
FigureFile = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf; by default a new PNG in this folder."),
]
Jobs = Annotated[int | None, typer.Option("--jobs", metavar="N", help="Local processes; by default one a core.")]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Fit on the workers of a Dask scheduler you trust.")
]
NoPlots = Annotated[bool, typer.Option("--no-plots", help="Draw no figure.")]
Pars = Annotated[
    list[str] | None, typer.Option("--pars", metavar="REGEX", help="Only parameters that match; may be repeated.")
]
Effects = Annotated[
    Literal["population", "group", "coef", "all"] | None,
    typer.Option("--effects", help="Which parameters: group is the deviations, coef those plus the population's."),
]
Probs = Annotated[
    list[float] | None, typer.Option("--prob", metavar="SHARE", help="An interval's width, as 0.89; may be repeated.")
]
Interval = Annotated[Literal["eti", "hdi"], typer.Option("--interval", help="Equal-tailed, or of highest density.")]
NewFile = Annotated[
    str | None,
    typer.Argument(metavar="[NEW]", help="A file of new rows; - is standard input. By default the fitted rows."),
]
Grid = Annotated[
    list[str] | None,
    typer.Option("--grid", metavar="COLUMN=VALUES", help="As x=0:10:50 (from, to, count) or id=A,B; may be repeated."),
]
Groups = Annotated[
    list[str] | None,
    typer.Option(
        "--groups",
        metavar="all|none|marginal|NAME",
        help="The group terms to include; marginal averages over the others.",
    ),
]
Of = Annotated[
    list[str] | None,
    typer.Option("--of", metavar="NAME", help="A response, state or parameter; by default every response."),
]
NDraws = Annotated[int | None, typer.Option("--ndraws", min=1, help="Use only this many draws, evenly spaced.")]
Reading = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="How to read NEW, as in data.sheet=2.")
]
