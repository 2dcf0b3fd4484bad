"""Makes a built model immutable, so that compiling or predicting can never change what it means."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any, NoReturn, Self

import numpy as np


def _refuse(owner: object, *_: object, **__: object) -> NoReturn:
    raise dataclasses.FrozenInstanceError(f"this {type(owner).__name__} is part of a built model, which cannot change")


class Frozen:
    """Can be changed while the model is being built, and not once `freeze` has reached it.

    A `cached_property` still works, so it must depend on nothing but the object's own fields.
    """

    _is_frozen = False

    def __setattr__(self, name: str, value: object) -> None:
        if self._is_frozen:
            _refuse(self)
        object.__setattr__(self, name, value)

    def replaced(self, **changes: object) -> Self:
        """A shallow copy with other values for some fields."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


class FrozenList(list[Any]):
    """Unlike a tuple, it indexes an array as the list did."""

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenList, (list(self),)


class FrozenDict(dict[Any, Any]):
    update = setdefault = pop = popitem = clear = __setitem__ = __delitem__ = __ior__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def freeze(root: Frozen) -> None:
    """Freezes every `Frozen` object that the root leads to, with the lists, dicts, sets and arrays in its fields."""
    pending = [root]

    def frozen(value: Any) -> Any:
        match value:
            case Frozen():
                pending.append(value)
            case list():
                # Long lists are of labels or numbers, and need no visit each.
                return FrozenList(value if value and isinstance(value[0], str | float) else map(frozen, value))
            case dict():
                return FrozenDict({key: frozen(item) for key, item in value.items()})
            case set():
                return frozenset(value)
            case tuple() if type(value) is tuple:
                return tuple(map(frozen, value))
            case np.ndarray():
                value = value.view()
                value.flags.writeable = False
        return value

    while pending:
        if not (owner := pending.pop())._is_frozen:
            vars(owner).update({name: frozen(value) for name, value in vars(owner).items()}, _is_frozen=True)
