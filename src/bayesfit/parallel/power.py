"""How often a study of a given size would support a claim, by simulating it and fitting it many times."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.table import Table
from bayesfit.errors import BayesfitError, InputError, Location
from bayesfit.formula.tree import Binary, Tree, names_in, walk
from bayesfit.model.model import Model
from bayesfit.parallel.refit import Refit, seed_for
from bayesfit.parallel.simulator import Simulator, as_specified
from bayesfit.parallel.workers import Workers
from bayesfit.posterior.hypothesis import ORDERS, difference
from bayesfit.posterior.select import Selection, of_columns

CONFIDENCE = 0.95  # of the interval for a power


def read_claim(text: str, model: Model) -> Tree:
    """An inequality in the population-level parameters, or several joined by & and |."""
    trial = np.random.default_rng(0).random(20)
    known, where = of_columns(dict.fromkeys(model.parameters.names, trial)), Location.of_option("--claim", text)
    claim = known.parse(text, where)
    is_true_or_false = np.isin(np.nan_to_num(known.evaluate(claim)), (0, 1)).all()
    signs = {node.op for node in walk(claim) if isinstance(node, Binary)}
    if signs & {"==", "!="}:
        remedy = 'Name a direction, as in "b_x > 0", or a range, as in "abs(b_x) < 0.1".'
        raise InputError(
            "no sample shows that two continuous quantities are equal, or that they are not", where, remedy
        )
    if not (is_true_or_false and signs.intersection(ORDERS) and names_in(claim)):
        raise InputError("this is not a claim", where, 'Compare a parameter, as in "b_x > 0", in quotes for the shell.')
    return claim


@dataclass(frozen=True)
class Study:
    refit: Refit
    rows: Table
    claims: Sequence[Tree]
    prob: float
    seed: int


@dataclass(frozen=True)
class StudyOutcome:
    judged: Floats  # for each claim: 1 if it is supported, and the width of its interval
    is_trustworthy: bool


def _judged(draws: Selection, claim: Tree, prob: float) -> tuple[float, float]:
    is_supported = np.mean(draws.evaluate(claim) == 1) >= (1 + prob) / 2
    if not (isinstance(claim, Binary) and claim.op in ORDERS):
        return float(is_supported), np.nan
    gaps = difference(draws, claim)
    return float(is_supported), float(np.ptp(np.quantile(gaps, [(1 - prob) / 2, (1 + prob) / 2])))


def _analyse(study: Study) -> StudyOutcome:
    model, result = study.refit.revised(study.rows, study.seed)
    draws = of_columns({name: result.values[name] for name in model.parameters.names})
    judged = np.array([_judged(draws, claim, study.prob) for claim in study.claims])
    return StudyOutcome(judged, result.diagnostics.trustworthy)


@dataclass
class Tally:
    """The simulated studies of one design, by their number."""

    outcomes: dict[int, StudyOutcome] = field(default_factory=dict)
    failures: dict[int, BayesfitError] = field(default_factory=dict)

    def row(self, claim: int) -> dict[str, float]:
        """The power for one claim, with its interval. A study that could not be fitted supports nothing."""
        judged = np.array([self.outcomes[number].judged[claim] for number in sorted(self.outcomes)]).reshape(-1, 2)
        count = len(self.outcomes) + len(self.failures)
        power, z = judged[:, 0].sum() / count, NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
        # Wilson's interval, which keeps a width at 0 and at 1.
        centre, half = power + z**2 / (2 * count), z * math.sqrt(power * (1 - power) / count + (z / (2 * count)) ** 2)
        return {
            "power": power,
            "mcse": math.sqrt(power * (1 - power) / count),
            "lower": max(0, (centre - half) / (1 + z**2 / count)),
            "upper": min(1, (centre + half) / (1 + z**2 / count)),
            "width": judged[:, 1].mean() if len(judged) else np.nan,
            "untrustworthy": sum(not outcome.is_trustworthy for outcome in self.outcomes.values()),
            "failed": len(self.failures),
        }


def simulate_studies(
    simulators: Sequence[Simulator], claims: Sequence[Tree], prob: float, count: int, seed: int, workers: Workers
) -> list[Tally]:
    """Fits `count` studies of each design. A design's results do not depend on which others there are."""
    tallies, done = [Tally() for _ in simulators], itertools.count(1)

    def record(number: int, result: StudyOutcome | BayesfitError) -> None:
        tally = tallies[number // count]
        if isinstance(result, StudyOutcome):
            tally.outcomes[number % count] = result
        else:
            tally.failures[number % count] = result
        workers.progress("Simulated", next(done), count * len(simulators))

    def studies() -> Iterator[tuple[int, Study]]:
        for design, simulator in enumerate(simulators):
            own_seed = seed_for(seed, len(simulator.rows))
            refit = as_specified(simulator.model, simulator.refit.document.spec.sampler.engine)
            for number, found in enumerate(simulator.simulations(own_seed, count)):
                if isinstance(found, InputError):
                    record(design * count + number, found)
                    continue
                rows = simulator.rows.with_columns(found.columns)
                yield design * count + number, Study(refit, rows, claims, prob, seed_for(own_seed, 1, number))

    with closing(workers.completed(_analyse, studies())) as results:
        for number, result in results:
            record(number, result)
    return tallies
