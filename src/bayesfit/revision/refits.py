"""Fits again while the draws show that a default decides the answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bayesfit.data.fitted_state import FittedState
from bayesfit.engines.interface import Engine, Reporter
from bayesfit.errors import BayesfitError, listing
from bayesfit.inference.result import Result
from bayesfit.model.model import Model
from bayesfit.revision.prior_review import PriorReview, decided_warning, moved_by, widened_note
from bayesfit.revision.sampler_choice import infer_once

MAX_FITS = 10  # each revision at least doubles something or is final, so few are ever needed


@dataclass(frozen=True)
class RevisedFit:
    revised: dict[str, Any]  # the entries of `FittedState` that the model was built from
    model: Model
    result: Result


def infer_revised(
    model: Model, build: Callable[[FittedState], Model], seed: int, engine: Engine, reporter: Reporter
) -> tuple[Model, Result]:
    """The last model and its draws. `build` makes the model afresh, from a fitted state that holds only the revisions.

    Every fit takes the same seed, so the last one is what the stored spec gives by itself.
    """

    def fit(revised: dict[str, Any], is_optional: bool = False) -> RevisedFit:
        built = build(FittedState.seeded(revised))
        return RevisedFit(revised, built, infer_once(built, seed, engine, reporter, is_optional))

    last = RevisedFit({}, model, infer_once(model, seed, engine, reporter))
    review = PriorReview(lambda entries: build(FittedState.seeded(last.revised | entries)))
    narrower = None  # the fit before priors were last widened, in case that is taken back
    for _ in range(MAX_FITS - 1):
        if taken_back := review.retractions(last.model, last.result):
            reporter.note(f"Keeping the first default priors of {moved_by(last.model, taken_back)}.")
            revised = {key: value for key, value in last.revised.items() if key not in taken_back}
            last = narrower if narrower and narrower.revised == revised else fit(revised)
        elif asked := _asked_by_nodes(last):
            reporter.note(f"Fitting again, with another {listing(asked)}.")
            last = fit(last.revised | asked)
        elif widths := review.widenings(last.model, last.result):
            reporter.note(f"Fitting again, with wider default priors for {moved_by(last.model, widths)}.")
            narrower = last
            try:
                last = fit(last.revised | widths, is_optional=True)
            except BayesfitError:
                reporter.note(f"That fit failed, so {moved_by(last.model, widths)} keep their first default priors.")
                review.give_up(last.model, widths)
        else:
            break
    for text in widened_note(last.model):
        last.result.notes.append(text)
        reporter.note(text)
    last.result.diagnostics.warnings.extend(
        text for node in last.model.nodes for text in node.review(last.model, last.result.values)
    )
    last.result.diagnostics.warnings.extend(decided_warning(last.model, last.result, review.failed))
    last.result.diagnostics.problems.extend(review.problems(last.model, last.result))
    return last.model.replaced(notes=[*last.model.notes, *last.result.notes]), last.result


def _asked_by_nodes(fitted: RevisedFit) -> dict[str, Any]:
    model, known = fitted.model, fitted.model.steps.fitted_state.entries
    asked = model.revisions(fitted.result.values)
    return {key: value for key, value in asked.items() if known.get(key) != value}
