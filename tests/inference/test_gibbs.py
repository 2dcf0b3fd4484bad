import numpy as np
import pytest
from family_table import TABLE
from scipy import integrate, special, stats
from support import assert_same_posterior, command, fit, model_of, spec_of

import bayesfit
from bayesfit.compiler.numeric.model import NumericModel
from bayesfit.compiler.numeric.structure import Structure
from bayesfit.engines.interface import Reporter
from bayesfit.inference.gibbs.proposal import Proposal
from bayesfit.revision.sampler_choice import suits_gibbs
from bayesfit.terms.node import Scope

GIBBS, NUTS = {"method": "gibbs"}, {"method": "nuts"}
RNG, ROWS = np.random.default_rng(5), 700
X, Z = RNG.normal(size=(2, ROWS))
G, H = RNG.integers(120, size=ROWS), RNG.integers(105, size=ROWS)
MEAN = 0.5 * X + 0.7 * RNG.normal(size=120)[G] + 0.3 * RNG.normal(size=105)[H]
DATA = {"x": X, "z": Z, "g": G, "h": H, "few": G % 5, "w": RNG.integers(0, 4, ROWS), "y": RNG.normal(MEAN)}
DATA |= {"event": (RNG.random(ROWS) < special.expit(MEAN)).astype(int), "count": RNG.poisson(np.exp(MEAN))}
DATA |= {"rating": np.digitize(DATA["y"], [-1, 0, 1]) + 1}


@pytest.mark.parametrize("row", [row for row in TABLE if row.name != "von_mises"], ids=lambda row: row.name)
def test_the_target_is_the_models_own_density(row):
    # A formula for sigma keeps a Gaussian model on the general path.
    lines = ["sigma ~ x"] if row.name in ("gaussian", "lognormal") else []
    model = row.model(row.data(), lines=lines)
    numeric, rng = NumericModel(Structure(model)), np.random.default_rng(0)
    free = numeric.priors.start + rng.uniform(-0.02, 0.02, (4, numeric.coefficients.count))
    inputs = numeric.coefficients.added_to(numeric.offsets, free[:, :, None])
    ours = numeric.log_densities(numeric.bounded(inputs)).sum(axis=1)
    theirs = model.log_density(Scope(numeric.results([], free), model.rows, 4)).sum(axis=1)
    assert np.ptp(theirs) > 1e-3
    np.testing.assert_allclose(ours - ours[0], theirs - theirs[0], atol=1e-7)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y | weights(w) ~ x + (x | g) + (1 | h)", "gaussian"),
        ("y | weights(w) ~ x", "gaussian"),
        ("event ~ x + (1 | g) + (1 | h)", "bernoulli"),
        ("count ~ x + offset(z / 5) + (1 | g) + (1 | few)", "poisson"),
        ("rating ~ s(x, k = 5) + (1 | few)", "cumulative"),
        (["y ~ x + (1 | a | g)", "sigma ~ z + (1 | a | g)"], "gaussian"),
    ],
)
def test_agrees_with_nuts(formula, family):
    ours = fit(DATA, formula, family=family, sampler=GIBBS)
    theirs = fit(DATA, formula, family=family, sampler=NUTS, priors=ours.run.record["spec"]["priors"])
    assert (ours.run.method, theirs.run.method) == ("gibbs", "nuts")
    assert ours.summary()[["ess_bulk", "ess_tail"]].min().min() >= 1000
    assert_same_posterior(ours, theirs)
    one, other = (each.summary(effects="all").set_index("parameter") for each in (ours, theirs))
    assert (abs(one["mean"] - other["mean"]) / other["sd"]).max() < 0.3
    np.testing.assert_allclose(one["upper"] - one["lower"], other["upper"] - other["lower"], rtol=0.25)


def test_the_tail_under_separation_matches_quadrature():
    data = {"y": np.zeros(2000, dtype=int), "x": np.arange(2000) < 20}
    data["y"][1000:] = 1
    found = fit(data, "y ~ 0 + I(x + 0)", family="bernoulli", priors={"b": "normal(0, 5)"})
    grid = np.linspace(-30, 5, 4001)
    below = integrate.cumulative_trapezoid(stats.norm.pdf(grid, 0, 5) * special.expit(-grid) ** 20, grid, initial=0)
    shares = np.interp(found.draws()[found.run.parameters[0]], grid, below / below[-1])
    assert found.run.method == "gibbs"
    np.testing.assert_allclose(np.quantile(shares, [0.02, 0.5, 0.98]), [0.02, 0.5, 0.98], atol=0.04)
    assert np.quantile(shares, 0.02) < 0.035


