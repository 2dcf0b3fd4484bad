"""A stored run and the questions that it can answer. A method loads the model's code only if it needs it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, cast, overload

import numpy as np

from bayesfit.api.summarizing import several_runs, summary_table
from bayesfit.api.tables import Names, Shares, as_pandas, listed, tell
from bayesfit.arrays import Frame, Ints
from bayesfit.errors import plural
from bayesfit.inference.diagnostics import Diagnostics
from bayesfit.posterior.run import Run
from bayesfit.posterior.select import draw_frames
from bayesfit.posterior.summary import SummaryOptions, stack

if TYPE_CHECKING:
    from arviz import InferenceData
    from matplotlib.figure import Figure
    from pandas import DataFrame, Index
    from typing_extensions import TypeVar

    from bayesfit.api.specs import DataLike, Settings
    from bayesfit.posterior.changes import Coefficients
    from bayesfit.posterior.estimands import Estimands
    from bayesfit.posterior.given_values import ValuesLike
    from bayesfit.posterior.new_rows import GridLike

    Table = TypeVar("Table", default=DataFrame)
else:
    from typing import TypeVar

    Table = TypeVar("Table")

SHOWN_PARAMETERS = 40  # in a notebook


def index_of(data: object) -> Index | None:
    """A pandas DataFrame's. Other tables have none."""
    return cast("DataFrame", data).index if hasattr(data, "iloc") else None


