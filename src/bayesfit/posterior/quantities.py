"""What can be predicted: a response on some scale, a state, or a parameter that varies by row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayesfit.arrays import Floats, Numeric
from bayesfit.errors import InputError, Location, listing, suggest
from bayesfit.formula.tree import Name, names_in
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.transformed import transform_of
from bayesfit.model.model import Model
from bayesfit.posterior.angles import wrapped
from bayesfit.posterior.outcomes import has_mean, inputs_of, original_mean
from bayesfit.streams import stream
from bayesfit.terms.node import Node, Scope

TYPES = ("predictive", "mean", "link", "score", "at-least", "residual", "class")


@dataclass(frozen=True, eq=False)
class Quantity:
    name: str
    compute: Callable[[Scope], Numeric]
    labels: Sequence[str] = ()  # of a last axis, if there is one
    axis: str = "category"  # what those labels are
    levels: Sequence[str] = ()  # what the values stand for, if they number categories
    scale: str = ""  # in words, as "the mean of y"
    inputs: Sequence[Node] = ()  # the nodes that it is a function of
    node: Node | None = None  # the one whose value it is, if there is one
    likelihood: Likelihood | None = None  # whose weights it is averaged with
    is_angle: bool = False
    is_random: bool = False  # a new observation, and not a function of the draw
    is_per_trial: bool = False
    reads_response: bool = False

    def __call__(self, scope: Scope) -> Floats:
        """Returns its values as (draws, rows), or (draws, rows, labels)."""
        return np.broadcast_to(self.compute(scope), (*scope.shape, len(self.labels)) if self.labels else scope.shape)


def generator(scope: Scope, index: int) -> np.random.Generator:
    """Random numbers of this chunk of rows alone, so that threads cannot change a result."""
    return stream(scope.seed, "responses", index, scope.first_position)


def of_node(name: str, node: Node) -> Quantity:
    return Quantity(name, lambda scope: scope.of(node), scale=name, inputs=[node], node=node)


def _of(likelihood: Likelihood, compute: Callable[[Scope], Numeric], scale: str, **rest: Any) -> Quantity:
    """A quantity of this response. `scale` has braces for its name."""
    name, inputs = likelihood.name, inputs_of(likelihood)
    return Quantity(name, compute, scale=scale.format(name), inputs=inputs, likelihood=likelihood, **rest)


def fitted_mean_of(likelihood: Likelihood) -> Quantity:
    """The mean of the left side as it is written."""
    family, levels = likelihood.family, likelihood.response.levels
    if family.support.is_circular:
        return _of(likelihood, lambda scope: wrapped(likelihood.mean(scope)), "the mean direction of {}", is_angle=True)
    if family.log_probabilities:
        scale = "the expected counts in {}" if family.has_trials else "the probability of each category of {}"
        return _of(likelihood, likelihood.mean, scale, labels=levels)
    if family.response == "binary":
        found = _of(likelihood, likelihood.mean, "the probability that {} is ")
        return replace(found, scale=found.scale + (levels[1] if levels else "1"))
    is_plain = family.mean == Name("mu") and not likelihood.is_truncated
    node = likelihood.predictor if is_plain else None
    return _of(likelihood, likelihood.mean, "the mean of {}", node=node)


def mean_of(likelihood: Likelihood) -> Quantity:
    """The mean of y, also where the formula is for log(y)."""
    fitted, transform = fitted_mean_of(likelihood), transform_of(likelihood.response)
    if transform is None:
        return fitted
    scale = "the mean of {}" if has_mean(likelihood, transform) else "the median of {}, which has no mean in this model"
    compute = partial(original_mean, likelihood, transform)
    return replace(
        fitted, name=transform.name, compute=compute, scale=scale.format(transform.name), node=None, is_angle=False
    )


def per_trial(likelihood: Likelihood) -> Quantity:
    """A binomial's probability, for which the rows need no trials."""

    def compute(scope: Scope) -> Numeric:
        if likelihood.family.log_probabilities:
            return likelihood.probabilities(scope)
        if likelihood.is_truncated:
            return likelihood.mean(scope) / likelihood.full(scope, Name("trials"))
        return likelihood.evaluate(scope, likelihood.family.mean, trials=np.float64(1))

    labels = fitted_mean_of(likelihood).labels
    return _of(likelihood, compute, "the probability of {} per trial", labels=labels, is_per_trial=True)


