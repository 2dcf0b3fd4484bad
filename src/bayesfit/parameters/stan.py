"""The one way from a prior to Stan. Its numbers become data, so that one program serves any values of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from bayesfit.arrays import Numeric
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.tree import Call, Name, Number, Tree, spell
from bayesfit.parameters.circle import Circle
from bayesfit.stancode.code import Code
from bayesfit.stancode.expressions import with_names
from bayesfit.stancode.writer import Writer

if TYPE_CHECKING:
    from bayesfit.parameters.scalar import Scalar

# Stan's letters for a distribution's arguments would read as the model's own parameters.
ARGUMENT_WORDS = {"mu": "location", "sigma": "scale", "nu": "df"}
MOST_SHOWN = 12  # priors in the comment above one statement


def bind_prior(tree: Tree, scalar: Scalar, number: Callable[[float], Tree], named: Callable[[Scalar], Tree]) -> Tree:
    """An expression from the scalar's prior, with stand-ins for its numbers and for the parameters that it names."""
    if isinstance(tree, Name) and tree.name in scalar.referents:
        return named(scalar.referents[tree.name])
    if isinstance(tree, Name | Number):
        return number(Evaluator()(tree))
    return tree.map(lambda child: bind_prior(child, scalar, number, named))


def prior_code(writer: Writer, scalar: Scalar, tree: Tree, stem: str) -> Code:
    """An expression from the scalar's prior, in terms that Stan also takes in a bound."""
    codes: dict[str, Code] = {}

    def stand_in(code: str) -> Name:
        codes[code] = Code(code)
        return Name(code)

    bound = bind_prior(tree, scalar, lambda x: stand_in(writer.data(stem, x)), lambda s: stand_in(s.operand(writer)))
    return with_names(bound, codes)


def argument_words(scalar: Scalar) -> list[str]:
    return [ARGUMENT_WORDS.get(argument, argument) for argument in scalar.prior.distribution.arguments]


def state_distribution(
    writer: Writer,
    variable: str,
    kind: str,
    arguments: Mapping[str, Numeric],
    about: str,
    size: str = "",
    cut: str = "",
) -> None:
    """Adds `variable ~ kind(...)`. The arguments are code, or else data by name: numbers, or vectors of `size`."""
    sizes = [size] if size else []
    with writer.in_role(""):  # the variable's name ends in its role already
        codes = [
            code if isinstance(code, Code) else writer.data(name, code, *sizes) for name, code in arguments.items()
        ]
    writer.add("model", f"{variable} ~ {kind}({', '.join(map(str, codes))}){cut};", about)


def state_priors(writer: Writer, vector: str, size: str, scalars: Mapping[int, Scalar], is_whole: bool) -> None:
    """Puts priors on the elements of a vector, by index, in one statement for each kind of distribution."""
    by_kind: dict[str, dict[int, Scalar]] = {}
    for index, scalar in scalars.items():
        by_kind.setdefault(scalar.prior.kind, {})[index] = scalar
    for kind, members in by_kind.items():
        variable, stem, count, alike = vector, f"{vector}_prior", size, list(members.values())
        if not is_whole or len(by_kind) > 1:
            with writer.in_role(""):
                stem, count = f"{vector}_{kind}", writer.size(f"n_{vector}_{kind}", len(members))
                variable += f"[{writer.indexes(f'{vector}_with_{kind}', list(members), count)}]"
        values = np.array([scalar.prior.numbers for scalar in alike]).T
        shown = [f"{scalar.own_key} ~ {scalar.prior}" for scalar in alike[:MOST_SHOWN]]
        shown += [f"and {len(alike) - MOST_SHOWN} more"] if alike[MOST_SHOWN:] else []
        arguments = {f"{stem}_{word}": column for word, column in zip(argument_words(alike[0]), values, strict=True)}
        state_distribution(writer, variable, kind, arguments, "\n".join(shown), count)


def state_prior(writer: Writer, scalar: Scalar, name: str, bounds: Sequence[str] = ("", ""), size: str = "") -> None:
    """Puts the scalar's prior on Stan's variable `name`, which has these bounds, and this size if it is a vector."""
    prior, variable = scalar.prior, name
    if scalar.circle and prior.kind == "uniform":
        return
    with writer.in_role(""):
        if scalar.circle:
            wrapped = _wrapped(name, writer.data(f"{name}_turn", float(scalar.turn()[0].centre)))
            variable = writer.define("model", "real", f"{name}_stated", wrapped)
        stems = (f"{name}_prior_{word}" for word in argument_words(scalar))
        codes = {
            stem: prior_code(writer, scalar, tree, stem) for stem, tree in zip(stems, prior.call.arguments, strict=True)
        }
    # Only a truncation that moves with other parameters changes the posterior.
    is_cut = prior.low or prior.high or math.isfinite(scalar.low) or math.isfinite(scalar.high)
    cut = f" T[{', '.join(bounds)}]" if scalar.referents and is_cut and any(bounds) else ""
    if cut and size:  # the embedded engine would count a vector's truncation only once
        variable = f"for (k in 1:{size}) {variable}[k]"
    state_distribution(writer, variable, prior.kind, codes, str(prior), cut=cut)


