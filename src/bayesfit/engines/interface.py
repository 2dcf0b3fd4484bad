"""What inference asks of an engine."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.engines.density import Density

# Stan's three default windows (75, 25, 50). In a shorter warm-up it announces smaller ones, but
# windowed_adaptation::set_window_params then never ends a window, so the metric stays as it was.
METRIC_WARMUP = 150
SEED_LIMIT = 2**32  # Stan's seeds are unsigned 32-bit integers.
PROGRESS_STEPS = 100  # A chain reports each per cent, which is as fine as a progress bar shows.
T = TypeVar("T")


@dataclass(frozen=True)
class Reporter:
    """Where a long job sends advice, and how far it is (a label and a share from 0 to 1)."""

    note: Callable[[str], None] = lambda text: None
    progress: Callable[[str, float], None] | None = None

    def steps(self, label: str, items: Sequence[T]) -> Iterator[T]:
        """Yield the items, and before each report the share that is done."""
        for done, item in enumerate(items):
            if self.progress:
                self.progress(label, done / len(items))
            yield item

    def sampling(self, nuts: Nuts) -> Callable[[int, int], None]:
        """Return a function that is told a chain and its iteration, and reports the share done of all chains."""
        done = [0] * len(nuts.starts)

        def report(chain: int, iteration: int) -> None:
            done[chain] = iteration
            if self.progress:
                self.progress("Sampling", sum(done) / (len(done) * nuts.iterations))

        return report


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
    inverse_metric: Floats | None = None  # (size,) or (size, size), or one of those for each chain
    adapt_metric: bool = True  # False: warm-up tunes the step size alone, however long it is
    step_size: float | Floats = 1.0  # one for each chain only if there is no warm-up
    threads_per_chain: int = 1  # for reduce_sum; these threads count towards `cores`
    ends: Any = None  # of earlier `Samples` from the same engine and program, to be used in place of `starts`

    @property
    def learns_metric(self) -> bool:
        return self.adapt_metric and self.metric != "unit" and self.warmup > 0

    @property
    def warmup_run(self) -> int:
        """The warm-up, lengthened where it is too short for Stan to adapt the metric as asked."""
        return max(self.warmup, METRIC_WARMUP) if self.learns_metric else self.warmup

    @property
    def iterations(self) -> int:
        return self.warmup_run + self.draws * self.thin

    @property
    def refresh(self) -> int:
        """A chain reports its progress after this many iterations."""
        return max(1, self.iterations // PROGRESS_STEPS)

    @property
    def parallel_chains(self) -> int:
        return max(1, min(len(self.starts), self.cores // self.threads_per_chain))

    @property
    def step_sizes(self) -> Floats:
        return np.broadcast_to(self.step_size, len(self.starts))

    @property
    def first_metric(self) -> Floats | None:
        """Each chain's inverse metric before any adaptation."""
        if self.metric == "unit" or self.inverse_metric is None:
            return None
        chains, size = self.starts.shape
        return np.broadcast_to(self.inverse_metric, (chains, size, size) if self.metric == "dense" else (chains, size))


@dataclass(frozen=True)
class Samples:
    """Arrays of shape (chains, draws, ...): Stan's variables, and statistics under ArviZ's names.

    Variables of size zero are left out.
    """

    variables: dict[str, Floats]
    stats: dict[str, Any]  # lp, acceptance_rate, step_size, tree_depth, n_steps, diverging, energy
    ends: Any  # each chain's last position, in the form that this engine can start from without loss
    inverse_metric: Floats | None  # each chain's, after any adaptation


class Engine(Protocol):
    """An engine runs NUTS on a Stan program."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    def sample(self, density: Density, nuts: Nuts, reporter: Reporter) -> Samples: ...
