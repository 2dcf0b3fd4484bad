"""Whether draws can be trusted, in figures and in plain words."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.engines.autodiff import stanli
from bayesfit.parameters.base import element_names
from bayesfit.parameters.table import ParameterTable

# The good limits are those of Vehtari et al. (2021). Past the bad ones, a fit is not to be trusted.
GOOD_R_HAT, GOOD_ESS = 1.01, 400
BAD_R_HAT, BAD_ESS, BAD_DIVERGENT_SHARE = 1.05, 100, 0.01
# Energy that moves too little between draws cannot reach the tails (Betancourt, 2016).
GOOD_E_BFMI, BAD_E_BFMI = 0.2, 0.1
ENOUGH_ESS = 1000  # in bulk and tails, where a fit whose draws are left out may stop
RIDGE = 0.98  # a rank correlation at which the data fix only a combination of two parameters
DEEP_SHARE = 0.1  # of the steps: more than these at the greatest depth slow a chain down
SCREENED = 10  # of each array of deviations, this many that look worst get the full diagnostics


@functools.lru_cache(maxsize=1)
def _stan_summary(draws: bytes, shape: tuple[int, ...]) -> Any:
    """The last summary is remembered, since a fit asks for its verdict and then for its summary."""
    return stanli.Fit([f"c{i}" for i in range(shape[2])], np.frombuffer(draws).reshape(shape), None, 0, 0).summary()


def convergence(draws: Floats) -> dict[str, Floats]:
    """Stan's rank-normalised R-hat, ESS and errors (Vehtari et al., 2021) for (chains, draws, columns)."""
    keys = ("r_hat", "ess_bulk", "ess_tail", "mcse_mean", "mcse_sd")
    if draws.shape[1] < 4 or not draws.shape[2]:
        return {key: np.full(draws.shape[2], np.nan) for key in keys}
    # Stan takes differences below 1e-12 for a constant, whatever the units.
    finite = np.where(np.isfinite(draws).all(axis=(0, 1)), draws, 0)
    width = np.ptp(finite, axis=(0, 1))
    unit = (finite - finite[:1, :1]) / np.where(width > 0, width, 1)
    found = _stan_summary(unit.tobytes(), unit.shape)
    return {key: getattr(found, key) * (width if key.startswith("mcse") else 1) for key in keys}


def worst_mixing(draws: Floats) -> np.ndarray:
    """The columns whose half-chains' means differ most, for their spread."""
    half = draws.shape[1] // 2
    means = np.concatenate([draws[:, :half].mean(axis=1), draws[:, half:].mean(axis=1)]) if half else draws[:, 0]
    with np.errstate(all="ignore"):
        return np.argsort(-np.nan_to_num(means.var(axis=0) / draws[:, ::10].var(axis=(0, 1))))[:SCREENED]


@dataclass(frozen=True)
class Diagnostics:
    draws: int
    r_hat: float | None = None  # the worst, with the parameter that has it
    r_hat_of: str = ""
    ess_bulk: float | None = None
    ess_bulk_of: str = ""
    ess_tail: float | None = None
    divergences: int = 0
    at_max_treedepth: int = 0
    problems: list[str] = field(default_factory=list)  # any of these makes the result untrustworthy
    warnings: list[str] = field(default_factory=list)
    verdict: str = ""
    e_bfmi: float | None = None  # of the worst chain

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Diagnostics:
        return cls(**{key: value for key, value in stored.items() if key != "trustworthy"})

    @property
    def least_ess(self) -> float:
        return min(self.ess_bulk or np.inf, self.ess_tail or np.inf)

    @property
    def reaches_tails(self) -> bool:
        return (self.e_bfmi or 1) >= GOOD_E_BFMI

    @property
    def trustworthy(self) -> bool:
        return not self.problems

    @property
    def mixes(self) -> bool:
        return (self.r_hat or 1) <= GOOD_R_HAT and self.least_ess >= GOOD_ESS

    @property
    def is_clean(self) -> bool:
        return self.trustworthy and self.mixes and self.reaches_tails and not self.divergences

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"trustworthy": self.trustworthy}


def _ridge(columns: Mapping[str, Floats]) -> str | None:
    """The most tightly bound pair, by ranks so that a curved ridge counts too."""
    names = [name for name, draws in columns.items() if np.ptp(draws) > 0]
    if len(names) < 2:
        return None
    ranks = np.array([columns[name].ravel()[:1000].argsort().argsort() for name in names])
    correlations = np.triu(np.corrcoef(ranks), 1)
    i, j = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
    if abs(correlations[i, j]) < RIDGE:
        return None
    return (
        f"{names[i]} and {names[j]} are almost perfectly correlated ({correlations[i, j]:.3f}): the data "
        "fix only a combination of them, and each alone rests on its prior. Consider one parameter for the pair."
    )


