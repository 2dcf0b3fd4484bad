"""A response as figures show it: y for `log(y)`, a share of trials, a rate for an exposure, an angle."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.data.table import Table
from bayesfit.errors import InputError, Location, suggest
from bayesfit.formula.tree import Binary, Call, Name, Number, Sum, Tree, show, total
from bayesfit.likelihoods.additions import INTERVAL, LEFT, NONE, RIGHT
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.transformed import Transform, transform_of
from bayesfit.model.model import Model
from bayesfit.posterior.new_rows import fitted_column, grid_rows, is_category, predictors
from bayesfit.posterior.outcomes import has_mean
from bayesfit.posterior.predict import scope_for
from bayesfit.posterior.quantities import Quantity, fitted_mean_of, fitted_predictive_of, mean_of, predictive_of
from bayesfit.posterior.run import Run
from bayesfit.report.figures.scale import Scale
from bayesfit.terms.special import Known

PROBING_DRAWS = 8  # a mean that is proportional in so many is so in all


@dataclass(frozen=True)
class Outcome:
    run: Run
    likelihood: Likelihood
    as_written: bool = False  # on the scale of the left side, as `log(y)`
    is_adjusted: bool = True  # whether offsets and exposures are taken out

    @cached_property
    def transform(self) -> Transform | None:
        return None if self.as_written else transform_of(self.likelihood.response)

    @property
    def name(self) -> str:
        return self.transform.name if self.transform else self.likelihood.name

    @cached_property
    def mean(self) -> Quantity:
        return (fitted_mean_of if self.as_written else mean_of)(self.likelihood)

    @cached_property
    def predictive(self) -> Quantity:
        return (fitted_predictive_of if self.as_written else predictive_of)(self.run.model, self.likelihood)

    @property
    def is_angle(self) -> bool:
        return self.mean.is_angle

    @property
    def has_mean(self) -> bool:
        """Whether it has a mean on this scale. If not, as for 1 / y, its median stands in."""
        return not self.transform or has_mean(self.likelihood, self.transform)

    @property
    def is_logged(self) -> bool:
        """Whether it is shown as y, for a left side of log(y)."""
        return self.transform is not None and self.likelihood.response.tree == Call("log", (self.transform.original,))

    @property
    def has_categories(self) -> bool:
        return self.likelihood.family.has_categories

    @property
    def is_count(self) -> bool:
        if not self.likelihood.family.support.discrete:
            return False
        return not self.transform or not np.nansum(self.observed(self.run.model.rows) % 1)

    @cached_property
    def weights(self) -> Floats:
        return self.run.model.weights_of(self.likelihood)

    def scale(self, label: str | None = None, **more: Any) -> Scale:
        return Scale(label or self.name, is_angle=self.is_angle, **more)

    def observed(self, rows: Table) -> Floats:
        return (self.transform or self.likelihood.response).observed(rows)

    def censored(self, rows: Table) -> tuple[Floats, Floats, Floats]:
        """Each row's value, its kind of censoring, and the end of its interval."""
        data, y = self.likelihood.response.data, self.observed(rows)
        if "censoring" not in data:
            return y, np.full(len(y), NONE), np.zeros(len(y))
        kinds, ends = data["censoring"].read(rows), data["y2"].read(rows)
        if not self.transform:
            return y, kinds, ends
        written = self.likelihood.response.observed(rows)
        ends = np.where(kinds == INTERVAL, self.transform.undo(ends), y)
        # As 1 / y does, a left side may turn the order round.
        falls = np.any(self.transform.undo(written + 1e-6 * (abs(written) + 1)) < y)
        kinds = np.where(falls & np.isin(kinds, (LEFT, RIGHT)), LEFT + RIGHT - kinds, kinds)
        return np.minimum(y, ends), kinds, np.maximum(y, ends)

    @cached_property
    def divisor(self) -> Tree | None:
        """The trials or the exposure."""
        likelihood = self.likelihood
        if likelihood.family.has_trials:
            return likelihood.response.additions.calls["trials"]["n"]
        if not self.is_adjusted or self.has_categories:
            return None
        is_logged = likelihood.family.is_of_logarithm or self.is_logged
        if offsets(likelihood) and likelihood.link.name == ("identity" if is_logged else "log"):
            return exposure_of(self.run.model, offsets(likelihood))
        return next(iter(exposure_columns(self.run, likelihood)), None)

    @cached_property
    def shift(self) -> Tree | None:
        """An offset in the response's own units."""
        likelihood = self.likelihood
        is_additive = likelihood.link.name == "identity" and likelihood.family.rough == "y" and not self.transform
        return total(*offsets(likelihood)) if self.is_adjusted and is_additive and offsets(likelihood) else None

    def divisors(self, rows: Table) -> Floats:
        return self.run.model.columns.on(rows).finite(self.divisor or Number(1))

    @property
    def label(self) -> str:
        """The axis label of the mean, per unit."""
        response, family = self.likelihood.response, self.likelihood.family
        if self.divisor:
            return self.name + show(Binary("/", Number(1), self.divisor))[1:]
        if self.shift:
            return self.name + show(Binary("-", Number(1), self.shift))[1:].replace("-", "−", 1)
        if family.response == "binary":
            return f"Pr({self.name} = {(response.levels or ['1'])[-1]})"
        return f"Pr({self.name})" if family.log_probabilities else self.name

    def _per_unit(self, values: Numeric, rows: Table, has_labels: bool) -> Floats:
        shifts, divisors = self.run.model.columns.on(rows).finite(self.shift or Number(0)), self.divisors(rows)
        return (values - shifts[:, None]) / divisors[:, None] if has_labels else (values - shifts) / divisors

    def per_unit(self, quantity: Quantity) -> Quantity:
        """The quantity per unit, so that rows with different trials, exposures or offsets can be seen together."""
        if not (self.divisor or self.shift):
            return quantity
        has_labels = bool(quantity.labels)
        return replace(quantity, node=None, compute=lambda s: self._per_unit(quantity(s), s.rows, has_labels))

    def observed_per_unit(self, rows: Table) -> Floats:
        """What was observed, on the scale of the mean: (rows,) or (rows, categories)."""
        values, labels = self.observed(rows), self.mean.labels
        if labels and values.ndim == 1:
            values = values[:, None] == np.arange(len(labels))
        return self._per_unit(values, rows, bool(labels))


