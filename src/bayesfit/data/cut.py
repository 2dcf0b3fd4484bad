"""`cut(x, [..])`: numbers as the intervals that hold them."""

from __future__ import annotations

import itertools

import numpy as np

from bayesfit.data.table import Column
from bayesfit.formula.arguments import Arguments
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.tree import Call, ListOf, Text, spell


def cut(call: Call, evaluator: Evaluator, count: int) -> Column:
    """Values beyond the outer breaks get intervals of their own, so no row is lost. Empty intervals are no levels."""
    given = Arguments(call, ("x", "breaks", "labels", "right"), 2)
    breaks, is_right = given.numbers("breaks", evaluator), given.flag("right", True)
    if not (isinstance(given["breaks"], ListOf) and breaks and np.all(np.diff(breaks) > 0)):
        raise given.wrong("breaks", "a list of rising numbers, such as [18, 65]")
    ends = list(dict.fromkeys([-np.inf, *breaks, np.inf]))
    form = "({},{}]" if is_right else "[{},{})"
    names = [form.format(*(spell(float(f"{end:.12g}")) for end in pair)) for pair in itertools.pairwise(ends)]
    if labels := given.get("labels"):
        texts = [item.value for item in labels.children() if isinstance(item, Text)]
        if len(set(texts)) != len(texts) or len(texts) not in (len(names), len(breaks) - 1):
            raise given.wrong("labels", f"a list of {len(names)} different texts, one for each interval")
        start = 0 if len(texts) == len(names) else ends.index(breaks[0])
        names[start : start + len(texts)] = texts
    x = np.broadcast_to(evaluator.number(given["x"]), count)
    codes = np.where(np.isnan(x), -1, np.searchsorted(ends[1:-1], x, "left" if is_right else "right"))
    return Column(None, codes, tuple(names), levels=tuple(names), is_ordered=True).compacted()
