"""Each speed-up against the plain program."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT, assert_engines_agree, assert_same_posterior, assert_snapshot, fit, model_of, scattered

from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import PLAIN, Tuning
from bayesfit.features.groups import GroupTerm
from bayesfit.terms.node import Scope

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"g": rng.integers(0, 10, 120), "h": rng.integers(0, 6, 120), "x": rng.normal(1, 1, 120)})
DATA["z"], DATA["flag"] = rng.normal(DATA.x, 1), rng.integers(0, 2, 120)
eta = 0.4 * DATA.x + rng.normal(0, 0.8, 10)[DATA.g] + rng.normal(0, 0.5, 6)[DATA.h]
DATA["y"], DATA["count"] = rng.normal(eta + DATA.x * rng.normal(0, 0.5, 10)[DATA.g], 1), rng.poisson(np.exp(eta))
DATA["yes"], DATA["size"] = (DATA["count"] > 1).astype(int), np.exp(DATA.y)
DATA["many"], DATA["rating"] = np.arange(120) // 4, np.digitize(DATA.y, [-0.5, 0.5, 2]) + 1

WHITE, SUMS, OUT = "whitened coefficients", "sufficient statistics", "group deviations integrated out"
PARTIAL, GLM, MERGED = "groups centred by their information", "a fused GLM density", "identical rows merged"
JOINT = "small groupings centred together"
SHARE = {"k": "lognormal(1, 0.5)", "p": "beta(25, 50)"}
CASES = {
    "line": ({"formula": "y ~ x + z + offset(flag)", "priors": {"b_z": "exponential(1)"}}, {WHITE, SUMS}),
    "lognormal": ({"formula": "size ~ x + (1 | g)", "family": "lognormal"}, {WHITE, SUMS, OUT}),
    "slopes": ({"formula": "y ~ x + (x + z | g)"}, {WHITE, SUMS, OUT}),
    "crossed": ({"formula": "y ~ x + (1 | g) + (0 + x | g) + (1 | h)"}, {WHITE, SUMS, OUT, JOINT}),
    "counts": ({"formula": "count ~ x + (x | g) + (1 | h)", "family": "poisson"}, {WHITE, JOINT, GLM}),
    "merged": ({"formula": "yes ~ flag + (1 | h)", "family": "bernoulli"}, {WHITE, JOINT, MERGED}),
    "share": ({"formula": "y ~ k * p^2 * x", "nonlinear": True, "priors": SHARE}, set()),
    "spread": ({"formula": ["y ~ x + (1 | p | g)", "sigma ~ (1 | p | g)"]}, {WHITE, JOINT}),
    "many": ({"formula": "count ~ x + (x | many) + (1 | h)", "family": "poisson"}, {WHITE, JOINT, PARTIAL, GLM}),
    "ratings": ({"formula": "rating ~ x + (1 | many) + (1 | h)", "family": "cumulative"}, {WHITE, JOINT, PARTIAL}),
}


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("many", "ratings")])  # slow when plain
def test_the_tuned_posterior_is_the_plain_one(name):
    keys, used = CASES[name]
    tuned, plain = fit(DATA, **keys), fit(DATA, sampler={"tuning": "off"}, **keys)
    assert set(tuned.run.record["sampling"]["attempts"][0]["levers"]) == used
    assert plain.run.record["sampling"]["attempts"][0]["levers"] == []
    some_deviations = [column for column in tuned.draws().columns if column.startswith("r_")][::7]
    assert_same_posterior(tuned, plain, tuned.run.parameters + some_deviations)


def log_jacobian(prepared, point, read):
    steps = 1e-5 * np.eye(len(point))
    columns = [read(prepared.values_at(point + step)) - read(prepared.values_at(point - step)) for step in steps]
    return np.linalg.slogdet(np.array(columns) / 2e-5)[1]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("form", ["partially non-centred", "non-centred", "centred"])
def test_the_tuned_density_is_exact(name, form):
    """Stan's density is the joint one in scipy and numpy, with the Jacobian and less what is integrated out."""
    model = model_of(DATA, **CASES[name][0])
    prepared, points = scattered(model, Tuning(latents=form), count=3, spread=1)
    blocks = list(dict.fromkeys(term.block for term in model.find(GroupTerm)))
    sampled = [array.name for b in blocks for array in b.arrays if array.name in prepared.compiled.variables]

    def read(values):
        return np.concatenate([values[name].ravel() for name in model.parameters.names + sampled])

    gaps = []
    for point in points:
        values = prepared.values_at(point)
        joint = model.log_likelihood(values, 1)[0] + model.parameters.log_prior(values)[0]
        for block in blocks:
            covariance = block.factor(values)[0] @ block.factor(values)[0].T
            joint += stats.multivariate_normal(cov=covariance).logpdf(block.seen(values, slice(None), 1)[0]).sum()
            if block.arrays[0].name not in sampled:
                columns = np.hstack([term.design.matrix(model.rows) for term in block.terms])
                for group in range(block.size):
                    z = columns[block.grouping.match(model.rows)[0] == group] / values["sigma"]
                    joint -= np.linalg.slogdet(z.T @ z + np.linalg.inv(covariance))[1] / 2
        gaps.append(prepared.density(point)[0] - joint - log_jacobian(prepared, point, read))
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-5)


