"""What the notation means, what it refuses, and that its models recover what was simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from support import assert_recovers, assert_same_posterior, assert_twin_matches_stan, fit, model_of, summary

import bayesfit
from bayesfit.data.table import Column
from bayesfit.errors import InputError
from bayesfit.terms.node import Scope

IDS = list("abcdef")
SHIFT = np.array([-5.0, -3, -1, 1, 3, 5])
WAVE = np.array([1.0, -1, 0.5, -0.5, 1.5, -1.5])


def rows(count=240):
    rng = np.random.default_rng(1)
    g, kind = np.arange(count) % 6, np.arange(count) // 6 % 3
    data = pd.DataFrame({"x": rng.uniform(0, 100, count), "z": rng.normal(size=count), "g": g, "kind": kind})
    data["B"] = rng.integers(2, size=count)
    labels = {"id": np.array(IDS)[g], "species": np.array(list("pqr"))[kind], "condition": np.array(["A", "B"])[data.B]}
    return data.assign(y=rng.normal(size=count), **labels)


def ramp(x):
    return np.maximum(x, 0)


def quantity(model, values, name="mu", on=None, **scope):
    """At one draw."""
    draw = {key: np.asarray(value, dtype=float)[None] for key, value in values.items()}
    likelihood = model.likelihoods[0]
    return likelihood.full(Scope(draw, on or model.rows, 1, **scope), likelihood.quantities[name])[0]


CPS = {"cp_1": 30, "cp_2": 60}
MEANINGS = [
    (
        ["y ~ 1 + x", "~ 0 + x", "~ 0"],
        CPS | {"Intercept_1": 2, "x_1": 0.5, "x_2": -1, "sigma_1": 3},
        lambda d: 2 + 0.5 * np.minimum(d.x, 30) - np.clip(d.x - 30, 0, 30),
        lambda d: 3,
    ),
    (
        ["y ~ 0 + I(x^2)", "y ~ 1 ~ x + I(x^2)", "y ~ 0 + x:condition"],
        CPS
        | {"I(x^2)_1": 1, "Intercept_2": 5, "x_2": 2, "I(x^2)_2": -1, "sigma_1": 1}
        | {"x:condition[A]_3": 3, "x:condition[B]_3": 4},
        lambda d: np.select(
            [d.x < 30, d.x < 60], [d.x**2, 5 + 2 * (d.x - 30) - (d.x - 30) ** 2], -835 + (3 + d.B) * (d.x - 60)
        ),
        lambda d: 1,
    ),
    (
        ["y ~ 1 + z + condition + offset(g)", "~ 0 + z + sigma(1)", "~ 1 + sin(x)"],
        CPS
        | {"Intercept_1": 1, "z_1": 2, "condition[B]_1": 3, "z_2": 4, "Intercept_3": 5, "sin(x)_3": 6}
        | {"sigma_1": 1, "sigma_2": 7},
        lambda d: (
            d.g + np.select([d.x < 30, d.x < 60], [1 + 2 * d.z + 3 * d.B, 1 + 4 * d.z + 3 * d.B], 5 + 6 * np.sin(d.x))
        ),
        lambda d: np.where(d.x < 30, 1, 7),
    ),
    (
        ["y ~ 1 + (1 | id) + sigma(1 + (1 | id))", "~ 1 + sigma(0 + x)", "~ 0 + (0 | id)"],
        CPS
        | {"Intercept_1": 1, "Intercept_2": 9, "sigma_Intercept_1": -1, "sigma_x_2": 0.1}
        | {"Intercept_1_id": SHIFT, "sigma_Intercept_1_id": WAVE, "Intercept_1_id_sd": 1, "sigma_Intercept_1_id_sd": 1},
        lambda d: np.where(d.x < 30, 1, 9) + SHIFT[d.g] * (d.x < 60),
        lambda d: np.exp(-1 + WAVE[d.g] + 0.1 * np.clip(d.x - 30, 0, 30)),
    ),
    (
        ["y ~ 1 + (condition || id) + (1 | species)", "(1 | id) ~ 0 + (1 + x | id)"],
        {"cp_1": 40, "cp_1_id": SHIFT, "Intercept_1": 0, "sigma_1": 1, "cor_id__Intercept_2__x_2": 0}
        | {"Intercept_1_id": SHIFT, "condition[B]_1_id": WAVE, "Intercept_2_id": -WAVE, "x_2_id": SHIFT}
        | {"Intercept_1_species": [1, 2, 3], "Intercept_1_species_sd": 1, "cp_1_sd": 1}
        | {f"{name}_id_sd": 1 for name in ("Intercept_1", "condition[B]_1", "Intercept_2", "x_2")},
        lambda d: (
            d.kind
            + 1
            + np.where(
                d.x < 40 + SHIFT[d.g], SHIFT[d.g] + d.B * WAVE[d.g], SHIFT[d.g] * (d.x - 40 - SHIFT[d.g]) - WAVE[d.g]
            )
        ),
        lambda d: 1,
    ),
]


@pytest.mark.parametrize(("segments", "values", "mean", "sigma"), MEANINGS)
def test_names_and_meaning(segments, values, mean, sigma):
    data = rows(60)
    model = model_of(data, segments=segments, along="x")
    assert {*model.parameters.names, *(latent.name for latent in model.parameters.latents)} == values.keys()
    np.testing.assert_allclose(quantity(model, values), mean(data), atol=1e-9)
    np.testing.assert_allclose(quantity(model, values, "sigma"), sigma(data))
    assert_twin_matches_stan(model, spread=0.3)


def four_segments(d):
    first, second = 20 + SHIFT[d.g], 50 + 4.0 * (d.kind - 1)
    return np.where(d.x < 80 - SHIFT[d.g], 10 + 0.8 * (np.clip(d.x, first, second) - first), 15)


BEND = {"cp_1": 45, "x_2": 0.4}
RECOVERED = {
    "a varying bend": (
        ["y ~ 1", "1 + (1 | id) ~ 0 + x"],
        lambda d: (20 + 0.5 * ramp(d.x - 50 - 5 * SHIFT[d.g]), 2),
        {"cp_1": 50, "Intercept_1": 20, "x_2": 0.5, "sigma_1": 2, "cp_1_id[a]": -25, "cp_1_id[e]": 15},
    ),
    "three change points and two groupings": (
        ["y ~ 1", "1 + (1 | id) ~ 0 + x", "1 + (1 | species) ~ 0", "(1 | id) ~ 1"],
        lambda d: (four_segments(d), 1.5),
        {"cp_1": 20, "cp_2": 50, "cp_3": 80, "Intercept_4": 15, "cp_2_species[r]": 4, "cp_3_id[a]": 5},
    ),
    "a group intercept that persists and is turned off": (
        ["y ~ 1 + (1 | id)", "~ 0 + x", "~ 1 + (0 | id)"],
        lambda d: (np.where(d.x < 70, 10 + SHIFT[d.g] + 0.4 * ramp(d.x - 25), 17), 2),
        {"cp_1": 25, "cp_2": 70, "x_2": 0.4, "Intercept_3": 17, "Intercept_1_id[f]": 5},
    ),
    "independent contrasts": (
        ["y ~ 1 + condition + (condition || id)", "~ 0 + x"],
        lambda d: (SHIFT[d.g] + d.B * (3 + 2 * WAVE[d.g]) + 0.4 * ramp(d.x - 45), 2),
        BEND | {"condition[B]_1": 3, "condition[B]_1_id[e]": 3},
    ),
    "a coefficient per level": (
        ["y ~ 1 + (0 + condition || id)", "~ 0 + x"],
        lambda d: (np.where(d.B, 2 * WAVE[d.g], SHIFT[d.g]) + 0.4 * ramp(d.x - 45), 2),
        BEND | {"condition[A]_1_id[a]": -5, "condition[B]_1_id[e]": 3},
    ),
    "independent slopes": (
        ["y ~ 1 + (1 + z || id)", "~ 0 + x"],
        lambda d: (SHIFT[d.g] + d.z * WAVE[d.g] + 0.4 * ramp(d.x - 45), 2),
        BEND | {"z_1_id[f]": -1.5},
    ),
    "a block that is replaced": (
        ["y ~ 1 + (condition || id)", "~ 0 + x + (1 || id)"],
        lambda d: (np.where(d.x < 45, SHIFT[d.g] + 2 * d.B * WAVE[d.g], 3 * WAVE[d.g]) + 0.4 * ramp(d.x - 45), 2),
        BEND | {"Intercept_2_id[e]": 4.5},
    ),
    "groups in the mean and in sigma": (
        ["y ~ 1 + (1 | id) + sigma(1 + (condition || id))", "~ 0 + x"],
        lambda d: (SHIFT[d.g] + 0.4 * ramp(d.x - 45), np.exp(0.1 * SHIFT[d.g] + 0.5 * d.B * WAVE[d.g])),
        BEND | {"sigma_Intercept_1": 0, "sigma_Intercept_1_id[f]": 0.5, "sigma_condition[B]_1_id[f]": -0.75},
    ),
    "correlated slopes": (
        ["y ~ 1", "~ 1 + x + (1 + x | id)"],
        lambda d: (np.where(d.x < 40, 0, 15 + SHIFT[d.g] + (0.2 + 0.1 * WAVE[d.g]) * (d.x - 40)), 2),
        {"cp_1": 40, "Intercept_2": 15, "x_2": 0.2, "x_2_id[e]": 0.15},
    ),
}


def simulated(law, count=240):
    data = rows(count)
    mean, sd = law(data)
    return data.assign(y=mean + sd * data.y)


@pytest.mark.parametrize(("segments", "law", "truth"), RECOVERED.values(), ids=RECOVERED)
def test_recovers(segments, law, truth):
    along = "x" if "condition || id)" in segments[0] else None
    sampler = {"chains": 2, "draws": 600, "adapt_delta": 0.9}
    assert_recovers(fit(simulated(law), segments=segments, along=along, sampler=sampler), truth)


def test_shared_bounded_and_fixed_parameters():
    data = simulated(lambda d: (np.select([d.x < 30, d.x < 60], [1 + 0.1 * d.x, 12], 1 + 0.1 * (d.x - 60)), 1))
    priors = {"Intercept_1": "normal(0, 5)", "Intercept_3": "Intercept_1", "x_3": "x_1", "cp_2": "constant(60)"}
    priors["Intercept_2"] = "normal(0, 20) T[Intercept_1, ]"
    result = fit(data, segments=["y ~ 1 + x", "~ 1", "~ 1 + x"], priors=priors)
    assert_recovers(result, {"cp_1": 30, "Intercept_1": 1, "x_3": 0.1, "Intercept_2": 12})
    draws = result.draws()
    assert (draws.x_1 == draws.x_3).all() and (draws.cp_2 == 60).all()


def test_autoregression_changes_by_segment():
    x, errors, rng = np.arange(300.0), [0.0], np.random.default_rng(0)
    for at in x:
        errors.append((0.8 if at < 150 else -0.5) * errors[-1] + rng.normal())
    result = fit({"x": x, "y": errors[1:]}, segments=["y ~ 1 + ar(2)", "~ 0 + ar(1)"], along="x")
    assert_recovers(result, {"cp_1": 150, "ar1_1": 0.8, "ar2_1": 0, "ar1_2": -0.5, "sigma_1": 1})
    data = rows(40).assign(x=np.arange(40) * 1.3 // 1)
    assert_twin_matches_stan(
        model_of(data, segments=["y ~ 1 + ar(1)", "~ 1 + ar(2, 1 + x) + ma(1)", "~ 0 + ar(0)"]), 0.3
    )


def test_default_priors_follow_the_units_and_the_origin():
    """Calendar years, where x = 0 is far from every row."""
    data = simulated(lambda d: (0.3 * d.x - 0.6 * ramp(d.x - 50), 2), 100)
    segments = ["y ~ 1 + x", "~ 0 + x"]
    near = summary(fit(data, segments=segments))
    far = summary(fit(data.assign(x=data.x + 1900, y=1000 * data.y), segments=segments))
    for name, value in {"cp_1": far["mean"].cp_1 - 1900, "x_1": far["mean"].x_1 / 1000}.items():
        assert abs(near["mean"][name] - value) < 0.15 * near["sd"][name]
    assert abs(far["mean"].Intercept_1 / 1000 + 1900 * 0.3) < 4 * far["sd"].Intercept_1 / 1000


def test_shuffled_rows_give_the_same_posterior_and_keep_their_order():
    data = simulated(lambda d: (np.where(d.x < 60, 0.3 * ramp(d.x - 20 - SHIFT[d.g]), 3), 1.5), 120).sort_values("x")
    shuffled, segments = data.sample(frac=1, random_state=0), ["y ~ 1", "(1 | id) ~ 0 + x", "~ 1"]
    first, second = fit(data, segments=segments), fit(shuffled, segments=segments)
    assert_same_posterior(first, second)
    means = [
        pd.Series(run.model.likelihoods[0].mean(Scope(run.values, run.model.rows, run.draws)).mean(axis=0), frame.index)
        for run, frame in ((first.run, data), (second.run, shuffled))
    ]
    assert (means[0] - means[1]).abs().max() < 0.3


def places(values, name, array):
    return np.asarray(values[name])[:, None] + np.asarray(values[array][:, :])


CROWDED = ["y ~ 1", "(1 | id) ~ 0 + x", "(1 | id) ~ 0"]


@pytest.mark.parametrize("last", ["(1 | id) ~ 0", "(1 | id) ~ 1"])
def test_groups_near_a_neighbour_stay_in_order(last):
    data = simulated(lambda d: (np.clip(d.x - 48 - SHIFT[d.g], 0, 2 + WAVE[d.g]), 1), 120)
    sampler = {"chains": 2, "draws": 300, "adapt_delta": 0.9, "max_treedepth": 6}
    run = fit(data, segments=[*CROWDED[:2], last], sampler=sampler, priors={"x_2": "normal(1, 0.2)"}).run
    prior = run.model.parameters.draw(np.random.default_rng(0), 500)
    for values in (run.values, prior):
        first, second = places(values, "cp_1", "cp_1_id"), places(values, "cp_2", "cp_2_id")
        assert ((data.x.min() <= first) & (first <= second) & (second <= data.x.max())).all()
        np.testing.assert_allclose(values["cp_1_id"][:, :].sum(axis=1), 0, atol=1e-9)
        assert (second - first).min() < 1


def test_prior_draws_are_not_renormalised_for_the_bounds():
    """Two groups at cp -+ d fit inside the axis with a chance that falls as the sd grows."""
    data = {"x": [0, 1, 2, 10.0], "y": [1, 2, 4, 3.0], "id": list("abab")}
    priors = {"cp_1": "constant(5)", "cp_1_sd": "uniform(0, 30)"}
    model = model_of(data, segments=CROWDED[:2], priors=priors)
    grid = np.linspace(0.01, 30, 3000)
    weights = 2 * norm.cdf(5 / (grid / np.sqrt(2))) - 1
    drawn = model.parameters.draw(np.random.default_rng(0), 8000)["cp_1_sd"]
    assert abs(drawn.mean() - np.average(grid, weights=weights)) < 0.3


def test_groups_can_be_left_out_or_unseen():
    data = rows(60)
    model = model_of(data, segments=["y ~ 1 + (1 | id)", *CROWDED[1:]])
    values = {"cp_1": 40, "cp_2": 42, "cp_1_sd": 20, "cp_2_sd": 20, "Intercept_1": 0, "Intercept_1_id_sd": 0, "x_2": 1}
    values |= {"cp_1_id": SHIFT, "cp_2_id": SHIFT, "Intercept_1_id": WAVE}

    def mean(name):
        return quantity(model, values, groups=[node for node in model.nodes if name in node.group_names()])

    np.testing.assert_allclose(mean("none"), np.clip(data.x - 40, 0, 2))
    np.testing.assert_allclose(mean("predictor"), np.clip(data.x - 40, 0, 2) + WAVE[data.g])
    np.testing.assert_allclose(mean("cp"), np.clip(data.x - 40 - SHIFT[data.g], 0, 2))
    np.testing.assert_allclose(mean("cp_1_id"), np.clip(data.x - 40 - SHIFT[data.g], 0, ramp(2 - SHIFT[data.g])))
    fresh = {
        "id": Column(None, np.arange(60) // 2, tuple(f"new {i}" for i in range(30))),
        "x": Column(np.full(60, 200.0)),
    }
    lengths = quantity(model, values, on=model.rows.with_columns(fresh))
    assert (lengths[::2] == lengths[1::2]).all() and len(set(lengths)) == 30 and (lengths > 0).all()


def test_a_stored_spec_refits_to_the_same_draws(tmp_path):
    data = simulated(lambda d: (np.where(d.x < 60, 0.1 * d.x + 0.4 * ramp(d.x - 30 - SHIFT[d.g]), 3), 1.5), 120)
    first = fit(data, segments=["y ~ 1 + x + condition", "(1 | id) ~ 0 + x", "~ 1 + x"], output=tmp_path / "first")
    again = bayesfit.fit(tmp_path / "first" / "spec.yaml", tmp_path / "again", plots=False)
    pd.testing.assert_frame_equal(first.draws(), again.draws())


@pytest.mark.parametrize(
    ("segments", "keys", "words", "marked"),
    [
        (["y ~ 1", "~ 1"], {}, "not evident: no segment has a slope", "segments"),
        (["y ~ 1 + z", "~ 0 + x"], {}, "it could be z or x", "segments"),
        (["y ~ 1", "~ 1"], {"along": "time"}, 'no column named "time"', "time"),
        (["y ~ 1", "~ 1"], {"along": "id"}, "holds text", "id"),
        (["y ~ 1", "~ 1"], {"along": "y"}, "is the response", "y"),
        (["y ~ 1", "~ 1", "~ 1 + z"], {"along": "B"}, "3 segments, but B has 2 distinct values", "~ 1 + z"),
        (["~ 1", "~ x"], {}, "first segment needs a response", "~ 1"),
        (["y ~ 1", "0 + x"], {}, 'needs one "~"', "0 + x"),
        (["y ~ 1", "z ~ 1 ~ x"], {}, "every segment has the response y", "z ~ 1 ~ x"),
        (["y ~ 1", "1 + z ~ x"], {}, "neither a change point", "1 + z"),
        (["y ~ 1", "(z | id) ~ x"], {}, "nothing but 1", "z | id"),
        (["y ~ 1", "(1 | id) + (1 | species) ~ x"], {}, "one grouping only", "1 | species"),
        (["y ~ 1", "~ x + (0 | id)"], {}, "no term by id to turn off", "0 | id"),
        (["y ~ 1 + (1 | p | id)", "~ x"], {}, "cannot be linked", "1 | p | id"),
        (["y ~ 1 + ar(1, (1 | id))", "~ x"], {}, "ar() cannot hold a group term", "1 | id"),
        (["y ~ 1", "~ s(x)"], {}, "s() is not supported in segments", "s(x)"),
        (["y ~ x", "~ rel(x)"], {}, "rel() is not supported", "rel(x)"),
        (["y ~ 1", "~ x:sigma(1)"], {}, "cannot be part of another term", "sigma(1)"),
        (["y ~ 1", "~ x + sigma(1) + sigma(x)"], {}, "two sigma() terms", "sigma(x)"),
        (["B ~ 1", "~ x + sigma(1)"], {"family": "bernoulli"}, "no sigma", "sigma(1)"),
        (["g ~ 1", "~ x"], {"family": "cumulative"}, "a family with a mean", "cumulative"),
        (["y ~ 1", "~ 0 + log(x)"], {}, "would not join segment 2", "log(x)"),
        (["y ~ 1", "~ 0 + I(x / 10)"], {}, "would not join segment 2", "I(x / 10)"),
        (["y ~ 1 + sigma(1)", "~ 1 + sigma(0 + scale(x))"], {}, "would not join segment 2", "scale(x)"),
        (["y ~ poly(x, 2)", "~ 0 + x"], {}, "go on beneath the slope of segment 2", "poly(x, 2)"),
        (["y ~ 1 + ar(2)", "~ x"], {}, "x is not in whole steps", "ar(2)"),
        (["y ~ 1 + ar(1, time = z)", "~ x"], {}, "the axis falls as z rises", "z"),
        (["y ~ 1", "~ 0", "~ x"], {}, "nothing changes at cp_1", "~ 0"),
        (
            ["y ~ 1", "~ x", "~ x"],
            {"priors": {"cp_1": "uniform(60, 80)", "cp_2": "uniform(cp_1 + 40, 90)"}},
            "cp_2 must come 40 after cp_1",
            "uniform(cp_1 + 40, 90)",
        ),
        (
            ["y ~ 1", "~ x", "~ 1", "~ x"],
            {"priors": {"cp_1": "uniform(60, 80)", "cp_3": "constant(50)"}},
            "cp_3 must come after cp_1",
            "constant(50)",
        ),
    ],
)
def test_mistakes_are_located(segments, keys, words, marked):
    with pytest.raises(InputError) as caught:
        model_of(rows(30), segments=segments, **keys)
    where = caught.value.where
    assert words in caught.value.cause
    assert where.text[where.start : where.end].strip('"') == marked
