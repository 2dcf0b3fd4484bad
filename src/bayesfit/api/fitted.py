"""A stored run and the questions that it can answer. A method loads the model's code only if it needs it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, cast, overload

import numpy as np

from bayesfit.api.summarizing import read_draws, summaries, summary_table
from bayesfit.api.tables import Names, Probabilities, as_pandas, listed, tell
from bayesfit.arrays import Frame, Ints
from bayesfit.inference.diagnostics import Diagnostics
from bayesfit.posterior.run import Run
from bayesfit.posterior.select import draw_frames
from bayesfit.posterior.summary import SummaryOptions, stack

if TYPE_CHECKING:
    from arviz import InferenceData
    from matplotlib.figure import Figure
    from pandas import DataFrame, Index
    from typing_extensions import TypeVar

    from bayesfit.api.rows import Query
    from bayesfit.api.specs import DataLike, Settings
    from bayesfit.posterior.changes import CoefficientsLike
    from bayesfit.posterior.estimands import Estimands
    from bayesfit.posterior.given_values import ValuesLike
    from bayesfit.posterior.new_rows import GridLike

    Table = TypeVar("Table", default=DataFrame)
else:
    from typing import TypeVar

    Table = TypeVar("Table")

SHOWN_PARAMETERS = 40  # in a notebook


def index_of(data: object) -> Index | None:
    """The index of a pandas DataFrame, and None for any other table."""
    return cast("DataFrame", data).index if hasattr(data, "iloc") else None


class Fit(Generic[Table]):
    """A fitted model, as `fit` and `load` return it.

    Its tables are DataFrames, or with `pandas=False` mappings of columns. Arguments are named as the options of the
    commands are, and one name or number stands for a list of one. Advice goes to standard error. A table of predictions
    also states its scale, and what it averages over and holds fixed, in `attrs["about"]`.
    """

    def __init__(self, run: Run, pandas: bool = True, keep: object = None, index: Index | None = None) -> None:
        """`keep` lives as long as this does. `index` is that of the DataFrame that was fitted."""
        self.run, self._pandas, self._keep, self._index = run, pandas, keep, index

    def __repr__(self) -> str:
        return f"<bayesfit run {self.path}: {self.diagnostics.verdict}>"

    def _repr_html_(self) -> str:
        """Shows the model, the verdict and the summary in a notebook."""
        from html import escape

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
        """The run directory."""
        return self.run.path

    @property
    def diagnostics(self) -> Diagnostics:
        """Whether the draws can be relied on.

        `trustworthy` is False if there are any `problems`. `warnings` are milder, and `verdict` sums up in a sentence.
        `r_hat`, `ess_bulk` and `ess_tail` are those of the worst parameter, and `divergences` is a count.
        """
        return self.run.diagnostics

    def _table(self, frame: Frame, about: Sequence[str] = (), index: Index | None = None) -> Table:
        if not self._pandas:
            return cast("Table", frame)
        table = as_pandas(frame)
        if about:
            table.attrs["about"] = list(about)
        return cast("Table", table if index is None else table.set_axis(index))

    def _index_for(self, query: Query, rows: Ints) -> Index | None:
        """The pandas index for lines that come from these positions among the rows, if the rows have one."""
        if not query.is_of_fitted_rows:
            return None if (index := index_of(query.new)) is None else index[rows]
        return None if self._index is None else self._index[self.run.model.rows.lines[rows] - 1]

    def _results(self, found: Estimands, options: SummaryOptions | None) -> Table:
        """The summary of averages or contrasts or, with no options, their draws."""
        tell([*found.about, *found.notes])
        return self._table(found.table(options) if options else found.draws_table(self.run), found.about)

    def summary(
        self,
        pars: Names = (),
        effects: str | None = None,
        derive: Names = (),
        table: str = "summary",
        *,
        probs: Probabilities = 0.95,
        interval: str = "eti",
        point: str = "mean",
        quantiles: Probabilities = (),
        mcse: bool = False,
        truth: ValuesLike | None = None,
        exp: bool = False,
        beside: Sequence[Fit[Any]] = (),
    ) -> Table:
        """Returns a row per parameter and interval, with its estimate, sd, bounds, R-hat and effective sample sizes.

        `pars` chooses parameters by name or regular expression, and `effects` by kind: "population", "group" (the
        deviations), "coef" (those plus the population's) or "all". `derive` adds rows, as in "ratio=b_x/sigma".

        `probs` are the intervals' probabilities, and `interval` is "eti" (equal tails) or "hdi" (highest density).
        `point` is "mean", "median", "mode" or "map" (the joint mode). `quantiles` and `mcse` add columns, as does
        `truth`, the values that the data were simulated from. `exp` shows coefficients as odds, rate or time ratios.

        `table` may also be "cor", "cov", "variance", "r2", "sensitivity" or "publication". The last has a further
        column for each fit `beside` this one.
        """
        options = SummaryOptions(listed(probs), interval, point, listed(quantiles), mcse)
        chosen = {"pars": listed(pars), "effects": effects, "derive": listed(derive), "truth": truth, "exp": exp}
        return self._table(summaries([fit.run for fit in (self, *listed(beside or ()))], options, table, **chosen))

    def draws(self, pars: Names = (), effects: str = "all", sampler: bool = False) -> Table:
        """Returns a row per draw, with `chain`, `draw` and a column per parameter.

        `pars` and `effects` are as in `summary`. `sampler` adds the sampler's statistics.
        """
        return self._table(stack(list(draw_frames(self.run, effects, listed(pars), sampler))))

    def hypothesis(
        self,
        *claims: str,
        draws: DataLike = None,
        probs: Probabilities = 0.95,
        interval: str = "eti",
        point: str = "mean",
    ) -> Table:
        """Returns a row per claim, such as "b_x > 0", with its probability and evidence ratio.

        The estimate and interval are of the left side less the right, as in `summary`. With `draws`, a table such as
        `contrast(..., draws=True)` returns, the claims are about its columns.
        """
        from bayesfit.posterior.hypothesis import hypotheses

        source = self.run if draws is None else read_draws(draws)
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
        probs: Probabilities = 0.95,
        interval: str = "eti",
        point: str = "mean",
        draws: bool = False,
        ndraws: int | None = None,
        seed: int | None = None,
        settings: Settings = (),
    ) -> Table:
        """Returns rows with their predictions, or with `average` the averages of those over the rows.

        The rows are `new` (a path, a DataFrame or a mapping of columns), a `grid` such as "x=0:10:50" or `{"x": [1,
        2]}`, or else the fitted ones. `settings` say how to read a file, as in "data.sheet=2". `hold` fixes a column at
        one value, or keeps a mediator as it is.

        `type` is "predictive" (new observations, the default), "mean" (the default of averages), "link", "score",
        "at-least", "residual" or "class". `of` names responses, states or parameters, by default every response.
        `groups` names the group terms to include, or is "all", "none" or "marginal", which averages over the others.

        `by` gives an average for each value of a column, and `weights` names the rows' weights; both imply `average`.
        `probs`, `interval` and `point` are as in `summary`, and `draws` returns every draw in place of a summary.
        `ndraws` uses only so many, evenly spaced. `seed` is by default the run's.
        """
        from bayesfit.api.rows import Query, streamed, summarized

        query = Query.among(locals())
        if average or by or weights is not None:
            from bayesfit.api.averaging import averaged

            options = None if draws else SummaryOptions(listed(probs), interval, point)
            return self._results(averaged(self.run, query), options)
        if draws:
            frame = stack(list(streamed(self.run, query)))
            return self._table(frame, index=self._index_for(query, frame["row"] - 1))
        frame, about, count = summarized(self.run, query, listed(probs), interval, point)
        rows = np.repeat(np.arange(count), len(frame["pred_mean"]) // count)
        return self._table(frame, about, self._index_for(query, rows))

    def predict_draws(self, new: DataLike = None, **options: Any) -> Table:
        """Returns every draw of the predictions, as `predict(..., draws=True)` does."""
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
        """Yields the draws of `predict` a few rows at a time, as mappings of columns, for more than memory holds."""
        from bayesfit.api.rows import Query, streamed

        return streamed(self.run, Query.among(locals()))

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
        coefficients: CoefficientsLike | Sequence[CoefficientsLike] = (),
        step: float | None = None,
        type: str = "mean",
        grid: GridLike = (),
        groups: Names | None = None,
        of: Names | None = None,
        probs: Probabilities = 0.95,
        interval: str = "eti",
        point: str = "mean",
        draws: bool = False,
        ndraws: int | None = None,
        seed: int | None = None,
        settings: Settings = (),
    ) -> Table:
        """Returns differences, ratios or slopes of predictions, averaged over the rows.

        `vary` is the column to change: "x" for its slope or its levels, "x=a,b" for some values, or a list of such for
        an interaction. `step` gives the change for that much more, in place of a slope.

        `scale` is "difference", "ratio", "odds" or "average" (no comparison). Each level is set against the first;
        `pairwise` compares every pair, and `coefficients` state a contrast of your own, as in `[-1, 0.5, 0.5]`. The
        other arguments are as in `predict`.
        """
        from bayesfit.api.averaging import contrasted
        from bayesfit.api.rows import Query

        options = None if draws else SummaryOptions(listed(probs), interval, point)
        return self._results(contrasted(self.run, Query.among(locals())), options)

    def plot(self, kind: str = "fit", **options: Any) -> Figure:
        """Draws one figure of this run. `kind` and the options are those of `bayesfit.plot`."""
        from bayesfit.api.figures import plot

        return plot(kind, self, **options)

    def to_arviz(self) -> InferenceData:
        """Returns the draws, the sampler's statistics and the observed data as ArviZ's object, in memory."""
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
    """Opens a run directory as a `Fit`. With `pandas=False`, its tables are mappings of columns."""
    return Fit(Run(path), pandas)


RunLike = Fit[Any] | str | os.PathLike[str]


def run_of(given: RunLike) -> Run:
    return given.run if isinstance(given, Fit) else Run(given)