def fitted_predictive_of(model: Model, likelihood: Likelihood) -> Quantity:
    """A new observation of the left side as it is written."""
    response, index = likelihood.response, model.likelihoods.index(likelihood)
    labels, levels = (response.levels, ()) if response.parts else ((), response.levels)

    def compute(scope: Scope) -> Floats:
        return likelihood.simulate(scope, generator(scope, index))

    is_angle = likelihood.family.support.is_circular
    scale = "a new observation of {}"
    return _of(likelihood, compute, scale, labels=labels, levels=levels, is_angle=is_angle, is_random=True)


def predictive_of(model: Model, likelihood: Likelihood) -> Quantity:
    """A new observation of y, also where the formula is for log(y)."""
    fitted, transform = fitted_predictive_of(model, likelihood), transform_of(likelihood.response)
    if transform is None:
        return fitted
    scale = f"a new observation of {transform.name}"
    if not has_mean(likelihood, transform):
        scale += ", which has no mean or sd in this model (use --point median)"
    return replace(
        fitted, name=transform.name, compute=lambda scope: transform.undo(fitted(scope)), scale=scale, is_angle=False
    )


def residual_of(likelihood: Likelihood) -> Quantity:
    """The response less its mean; for angles, the shorter way round. A censored or missing response has none."""
    response, mean, transform = likelihood.response, mean_of(likelihood), transform_of(likelihood.response)

    def compute(scope: Scope) -> Numeric:
        if not response.is_in(scope.rows):
            raise InputError(f"a residual needs {mean.name}, which {scope.rows.source} does not have")
        observed = (transform or response).observed(scope.rows)
        if mean.labels and not response.parts:
            observed = observed[:, None] == np.arange(len(mean.labels))
        if censoring := response.data.get("censoring"):
            observed = np.where(scope.of(censoring) == 0, observed, np.nan)
        return wrapped(observed - mean(scope)) if mean.is_angle else observed - mean(scope)

    return replace(mean, compute=compute, scale=f"what was observed less {mean.scale}", node=None, reads_response=True)


def link_of(likelihood: Likelihood) -> Quantity:
    link = "" if likelihood.link.name == "identity" else f" ({likelihood.link.name} link)"
    scale = "the linear predictor of {}" + link
    if node := likelihood.predictor:
        return _of(likelihood, lambda scope: scope.of(node), scale, node=node)
    if not likelihood.inputs.keys() >= set(likelihood.family.means):
        remedy = f"Choose one with --of: {listing(likelihood.quantities)}."
        raise InputError(f"{likelihood.name} has no single linear predictor", remedy=remedy)
    parts = [of_node(name, likelihood.inputs[name]) for name in likelihood.family.means]
    labels = likelihood.response.levels[1:]
    return _of(likelihood, lambda scope: np.stack([part(scope) for part in parts], -1), scale, labels=labels)


def _ratings(likelihood: Likelihood, kind: str) -> list[str]:
    if likelihood.family.response != "ordered":
        cause = f"--type {kind} is for ordered categories, and {likelihood.name} is {likelihood.family.name}"
        raise InputError(cause, remedy="Use --type mean, or choose another response with --of.")
    return likelihood.response.levels


def score_of(likelihood: Likelihood) -> Quantity:
    """The expected rating. Categories count as their labels if those are numbers, and otherwise from 1."""
    levels = _ratings(likelihood, "score")
    try:
        scores, how = np.array(levels, dtype=float), ""
    except ValueError:
        scores, how = np.arange(1.0, len(levels) + 1), f", from {levels[0]} = 1 to {levels[-1]} = {len(levels)}"
    found = _of(likelihood, lambda scope: likelihood.probabilities(scope) @ scores, "the expected score of {}")
    return replace(found, scale=found.scale + how)


def at_least(likelihood: Likelihood) -> Quantity:
    """P(Y >= k), for each category but the first."""
    levels = _ratings(likelihood, "at-least")
    is_counted = np.tril(np.ones((len(levels), len(levels))))[:, 1:]
    scale = "the probability that {} is at least each category"
    return _of(likelihood, lambda scope: likelihood.probabilities(scope) @ is_counted, scale, labels=levels[1:])


