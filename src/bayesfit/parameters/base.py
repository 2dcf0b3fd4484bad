"""What every parameter can do."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayesfit.arrays import Bools, Floats, Numeric
from bayesfit.errors import InputError
from bayesfit.formula.tree import Tree
from bayesfit.frozen import Frozen
from bayesfit.parameters.unconstrained import Bijection
from bayesfit.priors.prior import Default, Prior
from bayesfit.stancode.writer import Writer

# Draws by result name, with the draws along the first axis. A latent array may be read lazily, as
# `array[:, positions]`.
Values = Mapping[str, Any]
NO_MARGINAL = "Leave out --criterion marginal."


class Parameter(Frozen, ABC):
    """One or more population-level results under one prior."""

    prior: Prior
    role = ""  # see Program.name
    key: str | None = None  # the user's key that gave the prior, if any
    joint: Parameter | None = None  # the parameter that has taken this one in, under a prior on several

    def __init__(self, names: list[str], keys: list[str], default: Default | str | None, rank: int) -> None:
        """`keys` run from general to specific. Results are listed by `rank`, then as declared."""
        self.names, self.keys, self.rank = names, list(dict.fromkeys(keys)), rank
        self.default: Default = default if callable(default) else lambda: default

    @property
    def own_key(self) -> str:
        """The key that states this prior and no other."""
        return self.keys[-1]

    def needs(self) -> list[Parameter]:
        """The parameters that must come first."""
        return []

    def fault(self, values: Values) -> str:
        """Why it cannot take these values, whatever its prior; or nothing if it can."""
        return ""

    def note(self) -> str:
        """What a reader of the prior should know."""
        return ""

    def name_at_means(self, name: str) -> str | None:
        """What this result is called with the predictors at their means, if its prior is stated there."""
        return None

    def transforms(self, values: Values) -> list[Bijection]:
        """The maps of its results to unbounded numbers, in order. Some draws, `values`, may tune them."""
        raise InputError(f"{self.own_key} cannot be integrated out of this model", remedy=NO_MARGINAL)

    def log_top_prior(self, values: Values) -> Numeric:
        """The part of `log_prior` at the top of any hierarchy. The rest counts as part of the model."""
        return self.log_prior(values)

    def log_mass(self, draw: Values) -> float:
        """The log integral of `log_prior`, before any cut that involves other parameters, from any valid draw."""
        raise InputError(f"the prior of {self.own_key} has no known constant", remedy=NO_MARGINAL)

    def refuse(self, prior: Prior, remedy: str) -> InputError:
        return InputError(f"{self.own_key} cannot take {prior}", prior.where, remedy)

    @abstractmethod
    def accept(self, prior: Prior) -> None: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        """Draws from the prior, on the scale that it is stated on."""

    @abstractmethod
    def log_prior(self, values: Values) -> Floats: ...

    @abstractmethod
    def stan(self, writer: Writer) -> str: ...


class Latent(Frozen, ABC):
    """An array of results whose prior follows from other parameters: group deviations, true values."""

    is_confined = False  # whether a draw may be NaN, which rejects the parameters' draw too
    shifted: Parameter | None = None  # the ordered parameter that it deviates from, if that order confines it

    def __init__(self, name: str, coordinates: dict[str, list[str]]) -> None:
        self.name, self.coordinates = name, coordinates

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.coordinates.values()))

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        """Draws from the prior. Arrays that are drawn together are all returned."""

    def transforms(self, values: Values) -> list[Bijection]:
        """As for a parameter, but they add its log prior. Of arrays that are drawn together, the first has them."""
        raise InputError(f"{self.name} cannot be integrated out of this model", remedy=NO_MARGINAL)

    def draw_unconfined(self, rng: np.random.Generator, count: int, values: Values) -> dict[str, Floats]:
        """Draws from the prior before it is cut to where `keeps_order` holds."""
        return self.draw(rng, count, values)

    def keeps_order(self, values: Values) -> Bools:
        """Whether each draw lies where it is confined to."""
        return np.array(True)

    def measure(self, rng: np.random.Generator, values: Values) -> dict[Tree, Floats]:
        """Fresh data for the predictors that measure this array, at one draw of the parameters."""
        return {}


def element_names(name: str, coordinates: Mapping[str, list[str]]) -> Iterator[str]:
    """`r_artist[Mia X,Intercept]` and so on, in the array's order."""
    return (f"{name}[{','.join(labels)}]" for labels in itertools.product(*coordinates.values()))
