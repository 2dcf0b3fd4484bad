"""What a figure of predictions has on its vertical axis."""

from __future__ import annotations

from dataclasses import dataclass, replace

from bayesfit.errors import InputError
from bayesfit.formula.tree import names_in
from bayesfit.posterior.quantities import Quantity, quantities
from bayesfit.posterior.run import Run
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.outcome import Outcome, link_label, outcome_of
from bayesfit.report.figures.view import shown_predictors

OF_RATINGS = {"score": "Expected score of {}", "at-least": "Pr({} ≥ category)"}


@dataclass
class Target:
    label: str
    centre: Quantity | None  # the mean, or a state or parameter
    predictive: Quantity | None = None
    outcome: Outcome | None = None  # if the data are on this scale
    relation: str = "="  # of the response to a category

    def title(self, category: str) -> str:
        return f"{self.quantity.name} {self.relation} {category}"

    @property
    def quantity(self) -> Quantity:
        found = self.centre or self.predictive
        assert found
        return found


def _as_asked(outcome: Outcome, options: Options) -> Outcome:
    """Along its own exposure a rate would be flat, so there the counts are shown."""
    parts = names_in(*filter(None, [outcome.divisor, outcome.shift]))
    is_along = options.x in {*parts, *outcome.run.model.steps.sources(parts)}
    is_exposure = is_along and options.x not in shown_predictors(outcome.run)
    return replace(outcome, is_adjusted=False) if is_exposure else outcome


def targets(run: Run, options: Options, usual: str | None) -> list[Target]:
    """What to draw for each response, state or parameter. With no type, it is both the mean and new observations."""
    kind, found = options.type or usual, []
    options.check_type("mean", "predictive", "link", *OF_RATINGS)
    for centre in quantities(run.model, kind if kind and kind != "predictive" else "mean", options.of or None):
        if kind in OF_RATINGS:
            found.append(Target(OF_RATINGS[kind].format(centre.name), centre, relation="≥"))
            continue
        outcome = outcome_of(run, centre)
        if kind == "link":
            is_written = outcome and outcome.transform and outcome.likelihood.link.name == "identity"
            outcome = replace(outcome, as_written=True) if outcome and is_written else None
        if not outcome:
            found.append(Target(link_label(run, centre.name) if kind == "link" else centre.name, centre))
            continue
        outcome = _as_asked(outcome, options)
        target = Target(outcome.label, outcome.per_unit(outcome.mean), None, outcome)
        wanted = usual if kind == "link" else kind
        if wanted != "mean" and not outcome.has_categories:
            target.predictive = outcome.per_unit(outcome.predictive)
            target.centre = None if kind == "predictive" else target.centre
        elif kind == "predictive":
            cause = f"new values of {centre.name} are categories, which have no interval"
            raise InputError(cause, remedy="Leave out --type to see their probabilities.")
        found.append(target)
    return found