@pytest.mark.parametrize("seed", range(5))
def test_a_proposal_knows_its_own_density(seed):
    rng = np.random.default_rng(seed)
    quantiles, root = np.cumsum(rng.uniform(0.1, 1, (2, 9)), axis=1), np.array([[1, 0], [0.6, 0.8]])
    proposal = Proposal(quantiles, root, rng.normal(0, 0.3, 2))
    scores = rng.normal(0, 3, (50, 2))
    np.testing.assert_allclose(proposal.scores(proposal.at(scores))[0], scores, atol=1e-9)
    points, target = proposal.draw(rng, 100_000), stats.multivariate_normal(quantiles[:, 4], 0.2)
    weights = np.exp(target.logpdf(points) - proposal.scores(points)[1])
    np.testing.assert_allclose(np.cov(points.T, aweights=weights), target.cov, atol=0.015)


@pytest.mark.parametrize(
    ("formula", "keys", "expected"),
    [
        ("event ~ x + (1 | g)", {}, True),
        ("event ~ x + (1 | few)", {}, False),
        ("event ~ x + (1 | g)", {"sampler": {"adapt_delta": 0.9}}, False),
        ("event ~ x + (1 | g)", {"priors": {"b": "constant(1)"}}, False),
        ("event ~ x + (1 | g)", {"priors": {"b": "exponential(1)"}}, False),
        ("event ~ mo(w) + (1 | g)", {}, False),
        ("event ~ factor(h) + (1 | g)", {}, False),
    ],
)
def test_the_rule_goes_by_structure_and_size(formula, keys, expected):
    assert suits_gibbs(model_of(DATA, formula, family="bernoulli", **keys)) is expected


def test_nuts_keeps_a_gaussian_model_whose_one_grouping_it_integrates_out():
    assert not suits_gibbs(model_of(DATA, "y ~ x + (x | g)"))
    assert suits_gibbs(model_of(DATA, "y ~ x + (x | g) + (1 | h)"))


def test_asking_for_cmdstan_asks_for_nuts(monkeypatch):
    assert model_of(DATA, "y ~ x", sampler={"engine": "cmdstan"}).document.spec.sampler.method == "nuts"
    monkeypatch.setenv("BAYESFIT_ENGINE", "cmdstan")
    assert model_of(DATA, "y ~ x").document.spec.sampler.method == "nuts"


def test_a_model_of_another_kind_is_refused():
    with pytest.raises(bayesfit.InputError, match="gibbs needs independent rows"):
        fit(DATA, "y ~ x + ar(p = 1)", sampler=GIBBS)


def test_a_hopeless_chain_gives_way_to_nuts(monkeypatch):
    monkeypatch.setattr("bayesfit.inference.gibbs.run.HOPELESS_ACCEPTANCE", 1.1)
    notes, spec = [], spec_of("event ~ x + (1 | g)", family="bernoulli")
    found = bayesfit.fit(spec, data=DATA, seed=1, plots=False, reporter=Reporter(notes.append))
    assert found.run.method == "nuts" and any("Gibbs sampler was given up" in note for note in notes)


def test_noiseless_data_are_refused():
    with pytest.raises(bayesfit.InputError, match="explains y exactly"):
        fit(DATA | {"y": 2 * X + G % 7}, "y ~ x + (1 | g) + (1 | h)")


@pytest.mark.parametrize(("chains", "draws"), [(4, 30), (1, 2500), (3, 777)])
def test_given_draws_are_kept_exactly(chains, draws):
    found = fit(DATA, "event ~ x + (1 | g)", family="bernoulli", sampler={"chains": chains, "draws": draws})
    assert (found.run.method, found.run.chains, len(found.draws())) == ("gibbs", chains, chains * draws)


def test_a_seed_repeats_on_any_cores(monkeypatch):
    monkeypatch.setattr("bayesfit.inference.gibbs.run.SHARED_ROWS", 2 * ROWS)
    one, other = (fit(DATA, "count ~ x + (1 | g)", family="poisson", sampler={"cores": n}).draws() for n in (1, 2))
    assert one.equals(other)


def test_the_run_serves_every_command(tmp_path):
    run, priors = tmp_path / "run", {"Intercept": "normal(0, 2)", "b": "normal(0, 1)", "sd": "normal(0, 1)"}
    found = fit(DATA, "event ~ x + (1 | g)", run, family="bernoulli", priors=priors)
    assert found.run.method == "gibbs"
    assert bayesfit.fit(run / "spec.yaml", tmp_path / "again").draws().equals(found.draws())
    assert found.to_arviz().posterior["r_g"].shape[:3] == (4, len(found.draws()) // 4, len(set(G)))
    for arguments in (
        ["summarize", run, "--effects", "all"],
        ["predict", run],
        ["hypothesis", run, "b_x > 0"],
        ["compare", run],
        ["compare", run, "--kfold", "2", "--jobs", "1"],
        ["plot", "trace", run, "-o", tmp_path / "trace.png"],
        ["report", run, "-o", tmp_path / "report.html"],
    ):
        assert (outcome := command(*arguments)).code == 0, outcome.err
