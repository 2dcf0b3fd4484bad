"""The reference engine: a CmdStan binary that cmdstanpy runs, with one process for each chain."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.engines.cache import executable
from bayesfit.engines.columns import sampler_stats
from bayesfit.engines.density import Density
from bayesfit.engines.interface import SEED_LIMIT, Nuts, Reporter, Samples
from bayesfit.engines.locate import Installation
from bayesfit.engines.processes import TaskFailed, quoted, workspace
from bayesfit.engines.worker import run_chains
from bayesfit.errors import BayesfitError

_AWKWARD_FOR_CMDSTAN = re.compile(",")  # It reads a path with a comma as a list of paths.
_ITERATION = re.compile(r"Chain \[(\d+)\] Iteration: *(\d+)")
# These lines explain no failure: the binary's settings, its progress, a guess at the time and a plain exit status.
_CHATTER = re.compile(r"\s|\w*( = .*)?$|Iteration:|Gradient evaluation|1000 transitions|Adjust your|Chain.*code '\d")


@dataclass(frozen=True)
class CmdStan:
    installation: Installation
    name = "cmdstan"

    @property
    def version(self) -> str:
        return self.installation.version

    def sample(self, density: Density, nuts: Nuts, reporter: Reporter) -> Samples:
        binary = executable(density.code, self.installation, reporter, nuts.threads_per_chain > 1)
        report = reporter.sampling(nuts)

        def on_line(line: str) -> None:
            for chain, iteration in _ITERATION.findall(line):
                report(int(chain) - 1, int(iteration))

        options = {**_sampler_options(nuts), "refresh": nuts.refresh if reporter.progress else nuts.iterations}
        chains = [
            {**options, "chain_ids": [i], "step_size": step} for i, step in enumerate(nuts.step_sizes.tolist(), 1)
        ]
        for chain, metric in zip(chains, () if nuts.first_metric is None else nuts.first_metric, strict=False):
            chain["inv_metric"] = {"inv_metric": metric}
        inits = nuts.ends or [density.constrain(start) for start in nuts.starts]
        records, learned = self._run(binary, "sample", density, inits, chains, nuts.parallel_chains, on_line)
        ends = [{name: draws[-1].copy() for name, draws in _variables(chain).items()} for chain in records]
        metric = learned if nuts.learns_metric else nuts.first_metric
        return Samples(_variables(records), sampler_stats(records[..., None].view(float)), ends, metric)

    def pathfinder(
        self, density: Density, starts: Floats, draws: int, seed: int, cores: int, reporter: Reporter
    ) -> tuple[dict[str, Floats], Floats]:
        """Return the draws of all paths, one path after another and not resampled, and their log importance ratios."""
        binary = executable(density.code, self.installation, reporter)
        paths = [{"seed": (seed + path) % SEED_LIMIT, "num_paths": 1, "draws": draws} for path in range(len(starts))]
        inits = [density.constrain(start) for start in starts]
        records = self._run(binary, "pathfinder", density, inits, paths, cores, lambda line: None)[0].ravel()
        return _variables(records), records["lp__"] - records["lp_approx__"]

    def _run(
        self,
        binary: Path,
        method: str,
        density: Density,
        inits: list[dict[str, Floats]],
        chains: list[dict[str, Any]],
        at_once: int,
        on_line: Callable[[str], None],
    ) -> tuple[np.ndarray, Floats]:
        """Run a chain from each set of constrained values.

        Return records of shape (chains, draws), with a field per variable, and the inverse metrics if there are any.
        """
        try:
            with workspace(_AWKWARD_FOR_CMDSTAN) as (worker, folder):
                data, outputs = folder / "data.json", [folder / f"chain{chain}" for chain in range(len(chains))]
                data.write_text(density.json)
                chains = [
                    {**options, "data": str(data), "inits": init, "output_dir": str(output)}
                    for options, init, output in zip(chains, inits, outputs, strict=True)
                ]
                worker.call(run_chains, [str(binary), method, chains, at_once], self.installation, on_line)
                # With many variables, the list of fields is longer than numpy reads by default.
                records = np.stack([np.load(path / "draws.npy", "r", max_header_size=sys.maxsize) for path in outputs])
                return records, np.array([np.load(file) for path in outputs for file in path.glob("metric.npy")])
        except (TaskFailed, OSError) as error:
            reasons = [line for line in str(error).splitlines() if "Exception" in line or not _CHATTER.match(line)]
            raise BayesfitError(
                "CmdStan stopped before it had finished." + quoted(reasons),
                remedy="Check that the priors allow the data, give starting values under sampler: init, or try NUTS "
                "with --engine embedded. If memory or the temporary folder ran out, ask for fewer draws or cores.",
            ) from error


def _sampler_options(nuts: Nuts) -> dict[str, Any]:
    """Translate our settings into the arguments of cmdstanpy's `sample`, for one chain."""
    options: dict[str, Any] = {
        "chains": 1,
        "threads_per_chain": nuts.threads_per_chain,
        "seed": nuts.seed % SEED_LIMIT,
        "iter_warmup": nuts.warmup_run,
        "iter_sampling": nuts.draws * nuts.thin,
        "thin": nuts.thin,
        "max_treedepth": nuts.max_treedepth,
        "metric": nuts.metric,
        "adapt_engaged": nuts.warmup > 0,
    }
    if nuts.warmup:
        options["adapt_delta"] = nuts.adapt_delta
        if not nuts.learns_metric:  # A warm-up that is all final buffer has no window in which to learn the metric.
            options.update(adapt_init_phase=0, adapt_metric_window=0, adapt_step_size=nuts.warmup)
    return options


def _variables(records: np.ndarray) -> dict[str, Floats]:
    """Leave out the method's own fields. Stan lets no other name end in two underscores."""
    return {name: records[name] for name in records.dtype.names or () if not name.endswith("__")}
