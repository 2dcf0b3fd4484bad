"""Every special term and joint prior, from one table. A new term adds a row to TERMS."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import (
    assert_engines_agree,
    assert_recovers,
    assert_same_posterior,
    assert_twin_matches_stan,
    fit,
    model_of,
    scattered,
    spec_of,
)

import bayesfit
from bayesfit.compiler.plan import PLAIN, Tuning
from bayesfit.parameters.simplex import Simplex
from bayesfit.terms.registry import SPECIAL

COUNT = 120


def simulated():
    rng = np.random.default_rng(4)

    def noise(sd=1.0):
        return rng.normal(0, sd, COUNT)

    d = pd.DataFrame({"x": rng.uniform(0, 6, COUNT), "u": noise(), "v": noise(), "w": noise()})
    d["g"], d["t"] = np.repeat(["a", "b"], COUNT // 2), np.tile(np.arange(COUNT // 2), 2)
    d["id"], d["dose"], d["se"] = np.arange(COUNT) % 15, rng.integers(0, 4, COUNT), rng.uniform(0.2, 0.5, COUNT)
    d["wave"] = np.sin(d.x) + noise(0.4)
    d["waves"] = np.where(d.g == "a", np.sin(d.x), 0.3 * d.x) + noise(0.4)
    d["scaled"] = d.u * np.sin(d.x) + noise(0.4)
    d["fan"] = 1 + noise() * np.exp(np.sin(d.x))
    d["counts"] = rng.poisson(np.exp(1 + np.sin(d.x)))
    d["steps"] = 1 + np.array([0, 1.8, 2.1, 3])[d.dose] + noise(0.7)
    d["rating"] = np.digitize(np.array([0, 1.8, 2.1, 3])[d.dose] + rng.logistic(size=COUNT), [1, 2.5])
    d["u_seen"], d["v_seen"] = d.u + noise() * d.se, d.v + noise() * d.se
    d["line"] = 1 + 2 * d.u + noise()
    d["plane"] = 1 + d.u - d.v + noise()
    d["events"] = rng.poisson(np.exp(0.5 + 0.5 * d.u))
    d["echo"] = 2 - d.v + 0.6 * (d.line - 1 - 2 * d.u) + noise(0.8)
    shocks, series = noise().reshape(2, -1), np.zeros((2, COUNT // 2))
    for t in range(COUNT // 2):
        series[:, t] = shocks[:, t] + 0.6 * series[:, t - 1]
    d["drift"] = 3 + d.u + series.ravel()
    d["smear"] = 3 + (shocks + 0.5 * np.pad(shocks, ((0, 0), (1, 0)))[:, :-1]).ravel()
    pair = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 15)[d.id]
    d["left"], d["right"] = pair[:, 0] + noise(0.7), pair[:, 1] + noise(0.7)
    return d.sample(frac=1, random_state=1).reset_index(drop=True)


DATA = simulated()


@dataclass(frozen=True)
class Term:
    formula: object
    truth: dict
    keys: dict = field(default_factory=dict)
    curve: object = None  # the true mean on the link scale
    is_latent: bool = False  # rows have parameters of their own
    against_plain: bool = False  # by sampling, where something is integrated out


WAVE, SLOPES = np.sin(DATA.x), {"b_u": 2, "b_v": 0, "b_w": 0}
TERMS = {
    "offset": Term("line ~ offset(2 * u)", {"b_Intercept": 1}),
    "s": Term("wave ~ s(x)", {"sigma": 0.4}, curve=WAVE),
    "s by a factor": Term("waves ~ g + s(x, by = g, k = 6)", {}, curve=np.where(DATA.g == "a", WAVE, 0.3 * DATA.x)),
    "s by a number": Term("scaled ~ s(x, by = u, k = 6)", {"sigma": 0.4}, curve=DATA.u * WAVE),
    "s for sigma": Term(["fan ~ 1", "sigma ~ s(x, k = 6)"], {"b_Intercept": 1}),
    "s for counts": Term("counts ~ s(x, k = 6)", {}, {"family": "poisson"}, curve=1 + WAVE),
    "gp": Term("wave ~ gp(x, k = 16)", {"sigma": 0.4}, curve=WAVE),
    "gp for counts": Term("counts ~ gp(x, k = 16, scale = false)", {}, {"family": "poisson"}, curve=1 + WAVE),
    "mo": Term("steps ~ mo(dose)", {"b_Intercept": 1, "b_mo(dose)": 1, "simo_dose[1]": 0.6, "simo_dose[2]": 0.1}),
    "mo for ratings": Term("rating ~ mo(dose)", {"b_Intercept[1]": 1, "b_mo(dose)": 1}, {"family": "cumulative"}),
    "me": Term(
        "plane ~ me(u_seen, se) + me(v_seen, se)",
        {"b_me(u_seen)": 1, "b_me(v_seen)": -1, "sdme_u_seen": 1, "corme__u_seen__v_seen": 0, "sigma": 1},
        is_latent=True,
        against_plain=True,
    ),
    "me for counts": Term("events ~ me(u_seen, se)", {"b_me(u_seen)": 0.5}, {"family": "poisson"}, is_latent=True),
    "ar": Term("drift ~ u + ar(t, g, p = 2)", {"ar[1]": 0.6, "ar[2]": 0, "b_u": 1, "sigma": 1}),
    "ma": Term("smear ~ ma(t, g)", {"ma[1]": 0.5, "b_Intercept": 3, "sigma": 1}),
    "arma": Term("drift ~ u + arma(t, g)", {"ar[1]": 0.6, "ma[1]": 0}, {"family": "student"}),
    "rescor": Term(["line ~ u", "echo ~ v"], {"rescor__line__echo": 0.6, "b_echo_v": -1}, {"rescor": True}),
    "rescor by row": Term(["line ~ u", "echo ~ v", "sigma_echo ~ w"], {"rescor__line__echo": 0.6}, {"rescor": True}),
    "horseshoe": Term("line ~ u + v + w", SLOPES, {"priors": {"b": "horseshoe(df = 3, par_ratio = 0.5)"}}),
    "R2D2": Term("line ~ x + u + v + w", SLOPES, {"priors": {"b": "R2D2(cons_D2 = 1)", "b_x": "exponential(9)"}}),
    "groups across formulas": Term(
        ["left ~ 1 + (1 | p | id)", "right ~ 1 + (1 | p | id)"],
        {"cor_id__left_Intercept__right_Intercept": 0.8, "sd_id__left_Intercept": 1, "sigma_right": 0.7},
        is_latent=True,
        against_plain=True,
    ),
}
every_term = pytest.mark.parametrize("name", TERMS)
SHORT = {"chains": 2, "draws": 500}


@cache
def model(name):
    return model_of(DATA, TERMS[name].formula, **TERMS[name].keys)


@cache
def fitted(name):
    return fit(DATA, TERMS[name].formula, sampler=SHORT, **TERMS[name].keys)


def test_the_table_has_every_term():
    assert SPECIAL.keys() <= TERMS.keys()


@every_term
def test_stan_matches_numpy(name):
    assert_twin_matches_stan(model(name), spread=1.0)


@pytest.mark.parametrize("tuning", [Tuning(), PLAIN], ids=["tuned", "plain"])
@pytest.mark.parametrize("name", [name for name, term in TERMS.items() if not term.is_latent])
def test_the_program_is_the_stated_posterior_in_other_coordinates(name, tuning):
    """Stan's density is numpy's prior and likelihood times a Jacobian, which is found by differences."""
    table, (prepared, points) = model(name).parameters, scattered(model(name), tuning, count=3, spread=0.5)
    implied = {p.names[-1] for p in table.parameters if isinstance(p, Simplex) or p.prior.kind == "R2D2"}
    names = [name for name in table.names if name not in implied] + [latent.name for latent in table.latents]

    def flat(point):
        values = prepared.values_at(point)
        return np.concatenate([np.ravel(values[name]) for name in names])

    gaps = []
    for point in points:
        values = prepared.values_at(point)
        stated = table.log_prior(values)[0] + model(name).log_likelihood(values, 1)[0]
        for latent in table.latents:
            stated += stats.norm.logpdf(values[latent.name], 0, latent.gaussian.sds(values)).sum()
        jacobian = np.array([flat(point + step) - flat(point - step) for step in 1e-5 * np.eye(len(point))])
        gaps.append(prepared.density(point)[0] - stated - np.linalg.slogdet(jacobian / np.abs(flat(point)))[1])
        gaps[-1] -= np.log(np.abs(flat(point))).sum()
    rounding = 1e-13 * max(abs(prepared.density(point)[0]) for point in points)  # a wild sigma gives a vast density
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-4 + rounding, rtol=0)


@pytest.mark.parametrize("name", [name for name, term in TERMS.items() if term.against_plain])
def test_tuned_and_plain_give_one_posterior(name):
    plain = fit(DATA, TERMS[name].formula, sampler=SHORT | {"tuning": "off", "warmup": 300}, **TERMS[name].keys)
    first_latents = [column for column in plain.draws().columns if "[1" in column][:4]
    assert_same_posterior(fitted(name), plain, [*plain.run.parameters, *first_latents])


@every_term
def test_simulated_values_are_recovered(name):
    assert_recovers(fitted(name), TERMS[name].truth)
    if TERMS[name].curve is not None:
        found = fitted(name).predict(type="link")
        assert np.mean(np.abs(found.pred_mean - TERMS[name].curve) < 3 * found.pred_sd) > 0.9
        assert found.pred_sd.mean() < 0.2


@pytest.mark.parametrize("name", [name for name in TERMS if not name.startswith("me")])
def test_one_new_row_gets_its_fitted_value_from_a_stored_run(name):
    new = bayesfit.load(fitted(name).path).predict(DATA.iloc[[7]], type="mean")
    old = fitted(name).predict(type="mean")
    np.testing.assert_allclose(new.pred_mean, old.pred_mean[old.x == DATA.x[7]], rtol=1e-9)


@every_term
def test_the_stored_spec_gives_the_same_draws(name, tmp_path):
    again = bayesfit.fit(fitted(name).path / "spec.yaml", tmp_path / "again", plots=False)
    pd.testing.assert_frame_equal(again.draws(), fitted(name).draws())


@every_term
def test_priors_can_be_drawn_and_simulated_from(name):
    spec = spec_of(TERMS[name].formula, sampler={"chains": 1, "draws": 50}, **TERMS[name].keys)
    run = bayesfit.prior_predict(spec, data=DATA, seed=1, plots=False)
    assert list(run.draws().columns) == list(fitted(name).draws().columns)
    assert np.isfinite(run.draws().to_numpy(float)).all() and len(run.predict_draws(ndraws=2)) >= 2 * COUNT


@pytest.mark.cmdstan
def test_the_engines_agree():
    formula = [
        "wave ~ s(x, k = 5) + gp(u, k = 6) + mo(dose) * v",
        "plane ~ me(u_seen, se) * mo(dose) + (0 + me(u_seen, se) | id)",
        "drift ~ u + ar(t, g)",
        "smear ~ u + v + ma(t, g)",
    ]
    assert_engines_agree(model_of(DATA, formula, priors={"b_drift": "horseshoe()", "b_smear": "R2D2()"}))


@pytest.mark.cmdstan
def test_the_engines_agree_on_correlated_responses():
    assert_engines_agree(model_of(DATA, ["line ~ me(u_seen, se) * me(v_seen, se)", "echo ~ 1"], rescor=True), PLAIN)
