"""A spec's data, before any fit."""

from __future__ import annotations

from typing import Any

from bayesfit.api.specs import DataLike, Settings, SpecLike, request
from bayesfit.api.tables import Names, as_pandas, listed
from bayesfit.model.model import Model
from bayesfit.report import description


def described_model(spec: SpecLike, data: DataLike = None, settings: Settings = ()) -> Model:
    """The spec's model, for which neither the response nor priors need be there yet."""
    return request(spec, data, settings).model(needs_response=False, needs_priors=False)


def describe(
    spec: SpecLike, *, by: str | None = None, columns: Names = (), data: DataLike = None, settings: Settings = ()
) -> Any:
    """Summarizes the rows that remain after a spec's data steps, as a DataFrame with a row per column.

    `columns` chooses the columns, and `by` gives a row for each of its levels. The rest is as in `fit`.
    """
    return as_pandas(description.describe(described_model(spec, data, settings), by, listed(columns)))
