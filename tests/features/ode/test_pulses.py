"""Doses as pulses in a rate, and linear systems by the matrix exponential."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_engines_agree, assert_recovers, fit, model_of

from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import Tuning
from bayesfit.engines.density import Density
from bayesfit.errors import InputError
from bayesfit.formula.affine import CONSTANT, affine
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.parse import template
from bayesfit.terms.node import Scope

PULSE = "dose / 0.5 * (t %% 12 < 0.5) * (t < 36)"
PRIORS = {"ka": "lognormal(0, 0.5)", "k": "lognormal(-2, 1)"}


def after_bolus(t, ka, k):
    return ka / (ka - k) * (np.exp(-k * t.clip(0)) - np.exp(-ka * t.clip(0)))


def doses(ka=1.2, k=0.1):
    """Three half-hour infusions into the gut, as the sum of many boluses."""
    rows = pd.DataFrame({"id": np.repeat([1, 2, 3], 9), "t": np.tile([1, 2, 4, 11.9, 12.2, 14, 25, 30, 48], 3)})
    rows["dose"] = 50.0 * rows.id
    moments = np.add.outer([0, 12, 24], (np.arange(2000) + 0.5) / 4000).ravel()
    rows["exact"] = rows.dose * after_bolus(np.subtract.outer(rows.t.to_numpy(), moments), ka, k).sum(axis=1) / 2000
    return rows.assign(y=rows.exact * np.exp(np.random.default_rng(0).normal(0, 0.05, len(rows))))


def keys(dosing=PULSE, clearing="k * blood", priors=PRIORS, **options):
    states = {
        "gut": {"rate": f"{dosing} - ka * gut", "initial": 0},
        "blood": {"rate": f"ka * gut - {clearing}", "initial": 0},
    }
    ode = {"time": "t", "by": "id", "start": 0, "states": states, **options}
    return {"formula": "y ~ log(blood)", "family": "lognormal", "ode": ode, "priors": priors}


def squared_error(rows, **given):
    """Of Stan's log states against log(y), from its gradient in log(sigma) at sigma = 1."""
    priors = {name: f"constant({value})" for name, value in given.pop("values").items()}
    written = compile_model(model_of(rows, **keys(priors=priors | {"sigma": "exponential(1)"}, **given)), Tuning())
    density = Density(written.code, written.data)
    return density(density.unconstrain({"sigma": 1.0}))[1][0] + len(rows), written.code


@pytest.mark.parametrize(
    ("options", "route"),
    [({}, "each_exp"), ({"solver": "nonstiff"}, "ode_ckrk"), ({"clearing": "k * blood^1"}, "ode_ckrk")],
)
def test_pulses_give_the_closed_form(options, route):
    error, code = squared_error(doses().assign(y=lambda r: r.exact), values={"ka": 1.2, "k": 0.1}, **options)
    assert route in code and error == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(("ka", "k"), [(1e7, 0.1), (3.0, 2.0), (1e-3, 1e-9)])
def test_the_exponential_keeps_its_digits_when_stiff_slow_or_nearly_vanished(ka, k):
    rows = pd.DataFrame({"id": 1, "t": [0.5, 3, 40.0]})
    rows["y"] = after_bolus(rows.t.to_numpy(), ka, k)
    spec = keys(dosing="0")
    spec["ode"]["states"]["gut"]["initial"] = 1
    spec["priors"] = {"ka": f"constant({ka})", "k": f"constant({k})", "sigma": "exponential(1)"}
    written = compile_model(model_of(rows, **spec), Tuning())
    density = Density(written.code, written.data)
    assert "each_exp" in written.code
    assert density(density.unconstrain({"sigma": 1.0}))[1][0] + 3 == pytest.approx(0, abs=1e-12)


def test_pulses_are_fitted():
    assert_recovers(fit(doses(), **keys(), sampler={"chains": 2}), {"ka": 1.2, "k": 0.1, "sigma": 0.05})


@pytest.mark.cmdstan
def test_the_engines_agree_on_the_exponential():
    assert_engines_agree(model_of(doses(), **keys()))


def test_a_short_pulse_at_an_estimated_time_is_not_stepped_over():
    rows = pd.DataFrame({"id": 1, "t": [30.0, 40], "dose": 1.0})
    rows["y"] = after_bolus(rows.t.to_numpy() - 17.33 - 0.05, 1.2, 0.1)
    dosing, values = "10 * (t > lag) * (t < lag + 0.1)", {"ka": 1.2, "k": 0.1, "lag": 17.33}
    assert squared_error(rows, dosing=dosing, values=values)[0] < 1e-6
    model = model_of(rows, **keys(dosing, priors=PRIORS | {"lag": "normal(15, 5)"}))
    found = Scope({name: np.array([value]) for name, value in values.items()}, model.rows, 1).of(model.named["blood"])
    np.testing.assert_allclose(found[0], rows.y, rtol=1e-3)


@pytest.mark.parametrize("test", ["t %% 12 == 0", "12 == t", "1 - (t - dose != 2)", "t in [12, 24]"])
def test_an_instant_is_refused(test):
    with pytest.raises(InputError, match="t equals a value only for an instant"):
        model_of(doses(), **keys(f"dose * ({test})"))


def test_equality_that_lasts_is_kept():
    rows = doses().query("t < 12").assign(y=lambda r: r.exact)
    assert squared_error(rows, dosing="2 * dose * (floor(2 * t) == 0)", values={"ka": 1.2, "k": 0.1})[0] < 1e-9


FORMS = st.recursive(
    st.sampled_from(["x", "z", "a", "2"]),
    lambda inner: st.tuples(
        st.sampled_from(["({}) + ({})", "({}) - ({})", "({}) * ({})", "-({}) / exp({})", "ifelse(a > 0, {}, {})"]),
        inner,
        inner,
    ).map(lambda parts: parts[0].format(*parts[1:])),
    max_leaves=6,
)


@given(FORMS)
def test_an_affine_form_has_the_value_of_its_tree(text):
    values = dict(zip("xza", np.random.default_rng(0).normal(size=(3, 8)), strict=True)) | {CONSTANT: 1.0}
    if form := affine(template(text), ["x", "z"]):
        parts = (Evaluator({"a": values["a"]})(weight) * values[name] for name, weight in form.items())
        np.testing.assert_allclose(sum(parts), Evaluator(values)(template(text)), atol=1e-9)
