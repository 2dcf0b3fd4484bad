"""Shares one of Stan's vectorised densities among a chain's threads, through reduce_sum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import Writer

LEAST_ROWS = 5000  # below this, waking the threads costs more than they save


@dataclass(frozen=True)
class Argument:
    kind: str  # Stan's type
    code: Code
    by_row: bool

    @classmethod
    def of(cls, code: Code, whole: bool = False) -> Argument:
        kinds = ("int", "array[] int") if whole else ("real", "vector")
        return cls(kinds[code.is_vector], code, code.is_vector)


def add_density(
    writer: Writer, call: Callable[[list[Code]], str], arguments: Sequence[Argument], size: str, count: int
) -> None:
    """Adds `call` of the arguments, a sum over `count` rows, to the target."""
    if writer.threads == 1 or count < LEAST_ROWS:
        writer.add("model", f"target += {call([argument.code for argument in arguments])};")
        return
    names = [f"argument{number}" for number in range(1, len(arguments) + 1)]
    parts = [Code(f"{name}[start:end]" if a.by_row else name) for name, a in zip(names, arguments, strict=True)]
    writer.fragment(
        "partial_sum",
        partial=writer.name("partial"),
        size=size,
        arguments=", ".join(f"{a.kind} {name}" for name, a in zip(names, arguments, strict=True)),
        density=call(parts),
        given=", ".join(str(argument.code) for argument in arguments),
    )
    writer.is_threaded = True
    writer.used("rows shared among threads")
