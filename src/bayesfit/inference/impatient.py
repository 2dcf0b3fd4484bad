"""An engine for a fit that there is a fallback for, and that is not worth the retries of a hopeless one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesfit.engines.density import Density
from bayesfit.engines.interface import Engine, Nuts, Reporter, Samples
from bayesfit.errors import BayesfitError
from bayesfit.inference.diagnostics import convergence

# Shares of the steps. The first attempt is bold, and a second often mends it.
MOST_DIVERGENT_AT_FIRST, MOST_DIVERGENT = 0.15, 0.05
STUCK_DEPTH = 10  # of most trees
WORST_R_HAT = 1.2  # of the log density


@dataclass
class Impatient:
    engine: Engine
    attempts: int = 0

    @property
    def name(self) -> str:
        return self.engine.name

    @property
    def version(self) -> str:
        return self.engine.version

    def sample(self, density: Density, nuts: Nuts, reporter: Reporter) -> Samples:
        samples = self.engine.sample(density, nuts, reporter)
        diverged = np.mean(samples.stats["diverging"]) > (MOST_DIVERGENT if self.attempts else MOST_DIVERGENT_AT_FIRST)
        is_stuck = np.median(samples.stats["tree_depth"]) >= STUCK_DEPTH
        r_hat = convergence(samples.stats["lp"][:, :, None])["r_hat"][0]
        if diverged or is_stuck or r_hat > WORST_R_HAT:
            raise BayesfitError("its chains diverge or mix too badly to be worth more attempts")
        self.attempts += 1
        return samples
