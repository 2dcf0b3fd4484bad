"""Groupings with few levels, and the thresholds of ordinal models, leave neither ridges nor funnels."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import model_of, scattered

from bayesfit.compiler.plan import Tuning
from bayesfit.features.groups import GroupTerm

rng = np.random.default_rng(0)
ROWS = 900
DATA = pd.DataFrame(
    {name: rng.integers(0, size, ROWS) for name, size in {"a": 3, "b": 4, "id": 30, "item": 25}.items()}
)
DATA["x"], DATA["dose"], DATA["region"] = rng.normal(size=ROWS), rng.integers(0, 4, ROWS), DATA["id"] % 5
eta = 0.5 * DATA.x + sum(rng.normal(0, 1, 30)[DATA[name]] for name in ("a", "b", "id", "item", "region"))
latent = rng.logistic(eta - eta.mean())
DATA["rating"], DATA["yes"] = np.digitize(latent, [-7, -1, 0.5, 2]) + 1, (latent > 0).astype(int)  # 1 is rare
DATA["y"], DATA["choice"] = latent, np.array(list("pqr"))[np.digitize(latent, [-1, 1])]
NESTED = "yes ~ x + (1 | a) + (1 | b) + (1 | a:b) + (1 | region) + (1 | id)"


def curvature(density, point, axes):
    steps = 1e-4 * np.eye(len(point))[axes]
    return np.array([(density(point - step)[1] - density(point + step)[1])[axes] / 2e-4 for step in steps])


def places(prepared, wanted):
    """The unconstrained coordinates of Stan's parameters whose names begin so."""
    start = prepared.compiled.start({})
    moved = start | {name: value + 1 for name, value in start.items() if name.startswith(wanted)}
    return np.flatnonzero(prepared.density.unconstrain(moved) != prepared.density.unconstrain(start))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        *(("rating ~ x + (1 | id) + (1 | b)", family) for family in ("cumulative", "sratio", "cratio", "acat")),
        ("rating ~ (1 | id)", "cumulative"),
        ("yes ~ x + (1 | id) + (1 | item)", "bernoulli"),
        (NESTED, "bernoulli"),
    ],
)
def test_no_direction_is_a_ridge(formula, family):
    prepared, _ = scattered(model_of(DATA, formula, family=family), Tuning())
    factor = prepared.modes[0].factor
    widths = np.linalg.svd(factor / np.linalg.norm(factor, axis=1, keepdims=True))[1]
    assert len(widths) == prepared.density.size and widths.max() / widths.min() < 3


@pytest.mark.parametrize("change", [-2, 1.5])
def test_the_widths_do_not_follow_the_sds_of_small_groupings(change):
    prepared, _ = scattered(model_of(DATA, NESTED, family="bernoulli"), Tuning())
    point = prepared.modes[0].point.copy()
    point[places(prepared, ("sd1_group1", "sd1_group3", "sd1_group4"))] += change
    roots = np.linalg.eigvalsh(curvature(prepared.density, point, places(prepared, ("b_white", "r_raw"))))
    assert roots.min() > 0.6 and roots.max() < 1.6


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        ("rating ~ x + (x | a)", {"family": "sratio"}),
        (["rating ~ x + (1 | a)", "disc ~ (1 | b)"], {"family": "cumulative"}),
        ("rating ~ x + (1 | a)", {"family": "cumulative", "priors": {"Intercept": "uniform(-9, 9)"}}),
        ("yes ~ mo(dose) + (1 | a)", {"family": "bernoulli"}),
        ("yes ~ x + (1 | a) + (1 | b)", {"family": "bernoulli", "priors": {"b_x": "exponential(1)"}}),
        ("yes ~ x + dose + (1 | a)", {"family": "bernoulli", "priors": {"b": "horseshoe(1)"}}),
        ("choice ~ x + (1 | a)", {"family": "categorical"}),
    ],
)
def test_the_density_is_exact(formula, keys):
    model = model_of(DATA[:200], formula, **keys)
    prepared, points = scattered(model, Tuning(), count=3, spread=1)
    blocks = list(dict.fromkeys(term.block for term in model.find(GroupTerm)))
    names = model.parameters.names + [array.name for block in blocks for array in block.arrays]

    def read(point):
        values = prepared.values_at(point)
        return np.concatenate([values[name].ravel() for name in names])

    gaps = []
    for point in points:
        values = prepared.values_at(point)
        joint = model.log_likelihood(values, 1)[0] + model.parameters.log_prior(values)[0]
        for block in blocks:
            prior = stats.multivariate_normal(cov=block.factor(values)[0] @ block.factor(values)[0].T)
            joint += prior.logpdf(block.seen(values, slice(None), 1)[0]).sum()
        slopes = np.array([read(point + step) - read(point - step) for step in 1e-5 * np.eye(len(point))]) / 2e-5
        # A simplex has one result more than it has coordinates, which changes the volume by a constant factor.
        gaps.append(prepared.density(point)[0] - joint - np.linalg.slogdet(slopes @ slopes.T)[1] / 2)
    assert "small groupings centred together" in prepared.compiled.optimisations
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-5)
