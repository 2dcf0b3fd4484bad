"""One fit, from a request to the files of a run."""

from __future__ import annotations

import hashlib
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bayesfit.api.specs import Request, announce, seed_or_random
from bayesfit.data.fitted_state import FittedState
from bayesfit.engines.choose import choose_engine
from bayesfit.engines.interface import Engine, Reporter
from bayesfit.errors import InputError
from bayesfit.model.model import Model
from bayesfit.posterior.directory import FORMAT, digest, staged, write_record
from bayesfit.posterior.run import Run
from bayesfit.posterior.save import save, stored_spec
from bayesfit.posterior.select import of_columns
from bayesfit.posterior.summary import summarize
from bayesfit.report.tables import write_table
from bayesfit.revision.prior_draws import draw_priors, simulate_responses
from bayesfit.revision.refits import infer_revised
from bayesfit.streams import stream
from bayesfit.version import __version__


@dataclass
class Job:
    request: Request
    plots: bool = False
    prior_only: bool = False
    reporter: Reporter = Reporter()
    provenance: dict[str, Any] = field(default_factory=dict)  # for run.json: where the rows came from

    @cached_property
    def engine(self) -> Engine:
        return choose_engine("embedded" if self.prior_only else self.request.document.spec.sampler.engine)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The keys of the record that decide the draws. A run that agrees on these is reused."""
        spec = self.request.document.spec.model_dump_json(exclude={"data": {"path"}, "sampler": {"engine", "cores"}})
        return {
            "format": FORMAT,
            "bayesfit": __version__,
            "engine": {"name": self.engine.name, "version": self.engine.version},
            "hashes": {"spec": hashlib.sha256(spec.encode()).hexdigest(), "data": self.request.data_digest()},
        }

    def reusable(self, target: Path) -> Run | None:
        """The run in `target`, if it is whole and was fitted to the same request."""
        facts = self.facts
        try:
            run = Run(target)
        except InputError:
            return None
        is_same = run.is_prior == self.prior_only and all(run.record.get(key) == facts[key] for key in facts)
        is_whole = is_same and all(digest(target / name) == mark for name, mark in run.record["files"].items())
        return run if is_whole else None

    def write(self, target: Path) -> tuple[Model, str]:
        """Fits, and puts the run in place. Returns the model that was fitted and the run's id."""
        started, facts, sampler = time.perf_counter(), self.facts, self.request.document.spec.sampler
        build = self.request.builder(needs_response=not self.prior_only)
        model = build(FittedState())
        announce(model, self.reporter)
        seed = seed_or_random(sampler.seed)
        built = time.perf_counter()
        if self.prior_only:
            result = draw_priors(model, seed)
        else:
            model, result = infer_revised(model, build, seed, self.engine, self.reporter)
        del build  # which holds the rows that were left out
        simulated = simulate_responses(model, result, stream(seed, "prior responses")) if self.prior_only else {}
        drawn = time.perf_counter()
        summary = summarize(of_columns({name: result.values[name] for name in model.parameters.names}, result.chains))
        engine = "embedded" if result.method == "gibbs" else self.engine.name  # cmdstan would ask for NUTS
        spec = stored_spec(model, seed, sampler.engine if self.prior_only else engine)
        with staged(target) as folder:
            record = facts | {"seed": seed, "seconds": {}, "has_plots": False}
            record |= save(folder, model, result, spec, simulated) | self.provenance
            for stem, frame in {"summary": summary, **result.tables}.items():
                with (folder / f"{stem}.csv").open("w", encoding="utf-8", newline="") as file:
                    write_table(frame, "csv", file)
            if self.plots:
                write_record(folder, record)
                run = Run(folder, model)
                record["has_plots"] = self.draw(run, folder)
                run.close()
            stages = {"model": built - started, "inference": drawn - built, "writing": time.perf_counter() - drawn}
            record["seconds"] = {stage: round(seconds, 3) for stage, seconds in stages.items()}
            write_record(folder, record)
        return model, str(record["id"])

    def draw(self, run: Run, folder: Path) -> bool:
        """Writes the default figures, and says whether it could. One that fails must not cost the fit."""
        from bayesfit.report.default_figures import write_default_figures

        try:
            write_default_figures(run, folder / "plots")
        except (OSError, MemoryError):
            raise
        except Exception as error:
            self.reporter.note(f"The figures could not be drawn ({type(error).__name__}: {error}). The fit is kept.")
            return False
        return True
