"""Which coefficients are logarithms of ratios, and of what: what `--exp` undoes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.errors import InputError
from bayesfit.families.links import LINKS
from bayesfit.formula.tree import Call, Name
from bayesfit.likelihoods.likelihood import Likelihood
from bayesfit.likelihoods.transformed import transform_of
from bayesfit.model.model import Model
from bayesfit.posterior.select import Block, Selection
from bayesfit.terms.linear import Linear
from bayesfit.terms.node import Node
from bayesfit.terms.predictor import Predictor

AS_FITTED = "as fitted"


def _of_mean(likelihood: Likelihood) -> str | None:
    """What the exponential of the mean's predictor is."""
    family, link, is_timed = likelihood.family, likelihood.link.name, "censoring" in likelihood.inputs
    if link == "log" and family.support.discrete:
        return "rate" if family.support.ceiling == "inf" and family.response == "number" else "risk"
    if link == "log":
        return "time" if is_timed or family.is_of_times else "mean"
    transform = transform_of(likelihood.response)
    is_logged = transform is not None and likelihood.response.tree == Call("log", (transform.original,))
    if link == "identity" and family.is_of_logarithm != is_logged:
        return "time" if is_timed else "median"
    return {"logit": "odds", "cloglog": "hazard"}.get(link)


def _exponentials(likelihood: Likelihood) -> Iterator[tuple[Node, str | None]]:
    """Each input, and what its exponential is."""
    means = {name for part in likelihood.family.parts or [likelihood.family] for name in part.means}
    for key, node in likelihood.inputs.items():
        if key in means:
            yield node, _of_mean(likelihood)
        for name, tree in () if key in means else likelihood.quantities.items():
            if tree == LINKS["log"].back(Name(key)):
                yield node, name
            elif tree == LINKS["logit"].back(Name(key)):
                yield node, f"{name} odds"


def _coefficients(model: Model) -> Iterator[tuple[str, str, bool]]:
    """Each coefficient on a log scale, what its exponential is of, and whether it is a baseline and not a ratio."""
    for node, what in (found for likelihood in model.likelihoods for found in _exponentials(likelihood)):
        linear = [term for term in node.terms if isinstance(term, Linear)] if isinstance(node, Predictor) else []
        for term in linear if what else ():
            for scalar, column in zip(term.scalars, term.columns, strict=True):
                yield (
                    scalar.name,
                    f"{what}",
                    not column.product or (not term.skipped and term.design.is_cell_mean(column)),
                )


def baselines(model: Model) -> set[str]:
    """The names among `ratio_kinds` whose exponential is no ratio."""
    return {name for name, _, is_baseline in _coefficients(model) if is_baseline}


def ratio_kinds(model: Model) -> dict[str, str]:
    """By result name, what its exponential is: "odds ratio" for a slope, and "odds" for an intercept."""
    kinds = {name: what if is_baseline else f"{what} ratio" for name, what, is_baseline in _coefficients(model)}
    if not kinds:
        remedy = "It suits the logit, log and cloglog links, lognormal, and log(y) on the left. Try bayesfit contrast."
        raise InputError("--exp has no ratios to show: no coefficient is on a log scale", remedy=remedy)
    return kinds


def exponentiated(selection: Selection, kinds: Mapping[str, str]) -> Selection:
    """Exponentiates these kinds draw by draw, and adds a column `scale` that says what each row is."""

    def read(block: Block) -> Floats:
        with np.errstate(over="ignore"):
            return np.where([name in kinds for name in block.names], np.exp(draws := block.read()), draws)

    def changed(block: Block) -> Block:
        scales = [kinds.get(name, AS_FITTED) for name in block.names]
        return Block(block.names, partial(read, block), {"scale": scales, **block.notes})

    return replace(selection, blocks=[changed(block) for block in selection.blocks])
