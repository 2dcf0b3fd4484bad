"""What can be predicted: a response on some scale, a state, or a parameter that varies by row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.errors import InputError, Location, listing, suggest
from bayesfit.formula.tree import names_in
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.model.model import Model
from bayesfit.streams import stream
from bayesfit.terms.node import Node, Scope

TYPES = ("predictive", "mean", "link", "residual", "class")


@dataclass(frozen=True)
class Quantity:
    name: str
    compute: Callable[[Scope], Numeric]
    labels: Sequence[str] = ()  # of a last axis, if there is one
    axis: str = "category"  # what those labels are
    levels: Sequence[str] = ()  # what the values stand for, if they number categories

    def __call__(self, scope: Scope) -> Floats:
        """Shape (draws, rows), or (draws, rows, labels)."""
        return np.broadcast_to(self.compute(scope), (*scope.shape, len(self.labels)) if self.labels else scope.shape)


def generator(scope: Scope, index: int) -> np.random.Generator:
    """Its own for each chunk of rows, so that threads cannot change a result."""
    return stream(scope.seed, "responses", index, scope.first_position)


def of_node(name: str, node: Node) -> Quantity:
    return Quantity(name, lambda scope: scope.of(node))


def mean_of(likelihood: Likelihood) -> Quantity:
    labels = likelihood.response.levels if likelihood.family.log_probabilities else ()
    return Quantity(likelihood.name, likelihood.mean, labels)


def predictive_of(model: Model, likelihood: Likelihood) -> Quantity:
    response, index = likelihood.response, model.likelihoods.index(likelihood)
    labels, levels = (response.levels, ()) if response.parts else ((), response.levels)
    return Quantity(
        likelihood.name, lambda scope: likelihood.simulate(scope, generator(scope, index)), labels, levels=levels
    )


def residual_of(likelihood: Likelihood) -> Quantity:
    """The response less its mean. A censored or missing response has none."""
    response, mean = likelihood.response, mean_of(likelihood)

    def compute(scope: Scope) -> Floats:
        if not response.is_in(scope.rows):
            raise InputError(f"a residual needs {response.name}, which {scope.rows.source} does not have")
        observed = response.observed(scope.rows)
        if mean.labels and not response.parts:
            observed = observed[:, None] == np.arange(len(mean.labels))
        if censoring := response.data.get("censoring"):
            observed = np.where(scope.of(censoring) == 0, observed, np.nan)
        return observed - mean(scope)

    return Quantity(likelihood.name, compute, mean.labels)


def link_of(likelihood: Likelihood) -> Quantity:
    if likelihood.predictor:
        return of_node(likelihood.name, likelihood.predictor)
    if not likelihood.inputs.keys() >= set(likelihood.family.means):
        remedy = f"Choose one with --of: {listing(likelihood.quantities)}."
        raise InputError(f"{likelihood.name} has no single linear predictor", remedy=remedy)
    parts = [of_node(name, likelihood.inputs[name]) for name in likelihood.family.means]
    return Quantity(
        likelihood.name, lambda scope: np.stack([part(scope) for part in parts], -1), likelihood.response.levels[1:]
    )


def classes_of(likelihood: Likelihood) -> Quantity:
    """Given a row's response; for rows without one, the classes' weights."""
    if not likelihood.classes:
        raise InputError(f"{likelihood.name} has no classes", remedy="--type class is for a mixture.")

    def compute(scope: Scope) -> Floats:
        if likelihood.response.is_in(scope.rows):
            return likelihood.class_probabilities(scope)
        return np.exp(likelihood.class_log_weights(scope))

    return Quantity(likelihood.name, compute, likelihood.classes, "class")


def _parameter(likelihood: Likelihood, name: str, kind: str) -> Quantity:
    tree = likelihood.quantities[name]
    if kind != "link":
        return Quantity(name, lambda scope: likelihood.evaluate(scope, tree))
    nodes = [likelihood.inputs[key] for key in names_in(tree) if key in likelihood.inputs]
    if len(nodes) != 1:
        raise InputError(f"{name} has no single linear predictor", remedy="Leave out --type link.")
    return of_node(name, nodes[0])


def _response(model: Model, likelihood: Likelihood, kind: str) -> Quantity:
    if kind == "predictive":
        return predictive_of(model, likelihood)
    return {"mean": mean_of, "link": link_of, "residual": residual_of, "class": classes_of}[kind](likelihood)


def quantities(model: Model, kind: str = "predictive", of: str | Sequence[str] | None = None) -> list[Quantity]:
    """Every response, or the responses, states and parameters that `of` names."""
    if kind not in TYPES:
        raise InputError(f'no type of prediction named "{kind}"', remedy=suggest(kind, TYPES))
    responses = {likelihood.name: likelihood for likelihood in model.likelihoods}
    owners = {name: likelihood for likelihood in model.likelihoods for name in likelihood.quantities}
    found = []
    for name in [of] if isinstance(of, str) else of or responses:
        where = Location.of_option("--of", name)
        if name in responses:
            found.append(_response(model, responses[name], kind))
        elif name not in model.named and name not in owners:
            remedy = suggest(name, list(dict.fromkeys([*responses, *model.named, *owners])))
            raise InputError(f'no response, state or parameter named "{name}"', where, remedy)
        elif kind in ("residual", "class"):
            raise InputError(f"--type {kind} is for a response", where, f"The responses are: {listing(responses)}.")
        else:
            named = model.named.get(name)
            found.append(of_node(name, named) if named else _parameter(owners[name], name, kind))
    return found


def summarizable(model: Model, kind: str, of: str | Sequence[str] | None = None) -> list[Quantity]:
    """As `quantities`, but draws of categories, which have no mean, give way to their probabilities."""
    chosen = quantities(model, kind, of)
    means = {likelihood.name: mean_of(likelihood) for likelihood in model.likelihoods}
    return [means[each.name] if each.levels and means[each.name].labels else each for each in chosen]


fitted_mean_of, fitted_predictive_of = mean_of, predictive_of
