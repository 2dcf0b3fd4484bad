"""What any method of inference hands back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bayesfit.arrays import Frame
from bayesfit.compiler.compiled import CompiledModel
from bayesfit.errors import InputError
from bayesfit.inference.diagnostics import Diagnostics

if TYPE_CHECKING:
    from bayesfit.compiler.numeric.model import NumericModel

CHAINS, DRAWS = 4, 1000  # as in Stan
MAX_HELD = 10**9  # numbers in memory at once: 8 GB


@dataclass
class Result:
    method: str
    values: dict[str, Any]  # as parameters.base.Values, chain after chain
    chains: int
    draws: int  # per chain
    code: str
    diagnostics: Diagnostics
    stats: dict[str, Any] = field(default_factory=dict)  # each (chains, draws)
    record: dict[str, Any] = field(default_factory=dict)  # what was done, for run.json
    tables: dict[str, Frame] = field(default_factory=dict)  # further CSV files of the run, by stem
    notes: list[str] = field(default_factory=list)


def planned_draws(compiled: CompiledModel) -> tuple[int, int]:
    """Chains and draws per chain, once it is clear that they fit in memory."""
    sampler = compiled.document.spec.sampler
    chains, draws = sampler.chains or CHAINS, sampler.draws or DRAWS
    check_memory(compiled, chains * draws, len(compiled.parameters.names))
    return chains, draws


def check_memory(compiled: CompiledModel | NumericModel, draws: int, width: int) -> None:
    if draws * (width + 10) > MAX_HELD:
        cause = f"{draws:,} draws of {width:,} parameters would need over {MAX_HELD * 8 // 10**9} GB"
        raise InputError(cause, compiled.document.at("sampler", "draws"), "Lower sampler.draws or sampler.chains.")