def outcome_named(run: Run, name: str, as_written: bool = False) -> Outcome | None:
    """Finds a response by the name of y or of its left side."""
    found = (Outcome(run, likelihood) for likelihood in run.model.likelihoods)
    return next((replace(o, as_written=as_written) for o in found if name in (o.name, o.likelihood.name)), None)


def outcome_of(run: Run, quantity: Quantity) -> Outcome | None:
    """The response that a quantity is of. None for a state or a parameter."""
    found = quantity.likelihood and Outcome(run, quantity.likelihood)
    return found if found and quantity.name in (found.name, found.likelihood.name) else None


def link_label(run: Run, name: str) -> str:
    """The axis label of a linear predictor."""
    if not (outcome := outcome_named(run, name, as_written=True)):
        return f"{name} (link scale)"
    family, link = outcome.likelihood.family, outcome.likelihood.link.name
    if link == "identity":
        return f"log({outcome.name})" if family.is_of_logarithm else outcome.name
    return f"{outcome.name} ({link} scale)"


def outcomes(run: Run, of: Sequence[str] = (), kind: str | None = None) -> list[Outcome]:
    """Every response, or those that `of` names. The `kind` link asks for the left sides as written."""
    known = [Outcome(run, likelihood) for likelihood in run.model.likelihoods]
    chosen = [] if of else known
    for name in of:
        if not (found := outcome_named(run, name)):
            remedy = suggest(name, [each.name for each in known])
            raise InputError(f'no response named "{name}"', Location.of_option("--of", name), remedy)
        chosen.append(found)
    if kind == "link" and not any(each.transform for each in chosen):
        cause = "here --type link is for a left side such as log(y)"
        raise InputError(cause, remedy="Leave it out. --log x or --log y gives a logarithmic axis.")
    return [replace(each, as_written=kind == "link") for each in chosen]


def offsets(likelihood: Likelihood) -> list[Tree]:
    terms = likelihood.predictor.inputs() if likelihood.predictor else []
    return [term.tree for term in terms if isinstance(term, Known)]


def exposure_of(model: Model, logs: list[Tree]) -> Tree:
    """The product of these offsets' antilogarithms, as plainly as it can be written."""

    def antilog(tree: Tree) -> Tree:
        match tree:
            case Call("log", (inner,), ()):
                return inner
            case Sum(signs, parts) if "-" not in signs:
                return exposure_of(model, list(parts))
            case Name(name) if isinstance(source := model.steps.derived.get(name), Call) and source.function == "log":
                # Only a column of the file is sure to be at hand, and to mean what it meant in the derivation.
                if isinstance(inner := source.arguments[0], Name) and inner.name not in model.steps.derived:
                    return inner
        return Call("exp", (tree,))

    return reduce(partial(Binary, "*"), map(antilog, logs))


def exposure_columns(run: Run, likelihood: Likelihood) -> list[Name]:
    """The one predictor of several that a count's mean is proportional to, as `seconds` in `n ~ seconds * rate`."""
    model, family = run.model, likelihood.family
    is_count = family.support.discrete and not family.has_categories and not family.has_trials
    if not (is_count and model.document.spec.nonlinear) or model.axis or len(names := predictors(model)) < 2:
        return []
    found = [Name(name) for name in names if not is_category(model, name) and _multiplies(run, likelihood, name)]
    return [] if found[1:] else found


def _multiplies(run: Run, likelihood: Likelihood, name: str) -> bool:
    values = np.asarray(fitted_column(run.model, name).numbers)
    if not 0 < values.min() < values.max():
        return False
    probes = np.linspace(values.min(), values.max(), 3)
    with suppress(InputError):
        rates = likelihood.mean(scope_for(run, grid_rows(run.model, {name: probes}), ndraws=PROBING_DRAWS)) / probes
        return bool(rates.any() and np.allclose(rates, rates[:, :1], rtol=1e-9, atol=0))
    return False
