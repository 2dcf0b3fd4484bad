"""A vector of coefficients in Stan, sampled on a whitened basis with the priors on the user's scale."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from bayesfit.arrays import Floats, triangle
from bayesfit.formula.evaluate import Evaluator
from bayesfit.parameters.scalar import Scalar
from bayesfit.parameters.shrinkage import Shrinkage
from bayesfit.stancode.program import Program

VAGUE = 1e50  # a prior's width that adds nothing to the evidence


@dataclass(frozen=True)
class Whitening:
    """The free coefficients are a shift plus `basis` times Stan's parameter `name`."""

    name: str
    basis: Floats


@dataclass(frozen=True)
class Stretch:
    """Factors on the coefficients that move with other parameters: Stan's vector, and its value at a start."""

    code: str
    at: Callable[[Mapping[str, float]], Floats]


def _priors(program: Program, vector: str, scalars: dict[int, Scalar], whole: bool) -> None:
    """One vectorised statement per kind of distribution."""
    kinds = {scalar.prior.kind: scalar.prior.distribution for scalar in scalars.values()}
    for kind, distribution in kinds.items():
        members = {i: scalar for i, scalar in scalars.items() if scalar.prior.kind == kind}
        size = program.size(f"n_{kind}", len(members))
        chosen = vector
        if not (whole and len(kinds) == 1):
            chosen += f"[{program.indexes(f'with_{kind}', list(members), size)}]"
        given = np.array([[Evaluator()(a) for a in s.prior.call.arguments] for s in members.values()])
        arguments = [program.data(f"{kind}_{a}", given[:, i], size) for i, a in enumerate(distribution.arguments)]
        program.add("model", f"{chosen} ~ {kind}({', '.join(arguments)});")


def declare_coefficients(
    program: Program,
    scalars: list[Scalar],
    evidence: Floats,
    *,
    whiten: bool,
    estimates: Mapping[str, float],
    basis: Floats | None = None,
    stretch: Stretch | None = None,
) -> tuple[str, str, Whitening | None]:
    """The names of the vector and of its size, and how it is whitened.

    `evidence` is a rough likelihood as rows [A | y] of least squares. Better `estimates` and a better
    `basis` may be known from an earlier pass. None of them changes the posterior.
    """
    shrunk = [i for i, scalar in enumerate(scalars) if scalar.joint]
    free = [i for i, scalar in enumerate(scalars) if not scalar.joint and scalar.is_free]
    single = [i for i, scalar in enumerate(scalars) if not scalar.joint and not scalar.is_free]
    count, held = len(free), single + shrunk
    order = free + held
    centres, widths = np.array([(0, VAGUE) if scalar.joint else scalar.typical() for scalar in scalars]).T
    widths = np.maximum(widths, 1e-9 * np.abs(centres) + 1e-100)
    rows = np.vstack([evidence, np.column_stack([np.diag(1 / widths), centres / widths])])
    factor = triangle(rows[:, [*order, -1]])[: len(order)]
    inverse = np.linalg.inv(factor[:count, :count])
    coupling = -inverse @ factor[:count, count:-1]
    fitted = np.linalg.solve(factor[: count + len(single), : count + len(single)], factor[: count + len(single), -1])
    for i, value in zip(single, fitted[count:], strict=True):
        scalars[i].guess = float(value) if scalars[i].guess is None else scalars[i].guess

    def held_at(known: Mapping[str, float]) -> Floats:
        return np.array(
            [scalars[i].typical(known)[0] for i in single] + [known.get(scalars[i].name, 0) for i in shrunk]
        )

    shift = inverse @ factor[:count, -1]
    if estimates:
        shift = np.array([estimates[scalars[i].name] for i in free]) - coupling @ held_at(estimates)
    basis = inverse if basis is None else basis

    size, about = program.size("P", len(scalars)), ", ".join(scalar.name for scalar in scalars)
    free_size = program.size("P_free", count) if held and free else size
    raw = ""
    if free:
        raw = program.define("parameters", f"vector[{free_size}]", "b_white" if whiten else "b_free")

        def start(known: Mapping[str, float]) -> dict[str, Floats]:
            expected = shift + coupling @ held_at(known)
            guesses = [known.get(scalars[i].name, scalars[i].guess) for i in free]
            factors = stretch.at(known)[free] if stretch else np.ones(count)
            wanted = np.array([e if g is None else g / f for g, e, f in zip(guesses, expected, factors, strict=True)])
            return {raw: np.linalg.solve(basis, wanted - expected) if whiten else wanted}

        program.starters.append(start)
    value = raw
    if free and whiten:
        shifted = program.data("b_shift", shift, free_size)
        value = f"{shifted} + {program.data('b_basis', basis, free_size, free_size)} * {raw}"
    if held:
        others = "[" + ", ".join(scalars[i].stan(program) for i in single) + "]'"
        if shrunk and isinstance(joint := scalars[shrunk[0]].joint, Shrinkage):
            information = (factor[-len(shrunk) :, -len(shrunk) - 1 : -1] ** 2).sum(axis=0) * whiten
            name = program.once(joint, lambda: joint.declare_given(program, information))
            others = f"append_row({others}, {name})" if single else name
        if free and whiten:
            columns = f"{size} - {free_size}" if shrunk else str(len(held))
            value += f" + {program.data('b_coupling', coupling, free_size, columns)} * {others}"
        place = program.indexes("b_order", np.argsort(order), size) if free or shrunk else ""
        value = f"append_row({value}, {others})[{place}]" if free else others + f"[{place}]" * bool(shrunk)
    value = f"({value}) .* {stretch.code}" if stretch else value
    vector = program.define("transformed parameters", f"vector[{size}]", "b", value, about)
    for i in free:
        program.results[scalars[i].name] = (vector, (i,))
        program.once(scalars[i], f"{vector}[{i + 1}]".__str__)
    _priors(program, vector, {i: scalars[i] for i in free}, whole=not held)
    return vector, size, Whitening(raw, basis) if free and whiten else None
