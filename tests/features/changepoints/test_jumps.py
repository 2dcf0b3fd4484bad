"""Jumps that are summed out or proposed have the posterior that the spec states."""

import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_engines_agree, assert_same_posterior, fit, model_of

from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import PLAIN, Tuning
from bayesfit.inference.prepare import prepare


def faint(family="gaussian", count=24):
    """Few rows, ties and small changes, so that priors, order and empty segments all matter."""
    rng = np.random.default_rng(3)
    x = np.round(rng.uniform(0, 10, count) * 2) / 2
    mean = 1.0 * (x > 4) + 0.15 * np.maximum(x - 4, 0)
    y = rng.poisson(np.exp(mean)) if family == "poisson" else rng.normal(mean, 0.7)
    frame = pd.DataFrame({"x": x, "y": y, "z": rng.normal(2, 1, count), "w": rng.uniform(0.5, 2, count)})
    groups = {"id": np.resize(list("abc"), count), "site": np.resize(list("ppqq"), count)}
    frame = frame.assign(t=x + rng.uniform(0, 0.4, count), c=np.resize([0, 0, 0, 1, 0, -1], count), **groups)
    return frame.assign(step=frame.t.rank() * 1.2 // 1)


def levers(model, tuning=Tuning()):
    return "; ".join(
        lever.removeprefix("jumps ") for lever in compile_model(model, tuning).optimisations if "jumps" in lever
    )


def log_posterior(model, values, count):
    """From the rows' density in numpy, with the deviations' prior and the order written out here."""
    total, chain = model.parameters.log_prior(values), []
    for name, array in model.axis.change_points.items():
        shifts = values[array] if array else np.zeros((count, 1))
        chain.append((array and array[5:], values[name][:, None] + shifts))
        if array:
            sd = np.abs(values[f"{name}_sd"])
            total = total - (shifts.shape[1] - 1) * np.log(sd) - 0.5 * (shifts**2).sum(axis=1) / sd**2
    points = [model.parameters.scalars[name] for name in model.axis.change_points]
    inside = (((point.low < at) & (at < point.high)).all(axis=1) for point, (_, at) in zip(points, chain, strict=True))
    valid = np.all(list(inside), axis=0)
    for (first, low), (second, high) in itertools.pairwise(chain):
        valid &= (low < high).all(axis=1) if first == second else low.max(axis=1) < high.min(axis=1)
    return np.nan_to_num(np.where(valid, total + model.log_likelihood(values, count), -np.inf), nan=-np.inf)


def metropolis(model, values, steps=400):
    """A plain random walk from each draw. If the draws are right, it leaves their distribution as it is."""
    rng, count = np.random.default_rng(0), len(next(iter(values.values())))
    widths = {name: np.std(drawn) for name, drawn in values.items() if np.ptp(drawn)}
    height = log_posterior(model, values, count)
    for _ in range(steps):
        moved = dict(values)
        for name in rng.choice(list(widths), rng.integers(1, 3), replace=False):
            noise = rng.standard_normal(values[name].shape) * widths[name] * rng.choice([0.4, 1.5])
            moved[name] = values[name] + (noise - noise.mean(axis=1, keepdims=True) if noise.ndim > 1 else noise)
        with np.errstate(all="ignore"):
            reached = log_posterior(model, moved, count)
        taken = np.log(rng.random(count)) < reached - height
        values = {name: np.where(taken, moved[name].T, drawn.T).T for name, drawn in values.items()}
        height = np.where(taken, reached, height)
    return values


NEAR = "normal(0, 1)"
SD = "lognormal(0, 0.4)"
LEVELS = {"Intercept_1": NEAR, "Intercept_2": NEAR}
ROUTES = {
    "a slope after the jump, under a tight prior on the intercept": (
        ["y ~ 1 + x", "~ 1 + x + z"],
        {
            "priors": {
                "Intercept_1": NEAR,
                "Intercept_2": "normal(0.5, 0.6)",
                "x_2": "normal(0.3, 0.15)",
                "cp_1": "normal(4, 1.2)",
            }
        },
        "summed out: cp_1",
    ),
    "counts with a curve and a centred intercept": (
        ["y ~ 1", "~ 1 + x + I(x^2) + z + x:z"],
        {
            "family": "poisson",
            "priors": {
                "Intercept_2_centred": "normal(1, 0.3)",
                "z_2": "normal(0, 0.2)",
                "x_2": "normal(0, 0.2)",
                "x:z_2": "normal(0, 0.05)",
                "I(x^2)_2": "normal(0, 0.03)",
            },
        },
        "summed out: cp_1",
    ),
    "two jumps whose priors lean on each other": (
        ["y | weights(w) ~ 1", "~ 1 + x", "~ 0 + x + sigma(1)"],
        {
            "priors": LEVELS
            | {
                "x_2": "normal(0, 0.3)",
                "x_3": "normal(0, 0.3)",
                "cp_1": "logistic(4, 2)",
                "cp_2": "normal(3, 2) T[cp_1, ]",
                "sigma": "lognormal(-0.3, 0.3)",
            }
        },
        "summed out: cp_1, cp_2",
    ),
    "a jump after a bend, with censoring": (
        ["y | cens(c) ~ 1", "~ 0 + x", "~ 1"],
        {"priors": {"Intercept_1": NEAR, "x_2": "normal(0, 0.3)", "Intercept_3": NEAR, "cp_2": "uniform(cp_1, 9)"}},
        "summed out: cp_2",
    ),
    "a varying jump with a slope and a prior": (
        ["y ~ 1", "(1 | id) ~ 1 + x"],
        {"priors": LEVELS | {"x_2": "normal(0, 0.3)", "cp_1": "normal(6, 1.5)", "cp_1_sd": SD}},
        "summed out: cp_1",
    ),
    "two varying jumps": (
        ["y ~ 1", "(1 | id) ~ 1", "(1 | id) ~ 1"],
        {"priors": LEVELS | {"Intercept_3": NEAR, "cp_1_sd": SD, "cp_2_sd": SD}},
        "summed out: cp_1, cp_2",
    ),
    "varying counts with a slope": (
        ["y ~ 1", "(1 | id) ~ 1 + x"],
        {"family": "poisson", "priors": LEVELS | {"x_2": "normal(0, 0.2)", "cp_1_sd": SD}},
        "proposed from a sum: cp_1",
    ),
    "a varying jump and a common one": (
        ["y ~ 1", "(1 | id) ~ 1", "~ 1"],
        {"priors": LEVELS | {"Intercept_3": "normal(2, 0.5)", "cp_1_sd": SD, "cp_2": "normal(8, 1)"}},
        "proposed from a sum: cp_2; summed out: cp_1",
    ),
    "bends that vary by two groupings": (
        ["y ~ 1", "(1 | id) ~ 0 + x", "(1 | site) ~ 0"],
        {"priors": {"Intercept_1": NEAR, "x_2": "normal(0.4, 0.1)", "cp_1_sd": SD, "cp_2_sd": SD}},
        "",
    ),
    "least gaps that bind": (
        ["y ~ 1", "~ 1", "~ 1 + x", "~ 1"],
        {
            "priors": LEVELS
            | {"Intercept_3": NEAR, "x_3": "normal(0, 0.3)", "Intercept_4": NEAR}
            | {"cp_2": "uniform(cp_1 + 3.2, 9)", "cp_3": "normal(7, 3) T[1.3 + cp_2, ]"}
        },
        "summed out: cp_1, cp_2, cp_3",
    ),
    "a bend within a window after a jump": (
        ["y ~ 1", "~ 1", "~ 0 + x"],
        {"priors": LEVELS | {"x_3": "normal(0, 0.3)", "cp_2": "normal(cp_1 + 2, 2) T[cp_1 + 1, cp_1 + 4]"}},
        "summed out: cp_1",
    ),
    "a future jump at the pace of two others": (
        ["y ~ 1", "~ 1", "~ 1", "~ 1"],
        {
            "priors": LEVELS
            | {"Intercept_3": NEAR, "Intercept_4": NEAR, "cp_3": "normal(2 * cp_2 - cp_1, 3) T[max(x), ]"}
        },
        "summed out: cp_1, cp_2",
    ),
    "a jump that may lie beyond the rows": (
        ["y ~ 1 + x", "~ 1"],
        {"priors": LEVELS | {"x_1": "normal(0, 0.3)", "cp_1": "normal(11, 3)"}},
        "summed out: cp_1",
    ),
    "groups whose jumps may lie beyond the rows": (
        ["y ~ 1", "(1 | id) ~ 1"],
        {
            "priors": {
                "Intercept_1": "normal(1, 0.3)",
                "Intercept_2": "normal(1.5, 0.3)",
                "cp_1": "uniform(-3, 14)",
                "cp_1_sd": SD,
            }
        },
        "summed out: cp_1",
    ),
    "autoregression across a jump": (
        ["y ~ 1 + ar(1)", "~ 1 + t + ar(1)"],
        {"along": "t", "priors": LEVELS | {"t_2": "normal(0, 0.3)", "ar": "normal(0.5, 0.1)"}},
        "summed out: cp_1",
    ),
    "two lags and gaps across a jump": (
        ["y ~ 1 + ar(2, time = step)", "~ 1 + t + ar(1)"],
        {"along": "t", "priors": LEVELS | {"t_2": "normal(0, 0.3)", "ar": "normal(0.3, 0.2)"}},
        "proposed from a sum: cp_1",
    ),
    "a moving average across a jump": (
        ["y ~ 1 + ma(1, time = step)", "~ 1"],
        {"along": "t", "priors": LEVELS | {"ma": "normal(0.3, 0.2)"}},
        "proposed from a sum: cp_1",
    ),
}


@pytest.mark.parametrize(("segments", "keys", "route"), ROUTES.values(), ids=ROUTES)
def test_draws_are_stationary_under_a_plain_random_walk(segments, keys, route):
    sampler = {"draws": 1000, "adapt_delta": 0.9, "chains": 2}
    result = fit(faint(keys.get("family")), segments=segments, sampler=sampler, **{"along": "x", **keys})
    run, errors = result.run, 4 / np.sqrt(min(result.diagnostics.ess_bulk, 1000))
    assert errors < 0.3
    assert levers(run.model) == route
    drawn = {name: np.asarray(run.values[name]) for name in run.parameters}
    drawn |= {name: np.asarray(run.values[name][:, :]) for name in run.arrays}
    walked = metropolis(run.model, drawn)
    for name, share in itertools.product(drawn, (0.1, 0.5, 0.9)):
        found = np.mean(drawn[name] < np.quantile(walked[name], share, axis=0), axis=0)
        assert np.abs(found - share).max() < errors * np.sqrt(share * (1 - share)), (name, share, found)


def test_three_jumps_match_enumeration():
    """With normal priors and a known sigma, each way of putting the jumps in gaps has a closed form."""
    x, y = np.array([0, 1, 1, 3, 4, 7.0]), np.array([0.1, -0.4, 0.3, 1.5, 2.2, 0.4])
    priors = {f"Intercept_{k}": "normal(0, 1.5)" for k in range(1, 5)} | {"sigma_1": "constant(0.6)"}
    draws = fit({"x": x, "y": y}, segments=["y ~ 1", *["~ 1"] * 3], along="x", priors=priors).draws()
    edges, weights = np.unique(x), {}
    for gaps in itertools.combinations_with_replacement(range(len(edges) - 1), 3):
        segment = (x[:, None] > edges[list(gaps)]).sum(axis=1)
        covariance = 1.5**2 * (segment[:, None] == segment) + 0.6**2 * np.eye(len(x))
        volume = np.prod(np.diff(edges)[list(gaps)]) / np.prod([gaps[: i + 1].count(g) for i, g in enumerate(gaps)])
        weights[gaps] = volume * stats.multivariate_normal(cov=covariance).pdf(y)
    places = draws[["cp_1", "cp_2", "cp_3"]].to_numpy()
    assert (np.diff(places) > 0).all()
    found = np.searchsorted(edges, places) - 1
    for gaps, weight in weights.items():
        assert abs((found == gaps).all(axis=1).mean() - weight / sum(weights.values())) < 0.025, gaps


def test_the_plain_program_agrees():
    priors = {"Intercept_1": "normal(0, 0.3)", "Intercept_2": "normal(0.3, 0.3)", "sigma_1": "constant(3)"}
    keys = {"segments": ["y ~ 1", "~ 1"], "along": "x", "priors": priors}
    plain = fit(faint(count=12), sampler={"tuning": "off", "adapt_delta": 0.6, "draws": 2000}, **keys)
    assert levers(plain.run.model, PLAIN) == ""
    assert_same_posterior(plain, fit(faint(count=12), **keys))


def test_merged_rows_keep_their_weight():
    rng = np.random.default_rng(0)
    x = np.repeat(np.arange(6.0), 40)
    y = rng.binomial(1, np.where(x < 3, 0.35, 0.55))
    result = fit({"x": x, "y": y}, segments=["y ~ 1", "~ 1"], along="x", family="bernoulli")
    assert "identical rows merged" in json.dumps(result.run.record)
    grid = np.linspace(-8, 8, 801)

    def evidence(part):
        return (stats.t(3, 0, 2.5).pdf(grid) * np.exp(part.sum() * grid - len(part) * np.logaddexp(0, grid))).sum()

    exact = np.array([evidence(y[x <= gap]) * evidence(y[x > gap]) for gap in range(5)])
    found = np.bincount(result.draws()["cp_1"].astype(int), minlength=5)
    np.testing.assert_allclose(found / found.sum(), exact / exact.sum(), atol=0.04)


@pytest.mark.parametrize(
    ("segments", "keys"),
    [
        (["y ~ 1", "~ 1"], {"priors": {"cp_1": "constant(4)"}}),
        (["y ~ 1", "~ 1", "~ 0 + x"], {"priors": {"cp_2": "uniform(2 * cp_1, 20)"}}),
        (["y ~ 1 + x", "~ 1"], {"family": {"name": "poisson", "link": "identity"}}),
    ],
)
def test_jumps_that_must_stay_parameters_do(segments, keys):
    assert levers(model_of(faint("poisson"), segments=segments, along="x", **keys)) == ""


def test_a_program_grows_in_proportion_to_the_rows():
    def size(count):
        x = np.linspace(0, 1, count)
        y = np.random.default_rng(0).normal(3.0 * (x > 0.4) + x)
        written = compile_model(model_of({"x": x, "y": y}, segments=["y ~ 1", "~ 1 + x"]), Tuning())
        return re.sub("//.*", "", written.code).split(), sum(np.size(value) for value in written.data.values())

    (code, small), (same, large) = size(10_000), size(100_000)
    assert code == same and code.count("for") == 1 and large <= 10 * small


def test_starts_find_both_of_two_like_jumps():
    x = np.arange(90.0)
    y = np.where((x >= 30) & (x < 60), 4.0, 0) + np.tile([-1, 1, 1, -1, 0, 0], 15)
    prepared = prepare(
        compile_model(model_of({"x": x, "y": y}, segments=["y ~ 1", "~ 1"], along="x"), Tuning()),
        np.random.default_rng(0),
    )
    places = sorted(prepared.values_at(mode.point)["cp_1"][0] for mode in prepared.modes)
    np.testing.assert_allclose(places, [29.5, 59.5], atol=1)


@pytest.mark.cmdstan
def test_engines_agree():
    segments = [
        "y ~ 1 + z + (1 | id)",
        "(1 | id) ~ 0 + x",
        "~ 1 + x",
        "(1 | site) ~ 1 + sigma(1)",
        "(1 | site) ~ 1 + x",
    ]
    rng = np.random.default_rng(0)
    data = faint(count=120)
    data["y"] += np.select([data.x > 8.2, data.x > 6.2, data.x > 4.2], [-9, 12, 6], np.maximum(data.x - 1.5, 0))
    data["x"] += rng.uniform(0, 0.1, len(data))
    model = model_of(data, segments=segments, along="x", priors={"cp_2": "logistic(4, 2)"})
    assert levers(model) == "proposed from a sum: cp_2; summed out: cp_3, cp_4"
    assert_engines_agree(model)
