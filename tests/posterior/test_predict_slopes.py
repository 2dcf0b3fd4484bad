"""Slopes are exact derivatives, through every kind of term."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import command, fit

from bayesfit.formula.dual import Dual, NoDerivative, slope_of
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.functions import FUNCTIONS
from bayesfit.formula.parse import template

QUICK = {"chains": 1, "warmup": 150, "draws": 100}
pytestmark = pytest.mark.filterwarnings("ignore:Do not trust")


def slope(text, x, direction=1.0):
    return slope_of(Evaluator({"x": Dual(np.atleast_1d(x), direction)})(template(text)))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_has_its_derivative(name):
    x, step = np.array([0.13, 0.42, 0.77]), 1e-6
    forms = {1: ["x"], 2: ["x + 1, 0.6", "1.3, x", "2 - x, x"]}[FUNCTIONS[name].arity]
    for text in (f"{name}({form})" for form in forms if not name.startswith("gamma_") or form == "1.3, x"):
        text = text.replace("log1m_exp(x", "log1m_exp(-x")
        up, down = (Evaluator({"x": x + shift})(template(text)) for shift in (step, -step))
        np.testing.assert_allclose(slope(text, x), (up - down) / (2 * step), rtol=1e-5, atol=1e-8, err_msg=text)


SMOOTH = st.recursive(
    st.sampled_from(["x", "2", "0.5"]),
    lambda inner: (
        st.builds("{}({})".format, st.sampled_from(["sin", "tanh", "inv_logit", "atan", "-"]), inner)
        | st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner)
        | st.builds("({} / (1 + ({})^2))".format, inner, inner)
    ),
    max_leaves=6,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(SMOOTH, st.floats(-2, 2))
def test_any_expression_follows_the_chain_rule(text, x):
    up, down = (Evaluator({"x": np.float64(x + shift)})(template(text)) for shift in (1e-6, -1e-6))
    np.testing.assert_allclose(slope(text, x), (up - down) / 2e-6, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "right", "left"), [("abs(x)", 1, -1), ("pmax(x, 0)", 1, 0), ("ifelse(x > 0, 3 * x, 2 * x)", 3, 2)]
)
def test_a_corner_has_a_slope_on_each_side(text, right, left):
    assert (slope(text, 0.0), -slope(text, 0.0, -1.0)) == (right, left)


def test_a_slope_is_never_dropped_in_silence():
    for lose in (np.asarray, np.unique, np.arcsinh, lambda x: np.zeros(2).__setitem__(slice(None), x)):
        with pytest.raises(NoDerivative):
            lose(Dual(np.ones(2), 1.0))


def test_the_slope_in_a_logarithm_is_exact_on_skewed_rows():
    rng = np.random.default_rng(1)
    x = np.exp(rng.normal(0, 3, 200))
    result = fit({"x": x, "y": rng.normal(2 * np.log(x))}, "y ~ log(x)")
    b = result.draws()["b_log(x)"].mean()
    assert result.contrast("x")["mean"][0] == pytest.approx(b * np.mean(1 / x), rel=1e-10)
    assert result.contrast("x", grid="x=0.01")["mean"][0] == pytest.approx(b / 0.01, rel=1e-10)
    assert result.contrast("x", step=1)["mean"][0] == pytest.approx(b * np.mean(np.log1p(1 / x)), rel=1e-10)
    assert result.contrast("x", step=1).contrast[0] == "(x + 1) - x"


@pytest.mark.parametrize(
    ("term", "at", "part"),
    [
        ("I(x > 0)", 0, lambda x: 0 * x),
        ("sqrt(x)", 0, lambda x: 0.5 / np.sqrt(x)),
        ("pmax(x - 2, 0)", 2, lambda x: x > 2),
    ],
)
def test_rows_without_a_slope_are_named_and_left_out(term, at, part):
    rng = np.random.default_rng(2)
    x = rng.uniform(0.5, 4, 80)
    x[[3, 7]] = at
    result = fit({"x": x, "y": rng.normal(0.2 * x + (x > 0))}, f"y ~ x + {term}")
    outcome, (_, b, other, _) = command("contrast", result.path, "--vary", "x"), result.summary()["mean"]
    assert outcome.table["mean"][0] == pytest.approx(b + other * np.mean(part(x[x != at])), rel=1e-5)
    assert "No slope exists on lines 4, 8" in outcome.err
    outcome = command("contrast", result.path, "--vary", "x", "--grid", f"x={at}")
    assert outcome.code == 2 and "--step" in outcome.err


RNG = np.random.default_rng(3)
ROWS = pd.DataFrame({"x": RNG.uniform(1, 5, 60), "z": RNG.uniform(1, 2, 60), "g": np.tile(list("abcdef"), 10)})
ROWS["y"] = RNG.gamma(40, (2 + np.sin(ROWS.x)) / 40)
ROWS["k"], ROWS["rating"] = RNG.poisson(ROWS.x), np.digitize(ROWS.x + RNG.normal(size=60), [2, 4]) + 1
ROWS["angle"] = RNG.vonmises(2.5 + 0.2 * ROWS.x, 20)
DECAY = {"time": "x", "start": 0, "states": {"u": {"rate": "-r * u^2 / z", "initial": "a * z"}}}
PRIORS = {"a": "lognormal(1, 0.3)", "r": "lognormal(-2, 0.3)"}
MODELS = {
    "bases": {"formula": "y ~ poly(x, 2):z + bs(log(x), df = 4):I(z^2) + ns(x * z, df = 3)"},
    "derived": {"formula": "y ~ w + (1 + v | g)", "steps": {"derive": {"v": "scale(log(x))", "w": "v^2 * z"}}},
    "overwritten": {"formula": "k ~ x + offset(x / 9)", "family": "poisson", "steps": {"derive": {"x": "sqrt(x)"}}},
    "smooths": {"formula": "y ~ s(x, by = z, k = 5) + gp(x, k = 8, c = 2)"},
    "non-linear": {
        "formula": ["y ~ a * exp(-r * x)", "a ~ 1 + x"],
        "nonlinear": True,
        "priors": {"b_a": "normal(0, 1)", "Intercept_a": "normal(2, 1)", "r": PRIORS["r"]},
    },
    "distributional": {"formula": ["y ~ x", "sigma ~ x"], "family": "lognormal"},
    "hurdle": {"formula": ["k ~ x", "hu ~ x"], "family": "hurdle_poisson"},
    "truncated": {"formula": "y | trunc(ub = 6) ~ x", "family": "gamma"},
    "ratings": {"formula": "rating ~ x", "family": "cumulative"},
    "angles": {"formula": "angle ~ x", "family": "von_mises"},
    "left side": {"formula": "sqrt(y) ~ x"},
    "segments": {"segments": ["y ~ 1 + x", "~ 0 + x"]},
    "ode": {"formula": "y ~ u", "ode": DECAY | {"by": "g"}, "priors": PRIORS},
    "mediated": {"formula": ["z ~ x", "k ~ z + x"], "family": ["gamma", "poisson"]},
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_slope_is_the_limit_of_small_steps(kind):
    rows = ROWS.assign(z=ROWS.groupby("g").z.transform("first")) if kind == "ode" else ROWS
    result = fit(rows, sampler=QUICK, **MODELS[kind])
    for name in "xz" if kind in ("ode", "bases") else "x":
        exact = result.contrast(name, draws=True).iloc[:, 2:].to_numpy()
        up, down = (result.contrast(name, step=h, draws=True).iloc[:, 2:].to_numpy() for h in (1e-4, -1e-4))
        assert np.abs(exact).max() > 1e-3
        assert np.median(np.abs(exact - (up - down) / 2e-4)) < 1e-4 * np.abs(exact).mean()


def test_rows_are_told_apart_by_their_own_columns_and_steps_have_levels():
    data = ROWS.assign(x=np.tile([-2, -1, 1, 2, 2, 3], 10))
    result = fit(data, "y ~ x + mo(rating)", steps={"derive": {"x": "x^2"}}, sampler=QUICK)
    assert result.contrast("x")["mean"][0] == pytest.approx(2 * data.x.mean() * result.draws().b_x.mean())
    assert list(result.contrast("rating").contrast) == ["2 - 1", "3 - 1"]


def test_the_effect_of_a_noisy_predictor_is_that_of_its_true_value():
    result = fit(ROWS.assign(se=0.8), "y ~ me(x, se)", sampler=QUICK)
    b = result.draws()["b_me(x)"].mean()
    np.testing.assert_allclose([result.contrast(vary)["mean"][0] for vary in ("x", "x=2,3")], b)
