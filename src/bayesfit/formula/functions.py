"""The closed table of functions: each with its numpy value and its name in Stan."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesfit.arrays import Numeric
from bayesfit.formula.dual import Dual, special

MAD_TO_SD = 1.4826  # a normal's sd over its median absolute deviation
LARGEST_EXPONENT = 700  # whose exponential a float holds
MISSING_TESTS = ("is_missing", "is.na")


@dataclass(frozen=True)
class Function:
    value: Callable[..., Numeric]
    stan: str  # a format over the arguments
    arity: int = 1
    vectorised: bool = True  # Stan's takes vectors


def _lgamma(x: Numeric) -> Numeric:
    # A column of counts has few distinct values, which spares a fit the import of scipy.
    if np.ndim(x) < 2 and not isinstance(x, Dual) and len((found := np.unique(x, return_inverse=True))[0]) < 5000:
        values = [math.lgamma(v) if 0 < v < 1e300 else math.nan for v in found[0].tolist()]
        return np.array(values)[found[1]].reshape(np.shape(x))
    return special("gammaln", x)


def _lbeta(a: Numeric, b: Numeric) -> Numeric:
    # Differences of lgamma are several times quicker, but lose digits as an argument grows.
    if np.all(a < 1e6) and np.all(b < 1e6):
        return _lgamma(a) + _lgamma(b) - _lgamma(a + b)
    return special("betaln", a, b)


def _log_sum_exp(a: Numeric, b: Numeric) -> Numeric:
    # Quicker than np.logaddexp. fmin drops the NaN of two infinities.
    return np.maximum(a, b) + np.log1p(np.exp(np.fmin(-np.abs(a - b), 0)))


def _log1p_exp(x: Numeric) -> Numeric:
    if isinstance(x, np.ndarray) and x.size > 1 and x.max() < LARGEST_EXPONENT:  # half the work
        return np.log1p(grown := np.exp(x), out=grown)
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _log1m_exp(x: Numeric) -> Numeric:
    return np.where(x > -math.log(2), np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def _inv_logit(x: Numeric) -> Numeric:
    return 1 / (1 + np.exp(-x))


FUNCTIONS: dict[str, Function] = {
    **{
        name: Function(getattr(np, name), name + "({})")
        for name in (
            *("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "cbrt", "square", "abs"),
            *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "floor", "ceil"),
        )
    },
    "round": Function(lambda x: np.trunc(x + np.copysign(0.5, x)), "round({})"),
    "logit": Function(lambda p: np.log(p) - np.log1p(-p), "logit({})"),
    "inv_logit": Function(_inv_logit, "inv_logit({})"),
    "inv_cloglog": Function(lambda x: -np.expm1(-np.exp(x)), "inv_cloglog({})"),
    "Phi": Function(partial(special, "ndtr"), "Phi({})"),
    "inv_Phi": Function(partial(special, "ndtri"), "inv_Phi({})"),
    "log_Phi": Function(partial(special, "log_ndtr"), "std_normal_lcdf({} |)", vectorised=False),
    "owens_t": Function(partial(special, "owens_t"), "owens_t({}, {})", 2),
    "gamma_p": Function(partial(special, "gammainc"), "gamma_p({}, {})", 2),
    "gamma_q": Function(partial(special, "gammaincc"), "gamma_q({}, {})", 2),
    "lgamma": Function(_lgamma, "lgamma({})"),
    "lbeta": Function(_lbeta, "lbeta({}, {})", 2),
    "log1m": Function(lambda x: np.log1p(-x), "log1m({})"),
    "log1p_exp": Function(_log1p_exp, "log1p_exp({})"),
    "log1m_exp": Function(_log1m_exp, "log1m_exp({})"),
    "log_inv_logit": Function(lambda x: -_log1p_exp(-x), "log_inv_logit({})"),
    "log1m_inv_logit": Function(lambda x: -_log1p_exp(x), "log1m_inv_logit({})"),
    "log_sum_exp": Function(_log_sum_exp, "log_sum_exp({}, {})", 2),
    "log_diff_exp": Function(lambda a, b: a + _log1m_exp(b - a), "log_diff_exp({}, {})", 2),
    "lmultiply": Function(lambda a, b: np.where(a == 0, 0.0, a * np.log(b)), "lmultiply({}, {})", 2),
    "pow": Function(np.power, "pow({}, {})", 2),
    "pmin": Function(np.minimum, "fmin({}, {})", 2),
    "pmax": Function(np.maximum, "fmax({}, {})", 2),
    "step": Function(lambda x: np.heaviside(x, 1.0), "step({})", vectorised=False),
    "I": Function(lambda x: x, "({})"),
}
for _alias, _name in {
    **{"plogis": "inv_logit", "logistic": "inv_logit", "qlogis": "logit", "pnorm": "Phi", "qnorm": "inv_Phi"},
    **{"ceiling": "ceil", "fmin": "pmin", "fmax": "pmax", "softplus": "log1p_exp"},
}.items():
    FUNCTIONS[_alias] = FUNCTIONS[_name]


def mad(values: Numeric) -> float:
    """The median absolute deviation, scaled as in R to match the sd of a normal."""
    return float(MAD_TO_SD * np.median(np.abs(values - np.median(values))))


# Functions of a whole column. They are computed once, from the fitted rows.
SUMMARIES: dict[str, Callable[..., Numeric]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": partial(np.std, ddof=1),
    "var": partial(np.var, ddof=1),
    "mad": mad,
    "min": np.min,
    "max": np.max,
    "sum": np.sum,
    "quantile": np.quantile,
}
# Functions that are spelled out in terms of others.
SHORTHANDS = {"scale": "(x - mean(x)) / sd(x)", "center": "x - mean(x)", "centre": "x - mean(x)"}
CONSTANTS = {
    **{"pi": math.pi, "inf": math.inf, "Inf": math.inf},
    **dict.fromkeys(["true", "True", "TRUE"], 1.0),
    **dict.fromkeys(["false", "False", "FALSE"], 0.0),
}
