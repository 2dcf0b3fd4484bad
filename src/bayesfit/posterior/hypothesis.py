"""The probability of a claim about parameters or contrasts, with its evidence ratio, as in brms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from bayesfit.arrays import Floats, Frame
from bayesfit.errors import InputError, Location, listing
from bayesfit.formula.tree import Binary, Tree, names_in
from bayesfit.posterior.intervals import bandwidth
from bayesfit.posterior.run import Run
from bayesfit.posterior.select import Selection, everything, of_columns, select
from bayesfit.posterior.summary import SummaryOptions, estimates
from bayesfit.streams import stream

PRIOR_DRAWS, NEARBY_DRAWS = 200_000, 5  # for a kernel density at one point, and the fewest near it
# With 95% confidence, no more draws than these are expected where none were seen, and where four were.
NONE_SEEN, FOUR_SEEN = 3.0, 9.15
ORDERS = ("<", "<=", ">", ">=")


@dataclass(frozen=True)
class Judgement:
    gaps: Floats  # the left side less the right
    probability: float
    odds: float
    is_bound: bool = False  # whether those two are upper bounds


def difference(chosen: Selection, claim: Binary) -> Floats:
    """The draws of a claim's left side less its right."""
    return chosen.evaluate(claim.left) - chosen.evaluate(claim.right)


def _density_at_zero(draws: Floats) -> float:
    width = bandwidth(draws)
    return float(np.mean(np.exp(-0.5 * (draws / width) ** 2)) / (width * np.sqrt(2 * np.pi)))


def _is_beyond(draws: Floats) -> bool:
    """Whether zero lies where too few draws do for a kernel density, or in a gap that the kernel would paper over."""
    distances = np.abs(draws)
    expected_in_gap = len(draws) * _density_at_zero(draws) * distances.min()
    return bool(np.sum(distances < 2 * bandwidth(draws)) < NEARBY_DRAWS or expected_in_gap > 2 * NONE_SEEN)


def _greatest_density(draws: Floats) -> float:
    """An upper bound on the density at zero, if the density rises from there towards the draws."""
    side = np.sort(np.abs(draws[np.sign(draws) == np.sign(np.median(draws))]))
    return float(min(NONE_SEEN / side[0], FOUR_SEEN / side[min(4, len(side) - 1)]) / len(draws))


def _savage_dickey(run: Run | None, claim: Binary, posterior: Floats) -> Judgement:
    """The Bayes factor for equality: the posterior's density at it over the prior's (Dickey and Lientz, 1970)."""
    for name, node in names_in(claim).items():
        if run is None or (name not in run.parameters and name != "pi"):
            remedy = "Use < or >, or a region of no practical effect, as in abs(x) < 0.1."
            raise InputError("equality can be tested for population-level parameters only", node.where, remedy)
    if run is None or not np.ptp(posterior):
        raise InputError("the two sides differ by the same in every draw", claim.where, "There is nothing to test.")
    values = run.model.parameters.draw(stream(run.seed, "prior odds"), PRIOR_DRAWS, with_latents=False)
    prior = difference(of_columns(values), claim)
    if not np.ptp(prior) or _is_beyond(prior):
        raise InputError("the prior all but rules this out, so there is no evidence ratio", claim.where, "Use < or >.")
    # At the end of a parameter's range, as for an sd of zero, half of each kernel falls outside.
    inside = 0.5 if prior.min() >= 0 or prior.max() <= 0 else 1
    is_bound = _is_beyond(posterior)
    density = inside * _greatest_density(posterior) if is_bound else _density_at_zero(posterior)
    odds = density / _density_at_zero(prior)
    return Judgement(posterior, odds / (1 + odds), odds, is_bound)


def _is_equality(claim: Tree) -> TypeGuard[Binary]:
    return isinstance(claim, Binary) and claim.op == "=="


def _judge(run: Run | None, known: Selection, claim: Tree) -> Judgement:
    holds = known.evaluate(claim)
    if np.isnan(holds).any():
        raise InputError(f"this is undefined in {np.isnan(holds).mean():.1%} of the draws", claim.where)
    if not np.isin(holds, (0, 1)).all():
        remedy = 'Compare it, as in "b_x > 0", in quotes for the shell. To summarize it, use summarize --derive.'
        raise InputError("this is not a claim", claim.where, remedy)
    if isinstance(claim, Binary) and claim.op == "!=":
        raise InputError("two continuous quantities always differ", claim.where, "Test ==, or write abs(a - b) > 0.1.")
    if _is_equality(claim):
        return _savage_dickey(run, claim, difference(known, claim))
    probability = float(holds.mean())
    gaps = difference(known, claim) if isinstance(claim, Binary) and claim.op in ORDERS else holds * np.nan
    return Judgement(gaps, probability, probability / (1 - probability) if probability < 1 else np.inf)


def _default_priors(run: Run, claim: Tree) -> list[str]:
    """The keys of the default priors that an equality's evidence ratio is measured against."""
    named, defaults = names_in(claim).keys(), run.record["default_priors"]
    own = (each.own_key for each in run.model.parameters.parameters if not named.isdisjoint(each.names))
    return [key for key in own if key in defaults]


def hypotheses(source: Run | Selection, claims: Sequence[str], options: SummaryOptions) -> tuple[Frame, list[str]]:
    """Judges claims about a run's parameters or any named draws. Returns the table and notes on its ratios."""
    if not claims:
        raise InputError("there is no claim to judge", remedy='Give one, such as "b_x > 0".')
    run, known = (source, everything(source)) if isinstance(source, Run) else (None, source)
    if run and run.arrays and any("coef_" in text for text in claims):
        known = known.plus(select(run, "coef"))
    trees = [known.parse(text, Location.of_option("hypothesis", text)) for text in claims]
    verdicts, notes = [_judge(run, known, tree) for tree in trees], []
    columns: Frame = {
        "probability": np.array([each.probability for each in verdicts]),
        "evidence_ratio": np.array([each.odds for each in verdicts]),
    }
    if run and any(map(_is_equality, trees)):
        defaults = [_default_priors(run, tree) if _is_equality(tree) else [] for tree in trees]
        remarks = []
        for text, verdict, keys in zip(claims, verdicts, defaults, strict=True):
            marks = {"upper bound": verdict.is_bound, "default prior": keys}
            remarks.append("; ".join(mark for mark, applies in marks.items() if applies))
            if verdict.is_bound:
                notes.append(f"{text} lies beyond the draws, so its probability and evidence ratio are upper bounds.")
            if keys:
                notes.append(
                    f"The evidence ratio of {text} rests on the default prior of {listing(keys)}: "
                    "a prior twice as wide about doubles it. State a prior that you mean before you report it."
                )
        columns["note"] = np.array(remarks, dtype=object)
    differences = np.column_stack([each.gaps for each in verdicts])
    frame = estimates(differences, {"hypothesis": np.array(claims, dtype=object)}, options)
    return frame | {name: np.repeat(cells, len(options.probs)) for name, cells in columns.items()}, notes
