"""Identical rows enter the likelihood once, times their count."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesfit.arrays import Ints
from bayesfit.compiler.normal_sums import NormalSums
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, optimisation
from bayesfit.model.model import Model

# Merging costs more per row than it saves unless it leaves at most this share of them.
MERGE_SHARE = 0.3


def identical_rows(model: Model) -> tuple[Ints, Ints] | None:
    """Gives the first of each set of identical rows, and their counts; or None if too few are alike."""
    if not all(node.is_rowwise for node in model.nodes):
        return None
    count = len(model.rows)
    codes, first, counts = np.zeros(count, dtype=np.int64), np.zeros(1, dtype=np.int64), np.array([count])
    columns = [np.asarray(c.numbers if c.codes is None else c.codes) for c in map(model.rows.column, model.used)]
    for column in columns:
        _, first, codes, counts = np.unique(codes * count + np.unique_inverse(column)[1], True, True, True)
        if len(first) > MERGE_SHARE * count:
            return None
    return first, counts


@optimisation(Stage.ROWS)
def merge_identical_rows(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    goes_by_row = plan.tuning.with_likelihood and not all(map(NormalSums.of, model.likelihoods))
    return replace(plan, merged=identical_rows(model)) if goes_by_row else plan
