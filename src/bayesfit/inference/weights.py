"""Importance weights: how far they can be trusted, and draws resampled by them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.inference.diagnostics import BAD_ESS, GOOD_ESS, Diagnostics, convergence
from bayesfit.inference.prepare import Prepared
from bayesfit.inference.psis import K_LIMIT, effective_size, k_limit, psis
from bayesfit.inference.result import Result, planned_draws

FEWEST_PROPOSALS = 4000  # however few draws are wanted, so that the verdict is sound
# Pareto k ignores the size of the weights, so among nearly equal ones it can be high and mean nothing.
EVEN = 0.9  # an efficiency


@dataclass(frozen=True)
class ImportanceWeights:
    probabilities: Floats  # smoothed, and summing to one
    pareto_k: float

    @classmethod
    def of(cls, log_ratios: Floats) -> ImportanceWeights:
        if not np.isfinite(log_ratios).any():
            return cls(np.eye(1, len(log_ratios))[0], np.inf)
        logs, k = psis(np.where(np.isfinite(log_ratios), log_ratios, -np.inf))
        return cls(np.exp(logs), float(k))

    @property
    def ess(self) -> float:
        return float(effective_size(self.probabilities))

    @property
    def efficiency(self) -> float:
        return self.ess / len(self.probabilities)

    @property
    def is_reliable(self) -> bool:
        return self.pareto_k <= k_limit(len(self.probabilities)) or self.efficiency > EVEN

    @property
    def record(self) -> dict[str, Any]:
        k = round(self.pareto_k, 3) if np.isfinite(self.pareto_k) else None
        return {"pareto_k": k, "proposals": len(self.probabilities), "importance_ess": round(self.ess, 1)}

    @property
    def k_and_limit(self) -> str:
        return f"Pareto k {self.pareto_k:.2f}; at most {K_LIMIT} is good"

    def __str__(self) -> str:
        aside = " (harmless, as the weights are nearly equal)" if self.is_reliable and self.pareto_k > K_LIMIT else ""
        return (
            f"Pareto k {self.pareto_k:.2f}{aside}; {len(self.probabilities):,} weighted draws are worth {self.ess:,.0f}"
        )

    def resample(self, count: int, rng: np.random.Generator) -> Ints:
        """Resamples systematically. Copies stay side by side, where an ESS from autocorrelation sees them."""
        marks = (rng.random() + np.arange(count)) / count
        return np.searchsorted(np.cumsum(self.probabilities), marks).clip(max=np.flatnonzero(self.probabilities)[-1])


def resampled_result(
    method: str, prepared: Prepared, variables: dict[str, Floats], weights: ImportanceWeights, rng: np.random.Generator
) -> Result:
    """The result and its verdict, from Stan's `variables` at the draws that `weights.resample` chose."""
    model = prepared.compiled
    chains, draws = planned_draws(model)
    values = prepared.compiled.results(variables, rng)
    names = [name for each in model.parameters.parameters if each.prior.kind != "constant" for name in each.names]
    found = convergence(np.stack([values[name].reshape(chains, draws) for name in names], axis=2))
    bulk, tail = (np.nan_to_num(found[key], nan=1.0).clip(max=weights.ess) for key in ("ess_bulk", "ess_tail"))
    problems: list[str] = []
    warnings: list[str] = []
    if not weights.is_reliable:
        problems.append(
            f"The approximation is too far from the posterior for weights to correct it ({weights.k_and_limit}). "
            "Use method: nuts."
        )
    elif bulk.min() < GOOD_ESS:
        (problems if bulk.min() < BAD_ESS else warnings).append(
            f"{chains * draws:,} resampled draws are worth only {bulk.min():.0f} independent ones ({GOOD_ESS} is "
            "good), so the summary is rough. Raise sampler.draws, or use method: nuts."
        )
    diagnostics = Diagnostics(
        chains * draws,
        ess_bulk=float(bulk.min()),
        ess_bulk_of=names[bulk.argmin()],
        ess_tail=float(tail.min()),
        problems=problems,
        warnings=warnings,
        verdict=f"{weights}. After resampling, bulk ESS at least {bulk.min():,.0f}.",
    )
    record = weights.record | {"modes": len(prepared.modes), "levers": prepared.compiled.optimisations}
    return Result(method, values, chains, draws, prepared.compiled.code, diagnostics, record=record)