class Fit(Generic[Table]):
    """Tables are DataFrames; with `pandas=False`, mappings of columns, which spares that import.

    Arguments are named as the options of the commands are. Advice goes to standard error, and what a table of
    predictions is also to its `attrs["about"]`.
    """

    def __init__(self, run: Run, pandas: bool = True, keep: object = None, index: Index | None = None) -> None:
        """`keep` lives as long as this does. `index` is that of the DataFrame that was fitted."""
        self.run, self._pandas, self._keep, self._index = run, pandas, keep, index

    def __repr__(self) -> str:
        return f"<bayesfit run {self.path}: {self.diagnostics.verdict}>"

    def _repr_html_(self) -> str:
        """For notebooks: the model, the verdict and the summary."""
        spec, found = self.run.record["spec"], self.diagnostics
        formulas = "\n".join(map(str, listed(spec.get("formula") or spec.get("segments") or ())))
        lines = [found.verdict, *(f"Warning: {text}" for text in found.warnings)]
        problems = "".join(
            f"<p><strong>Do not trust this result.</strong> {escape(text)}</p>" for text in found.problems
        )
        table = as_pandas(summary_table(self.run, SummaryOptions()))
        summary = table.to_html(index=False, max_rows=SHOWN_PARAMETERS, float_format="{:.4g}".format, na_rep="")
        return f"<div><pre>{escape(formulas)}</pre>{problems}<p>{'<br>'.join(map(escape, lines))}</p>{summary}</div>"

    @property
    def path(self) -> Path:
        return self.run.path

    @property
    def diagnostics(self) -> Diagnostics:
        return self.run.diagnostics

    def _table(self, frame: Frame, about: Sequence[str] = (), index: Index | None = None) -> Table:
        if not self._pandas:
            return cast("Table", frame)
        table = as_pandas(frame)
        if about:
            table.attrs["about"] = list(about)
        return cast("Table", table if index is None else table.set_axis(index))

    def _index_for(self, new: DataLike, grid: GridLike, rows: Ints) -> Index | None:
        """For lines that come from these positions among the rows."""
        if new is not None or grid:
            return None if (index := index_of(new)) is None else index[rows]
        return None if self._index is None else self._index[self.run.model.rows.lines[rows] - 1]

    def _results(self, found: Estimands, options: SummaryOptions | None) -> Table:
        """Their summary, or with no options, their draws."""
        tell([*found.about, *found.notes])
        return self._table(found.table(options) if options else found.draws_table(self.run), found.about)

    def summary(
        self,
        pars: Names = (),
        effects: str | None = None,
        derive: Names = (),
        table: str = "summary",
        *,
        probs: Shares = 0.95,
        interval: str = "eti",
        point: str = "mean",
        quantiles: Shares = (),
        mcse: bool = False,
        truth: ValuesLike | None = None,
        exp: bool = False,
        beside: Sequence[Fit[Any]] = (),
    ) -> Table:
        """A row per parameter and width; or the `table` cor, cov, variance, r2, publication or sensitivity.

        The publication table has a further column for each fit `beside` this one.
        """
        options = SummaryOptions(listed(probs), interval, point, listed(quantiles), mcse)
        chosen = partial(
            summary_table,
            options=options,
            pars=listed(pars),
            effects=effects,
            derive=listed(derive),
            truth=truth,
            exp=exp,
        )
        if beside:
            return self._table(several_runs([fit.run for fit in (self, *listed(beside))], table, options, chosen))
        return self._table(chosen(self.run, table=table))

    def draws(self, pars: Names = (), effects: str = "all", sampler: bool = False) -> Table:
        """A row per draw: `chain`, `draw` and the parameters."""
        return self._table(stack(list(draw_frames(self.run, effects, listed(pars), sampler))))

    def hypothesis(
        self, *claims: str, draws: DataLike = None, probs: Shares = 0.95, interval: str = "eti", point: str = "mean"
    ) -> Table:
        """The probability and evidence ratio of each claim, such as "b_x > 0".

        With `draws`, as `contrast(..., draws=True)` gives them, the claims are about their columns.
        """
        from bayesfit.api.specs import read_data
        from bayesfit.data.read import ReadOptions
        from bayesfit.posterior.hypothesis import hypotheses
        from bayesfit.posterior.piped import table_draws

        source = self.run if draws is None else table_draws(read_data(draws, ReadOptions()))
        frame, notes = hypotheses(source, claims, SummaryOptions(listed(probs), interval, point))
        tell(notes)
        return self._table(frame, notes)

    def predict(
        self,
        new: DataLike = None,
        *,
        type: str | None = None,
        average: bool = False,
        by: Names = (),
        weights: str | None = None,
        hold: GridLike = (),
        grid: GridLike = (),
        groups: Names | None = None,
        of: Names | None = None,
        probs: Shares = 0.95,
        interval: str = "eti",
        point: str = "mean",
        draws: bool = False,
        ndraws: int | None = None,
        seed: int | None = None,
        settings: Settings = (),
    ) -> Table:
        """The rows of `new` (a path, a DataFrame or a mapping), of a grid or of the fit, with their predictions.

        With `average`, which `by` and `weights` imply, their averages. `type` is then "mean" by default, and
        otherwise "predictive". With `draws`, every draw in place of a summary.
        """
        from bayesfit.api.rows import Asked
        from bayesfit.posterior.predict import prediction_table
        from bayesfit.posterior.quantities import summarizable

        asked: dict[str, Any] = {"hold": hold, "grid": grid, "groups": groups, "ndraws": ndraws, "seed": seed}
        asked["settings"] = settings
        if average or by or weights is not None:
            from bayesfit.api.averaging import averaged

            options = None if draws else SummaryOptions(listed(probs), interval, point)
            found = averaged(self.run, new, by=by, weights=weights, type=type or "mean", of=of, **asked)
            return self._results(found, options)
        if draws:
            frame = stack(list(self.stream_predictions(new, type=type or "predictive", of=of, **asked)))
            return self._table(frame, index=self._index_for(new, grid, frame["row"] - 1))
        job = Asked.of(self.run, new, partial(summarizable, kind=type or "predictive", of=of), **asked)
        frame = prediction_table(job.run.model, job.rows, job.scope, job.chosen, listed(probs), interval, point)
        if empty := int(np.isnan(frame["pred_mean"]).sum()):
            tell([f"{plural(empty, 'prediction')} left empty: the model is undefined there for some draws."])
        count = len(job.rows.table)
        rows = np.repeat(np.arange(count), len(frame["pred_mean"]) // count)
        return self._table(frame, job.about, self._index_for(new, grid, rows))

    def predict_draws(self, new: DataLike = None, **options: Any) -> Table:
        """`predict` with `draws`."""
        return self.predict(new, draws=True, **options)

    def stream_predictions(
        self,
        new: DataLike = None,
        *,
        type: str = "predictive",
        hold: GridLike = (),
        grid: GridLike = (),
        groups: Names | None = None,
        of: Names | None = None,
        ndraws: int | None = None,
        seed: int | None = None,
        settings: Settings = (),
    ) -> Iterator[Frame]:
        """The draws of `predict`, a few rows at a time, as mappings of columns."""
        from bayesfit.api.rows import Asked
        from bayesfit.posterior.predict import prediction_draws
        from bayesfit.posterior.quantities import quantities

        choose = partial(quantities, kind=type, of=of)
        job = Asked.of(
            self.run, new, choose, hold=hold, grid=grid, groups=groups, ndraws=ndraws, seed=seed, settings=settings
        )
        return prediction_draws(job.run.model, job.rows, job.scope, job.chosen, self.run.thinned(job.scope.draws) + 1)

    def contrast(
        self,
        vary: GridLike,
        new: DataLike = None,
        *,
        by: Names = (),
        weights: str | None = None,
        hold: GridLike = (),
        scale: str = "difference",
        pairwise: bool = False,
        coefficients: Coefficients | Sequence[Coefficients] = (),
        step: float | None = None,
        type: str = "mean",
        grid: GridLike = (),
        groups: Names | None = None,
        of: Names | None = None,
        probs: Shares = 0.95,
        interval: str = "eti",
        point: str = "mean",
        draws: bool = False,
        ndraws: int | None = None,
        seed: int | None = None,
        settings: Settings = (),
    ) -> Table:
        """Predictions averaged over the rows with columns changed: "x" for a slope, "x=a,b", or a list of such."""
        from bayesfit.api.averaging import contrasted

        options = None if draws else SummaryOptions(listed(probs), interval, point)
        asked: dict[str, Any] = {"by": by, "weights": weights, "hold": hold, "type": type, "grid": grid, "of": of}
        asked |= {"scale": scale, "pairwise": pairwise, "coefficients": coefficients, "step": step, "groups": groups}
        return self._results(
            contrasted(self.run, vary, new, ndraws=ndraws, seed=seed, settings=settings, **asked), options
        )

    def plot(self, kind: str = "fit", **options: Any) -> Figure:
        """One figure of this run. The options are those of `bayesfit.plot`."""
        from bayesfit.api.figures import plot

        return plot(kind, self, **options)

    def to_arviz(self) -> InferenceData:
        """The draws, the sampler's statistics and the observed data, in memory, as ArviZ takes them."""
        import arviz

        with self.run.damage():
            stored = arviz.from_netcdf(self.path / "posterior.nc")
        with closing(stored):  # read at once, since a later fit may replace the file
            return stored.load()


@overload
def load(path: str | os.PathLike[str], pandas: Literal[True] = True) -> Fit[DataFrame]: ...
@overload
def load(path: str | os.PathLike[str], pandas: Literal[False]) -> Fit[Frame]: ...
def load(path: str | os.PathLike[str], pandas: bool = True) -> Fit[Any]:
    """Opens a run directory."""
    return Fit(Run(Path(path)), pandas)
