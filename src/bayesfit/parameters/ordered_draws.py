"""Prior draws of parameters that are held in order, and of those whose priors name them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bayesfit.arrays import Bools, Floats
from bayesfit.parameters.base import Parameter, Values
from bayesfit.parameters.scalar import Scalar


def _chains(in_order: Sequence[Parameter]) -> list[list[Scalar]]:
    """The orders that do not branch, lowest first."""
    chains: dict[Scalar, list[Scalar]] = {}
    for scalar in in_order:
        if isinstance(scalar, Scalar) and scalar.above:
            chains[scalar] = [*chains.pop(scalar.above, [scalar.above]), scalar]
    uses = Counter(scalar for chain in chains.values() for scalar in chain)
    return [chain for chain in chains.values() if all(uses[scalar] == 1 for scalar in chain)]


def _is_exchangeable(chain: list[Scalar], fixed: Values) -> bool:
    """Sorting such draws is exact, and spares a factorial of rejections."""
    priors = {(scalar.prior, scalar.low, scalar.high) for scalar in chain}
    return len(priors) == 1 and not any(scalar.name in fixed for scalar in chain)


def _rises(lower: Scalar, higher: Scalar, values: Values, fixed: Values) -> Bools:
    """A fixed value is a result, and a drawn one is on the scale of its prior."""
    low, high = (
        values[own.name] + (own.offset(values) if own.name in fixed and other.name not in fixed else 0)
        for own, other in ((lower, higher), (higher, lower))
    )
    return np.asarray(low < high)


def draw_in_order(
    in_order: Sequence[Parameter], rng: np.random.Generator, count: int, fixed: Values
) -> tuple[dict[str, Floats], Bools]:
    """Draws on the scale of the priors, and which of them keep every order. Each parameter follows those it needs."""
    chains = _chains(in_order)
    sortable: dict[Parameter, list[Scalar]] = {chain[0]: chain for chain in chains if _is_exchangeable(chain, fixed)}
    is_sorted = {scalar for chain in sortable.values() for scalar in chain}
    values: dict[str, Floats] = {}
    for parameter in in_order:
        if chain := sortable.get(parameter):
            # All at once, so that a prior which names one of them sees its sorted value.
            drawn = np.sort([scalar.draw(rng, count, values)[scalar.name] for scalar in chain], axis=0)
            values.update(zip((scalar.name for scalar in chain), drawn, strict=True))
        elif parameter not in is_sorted:
            values.update(parameter.draw(rng, count, values))
            values.update({name: np.full(count, fixed[name]) for name in parameter.names if name in fixed})
    valid = np.ones(count, dtype=bool)
    for scalar in in_order:
        if isinstance(scalar, Scalar) and scalar.above:
            valid &= _rises(scalar.above, scalar, values, fixed)
    return values, valid
