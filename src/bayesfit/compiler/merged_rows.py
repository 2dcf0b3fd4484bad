"""Identical rows enter the likelihood once, times their count."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayesfit.compiler.normal_sums import NormalSums
from bayesfit.compiler.pilot import Pilot
from bayesfit.compiler.plan import Plan, Stage, optimisation
from bayesfit.model.model import Model

# Merging costs more per row than it saves unless it leaves at most this share of them.
MERGE_SHARE = 0.3


@optimisation(Stage.ROWS)
def merge_identical_rows(model: Model, pilot: Pilot, plan: Plan) -> Plan:
    goes_by_row = plan.tuning.with_likelihood and not all(map(NormalSums.of, model.likelihoods))
    if not (goes_by_row and all(node.is_rowwise for node in model.nodes)):
        return plan
    count = len(model.rows)
    codes, first, counts = np.zeros(count, dtype=np.int64), np.zeros(1, dtype=np.int64), np.array([count])
    for column in map(model.rows.column, model.used):
        own = np.unique_inverse(np.asarray(column.numbers if column.codes is None else column.codes))[1]
        _, first, codes, counts = np.unique(codes * count + own, True, True, True)
        if len(first) > MERGE_SHARE * count:
            return plan
    return replace(plan, merged=(first, counts))
