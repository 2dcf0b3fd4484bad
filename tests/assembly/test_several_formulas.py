"""Formulas for a family's other parameters, and several responses in one spec."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_recovers, assert_twin_matches_stan, fit, model_of

from bayesfit.errors import InputError
from bayesfit.terms.node import Scope

QUICK = {"chains": 2, "draws": 400}


def simulated(count=400):
    rng = np.random.default_rng(3)
    x, g, r = rng.normal(size=count), rng.integers(0, 12, count), rng.normal(0, 0.4, 12)
    share, phi = 1 / (1 + np.exp(-0.5 * x)), np.exp(2.5 + 0.6 * x)
    columns = {
        "y": rng.normal(1 + 2 * x, np.exp(-0.5 + 0.4 * x + r[g])),
        "n": rng.poisson(np.exp(1.5 + 0.3 * x)) * (rng.random(count) > 1 / (1 + np.exp(1 - x))),
        "p": rng.beta(share * phi, (1 - share) * phi),
        "z": rng.normal(-x, 3),
    }
    return pd.DataFrame({"x": x, "g": g, **columns})


CASES = {
    "sigma": ("gaussian", ["y ~ x", "sigma ~ x + (1 | g)"], {"b_x": 2, "b_sigma_x": 0.4, "sd_g__sigma_Intercept": 0.4}),
    "zi": ("zero_inflated_poisson", ["n ~ x", "zi ~ x"], {"b_x": 0.3, "b_zi_Intercept": -1, "b_zi_x": 1}),
    "phi": ("beta", ["p ~ x", "phi ~ x"], {"b_x": 0.5, "b_phi_Intercept": 2.5, "b_phi_x": 0.6}),
    "a line for one response": (
        "gaussian",
        ["y ~ x", "z ~ x", "sigma_y ~ x + (1 | g)"],
        {"b_y_x": 2, "b_z_x": -1, "sigma_z": 3, "b_sigma_y_x": 0.4},
    ),
    "a family each": (
        ["gaussian", "zero_inflated_poisson", "beta"],
        ["z ~ x", "n ~ x", "p ~ x", "zi ~ x", "phi ~ x"],
        {"b_z_x": -1, "b_n_x": 0.3, "b_zi_n_x": 1, "b_phi_p_x": 0.6},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_recovers(name):
    family, formula, truth = CASES[name]
    assert_recovers(fit(simulated(), formula, family=family, sampler=QUICK), truth)


@pytest.mark.parametrize("name", ["sigma", "zi", "phi"])
def test_the_twin_matches_stan(name):
    family, formula, _ = CASES[name]
    assert_twin_matches_stan(model_of(simulated(), formula, family=family))


def test_responses_add_their_densities_and_the_specific_line_wins():
    rows = simulated(20)
    model = model_of(rows, ["y ~ 0 + x", "z ~ 0 + y", "sigma ~ 0 + x", "sigma_z ~ 0 + p"])
    values = {"b_y_x": 2.0, "b_z_y": -0.5, "b_sigma_y_x": 0.4, "b_sigma_z_p": 1.5}
    assert sorted(model.parameters.names) == sorted(values)
    exact = stats.norm.logpdf(rows.y, 2 * rows.x, np.exp(0.4 * rows.x))
    exact += stats.norm.logpdf(rows.z, -0.5 * rows.y, np.exp(1.5 * rows.p))
    scope = Scope({name: np.array([value]) for name, value in values.items()}, model.rows, 1)
    np.testing.assert_allclose(model.log_density(scope)[0], exact)


def test_gaps_in_two_responses_leave_one_set_of_rows():
    rows = simulated(20).assign(y=lambda r: r.y.where(r.index != 1), z=lambda r: r.z.where(r.index != 2))
    model = model_of(rows, ["y ~ c", "z ~ c"], steps={"missing": "drop", "derive": {"c": "x - mean(x)"}})
    kept = rows.x.drop([1, 2])
    np.testing.assert_allclose(model.rows.numbers("c"), kept - kept.mean())


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        (["y ~ x", "y ~ z"], "gaussian", "y has two formulas"),
        (["y ~ x", "sigma ~ x", "sigma ~ z"], "gaussian", "sigma has two formulas"),
        (["y ~ x", "sigma | weights(p) ~ x"], "gaussian", "only a response takes a bar"),
        (
            ["y ~ x", "sigma ~ x", "sigma_y ~ z", "z ~ x", "sigma_z ~ x"],
            "gaussian",
            'nothing uses the formula for "sigma"',
        ),
        (["y ~ x", "z ~ x"], ["gaussian"] * 3, "3 families for 2 responses"),
        (["y ~ x", "sgima ~ x"], "gaussian", 'Did you mean "sigma"'),
        (["n ~ x", "sigma ~ x"], "poisson", '"sigma" is neither a column nor a parameter'),
        (["sigma ~ x", "y ~ x"], "gaussian", "the first formula must be for a response"),
    ],
)
def test_bad_input_is_located(formula, family, message):
    with pytest.raises(InputError, match=message) as caught:
        model_of(simulated(20), formula, family=family)
    assert caught.value.where
