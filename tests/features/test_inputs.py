"""me() and mo() in interactions and group slopes."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from support import assert_recovers, assert_twin_matches_stan, fit, model_of

from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import Tuning
from bayesfit.errors import InputError
from bayesfit.terms.node import Scope

COUNT, GROUPS = 150, 10


def simulated():
    rng = np.random.default_rng(3)

    def noise(sd=1.0):
        return rng.normal(0, sd, COUNT)

    d = pd.DataFrame({"a": rng.integers(0, 4, COUNT), "b": rng.integers(0, 3, COUNT), "z": noise()})
    d["f"], d["g"], d["se"] = rng.choice(list("ABC"), COUNT), np.arange(COUNT) % GROUPS, rng.uniform(0.2, 0.5, COUNT)
    true, early, late = noise(), np.array([0, 1.8, 2.1, 3])[d.a], np.array([0, 0.3, 0.6, 3])[d.a]
    d["x"], d["w"], d["year"] = true + noise() * d.se, noise(), 2000 + 5 * d.z
    d["y"] = 1 + true + 0.5 * d.z + 0.8 * true * d.z + noise(0.7)
    d["steps"] = 1 + early + 0.5 * d.z + 0.6 * late * d.z + noise(0.5)
    heights, slopes = rng.normal(size=(2, GROUPS))[:, d.g]
    d["varied"] = heights + (1 + 0.5 * slopes) * early + noise(0.5)
    d["rating"] = np.digitize(d.steps, [1, 3])
    return d


DATA = simulated()
SHORT = {"chains": 2, "draws": 400}


@cache
def fitted(formula):
    return fit(DATA, formula, sampler=SHORT)


class ByHand:
    """The terms of a formula at one draw of every result, from their definitions."""

    def __init__(self, model):
        rng, table, self.values = np.random.default_rng(1), model.parameters, {}
        for unknown in (*table.parameters, *table.latents):
            self.values |= unknown.draw(rng, 1, self.values)

    def __getitem__(self, name):
        return np.asarray(self.values[name])[0]

    def mo(self, column, simplex):
        steps = DATA[column].max()
        return steps * np.cumsum([0, *(self[f"simo_{simplex}[{k + 1}]"] for k in range(steps))])[DATA[column]]

    def r(self, column):
        return self["r_g"][DATA.g, column]


Z, B, C = DATA.z.to_numpy(), (DATA.f == "B").to_numpy(), (DATA.f == "C").to_numpy()
MEANS = {
    "me(x, se) * z": lambda v: v["b_z"] * Z + (v["b_me(x)"] + v["b_me(x):z"] * Z) * v["Xme_x"],
    "f:me(x, se) + me(x, se)": lambda v: (v["b_me(x)"] + v["b_f[B]:me(x)"] * B + v["b_f[C]:me(x)"] * C) * v["Xme_x"],
    "me(x, se):me(w, se):z": lambda v: v["b_me(x):me(w):z"] * v["Xme_x"] * v["Xme_w"] * Z,
    "mo(a) + mo(a):f": lambda v: (
        v["b_mo(a)"] * v.mo("a", "a")
        + v["b_mo(a):f[B]"] * v.mo("a", "a:f[B]") * B
        + v["b_mo(a):f[C]"] * v.mo("a", "a:f[C]") * C
    ),
    'mo(a, id = "one") / z': lambda v: (v["b_mo(a)"] + v["b_mo(a):z"] * Z) * v.mo("a", "a"),
    "mo(a):mo(b)": lambda v: v["b_mo(a):mo(b)"] * v.mo("a", "a:mo(b)") * v.mo("b", "mo(a):b"),
    "me(x, se):mo(a)": lambda v: v["b_me(x):mo(a)"] * v["Xme_x"] * v.mo("a", "me(x):a"),
    "mo(a) + (mo(a) | g)": lambda v: v.r(0) + (v["b_mo(a)"] + v.r(1)) * v.mo("a", "a"),
    "me(x, se) + (1 + me(x, se) | g)": lambda v: v.r(0) + (v["b_me(x)"] + v.r(1)) * v["Xme_x"],
    "mo(a):z + (0 + z:mo(a) || g)": lambda v: (v["b_mo(a):z"] + v.r(0)) * v.mo("a", "a:z") * Z,
}


@pytest.mark.parametrize("right", MEANS)
def test_the_mean_is_as_defined_in_numpy_and_in_stan(right):
    model = model_of(DATA, f"y ~ {right}")
    v = ByHand(model)
    found = Scope(v.values, model.rows, 1).of(model.likelihoods[0].predictor)
    np.testing.assert_allclose(found[0], v["b_Intercept"] + MEANS[right](v), atol=1e-8)
    assert_twin_matches_stan(model, spread=1.0)


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        (["y ~ me(x, se)", "sigma ~ mo(b) * z + me(x, se):z + (0 + mo(b) | g)"], {}),
        ("rating ~ mo(a) * z + me(x, se):f", {"family": "cumulative"}),
        (["y ~ k * z", "k ~ 0 + mo(a):me(x, se)"], {"nonlinear": True, "priors": {"b_k": "normal(0, 1)"}}),
    ],
)
def test_they_work_in_any_parameters_formula(formula, keys):
    assert_twin_matches_stan(model_of(DATA, formula, **keys), spread=1.0)


@pytest.mark.parametrize(
    ("formula", "used"),
    [
        ("y ~ mo(a) * f", {"sufficient statistics"}),
        ("y ~ mo(a) * z + (1 | g)", {"sufficient statistics"}),
        ("y ~ mo(a) * mo(b)", set()),
        ("y ~ mo(a) + (mo(a) | g)", set()),
        ("y ~ me(x, se) * mo(a) + me(w, se):z", {"true values integrated out"}),
        ("y ~ me(x, se) + (me(x, se) | g)", {"true values integrated out"}),
        ("y ~ me(x, se) * me(w, se)", set()),
        (["y ~ me(x, se) * z", "sigma ~ me(x, se)"], set()),
    ],
)
def test_shortcuts_are_taken_only_where_they_are_exact(formula, used):
    found = compile_model(model_of(DATA, formula), Tuning()).optimisations
    assert {"sufficient statistics", "true values integrated out"}.intersection(found) == used


def test_interactions_are_recovered():
    assert_recovers(fitted("y ~ me(x, se) * z"), {"b_me(x)": 1, "b_z": 0.5, "b_me(x):z": 0.8, "sigma": 0.7})
    truth = {"b_mo(a)": 1, "b_mo(a):z": 0.6, "simo_a[1]": 0.6, "simo_a:z[1]": 0.1, "simo_a:z[3]": 0.8}
    assert_recovers(fitted("steps ~ mo(a) * z"), truth)


def test_group_slopes_are_recovered():
    assert_recovers(fitted("varied ~ mo(a) + (mo(a) | g)"), {"sd_g__mo(a)": 0.5, "simo_a[1]": 0.6, "sigma": 0.5})


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("z + (mo(a) | g)", "no common slope"),
        ("me(x, se) + (me(x, se):z | g)", "no common slope"),
        ("s(z):f", r"s\(z, by = "),
        ("z + (s(z) | g)", "cannot be part of an interaction or a group term"),
        ("I(mo(a)^2)", "cannot be part of an expression"),
        ("s(z, by = me(x, se))", "cannot be part of an expression"),
        ("mo(a, id = f)", "a name in quotes"),
        ('mo(a, id = "one") + mo(b, id = "one")', "b has 2 steps, and another term of this id has 3"),
        ("mo(a):mo(b):me(x, se):me(w, se):me(z, se)", "multiplies over 4"),
    ],
)
def test_what_has_no_meaning_is_refused(right, message):
    with pytest.raises(InputError, match=message):
        model_of(DATA, f"y ~ {right}")