def classes_of(likelihood: Likelihood) -> Quantity:
    """The probability of each class given a row's response or, for a row without one, the classes' weights."""
    if not likelihood.classes:
        raise InputError(f"{likelihood.name} has no classes", remedy="--type class is for a mixture.")
    compute, scale = likelihood.class_probabilities, "the probability of each class of {}"
    return _of(likelihood, compute, scale, labels=likelihood.classes, axis="class", reads_response=True)


def _parameter(likelihood: Likelihood, name: str, kind: str) -> Quantity:
    tree = likelihood.quantities[name]
    nodes = [likelihood.inputs[key] for key in names_in(tree) if key in likelihood.inputs]
    if kind == "link":
        if len(nodes) != 1:
            raise InputError(f"{name} has no single linear predictor", remedy="Leave out --type link.")
        return replace(of_node(name, nodes[0]), scale=f"the linear predictor of {name}", likelihood=likelihood)
    family = likelihood.family
    is_angle = family.support.is_circular and tree in [part.mean for part in family.parts or [family]]

    def compute(scope: Scope) -> Numeric:
        return wrapped(likelihood.evaluate(scope, tree)) if is_angle else likelihood.evaluate(scope, tree)

    return Quantity(name, compute, scale=name, inputs=nodes, likelihood=likelihood, is_angle=is_angle)


def _response(model: Model, likelihood: Likelihood, kind: str) -> Quantity:
    makers: dict[str, Callable[[Likelihood], Quantity]] = {
        "predictive": partial(predictive_of, model),
        "mean": mean_of,
        "link": link_of,
        "score": score_of,
        "at-least": at_least,
        "residual": residual_of,
        "class": classes_of,
    }
    return makers[kind](likelihood)


def _by_default(model: Model, kind: str) -> list[Likelihood]:
    """The responses that have this type of prediction, or all if none has, so that they say why."""
    found = model.likelihoods
    if kind == "class":
        return [each for each in found if each.classes and not each.given] or found
    if kind in ("score", "at-least"):
        return [each for each in found if each.family.response == "ordered"] or found
    return found


def quantities(model: Model, kind: str = "predictive", of: str | Sequence[str] | None = None) -> list[Quantity]:
    """Every response, or the responses, states and parameters that `of` names."""
    if kind not in TYPES:
        raise InputError(f'no type of prediction named "{kind}"', remedy=suggest(kind, TYPES))
    if not of:
        return [_response(model, likelihood, kind) for likelihood in _by_default(model, kind)]
    owners = {name: likelihood for likelihood in model.likelihoods for name in likelihood.quantities}
    responses = {each.name: each for each in model.likelihoods}
    # A state may share its name with the column whose logarithm is the response, and keeps it.
    originals = {(transform_of(each.response) or each).name: each for each in model.likelihoods}
    responses = {name: each for name, each in originals.items() if name not in model.named} | responses
    found = []
    for name in dict.fromkeys([of] if isinstance(of, str) else of):
        where = Location.of_option("--of", name)
        if name in responses:
            found.append(_response(model, responses[name], kind))
        elif name not in model.named and name not in owners:
            remedy = suggest(name, list(dict.fromkeys([*responses, *model.named, *owners])))
            raise InputError(f'no response, state or parameter named "{name}"', where, remedy)
        elif kind not in ("predictive", "mean", "link"):
            raise InputError(f"--type {kind} is for a response", where, f"The responses are: {listing(responses)}.")
        else:
            named = model.named.get(name)
            found.append(of_node(name, named) if named else _parameter(owners[name], name, kind))
    return found


def summarizable(model: Model, kind: str, of: str | Sequence[str] | None = None) -> list[Quantity]:
    """The `quantities`, with probabilities in place of draws of categories, which have no mean."""
    return [
        mean_of(each.likelihood)
        if each.levels and each.likelihood and each.likelihood.family.log_probabilities
        else each
        for each in quantities(model, kind, of)
    ]


def averageable(model: Model, kind: str, of: str | Sequence[str] | None, counts: bool = False) -> list[Quantity]:
    """The `quantities`, with a binomial's probability in place of its mean unless `counts` are wanted."""
    if kind == "predictive":
        raise InputError("averages are of expected values, not of new observations", remedy="Use --type mean.")
    binomials = {each.name: each for each in model.likelihoods if each.family.has_trials and kind == "mean"}
    chosen = quantities(model, kind, of)
    return [per_trial(binomials[each.name]) if each.name in binomials and not counts else each for each in chosen]
