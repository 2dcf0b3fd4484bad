"""What is learned from the fitted rows: means, levels, knots. It is stored with a run and reused for new rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from bayesfit.errors import InputError
from bayesfit.frozen import Frozen


class FittedState(Frozen):
    def __init__(self, entries: dict[str, Any] | None = None) -> None:
        self.entries = {} if entries is None else entries
        self.is_closed = entries is not None

    @classmethod
    def seeded(cls, entries: Mapping[str, Any]) -> FittedState:
        """A state that may still learn, with these entries settled beforehand."""
        fitted_state = cls()
        fitted_state.entries.update(entries)
        return fitted_state

    def recall(self, key: str, learn: Callable[[], Any]) -> Any:
        """`learn` gives plain JSON values. Once the model is built, nothing more may be learned."""
        if key not in self.entries:
            if self.is_closed:
                raise InputError(f"the run does not hold {key}", remedy="It is damaged, or was edited. Fit it again.")
            self.entries[key] = learn()
        return self.entries[key]