@pytest.mark.cmdstan
def test_both_engines_give_every_optimisation_the_same_density():
    formulas = [
        "y ~ x + (x | g) + (1 | h)",
        "count ~ x + (x || flag:h) + (1 | flag)",
        "z ~ 0 + x",
        "rating ~ (1 | many)",
    ]
    families = ["gaussian", "negbinomial", "gaussian", "cumulative"]
    priors = {"b_z_x": "gamma(2, 1)", "sigma_z": "normal(0, sigma_y)"}
    assert_engines_agree(model_of(DATA, formulas, family=families, priors=priors))


@pytest.mark.parametrize("engine", ["embedded", pytest.param("cmdstan", marks=pytest.mark.cmdstan)])
def test_spare_cores_share_the_rows(engine):
    data = DATA.sample(6000, replace=True, random_state=1).assign(x=np.random.default_rng(2).normal(size=6000))
    keys = {"formula": ["count ~ x", "size ~ 1"], "family": ["poisson", "exponential"]}
    sampler = {"method": "nuts", "chains": 1, "draws": 1000, "engine": engine}
    shared = fit(data, **keys, sampler=sampler | {"cores": 2})
    assert "reduce_sum" in (shared.path / "model.stan").read_text()
    assert_same_posterior(shared, fit(data, **keys, sampler={"cores": 1, "chains": 2}))


def test_the_gaussian_program_gets_no_rows():
    written = compile_model(model_of(DATA, "y ~ x + (x | g)"), Tuning())
    assert max(np.size(value) for value in written.data.values()) < len(DATA)


def test_programs_hold_no_data_names_or_prior_values():
    def code(data, formula, prior):
        text = compile_model(model_of(data, formula, priors={"b": prior, "sigma": prior}), Tuning()).code
        return [code for line in text.splitlines() if (code := line.partition("//")[0].strip())]

    other = DATA.rename(columns={"y": "mass", "g": "site"})[:70]
    assert code(DATA, "y ~ x + (x | g)", "normal(0, 1)") == code(other, "mass ~ z + x + (z | site)", "normal(2, 7)")


@pytest.mark.parametrize(("name", "tuning"), [("line", Tuning()), ("crossed", Tuning()), ("counts", PLAIN)])
def test_programs_read_as_before(name, tuning):
    code = compile_model(model_of(DATA, **CASES[name][0]), tuning).code
    assert_snapshot(code, ROOT / f"tests/programs/{name}.stan")


def test_a_chunk_of_rows_has_the_values_of_the_whole():
    model = model_of(DATA, **CASES["counts"][0])
    scope, rows = Scope(model.parameters.draw(np.random.default_rng(2), 5), model.rows, 5), np.array([7, 3, 99])
    np.testing.assert_allclose(model.log_density(scope.chunk(rows)), model.log_density(scope)[:, rows])
