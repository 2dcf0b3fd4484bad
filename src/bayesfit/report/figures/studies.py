"""A meta-analysis, which is a model of estimates with known standard errors, as its figures need it."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.data import weighted
from bayesfit.posterior.new_rows import column_of, fitted_rows, grouping_columns, predictors
from bayesfit.posterior.predict import scope_for
from bayesfit.posterior.quantities import generator
from bayesfit.posterior.run import Run
from bayesfit.report.figures.observed import note_weights, sampled
from bayesfit.report.figures.options import Options
from bayesfit.report.figures.sheet import Sheet
from bayesfit.report.figures.view import NEW_GROUP

MOST_STUDIES, CELLS = 5000, 2**22


def is_meta_analysis(run: Run) -> bool:
    model, (likelihood, *others) = run.model, run.model.likelihoods
    data = likelihood.response.data
    is_plain = not (others or model.axis or likelihood.classes or "censoring" in data or run.is_prior)
    return "se" in data and is_plain and model.is_measured


def normal_reach(prob: float) -> float:
    """Half of a central interval, in sds."""
    return NormalDist().inv_cdf((1 + prob) / 2)


class Studies:
    """All on the scale of the left side, where the errors are normal. Draws are (draws, studies)."""

    def __init__(self, sheet: Sheet, run: Run, options: Options) -> None:
        self.model, self.likelihood = run.model, run.model.likelihoods[0]
        note_weights(sheet, self.model.weights)
        self.positions: Ints = sampled(sheet, np.flatnonzero(self.model.weights), MOST_STUDIES)
        draws = options.ndraws or CELLS // len(self.positions)
        self.scope = scope_for(run, fitted_rows(self.model), None, draws, options.seed).chunk(self.positions)
        self.observed = self.likelihood.response.observed(self.scope.rows)
        self.errors = self.likelihood.response.data["se"].read(self.scope.rows)
        self.groupings = [node for node in self.model.nodes if node.grouping]
        self.has_sigma = self.likelihood.response.additions.has_sigma
        self.has_moderators = bool(np.ptp(self.expected, axis=1).any())

    @cached_property
    def expected(self) -> Floats:
        """From each study's moderators alone."""
        return self.likelihood.mean(replace(self.scope.whole, groups=(), known={}).chunk(self.positions))

    @cached_property
    def pooled(self) -> Floats:
        """Shape (draws,)."""
        return weighted.mean(self.expected, self.model.weights[self.positions])

    def shrunken(self) -> Floats | None:
        """Each study's true effect. None if all share one, or if the model does not say what it is."""
        means = self.likelihood.mean(self.scope)
        if not self.has_sigma:
            return means if self.groupings else None
        if not self.likelihood.is_normal:
            return None
        # sigma is the spread of true effects that are summed out, and given the rest each is normal.
        between = self.likelihood.full(self.scope, self.likelihood.quantities["sigma"]) ** 2
        share = between / (between + self.errors**2)
        noise = generator(self.scope, 1).standard_normal(means.shape)
        return means + share * (self.observed - means) + np.sqrt(share) * self.errors * noise

    def new_deviations(self) -> Floats | None:
        """How far the true effect of a new study lies from what is expected of it: (draws,)."""
        if not (self.groupings or self.has_sigma):
            return None
        rows, fixed = self.scope.rows, predictors(self.model)
        names = {name for node in self.groupings for name in grouping_columns(node) if name not in fixed}
        fresh = self.scope.on(rows.with_columns(dict.fromkeys(names, column_of([NEW_GROUP] * len(rows)))))
        fresh.known[self.likelihood.response.data["se"]] = np.zeros(1)
        effects = (
            self.likelihood.simulate(fresh, generator(fresh, 2)) if self.has_sigma else self.likelihood.mean(fresh)
        )
        draws = np.arange(fresh.draws)
        return (effects - self.expected)[draws, draws % len(rows)]

    def labels(self, by: str | None) -> list[str]:
        rows = self.scope.rows
        names = [by] if by else list(dict.fromkeys(name for node in self.groupings for name in grouping_columns(node)))
        if not names:
            return [f"Line {line}" for line in rows.lines]
        return [", ".join(cells) for cells in zip(*(rows.column(n).texts() for n in names), strict=True)]
