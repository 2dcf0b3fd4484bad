"""The arguments of a call in a formula, matched by position and name as in R."""

from __future__ import annotations

from collections import UserDict
from collections.abc import Sequence

import numpy as np

from bayesfit.errors import InputError, suggest
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.tree import Call, ListOf, Name, Text, Tree, show


class Arguments(UserDict[str, Tree]):
    """The given arguments by name. `names` lists all that it takes, of which the first `required` must be given."""

    def __init__(self, call: Call, names: Sequence[str], required: int = 1) -> None:
        self.call = call
        usage = f"It takes {call.function}({', '.join(names)})."
        super().__init__(call.options)
        for key, value in call.options:
            if key not in names:
                remedy = suggest(key, names, "It takes")
                raise InputError(f'{call.function}() has no argument "{key}"', value.where, remedy)
        free = [name for name in names if name not in self]
        if len(call.arguments) > len(free):
            raise InputError(f"too many arguments to {call.function}()", call.where, usage)
        self.update(zip(free, call.arguments, strict=False))
        for name in names[:required]:
            if name not in self:
                raise InputError(f'{call.function}() needs "{name}"', call.where, usage)

    def __bool__(self) -> bool:
        """A call with no arguments is still there, though an empty mapping would be false."""
        return True

    def wrong(self, name: str, wanted: str) -> InputError:
        tree = self[name]
        return InputError(f"{name} in {self.call.function}() must be {wanted}, not {show(tree)}", tree.where)

    def number(self, name: str, default: float) -> float:
        return self._number(name, self[name], None) if name in self else default

    def numbers(self, name: str, evaluator: Evaluator | None = None) -> list[float]:
        tree = self[name]
        return [self._number(name, t, evaluator) for t in (tree.items if isinstance(tree, ListOf) else [tree])]

    def _number(self, name: str, tree: Tree, evaluator: Evaluator | None) -> float:
        value = (evaluator or Evaluator())(tree)
        if isinstance(value, str) or np.ndim(value) or np.isnan(value):
            raise self.wrong(name, "a number")
        return float(value)

    def whole(self, name: str, default: int, least: int, most: int) -> int:
        value = self.number(name, default)
        if name in self and not (least <= value <= most and value == int(value)):
            raise self.wrong(name, f"a whole number from {least} to {most:,}")
        return int(value)

    def flag(self, name: str, default: bool = False) -> bool:
        tree = self.get(name)
        if tree is None:
            return default
        word = tree.name if isinstance(tree, Name) else tree.value if isinstance(tree, Text) else ""
        if word.lower() not in ("true", "false", "t", "f"):
            raise self.wrong(name, "true or false")
        return word.lower() in ("true", "t")
