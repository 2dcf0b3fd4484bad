"""From what a user names (a file, a frame, a grid or nothing) to rows to predict for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields

from bayesfit.api.specs import DataLike, Settings, read_data, request
from bayesfit.api.tables import tell
from bayesfit.data.read import ReadOptions
from bayesfit.data.table import Column
from bayesfit.errors import InputError, Location, suggest
from bayesfit.model.model import Model
from bayesfit.posterior.new_rows import GridLike, Rows, fitted_rows, grid_rows, holding, new_rows
from bayesfit.posterior.predict import Groups, notes_on, scope_for
from bayesfit.posterior.quantities import Quantity
from bayesfit.posterior.run import Run
from bayesfit.posterior.source import with_all_columns
from bayesfit.posterior.statement import statement
from bayesfit.terms.node import Scope


def rows_for(
    run: Run,
    new: DataLike = None,
    grid: GridLike = (),
    settings: Settings = (),
    varied: Mapping[str, Column] | None = None,
) -> Rows:
    """A file is read as the fitted one was, but for `settings` such as data.sheet=2."""
    if new is None:
        if settings:
            raise InputError("--set says how to read a file of new rows, and none is given", remedy="Leave it out.")
        return grid_rows(run.model, grid) if grid else fitted_rows(run.model)
    if grid:
        raise InputError("rows come from a file or from a grid, not from both", remedy="Leave one out.")
    known = [f"data.{field.name}" for field in fields(ReadOptions)]
    for setting in settings:
        if (key := setting.partition("=")[0].strip()) not in known:
            where = Location.of_option("--set", setting)
            raise InputError("only the way that the file is read can be set here", where, suggest(key, known))
    options = request(run.record["spec"], None, settings).source.options.like(run.model.source_rows)
    return new_rows(run.model, read_data(new, options), varied)


@dataclass(frozen=True)
class Asked:
    """Rows to predict for one by one, and what to predict."""

    run: Run
    rows: Rows
    scope: Scope
    chosen: list[Quantity]
    about: list[str]

    @classmethod
    def of(
        cls,
        run: Run,
        new: DataLike,
        choose: Callable[[Model], list[Quantity]],
        *,
        hold: GridLike,
        grid: GridLike,
        groups: Groups,
        ndraws: int | None,
        seed: int | None,
        settings: Settings,
    ) -> Asked:
        """The fitted rows come with every column of their file. What the result is goes to standard error."""
        run = with_all_columns(run) if new is None and not grid else run
        model, (rows, _) = run.model, holding(run.model, rows_for(run, new, grid, settings), hold)
        chosen, scope = choose(model), scope_for(run, rows, groups, ndraws, seed)
        about = statement(model, scope, rows, chosen)
        tell([*about, *notes_on(model, rows, scope)])
        return cls(run, rows, scope, chosen, about)
