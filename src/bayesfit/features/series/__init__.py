"""Autocorrelated residuals: `ar()`, `ma()` and `arma()`."""

from bayesfit.features.series import optimisations  # noqa: F401
from bayesfit.features.series.arma import MAX_ORDER, lag_scalars, misplaced, places_in_series, series_likelihood
from bayesfit.features.series.lags import Lag
from bayesfit.features.series.likelihood import Autocorrelated
from bayesfit.features.series.one_step import across_change, stationary_margins
from bayesfit.features.series.series import Series

__all__ = [
    "MAX_ORDER",
    "Autocorrelated",
    "Lag",
    "Series",
    "across_change",
    "lag_scalars",
    "misplaced",
    "places_in_series",
    "series_likelihood",
    "stationary_margins",
]
