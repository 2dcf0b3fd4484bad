"""The passes that plan a segment model."""

import numpy as np
import pytest
from support import fit, model_of

import bayesfit
from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import PLAIN, Tuning, plan_for
from bayesfit.features.changepoints.starts import Search

X = np.linspace(0, 100, 90)
NOISE = np.random.default_rng(0).normal(size=90)
DATA = {"x": X, "y": np.clip(X - 30, 0, None) / 4 - 20 * (X > 70) + NOISE, "id": list("abc") * 30}


def test_a_fit_searches_for_starts_once_and_opening_its_run_never_does(monkeypatch, tmp_path):
    searches, find = [], Search.find
    monkeypatch.setattr(Search, "find", lambda search: searches.append(search) or find(search))
    segments = ["y ~ 1 + (1 | id)", "~ 0 + x", "~ 1"]
    fit(DATA, output=tmp_path / "run", segments=segments, sampler={"chains": 1, "warmup": 150, "draws": 100})
    assert len(searches) == 1
    assert len(bayesfit.load(tmp_path / "run").predict()) == len(X)
    assert len(searches) == 1


def test_the_search_puts_its_guesses_in_the_plan_and_not_in_the_model():
    model = model_of(DATA, segments=["y ~ 1", "~ 0 + x", "~ 1"])
    guesses = compile_model(model, Tuning()).plan.guesses
    assert [guesses["cp_1"], guesses["cp_2"]] == pytest.approx([30, 70], abs=2) and 0.8 < guesses["sigma_1"] < 2
    assert all(scalar.guess is None for scalar in model.parameters.scalars.values())


@pytest.mark.parametrize(
    ("tuning", "forms"),
    [
        (Tuning(), ["MeanOfGroups", "LeftOut", "FuturePoint"]),
        (PLAIN, ["SampledPoint", "SampledPoint", "FuturePoint"]),
    ],
)
def test_each_change_point_gets_a_form(tuning, forms):
    model = model_of(DATA, segments=["y ~ 1", "(1 | id) ~ 0 + x", "~ 1", "~ 1"], priors={"cp_3": "uniform(110, 130)"})
    plan, scalars = plan_for(model, tuning), model.parameters.scalars
    assert [type(plan.forms[scalars[f"cp_{k}"]]).__name__ for k in (1, 2, 3)] == forms
