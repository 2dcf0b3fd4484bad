"""me() and mo() in interactions and group slopes."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_recovers, assert_twin_matches_stan, command, fit, model_of, scattered

import bayesfit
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


def test_integrating_out_true_values_is_exact_with_a_slope_for_each_row():
    model = model_of(DATA, "y ~ me(x, se) * z + me(x, se):f")
    (prepared, points), gaps = scattered(model, Tuning(), spread=2.0), []
    for point in points:
        values = prepared.values_at(point)
        v = {name: values[name][0] for name in model.parameters.names}
        slope = v["b_me(x)"] + v["b_me(x):z"] * Z + v["b_me(x):f[B]"] * B + v["b_me(x):f[C]"] * C
        mean, sd = v["meanme_x"], v["sdme_x"]
        means = np.column_stack([np.full(COUNT, mean), v["b_Intercept"] + v["b_z"] * Z + slope * mean])
        covariances = [
            sd**2 * np.outer([1, b], [1, b]) + np.diag([se, v["sigma"]]) ** 2
            for b, se in zip(slope, DATA.se, strict=True)
        ]
        stated = sum(map(stats.multivariate_normal.logpdf, DATA[["x", "y"]].to_numpy(), means, covariances))
        jacobian = np.log(sd * v["sigma"])
        gaps.append(prepared.density(point)[0] - stated - model.parameters.log_prior(values)[0] - jacobian)
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-7)


def test_loo_integrates_true_values_with_a_slope_for_each_row():
    result = fitted("y ~ me(x, se) * z")
    v = {name: column.to_numpy()[:, None] for name, column in result.draws(effects="population").items()}
    x, y, se = DATA[["x", "y", "se"]].to_numpy().T
    slope, trust = v["b_me(x)"] + v["b_me(x):z"] * Z, v["sdme_x"] ** 2 / (v["sdme_x"] ** 2 + se**2)
    mean = v["b_Intercept"] + v["b_z"] * Z + slope * (v["meanme_x"] + trust * (x - v["meanme_x"]))
    densities = stats.norm.pdf(y, mean, np.sqrt(v["sigma"] ** 2 + slope**2 * trust * se**2))
    by_hand = -np.log((1 / densities).mean(axis=0)).sum()
    assert command("compare", result.path).table.elpd_loo[0] == pytest.approx(by_hand, abs=0.2)


def test_a_contrast_sets_the_true_value_and_another_slope_draws_it():
    result = fitted("y ~ me(x, se) * z")
    draws = result.draws()
    variance = draws[["sdme_x"]].to_numpy() ** 2
    trust = variance / (variance + DATA.se.to_numpy() ** 2)
    true = (trust * DATA.x.to_numpy() + (1 - trust) * draws[["meanme_x"]].to_numpy()).mean(axis=1)
    for vary, wanted in (
        ("x=0,1", draws["b_me(x)"] + draws["b_me(x):z"] * Z.mean()),
        ("z", draws["b_z"] + draws["b_me(x):z"] * true),
    ):
        found = command("contrast", result.path, "--vary", vary).table["mean"][0]
        assert found == pytest.approx(wanted.mean(), abs=0.003)  # four Monte Carlo errors of the true values' mean


def test_a_non_linear_spec_of_the_same_model_agrees():
    priors = {"Intercept_height": "normal(0, 10)", "b_height": "normal(0, 10)", "b_gain": "normal(0, 10)"}
    lines = ["steps ~ height + gain * z", "height ~ mo(a)", "gain ~ mo(a)"]
    other = fit(DATA, lines, nonlinear=True, priors=priors | {"Intercept_gain": "normal(0, 10)"}, sampler=SHORT).draws()
    own = fitted("steps ~ mo(a) * z").draws()
    same = {"b_mo(a):z": "b_gain_mo(a)", "simo_a:z[3]": "simo_gain_a[3]", "simo_a[1]": "simo_height_a[1]"}
    for name, theirs in same.items():
        assert abs(own[name].mean() - other[theirs].mean()) < 0.3 * own[name].std()
        assert own[name].std() == pytest.approx(other[theirs].std(), rel=0.2)


@pytest.mark.parametrize(
    ("near", "far", "slope"),
    [
        ("y ~ me(x, se) * z", "y ~ me(I(x + 1000), se) * year", "b_me(I(x+1000)):year"),
        ('steps ~ mo(a, id = "a") * z', 'steps ~ mo(a, id = "a") * year', "b_mo(a):year"),
    ],
)
def test_default_priors_give_the_same_answer_far_from_zero(near, far, slope):
    one, other = (fitted(each).predict(type="mean") for each in (near, far))
    assert fitted(far).diagnostics.trustworthy and slope in fitted(far).run.parameters
    assert np.abs((one.pred_mean - other.pred_mean) / one.pred_sd).max() < 0.3


def test_a_note_says_when_the_origin_matters():
    def is_noted(right):
        return any("has steps of its own" in note for note in model_of(DATA, f"y ~ {right}").notes)

    assert is_noted("mo(a) * year") and is_noted("mo(a) + mo(a):year:f")
    assert not any(map(is_noted, ["mo(a) * z", "mo(a) * f", "mo(a) * mo(b)", 'mo(a, id = "a") * year']))


def test_the_stored_spec_gives_the_same_draws(tmp_path):
    first = fit(DATA, "steps ~ mo(a) * f", priors={"simo_a:f": "dirichlet(3)"}, sampler=SHORT)
    assert [str(each.prior) for each in first.run.model.parameters.parameters if "simo" in each.own_key] == [
        f"dirichlet({alpha})" for alpha in (1, 3, 3)
    ]
    again = bayesfit.fit(first.path / "spec.yaml", tmp_path / "again", plots=False)
    pd.testing.assert_frame_equal(again.draws(), first.draws())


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
