"""Each group's own coefficients: the population's plus its deviation."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from bayesfit.model.model import Model
from bayesfit.posterior.new_rows import whole_if_possible
from bayesfit.terms.latent import sparse_terms


@dataclass(frozen=True)
class Varying:
    """An array of deviations, with the parameter that each of its columns deviates from, if there is one."""

    array: str
    centres: list[str | None]
    notes: dict[str, list[object]]  # for each element: its grouping, level, term and number of rows


def varying(model: Model) -> list[Varying]:
    centres = {key: name for term in sparse_terms(model.nodes) for key, name in term.centres().items()}
    if model.axis:
        centres |= {(array, None): name for name, array in model.axis.change_points.items() if array}
    groupings = {node.grouping.name: node.grouping for node in model.nodes if node.grouping}
    found = []
    for latent in model.parameters.latents:
        (name, levels), *inner = latent.coordinates.items()
        labels: list[str | None] = [*inner[0][1]] if inner else [None]
        if (latent.name, labels[0]) in centres:
            names = [centres[latent.name, label] for label in labels]
            counts = np.bincount(groupings[name].match(model.rows)[0], model.weights, len(levels))
            sizes = whole_if_possible(counts).tolist()
            terms = [label or centre for label, centre in zip(labels, names, strict=True)]
            cells = [
                (name, level, term, n) for (level, n), term in itertools.product(zip(levels, sizes, strict=True), terms)
            ]
            notes = dict(zip(("group", "level", "term", "n"), map(list, zip(*cells, strict=True)), strict=True))
            found.append(Varying(latent.name, [n if n in model.parameters.names else None for n in names], notes))
    return found
