"""From a model to its Stan program."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data.table import Table
from bayesfit.model.model import Model
from bayesfit.stancode.program import Program
from bayesfit.terms.node import Tuning, Writer

# Merging costs more per row than it saves unless it leaves at most this share of them.
MERGE_SHARE = 0.3


@dataclass(frozen=True)
class Written:
    model: Model
    writer: Writer
    code: str

    @property
    def program(self) -> Program:
        return self.writer.program

    def results(self, variables: Mapping[str, Floats], rng: np.random.Generator | None) -> dict[str, Any]:
        """Every result, from Stan's variables with the draws along their first axis."""
        values = self.model.parameters.uncentred(self.program.read(variables))
        for recover in self.writer.recoveries:
            values.update(recover(values, rng))
        return values


def _distinct(rows: Table, names: list[str]) -> tuple[Ints, Ints] | None:
    """The first of each set of identical rows, and their counts; or None if too few are alike."""
    codes, first, counts = (
        np.zeros(len(rows), dtype=np.int64),
        np.zeros(1, dtype=np.int64),
        np.array([len(rows)]),
    )
    for name in names:
        column = rows.column(name)
        own = np.unique_inverse(np.asarray(column.numbers if column.codes is None else column.codes))[1]
        _, first, codes, counts = np.unique(codes * len(rows) + own, True, True, True)
        if len(first) > MERGE_SHARE * len(rows):
            return None
    return first, counts


def write_program(model: Model, tuning: Tuning) -> Written:
    spec, rows = model.document.spec, model.rows
    families = ", ".join(f"{each.family.name} ({each.link.name} link)" for each in model.likelihoods)
    title = "\n".join([*spec.formula, *spec.segments, f"Family: {families}"])
    writer = Writer(Program(title, tuning.enabled), rows, rows, tuning)
    if tuning.point:
        centred = model.parameters.centred(tuning.point)
        writer.estimates = {name: float(centred[name][0]) for name in model.parameters.names}
    by_row = tuning.with_likelihood and not all(likelihood.normal_sums() for likelihood in model.likelihoods)
    can_merge = tuning.enabled and by_row and all(node.is_rowwise for node in model.nodes)
    if can_merge and (found := _distinct(rows, model.used)):
        writer.rows, writer.counts = rows.take(found[0]), found[1].astype(float)
        writer.used("identical rows merged")
    for likelihood in model.likelihoods:
        if not (tuning.enabled and tuning.with_likelihood):
            # In one order, so that the plain program has the same parameters with and without its likelihood.
            for node in likelihood.nodes:
                _ = node.is_data or writer.of(node)
        if tuning.with_likelihood:
            likelihood.write(writer)
    for parameter in model.parameters.parameters:
        parameter.stan(writer.program)
    return Written(model, writer, writer.program.render())