def e_bfmi(energy: Floats) -> float | None:
    """The least estimated Bayesian fraction of missing information, over the chains of (chains, draws)."""
    spread = energy.var(axis=1)
    if energy.shape[1] < 4 or not np.all(spread > 0):
        return None
    return float((np.mean(np.diff(energy) ** 2, axis=1) / spread).min())


def checked_columns(table: ParameterTable, values: Mapping[str, Any], shape: tuple[int, int]) -> dict[str, Floats]:
    """Gives every population-level parameter that is not fixed, and the sampled deviations that look worst."""
    moving = [each for each in table.parameters if each.prior.kind != "constant"]
    columns = {name: values[name].reshape(shape) for parameter in moving for name in parameter.names}
    for latent in (latent for latent in table.latents if isinstance(values[latent.name], np.ndarray)):
        draws, names = values[latent.name].reshape(*shape, -1), list(element_names(latent.name, latent.coordinates))
        columns |= {names[i]: draws[:, :, i] for i in worst_mixing(draws) if np.ptp(draws[:, :, i]) > 0}
    return columns


def diagnose(
    columns: Mapping[str, Floats],
    stats: Mapping[str, Any] = {},
    max_treedepth: int = 0,
    watched: Mapping[str, Floats] = {},
) -> Diagnostics:
    """`columns` are (chains, draws) arrays that ought to vary. `stats` are those of NUTS, if it drew them.

    Ridges are sought among the `watched`.
    """
    names, stacked = list(columns), np.stack(list(columns.values()), axis=2)
    found, total = convergence(stacked), stacked[:, :, 0].size
    # A parameter that never moved has no R-hat, and that is the worst of all.
    r_hats, sizes = (
        np.nan_to_num(found["r_hat"], nan=99.0, posinf=99.0),
        np.nan_to_num(found["ess_bulk"], nan=1.0),
    )
    r_hat, r_hat_of = float(r_hats.max()), names[r_hats.argmax()]
    ess, ess_of = float(sizes.min()), names[sizes.argmin()]
    divergences, deep = (
        int(np.sum(stats.get("diverging", 0))),
        int(np.sum(stats.get("tree_depth", -1) >= max_treedepth)),
    )
    problems: list[str] = []
    warnings: list[str] = []
    if r_hat > GOOD_R_HAT:
        (problems if r_hat > BAD_R_HAT else warnings).append(
            f"The chains disagree about {r_hat_of} (R-hat {r_hat:.3f}; at most {GOOD_R_HAT} is good). "
            "Raise sampler.warmup and sampler.draws. If they still differ, the posterior has several modes: "
            "tighten the priors or simplify the model."
        )
    if ess < GOOD_ESS:
        (problems if ess < BAD_ESS else warnings).append(
            f"{total:,} draws of {ess_of} are worth only {ess:.0f} independent ones (bulk ESS; {GOOD_ESS} is "
            "good), so its summary is rough. Raise sampler.draws."
        )
    # A parameter with a point mass at one end has no tail ESS, and needs none.
    tails = np.where(np.isnan(found["ess_tail"]), sizes, found["ess_tail"])
    tail, tail_of = float(tails.min()), names[tails.argmin()]
    if tail < min(ess, GOOD_ESS):
        (problems if tail < BAD_ESS else warnings).append(
            f"In the tails of {tail_of}, {total:,} draws are worth only {tail:.0f} independent ones (tail ESS; "
            f"{GOOD_ESS} is good), so its interval is rough. Raise sampler.draws."
        )
    if (fraction := e_bfmi(stats["energy"]) if stats else None) is not None and fraction < GOOD_E_BFMI:
        (problems if fraction < BAD_E_BFMI else warnings).append(
            f"A chain moves too slowly between the centre and the tails (E-BFMI {fraction:.2f}; {GOOD_E_BFMI} is "
            "good), so intervals may be too narrow. Tighten heavy-tailed priors, or those of the sds."
        )
    if divergences:
        (problems if divergences > BAD_DIVERGENT_SHARE * total else warnings).append(
            f"{divergences:,} of {total:,} steps diverged, so part of the posterior may be missed. Raise "
            "sampler.adapt_delta towards 1, or tighten the priors; bayesfit plot pairs shows where it happens."
        )
    if deep > DEEP_SHARE * total:
        warnings.append(f"{deep:,} of {total:,} steps were cut short, which is slow. Raise sampler.max_treedepth.")
    if ridge := _ridge(watched):
        warnings.append(ridge)
    verdict = f"R-hat at most {r_hat:.3f}, bulk ESS at least {ess:,.0f}, tail ESS at least {tail:,.0f}"
    verdict += f", {divergences or 'no'} divergences." if stats else "."
    return Diagnostics(
        total, r_hat, r_hat_of, ess, ess_of, tail, divergences, deep, problems, warnings, verdict, fraction
    )
