"""Options that choose parameters, rows and intervals, alike for tables and figures."""

from typing import Annotated, Literal

import typer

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
