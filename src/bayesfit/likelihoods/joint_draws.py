"""Random draws that several chunks of rows, or several responses, must share."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from bayesfit.terms.node import Scope

T = TypeVar("T")


def joint_draws(scope: Scope, key: Hashable, user: Hashable, draw: Callable[[Scope], T]) -> T:
    """Returns what `draw` made for the whole scope. It is made afresh once a `user` asks for the same row again."""
    whole, key = scope.whole, (key, "draws")
    served = whole.known[key][1] if key in whole.known else None
    if served is None or (user in served and served[user][scope.positions].any()):
        whole.known[key] = draw(whole), {}
    drawn, served = whole.known[key]
    if user not in served:
        served[user] = np.zeros(len(whole.rows), dtype=bool)
    served[user][scope.positions] = True
    return drawn
