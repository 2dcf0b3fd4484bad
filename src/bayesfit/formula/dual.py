"""Forward-mode differentiation: arrays that carry their slope through numpy's operations.

Expression trees, designs and nodes are evaluated by their usual code. What has no rule here raises `NoDerivative`,
so a slope is never lost in silence.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bayesfit.arrays import Floats, Numeric


class NoDerivative(Exception):
    """Names the operation that cannot carry a slope."""


def value_of(x: Numeric) -> Numeric:
    return x.value if isinstance(x, Dual) else x


def slope_of(x: Numeric) -> Numeric:
    return x.slope if isinstance(x, Dual) else np.broadcast_to(0.0, np.shape(x))


def special(name: str, *arguments: Numeric) -> Numeric:
    """Calls a function of `scipy.special`, whose slow import waits until then."""
    import scipy.special

    return getattr(scipy.special, name)(*arguments)


def _normal_log_density(x: Numeric) -> Numeric:
    return -(x**2 + math.log(2 * math.pi)) / 2


def _gamma_density(shape: Numeric, x: Numeric) -> Numeric:
    return np.exp((shape - 1) * np.log(x) - x - special("gammaln", shape))


# The partial derivative in each argument, given the result z and the arguments. A number is a constant one.
PARTIALS: dict[str, tuple[Callable[..., Numeric] | int | None, ...]] = {
    "add": (1, 1),
    "subtract": (1, -1),
    "negative": (-1,),
    "positive": (1,),
    "multiply": (lambda z, a, b: b, lambda z, a, b: a),
    "divide": (lambda z, a, b: 1 / b, lambda z, a, b: -z / b),
    "power": (lambda z, a, b: b * a ** np.where(b == 0, 0, b - 1), lambda z, a, b: np.where(z == 0, 0, z * np.log(a))),
    "square": (lambda z, x: 2 * x,),
    "sqrt": (lambda z, x: 0.5 / z,),
    "cbrt": (lambda z, x: 1 / (3 * z**2),),
    "exp": (lambda z, x: z,),
    "expm1": (lambda z, x: z + 1,),
    "log": (lambda z, x: 1 / x,),
    "log1p": (lambda z, x: 1 / (1 + x),),
    "log2": (lambda z, x: 1 / (x * math.log(2)),),
    "log10": (lambda z, x: 1 / (x * math.log(10)),),
    "logaddexp": (lambda z, a, b: np.exp(a - z), lambda z, a, b: np.exp(b - z)),
    "sin": (lambda z, x: np.cos(x),),
    "cos": (lambda z, x: -np.sin(x),),
    "tan": (lambda z, x: 1 + z**2,),
    "arcsin": (lambda z, x: 1 / np.sqrt(1 - x**2),),
    "arccos": (lambda z, x: -1 / np.sqrt(1 - x**2),),
    "arctan": (lambda z, x: 1 / (1 + x**2),),
    "arctan2": (lambda z, y, x: x / (x**2 + y**2), lambda z, y, x: -y / (x**2 + y**2)),
    "sinh": (lambda z, x: np.cosh(x),),
    "cosh": (lambda z, x: np.sinh(x),),
    "tanh": (lambda z, x: 1 - z**2,),
    "ndtr": (lambda z, x: np.exp(_normal_log_density(x)),),
    "log_ndtr": (lambda z, x: np.exp(_normal_log_density(x) - z),),
    "ndtri": (lambda z, x: np.exp(-_normal_log_density(z)),),
    "gammaln": (lambda z, x: special("digamma", x),),
    "betaln": (
        lambda z, a, b: special("digamma", a) - special("digamma", a + b),
        lambda z, a, b: special("digamma", b) - special("digamma", a + b),
    ),
    "gammainc": (None, lambda z, a, x: _gamma_density(a, x)),
    "gammaincc": (None, lambda z, a, x: -_gamma_density(a, x)),
    "owens_t": (
        lambda z, h, a: np.exp(_normal_log_density(h)) * (0.5 - special("ndtr", a * h)),
        lambda z, h, a: np.exp(-(h**2) * (1 + a**2) / 2) / (2 * math.pi * (1 + a**2)),
    ),
}
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


def _floor(x: Numeric) -> Numeric:
    whole = np.floor(value_of(x))
    return whole - ((whole == value_of(x)) & (slope_of(x) < 0))


def _sign(x: Numeric) -> Numeric:
    return np.sign(np.where(value_of(x) == 0, slope_of(x), value_of(x)))


def _product(a: Numeric, b: Numeric) -> Dual:
    parts = [a.slope @ value_of(b)] if isinstance(a, Dual) else []
    parts += [value_of(a) @ b.slope] if isinstance(b, Dual) else []
    return Dual(value_of(a) @ value_of(b), sum(parts[1:], parts[0]))


# Operations that are written in terms of others.
COMPOSED: dict[str, Callable[..., Numeric]] = {
    "matmul": _product,
    "floor": _floor,
    "ceil": lambda x: -_floor(-x),
    "trunc": lambda x: _sign(x) * _floor(abs(x)),
    "remainder": lambda a, b: a - b * _floor(a / b),
    "sign": _sign,
    "absolute": lambda x: _sign(x) * x,
    "copysign": lambda a, b: abs(a) * np.where(b < 0, -1.0, 1.0),
    "heaviside": lambda x, middle: np.where(x == 0, middle, x > 0),
    "maximum": lambda a, b: np.where((a > b) | np.isnan(a), a, b),
    "minimum": lambda a, b: np.where((a < b) | np.isnan(a), a, b),
    "fmax": lambda a, b: np.where((a > b) | np.isnan(b), a, b),
    "fmin": lambda a, b: np.where((a < b) | np.isnan(b), a, b),
    "isnan": lambda x: np.isnan(x.value),
    "isinf": lambda x: np.isinf(x.value),
    "isfinite": lambda x: np.isfinite(x.value),
    "ndim": lambda x: x.ndim,
    "shape": lambda x: x.shape,
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "outer": lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    "where": lambda test, a, b: Dual(*(np.where(test, part(a), part(b)) for part in (value_of, slope_of))),
    "searchsorted": lambda ends, x, side="left": np.where(
        x.slope == 0,
        np.searchsorted(ends, x.value, side),
        np.where(x.slope > 0, np.searchsorted(ends, x.value, "right"), np.searchsorted(ends, x.value, "left")),
    ),
}
# Functions that are linear in their first argument, or in each array of a list there.
LINEAR = (
    *("broadcast_to", "reshape", "ravel", "take", "take_along_axis", "pad", "sum", "mean", "moveaxis", "cumsum"),
    *("flip", "ascontiguousarray", "concatenate", "stack", "column_stack", "hstack", "vstack"),
)


def _chained(ufunc: np.ufunc, arguments: tuple[Numeric, ...]) -> Dual:
    values = [value_of(each) for each in arguments]
    result, parts = ufunc(*values), []
    for argument, partial in zip(arguments, PARTIALS[ufunc.__name__], strict=True):
        if not isinstance(argument, Dual):
            continue
        if partial is None:
            raise NoDerivative(ufunc.__name__)
        if isinstance(partial, int):
            parts.append(argument.slope if partial == 1 else partial * argument.slope)
            continue
        part = partial(result, *values) * argument.slope
        # What does not move adds nothing, however steep the function is there.
        parts.append(part if np.isfinite(np.sum(part)) else np.where(argument.slope == 0, 0.0, part))
    return Dual(result, sum(parts[1:], parts[0]))


class Dual(NDArrayOperatorsMixin):
    """`value` plus an infinitesimal times `slope`. Ties go by the slope, so a derivative at a corner is one-sided."""

    def __init__(self, value: Numeric, slope: Numeric) -> None:
        self.value: Floats = np.asarray(value)
        self.slope: Floats = np.broadcast_to(slope, self.value.shape)

    def __array__(self, *_: object, **__: object) -> Floats:
        raise NoDerivative("a conversion to plain numbers")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Numeric, **options: Any) -> Numeric:
        name = ufunc.__name__
        options.pop("out", None)  # `a += b` then binds a to a new array
        with np.errstate(all="ignore"):
            if method != "__call__" or options:
                raise NoDerivative(f"{name}.{method}")
            if name in COMPARISONS:
                (a, b), slopes = map(value_of, arguments), map(slope_of, arguments)
                return np.where(a == b, ufunc(*slopes), ufunc(a, b))
            if name in COMPOSED:
                return COMPOSED[name](*arguments)
            if name in PARTIALS:
                return _chained(ufunc, arguments)
        raise NoDerivative(name)

    def __array_function__(self, function: Any, _: object, arguments: tuple[Any, ...], options: Any) -> Numeric:
        name, (first, *rest) = function.__name__, arguments
        if name in COMPOSED:
            return COMPOSED[name](*arguments, **options)
        if name not in LINEAR:
            raise NoDerivative(name)

        def applied(part: Callable[[Numeric], Numeric]) -> Numeric:
            return function(part(first) if isinstance(first, Dual) else [*map(part, first)], *rest, **options)

        return Dual(applied(value_of), applied(slope_of))

    def __getitem__(self, index: Any) -> Dual:
        return Dual(self.value[index], self.slope[index])

    def __setitem__(self, index: Any, value: Numeric) -> None:
        raise NoDerivative("an assignment")

    def __len__(self) -> int:
        return len(self.value)

    def __getattr__(self, name: str) -> Any:
        """An array's methods are numpy's functions of the same name."""
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.value, name)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        if not hasattr(np, name):
            raise NoDerivative(name)
        return lambda *arguments, **options: getattr(np, name)(self, *arguments, **options)

    @property
    def T(self) -> Dual:
        return Dual(self.value.T, self.slope.T)

    def reshape(self, *shape: Any) -> Dual:
        return Dual(self.value.reshape(*shape), self.slope.reshape(*shape))
