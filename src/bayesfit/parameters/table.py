"""The model's one table of parameters: it resolves priors and keeps names apart."""

from __future__ import annotations

import graphlib
import itertools
from collections import ChainMap
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from bayesfit.arrays import Bools, Floats
from bayesfit.data.evaluate import Columns
from bayesfit.errors import InputError, Location, Mistakes, listing, suggest
from bayesfit.formula.evaluate import Evaluator
from bayesfit.frozen import Frozen
from bayesfit.parameters.base import Latent, Parameter, Values
from bayesfit.parameters.centring import CentredCovariance
from bayesfit.parameters.ordered_draws import draw_in_order
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.shrinkage import SHRINKAGE, Slopes
from bayesfit.parameters.widening import widened, width_key
from bayesfit.priors.prior import Prior, parse_prior

Declared = TypeVar("Declared", bound=Parameter | Latent)
RESERVED = ("chain", "draw")  # the first columns of a table of draws
MAX_REDRAWS = 2000  # batches of prior draws, after which the priors are taken to leave no valid values


class ParameterTable(Frozen):
    def __init__(self, priors: Mapping[str, Prior], key_places: Mapping[str, Location], data: Columns) -> None:
        self.key_places, self.data = key_places, data
        self.given: dict[str, Prior] = {}
        mistakes = Mistakes()
        for key, prior in priors.items():
            with mistakes.caught():
                self.given[key] = prior.fold(data)
        mistakes.check()
        self._loose = {self._tidy(key): key for key in priors}
        self.parameters: list[Parameter] = []
        self.latents: list[Latent] = []
        self.scalars: dict[str, Scalar] = {}
        self.slopes: dict[Hashable, Slopes] = {}  # by formula
        self.covariances: list[CentredCovariance] = []
        self.never_widened: set[Scalar] = set()  # of those with default priors
        self.conditions: list[Callable[[Values], Bools]] = []  # on results; they cut the joint prior
        self.lacking: list[Parameter] = []  # with no prior but a placeholder
        self._taken = set(RESERVED)

    @staticmethod
    def _tidy(key: str) -> str:
        """`b_I(x ^ 2)` finds `b_I(x^2)`. Spaces inside a level are kept."""
        head, bracket, tail = key.strip("`").partition("[")
        return head.replace(" ", "") + bracket + tail

    def add(self, declared: Declared, where: Location | None = None) -> Declared:
        for name in declared.names if isinstance(declared, Parameter) else [declared.name]:
            if name in self._taken:
                remedy = "Remove the repeated term, or rename a column (with data.derive) or a parameter."
                cause = "is reserved for results" if name in RESERVED else "would name two parameters"
                raise InputError(f'"{name}" {cause}', where, remedy)
            self._taken.add(name)
        if isinstance(declared, Parameter):
            self.parameters.append(declared)
        else:
            self.latents.append(declared)
        if isinstance(declared, Scalar):
            self.scalars[declared.name] = declared
        return declared

    def matches(self, keys: list[str]) -> list[str]:
        """The user's keys among these, in the same order."""
        found = (key if key in self.given else self._loose.get(key) for key in keys)
        return [key for key in found if key]

    @property
    def names(self) -> list[str]:
        return [name for parameter in self.parameters for name in parameter.names]

    def resolve(self) -> None:
        """Gives every parameter its prior, once all are declared."""
        self._add_hyperparameters()
        self.parameters.sort(key=lambda parameter: parameter.rank)
        self._check_keys()
        mistakes = Mistakes()
        for parameter in self.parameters:
            parameter.key = next(reversed(self.matches(parameter.keys)), None)
        for slopes in self.slopes.values():
            self._shrink(slopes)
        for parameter in self.parameters:
            with mistakes.caught():
                if parameter.key:
                    self._assign(parameter, self.given[parameter.key])
                elif text := parameter.default():
                    width = self.data.fitted_state.entries.get(width_key(parameter), 1)
                    self._assign(parameter, widened(parse_prior(text).fold(Evaluator()), width))
                else:
                    self.lacking.append(parameter)
                    self._assign(parameter, parse_prior("std_normal()"))
        mistakes.check()
        self._order()

    def _shrink(self, slopes: Slopes) -> None:
        """Slopes under a shrinkage prior become one parameter, in the place of the first."""
        keys = [s.key if s.key and self.given[s.key].kind in SHRINKAGE else None for s in slopes.scalars]
        if not (found := list(filter(None, dict.fromkeys(keys)))):
            return
        prior = self.given[found[-1]]
        if len(found) > 1:
            remedy = "Give one under b, and other priors to the slopes that it should leave out."
            raise InputError(f"{listing(found)} each give a shrinkage prior to one formula", prior.where, remedy)
        members, labels = list(itertools.compress(slopes.scalars, keys)), list(itertools.compress(slopes.labels, keys))
        joint = SHRINKAGE[prior.kind](replace(slopes, scalars=members, labels=labels), found[0], prior)
        self._taken -= set(joint.own)
        self.add(joint, prior.where)
        for scalar in members:
            scalar.joint = joint
            del self.scalars[scalar.name]
        self.parameters = list(dict.fromkeys(parameter.joint or parameter for parameter in self.parameters))

    def require(self, lacking: list[Parameter]) -> None:
        if keys := [parameter.own_key for parameter in lacking]:
            cause = f"no default prior for {listing(keys, 4)}: defaults take their units from a response that varies"
            raise InputError(cause, remedy=f"Under priors, give: {listing(keys, 40)}")

    def _add_hyperparameters(self) -> None:
        """A name inside a prior that has a prior of its own is a parameter too."""
        for prior in self.given.values():
            for name, node in prior.references.items():
                known = any(name in parameter.keys for parameter in self.parameters)
                if name in self.given and not known:
                    self.add(Scalar(name, [], None, stem="hyper#", rank=5), node.where).words = name

    def _check_keys(self) -> None:
        keys = list(dict.fromkeys(key for parameter in self.parameters for key in parameter.keys))
        used, mistakes = set(self.matches(keys)), Mistakes()
        for key in self.given:
            if key not in used:
                remedy = suggest(key, keys, "The keys of this model are")
                mistakes.found.append(InputError(f'no parameter matches "{key}"', self.key_places[key], remedy))
        mistakes.check()

    def _assign(self, parameter: Parameter, prior: Prior) -> None:
        if isinstance(parameter, Scalar):
            for name, node in prior.references.items():
                if name not in self.scalars:
                    remedy = "A prior is a distribution, such as normal(0, 1). " if prior.kind == "constant" else ""
                    remedy += suggest(name, list(self.scalars), "It may name the parameters")
                    raise InputError(f'no parameter named "{name}"', node.where, remedy)
                if self.scalars[name].centring:
                    remedy = f"Give {name} a prior under that very key, so that it is not centred."
                    raise InputError(f"a prior cannot name the centred {name}", node.where, remedy)
                parameter.referents[name] = self.scalars[name]
        parameter.accept(prior)

    def _order(self) -> None:
        needs = {parameter: parameter.needs() for parameter in self.parameters}
        try:
            self.in_order: list[Parameter] = list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            circle = error.args[1]
            cause = f"these priors depend on each other: {' -> '.join(p.own_key for p in circle)}"
            raise InputError(cause, circle[0].prior.where, "Give one of them fixed numbers.") from None
        for needed in itertools.chain.from_iterable(needs.values()):
            if isinstance(needed, Scalar):
                needed.is_needed = True

    def written(self) -> dict[str, str]:
        """Every prior in force, under a key that gives just it."""
        return {parameter.own_key: str(parameter.prior) for parameter in self.parameters}

    def uncentred(self, values: Values) -> dict[str, Any]:
        """Takes values from the scale of the priors, which Stan samples on, to results."""
        found = {**values, **{s.name: values[s.name] - s.offset(values) for s in self._centred()}}
        for covariance in self.covariances:
            found |= covariance.uncentred(values)
        return found

    def centred(self, values: Values) -> dict[str, Any]:
        return {**self.spreads_centred(values), **{s.name: values[s.name] + s.offset(values) for s in self._centred()}}

    def spreads_centred(self, values: Values) -> Values:
        """Centres the covariances alone, since a parameter's `log_prior` centres an intercept itself."""
        return ChainMap(*(covariance.centred(values) for covariance in self.covariances), values)  # type: ignore[arg-type]

    def _centred(self) -> list[Scalar]:
        return [scalar for scalar in self.scalars.values() if scalar.centring]

    def log_prior(self, values: Values) -> Floats:
        """Gives the joint log prior of the population-level results."""
        centred = self.spreads_centred(values)
        jacobians = [covariance.log_jacobian(values, centred) for covariance in self.covariances]
        total = np.sum([*(parameter.log_prior(centred) for parameter in self.parameters), *jacobians], axis=0)
        for holds in self.conditions:
            total = np.where(holds(values), total, -np.inf)
        return total

    def draw(
        self, rng: np.random.Generator, count: int, fixed: Values | None = None, with_latents: bool = True
    ) -> dict[str, Any]:
        """Independent draws of every result from the prior, but for the population-level ones in `fixed`."""
        kept: list[dict[str, Floats]] = []
        for _ in range(MAX_REDRAWS):
            kept.append(self._draw_in_order(rng, max(count, 200), fixed or {}))
            if sum(len(next(iter(batch.values()), range(count))) for batch in kept) >= count:
                break
        else:
            ordered = [s.name for s in self.scalars.values() if s.needs()]
            priors = f"the priors of {listing(ordered)}" if ordered else "the priors"
            remedy = "Give priors that agree with the order, the bounds and stationarity."
            raise InputError(f"{priors} leave almost no valid values", remedy=remedy)
        values = {name: np.concatenate([batch[name] for batch in kept])[:count] for name in kept[0]}
        for latent in self.latents if with_latents else ():
            if latent.name not in values:
                values.update(latent.draw(rng, count, values))
        return values

    def _draw_in_order(self, rng: np.random.Generator, count: int, fixed: Values) -> dict[str, Floats]:
        values, valid = draw_in_order(self.in_order, rng, count, fixed)
        results = self.uncentred(values) | {name: values[name] for name in fixed if name in values}
        for latent in self.latents:
            if latent.is_confined and latent.name not in results:
                results.update(latent.draw(rng, count, results))
        for drawn in results.values():
            valid &= ~np.isnan(drawn).reshape(count, -1).any(axis=1)
        for holds in self.conditions:
            valid &= holds(results)
        return {name: drawn[valid] for name, drawn in results.items()}