def _wrapped(angle: str, centre: str) -> str:
    """Writes `Circle.wrap` in Stan."""
    return f"{angle} - 2 * pi() * floor(({angle} - {centre}) / (2 * pi()) + 0.5)"


def _bound(writer: Writer, scalar: Scalar, side: int, name: str) -> str:
    """The code of the lower (0) or upper (1) bound, or nothing if there is none."""
    if not (limits := list(dict.fromkeys(scalar.limits(side)))):
        return ""
    prior = scalar.prior
    support = (prior.distribution.low, prior.distribution.high)[side]
    is_stated = scalar.circle or (prior.low, prior.high)[side]
    # A 0 or 1 that no choice of the prior's values could change is written out.
    if not is_stated and {support, spell((scalar.low, scalar.high)[side])} <= {"-inf", "0", "1", "inf"}:
        return spell((max, min)[side](map(Evaluator(), limits)))
    tightest = reduce(lambda a, b: Call(("pmax", "pmin")[side], (a, b)), limits)
    tightest = tightest if scalar.referents else Number(Evaluator()(tightest))
    return str(prior_code(writer, scalar, tightest, f"{name}_{('low', 'high')[side]}"))


def _constraint(writer: Writer, scalar: Scalar, name: str, low: str, high: str) -> str:
    if scalar.above:
        floor = scalar.above.operand(writer)
        low = f"fmax({low}, {floor})" if low else floor
    if low or high:
        return f"<{', '.join(f'{side}={at}' for side, at in (('lower', low), ('upper', high)) if at)}>"
    centre, width = scalar.typical(writer.guesses)
    return f"<offset={writer.data(f'{name}_guess', float(centre))}, multiplier={writer.data(f'{name}_unit', width)}>"


def declare_bounded(writer: Writer, scalars: Sequence[Scalar], about: str, open_above: bool = False) -> str:
    """Declares one real, or one vector for parameters that have the same prior and that no other prior names.

    With `open_above` the upper bound is left to the prior, which rejects any step past it.
    """
    first, name = scalars[0], writer.name(scalars[0].stem)
    with writer.in_role(""):
        size = writer.size(f"n_{name}", len(scalars)) if scalars[1:] else ""
        low, high = (_bound(writer, first, side, name) for side in (0, 1))
        constraint = _constraint(writer, first, name, low, "" if open_above else high)
    writer.add(
        "parameters",
        f"vector{constraint}[{size}] {name};" if size else f"real{constraint} {name};",
        "" if about == name else about,
    )
    writer.starters.append(lambda known: {name: np.squeeze([scalar.typical(known)[0] for scalar in scalars])})
    writer.results.update({scalar.name: (name, (i,) if size else ()) for i, scalar in enumerate(scalars)})
    state_prior(writer, first, name, (low, high), size)
    return name


def _declare_angle(writer: Writer, scalar: Scalar, circle: Circle) -> str:
    """Stan moves along a line that is wound round the circle, so that no direction is a wall.

    A normal with an sd of one turn keeps that line's density proper. Wound up, it is flat to within 1e-8.
    """
    line = writer.define("parameters", "real", f"{scalar.stem}_unwound", about=scalar.name)
    centre = writer.data(f"{scalar.stem}_centre", float(circle.centre))
    name = writer.define("transformed parameters", "real", scalar.stem, _wrapped(line, centre), scalar.name)
    writer.add("model", f"{line} ~ normal({centre}, 2 * pi());")
    writer.starters.append(lambda known: {line: scalar.typical(known)[0]})
    writer.results[scalar.name] = (name, ())
    state_prior(writer, scalar, name)
    return line


def declare_scalar(writer: Writer, scalar: Scalar) -> str:
    if scalar.is_fixed:
        value = prior_code(writer, scalar, scalar.prior.call.arguments[0], f"{scalar.stem}_value")
        name = writer.define("transformed parameters", "real", scalar.stem, value, f"{scalar.name}: {scalar.prior}")
        writer.results[scalar.name] = (name, ())
        return name
    if scalar.circle and scalar.is_wound:
        return _declare_angle(writer, scalar, scalar.circle)
    return declare_bounded(writer, [scalar], scalar.name)
