"""Refuses specs that can be fitted, but cannot mean what their writer meant. Each refusal says what to write."""

from __future__ import annotations

from bayesfit.assembly.misreadings import circular, scales, unidentified
from bayesfit.assembly.misreadings.expressions import check_terms, check_tests
from bayesfit.errors import Mistakes
from bayesfit.model.model import Model
from bayesfit.model.outline import Outline


def refuse_misreadings(model: Model, outline: Outline) -> None:
    """Once for a spec and its data: a stored run opens, and a refit to other rows goes ahead, whatever is found."""

    def check() -> bool:
        mistakes = Mistakes()
        for each in (check_tests, check_terms, circular.check, scales.check, unidentified.check):
            with mistakes.caught():
                each(model, outline)
        mistakes.check()
        return True

    if not model.steps.fitted_state.is_closed:
        model.steps.fitted_state.recall("the spec was checked", check)
