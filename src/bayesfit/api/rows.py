"""Predictions row by row, and the arguments that they share with averages and contrasts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesfit.api.specs import DataLike, Settings, read_data, request
from bayesfit.api.tables import Names, tell
from bayesfit.arrays import Frame
from bayesfit.data.read import ReadOptions
from bayesfit.data.table import Column
from bayesfit.errors import InputError, Location, plural, suggest
from bayesfit.model.model import Model
from bayesfit.posterior.new_rows import GridLike, Rows, fitted_rows, grid_rows, holding, new_rows, refuse_both
from bayesfit.posterior.predict import Groups, notes_on, prediction_draws, prediction_table, scope_for
from bayesfit.posterior.quantities import Quantity, quantities, summarizable
from bayesfit.posterior.run import Run
from bayesfit.posterior.source import with_all_columns
from bayesfit.posterior.statement import statement
from bayesfit.terms.node import Scope

if TYPE_CHECKING:
    from bayesfit.posterior.changes import CoefficientsLike


def rows_for(
    run: Run,
    new: DataLike = None,
    grid: GridLike = (),
    settings: Settings = (),
    varied: Mapping[str, Column] | None = None,
) -> Rows:
    """The rows of a file, a grid or the fit. A file is read as the fitted one was, but for `settings`."""
    if new is None:
        if settings:
            raise InputError("--set says how to read a file of new rows, and none is given", remedy="Leave it out.")
        return grid_rows(run.model, grid) if grid else fitted_rows(run.model)
    refuse_both(grid, new)
    known = [f"data.{field.name}" for field in fields(ReadOptions)]
    for setting in settings:
        if (key := setting.partition("=")[0].strip()) not in known:
            where = Location.of_option("--set", setting)
            raise InputError("only the way that the file is read can be set here", where, suggest(key, known))
    options = request(run.record["spec"], None, settings).source.options.like(run.model.source_rows)
    return new_rows(run.model, read_data(new, options), varied)


@dataclass(frozen=True)
class Query:
    """The arguments of `Fit.predict` and `Fit.contrast` that decide the draws of a result."""

    new: DataLike = None
    type: str | None = None
    of: Names | None = None
    hold: GridLike = ()
    grid: GridLike = ()
    groups: Groups = None
    ndraws: int | None = None
    seed: int | None = None
    settings: Settings = ()
    by: Names = ()
    weights: str | None = None
    vary: GridLike = ()
    scale: str = "difference"
    pairwise: bool = False
    coefficients: CoefficientsLike | Sequence[CoefficientsLike] = ()
    step: float | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Query:
        """Picks its fields by name from a call's arguments."""
        return cls(**{each.name: arguments[each.name] for each in fields(cls) if each.name in arguments})

    @property
    def is_of_fitted_rows(self) -> bool:
        return self.new is None and not self.grid

    def rows(self, run: Run, varied: Mapping[str, Column] | None = None) -> tuple[Rows, list[str]]:
        """The rows to predict for, and the names of the columns that are held."""
        return holding(run.model, rows_for(run, self.new, self.grid, self.settings, varied), self.hold)

    def scope(self, run: Run, rows: Rows, ndraws: int | None = None) -> Scope:
        return scope_for(run, rows, self.groups, ndraws or self.ndraws, self.seed)


def _announced(
    run: Run, query: Query, choose: Callable[..., list[Quantity]]
) -> tuple[Model, Rows, Scope, list[Quantity], list[str]]:
    """What to predict for which rows, and a statement of that, which also goes to standard error."""
    run = with_all_columns(run) if query.is_of_fitted_rows else run
    model, rows = run.model, query.rows(run)[0]
    chosen, scope = choose(model, query.type or "predictive", query.of), query.scope(run, rows)
    about = statement(model, scope, rows, chosen)
    tell([*about, *notes_on(model, rows, scope)])
    return model, rows, scope, chosen, about


def summarized(
    run: Run, query: Query, probs: Sequence[float], interval: str, point: str
) -> tuple[Frame, list[str], int]:
    """The table of predictions, its statement, and the number of rows that it is for."""
    model, rows, scope, chosen, about = _announced(run, query, summarizable)
    frame = prediction_table(model, rows, scope, chosen, probs, interval, point)
    if empty := int(np.isnan(frame["pred_mean"]).sum()):
        tell([f"{plural(empty, 'prediction')} left empty: the model is undefined there for some draws."])
    return frame, about, len(rows.table)


def streamed(run: Run, query: Query) -> Iterator[Frame]:
    model, rows, scope, chosen, _ = _announced(run, query, quantities)
    return prediction_draws(model, rows, scope, chosen, run.thinned(scope.draws) + 1)
