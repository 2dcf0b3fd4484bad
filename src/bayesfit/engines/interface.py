"""What inference asks of an engine."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from bayesfit.arrays import Floats
from bayesfit.engines.density import Density

# Stan's three default windows (75, 25, 50). In a shorter warm-up it announces smaller ones, but
# windowed_adaptation::set_window_params then never ends a window, so the metric stays as it was.
METRIC_WARMUP = 150
T = TypeVar("T")


@dataclass(frozen=True)
class Reporter:
    """Where a long job sends advice, and how far it is (a label and a share from 0 to 1)."""

    note: Callable[[str], None] = lambda text: None
    progress: Callable[[str, float], None] | None = None

    def steps(self, label: str, items: Sequence[T]) -> Iterator[T]:
        """The items, with the share that is done reported before each."""
        for done, item in enumerate(items):
            if self.progress:
                self.progress(label, done / len(items))
            yield item


@dataclass(frozen=True)
class Nuts:
    """One run of the sampler. `draws` counts the draws kept per chain, after thinning."""

    seed: int
    starts: Floats  # (chains, size), unconstrained
    warmup: int
    draws: int
    cores: int
    thin: int = 1
    adapt_delta: float = 0.8
    max_treedepth: int = 10
    metric: Literal["diag", "dense", "unit"] = "diag"
    inverse_metric: Floats | None = None  # (size,) or (size, size)
    adapt_metric: bool = True  # False: warm-up tunes the step size alone, however long it is
    step_size: float = 1.0
    threads_per_chain: int = 1  # for reduce_sum; these threads count towards `cores`

    @property
    def learns_metric(self) -> bool:
        return self.adapt_metric and self.metric != "unit" and self.warmup > 0

    @property
    def warmup_run(self) -> int:
        """The warm-up, lengthened where it is too short for Stan to adapt the metric as asked."""
        return max(self.warmup, METRIC_WARMUP) if self.learns_metric else self.warmup

    @property
    def parallel_chains(self) -> int:
        return max(1, min(len(self.starts), self.cores // self.threads_per_chain))

    @property
    def first_metric(self) -> Floats | None:
        return None if self.metric == "unit" else self.inverse_metric


@dataclass(frozen=True)
class Samples:
    """Arrays of shape (chains, draws, ...): Stan's variables, and statistics under ArviZ's names.

    Variables of size zero are left out.
    """

    variables: dict[str, Floats]
    stats: dict[str, Any]  # lp, acceptance_rate, step_size, tree_depth, n_steps, diverging, energy


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    def sample(self, density: Density, nuts: Nuts, reporter: Reporter) -> Samples: ...

    def log_density(self, density: Density, points: Floats) -> tuple[Floats, Floats]:
        """Values (points,) and gradients (points, size) at unconstrained points, Jacobian included.

        `~` drops the same constants on both engines. A rejected point gives minus infinity and zeros.
        """
