"""Parameters from a model's priors, and whole data sets from those."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesfit.arrays import Floats
from bayesfit.data.table import Column, Table
from bayesfit.errors import InputError
from bayesfit.formula.tree import Call, Name, Tree, label, names_in, show
from bayesfit.likelihoods.additions import INTERVAL, LEFT, NONE, RIGHT
from bayesfit.likelihoods.response import Response
from bayesfit.model.model import Model
from bayesfit.parallel.refit import Refit, restate_left_sides, seed_for
from bayesfit.posterior.given_values import GivenValues
from bayesfit.posterior.simulate import responses_at, with_given_latents
from bayesfit.posterior.stored import used_rows
from bayesfit.streams import stream

BLOCK = 200  # draws from the priors at a time; fixed, so that no simulation depends on the count


def _censoring_columns(response: Response) -> tuple[str, str]:
    return f"censoring of {response.name}", f"end of {response.name}"


def _as_columns(response: Response, tree: Tree) -> Tree:
    """Rewrites a left side with a column for each simulated part, since an expression cannot be written to."""
    if isinstance(tree, Call) and tree.function == "cens":
        return Call("cens", tuple(map(Name, _censoring_columns(response))))
    is_simulated = tree in (response.parts or [response.tree])
    return Name(label(tree)) if is_simulated else tree.map(partial(_as_columns, response))


def _restate(model: Model, spec: dict[str, Any]) -> None:
    restate_left_sides(spec, model, _as_columns)
    # A category that a simulation happens to miss is still one.
    responses = (likelihood.response for likelihood in model.likelihoods)
    spec["data"]["factors"] |= {each.name: each.levels for each in responses if each.levels and not each.parts}


def simulated_names(model: Model) -> list[str]:
    return [label(tree) for each in model.likelihoods for tree in each.response.parts or [each.response.tree]]


def for_simulated_rows(model: Model, engine: str) -> Refit:
    return Refit.of(model, engine, partial(_restate, model))


def as_specified(model: Model, engine: str) -> Refit:
    """A refit that takes simulated rows as `fit` would, and learns its default priors and all else afresh."""

    def change(spec: dict[str, Any]) -> None:
        _restate(model, spec)
        spec["priors"] = dict(model.document.spec.priors)

    return replace(Refit.of(model, engine, change), learned={})


@dataclass(frozen=True)
class Simulated:
    truth: dict[str, Floats]  # as one draw
    columns: dict[str, Column]


class Simulator:
    def __init__(self, model: Model, engine: str, given: GivenValues | None = None) -> None:
        """What is `given` is the same in every simulation."""
        self.model, self.refit, self.given = model, for_simulated_rows(model, engine), given or GivenValues({}, {})
        self.responses, self.notes = [likelihood.response for likelihood in model.likelihoods], list[str]()
        # Without the measured responses, which would leave their mark on a bound such as that of ndt.
        self.rows = used_rows(model).without(set(simulated_names(model)) - names_in(*model.trees).keys())
        for response in self.responses:
            calls = response.additions.calls
            if "weights" in calls and np.any(response.data["weights"].read(model.rows) != 1):
                remedy = "Leave out weights(). If they count alike rows, repeat the rows."
                raise InputError(
                    "no process gives weighted data, so none can be simulated", calls["weights"].call.where, remedy
                )
            if "cens" in calls:
                zeros = Column(np.zeros(len(self.rows)))
                self.rows = self.rows.with_columns(dict.fromkeys(_censoring_columns(response), zeros))
                how = "where it falls within the limits that its row has in the data"
                self.notes.append(
                    f"A simulated {response.name} is censored {how}."
                    if response.is_measured
                    else f"The data give no limits for {response.name}, so none of its simulated values is censored."
                )

    @cached_property
    def generator(self) -> Model:
        return self.refit.model(self.rows, needs_response=False)

    def simulations(self, seed: int, count: int) -> Iterator[Simulated | InputError]:
        """Yields each simulation, or why it holds no data. The first ones are the same whatever the count."""
        for start in range(0, count, BLOCK):
            rng = stream(seed, "truths", start)
            drawn = self.generator.parameters.draw(rng, BLOCK, self.given.values, with_latents=False)
            for i in range(min(BLOCK, count - start)):
                truth = {name: values[i : i + 1] for name, values in drawn.items()}
                yield self._simulate(truth, seed_for(seed, 0, start + i))

    def _simulate(self, truth: dict[str, Floats], seed: int) -> Simulated | InputError:
        model, rng, columns = self.generator, np.random.default_rng(seed_for(seed, 1)), dict[str, Column]()
        for latent in model.parameters.latents:
            for tree, values in latent.measure(rng, truth).items():
                if not isinstance(tree, Name):
                    remedy = "Give it a column of its own under data.derive."
                    raise InputError(f"the measurements {show(tree)} cannot be simulated", remedy=remedy)
                columns[tree.name] = Column(values)
        try:
            with np.errstate(all="ignore"):
                model = self.refit.model(self.rows.with_columns(columns), needs_response=False) if columns else model
                for latent in model.parameters.latents:
                    if latent.name not in truth:
                        truth.update(latent.draw(rng, 1, truth))
                columns |= responses_at(model, with_given_latents(model, truth, self.given), seed, self.model)
        except InputError as error:
            return error
        for response in self.responses:
            columns |= _as_observed(response, self.model.rows, columns.get(response.name, Column()).numbers)
        return Simulated(truth, columns)


def _as_observed(response: Response, rows: Table, drawn: Floats | None) -> dict[str, Column]:
    """Gives drawn responses the data's gaps, and censors them by each row's limits, which tell nothing."""
    if drawn is None:
        return {}
    observed = response.observed(rows) if response.is_measured else drawn
    drawn = np.where(np.isnan(observed), np.nan, drawn)
    if "censoring" not in response.data:
        return {response.name: Column(drawn)}
    kinds, ends = np.full(len(rows), float(NONE)), np.zeros(len(rows))
    if response.is_measured:
        kinds, ends = (response.data[name].read(rows) for name in ("censoring", "y2"))
    is_hidden = np.select(
        [kinds == RIGHT, kinds == LEFT, kinds == INTERVAL],
        [drawn > observed, drawn <= observed, (observed < drawn) & (drawn <= ends)],
        False,
    )
    found = np.where(is_hidden, observed, drawn), np.where(is_hidden, kinds, NONE), ends
    return dict(zip((response.name, *_censoring_columns(response)), map(Column, found), strict=True))
