"""What is learned from the fitted rows: means, levels, knots. It is stored with a run and reused for new rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from bayesfit.errors import InputError


class Memory:
    def __init__(self, state: dict[str, Any] | None = None) -> None:
        self.state = {} if state is None else state
        self.is_closed = state is not None

    @classmethod
    def seeded(cls, entries: Mapping[str, Any]) -> Memory:
        """Open, with these entries settled beforehand."""
        memory = cls()
        memory.state.update(entries)
        return memory

    def recall(self, key: str, learn: Callable[[], Any]) -> Any:
        """`learn` gives plain JSON values. Once the model is built, nothing more may be learned."""
        if key not in self.state:
            if self.is_closed:
                raise InputError(f"the run does not hold {key}", remedy="It is damaged, or was edited. Fit it again.")
            self.state[key] = learn()
        return self.state[key]
