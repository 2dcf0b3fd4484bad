"""Every family against its row in family_table.py."""

import h5py
import numpy as np
import pytest
from family_table import CDFS, ROWS, TABLE, TRIALS, assert_densities_match, log_density, scope_at, stan_density
from scipy.special import comb
from support import assert_engines_agree, assert_recovers, fit, model_of, spec_of

import bayesfit
from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import PLAIN, Tuning
from bayesfit.errors import InputError
from bayesfit.families.registry import FAMILIES
from bayesfit.inference.prepare import prepare

each_family = pytest.mark.parametrize("row", TABLE, ids=list(ROWS))
LINKED = [(row.name, link) for row in TABLE for link in row.family.links]


def check(row, data, link=None, centre=None, tuning=PLAIN, **keys):
    def expected(values):
        return log_density(row.at(values, data["x"], link), row.observed(data))

    return assert_densities_match(row.model(data, link=link, **keys), centre or row.truth(link), expected, tuning)


def test_every_family_has_a_row():
    assert ROWS.keys() == FAMILIES.keys()


@pytest.mark.parametrize(("name", "link"), LINKED)
def test_density_under_every_link(name, link):
    check(ROWS[name], ROWS[name].data(link=link), link)


# Printed by brms 2.23: the log density of 0.7, and each category's probability.
@pytest.mark.parametrize(
    ("name", "arguments", "printed"),
    [
        ("skew_normal", (0.3, 1.2, 2), -1.2421410304),
        ("exgaussian", (0.3, 1.2, 0.8), -1.3277682103),
        ("asym_laplace", (0.3, 1.2, 0.2), -2.0815696872),
        ("inverse_gaussian", (1.3, 2), -0.3416636006),
        ("shifted_lognormal", (0.3, 1.2, 0.2), -0.7505925352),
        ("von_mises", (0.3, 2), -0.8197486199),
        ("cumulative", None, [0.1684962945, 0.4159300583, 0.3565145692, 0.0590590780]),
        ("sratio", None, [0.1684962945, 0.4859526780, 0.3251431024, 0.0204079251]),
        ("cratio", None, [0.0044294462, 0.3187756648, 0.4752845011, 0.2015103878]),
        ("acat", None, [0.0011046366, 0.2482801651, 0.5271253904, 0.2234898079]),
    ],
)
def test_the_table_means_what_brms_means(name, arguments, printed):
    row = ROWS[name]
    if arguments:
        found = row.law(*arguments).logpdf(0.7)
    else:
        found = np.exp(row.at(row.truth() | {"b_x": 0.3, "disc": 1.3}, np.ones(1), "cloglog").logs[0])
    np.testing.assert_allclose(found, printed, atol=1e-9)


@pytest.mark.parametrize("name", [row.name for row in TABLE if row.far])
def test_density_of_far_responses(name):
    data = ROWS[name].data()
    data["y"][:2] = ROWS[name].far
    check(ROWS[name], data)


@pytest.mark.parametrize(("name", "link"), [pair for pair in LINKED if ROWS[pair[0]].family.complete])
def test_categories_far_from_their_predictor(name, link):
    data = ROWS[name].data(80)
    data["x"] = np.resize([-1.0, 1.0], 80) * {"logit": 1500, "cloglog": 8}.get(link, 80)
    check(ROWS[name], data, link)


@pytest.mark.parametrize("name", ["bernoulli", "binomial"])
@pytest.mark.parametrize(("link", "reach"), [("logit", 1500), ("probit", 80), ("cloglog", 8)])
def test_successes_far_from_their_predictor(name, link, reach):
    row, trials = ROWS[name], TRIALS if name == "binomial" else 1
    data = row.data() | {"x": np.resize([-reach, reach], 40)}

    def expected(values):
        eta, y = values["b_Intercept"] + values["b_x"] * data["x"], data["y"]
        return np.log(comb(trials, y)) + y * CDFS[link].logcdf(eta) + (trials - y) * CDFS[link].logsf(eta)

    assert_densities_match(row.model(data, link=link), {"b_Intercept": 0.1, "b_x": 1}, expected)


@pytest.mark.parametrize("name", [row.name for row in TABLE if row.family.dpars])
def test_every_auxiliary_takes_a_formula(name):
    row, names = ROWS[name], [dpar.name for dpar in FAMILIES[name].dpars]
    centre = row.truth() | {f"b_{a}_{term}": v for a in names for term, v in (("Intercept", -0.5), ("x", 0.2))}
    check(row, row.data(), centre=centre, lines=[f"{a} ~ x" for a in names])


@each_family
def test_the_tuned_program_has_the_same_density(row):
    written = check(row, row.data(), tuning=Tuning())
    assert ("_glm_" in written.code) == (row.name in ("bernoulli", "poisson", "negbinomial", "geometric"))
    repeated = {name: np.repeat(column, 4 + np.arange(40) % 3) for name, column in row.data().items()}
    levers = check(row, repeated, tuning=Tuning()).optimisations
    assert ("sufficient statistics" if row.family.is_normal else "identical rows merged") in levers


@pytest.mark.parametrize(
    ("name", "link", "y", "intercept"),
    [
        ("poisson", "identity", 0, -1),
        ("negbinomial", "identity", 0, -1),
        ("zero_inflated_poisson", "identity", 0, -1),
        ("bernoulli", "log", 1, 0.5),
        ("binomial", "identity", TRIALS, 1.5),
        ("beta", "identity", 0.4, -0.05),
        ("beta_binomial", "identity", 4, -0.05),
    ],
)
def test_a_mean_out_of_range_has_no_density_on_merged_rows(name, link, y, intercept):
    row, data = ROWS[name], {"y": np.full(20, y), "n": np.full(20, TRIALS)}
    written, density = stan_density(
        row.model(data, link=link, right="1", priors={"Intercept": "normal(0, 1)"}), Tuning()
    )
    assert "identical rows merged" in written.optimisations
    point = density.unconstrain(written.start(row.dpars | {"b_Intercept": intercept}))
    assert density(point)[0] == -np.inf


@each_family
def test_simulations_follow_the_distribution_and_average_to_the_mean(row):
    data, draws = row.data(), 2500
    model, rng = row.model(data), np.random.default_rng(1)
    drawn = model.likelihoods[0].simulate(scope_at(model, row.truth(), draws), rng)
    mean = model.likelihoods[0].mean(scope_at(model, row.truth()))[0]
    other = row.at(row.truth(), np.tile(data["x"], draws)).rvs(size=draws * 40, random_state=rng)
    if row.family.response in ("ordered", "unordered"):
        other = other - 1
    for cut in np.quantile(other, [0.03, 0.25, 0.5, 0.75, 0.97]):
        assert abs(np.mean(drawn <= cut) - np.mean(other <= cut)) < 0.01
    if mean.ndim == drawn.ndim:
        drawn = drawn[..., None] == np.arange(mean.shape[-1])
    errors = (drawn.mean(axis=0) - mean) / drawn.std(axis=0) * np.sqrt(draws)
    assert np.abs(errors).max() < 4.5 and abs(errors.mean()) < 0.7


@each_family
def test_recovery_with_default_priors_and_the_stored_run(row, tmp_path):
    sampler = {"chains": 2, "draws": 400}
    result = fit(row.data(250), row.formula(), tmp_path / "run", sampler=sampler, **row.keys())
    assert_recovers(result, row.truth())
    stored = bayesfit.load(tmp_path / "run").run
    found = stored.model.log_likelihood(stored.values, stored.draws)
    np.testing.assert_array_equal(found, result.run.model.log_likelihood(result.run.values, stored.draws))
    assert bayesfit.fit(tmp_path / "run/spec.yaml", tmp_path / "again", plots=False).draws().equals(result.draws())


@pytest.mark.parametrize(("name", "link"), LINKED)
def test_every_link_finds_its_mode(name, link):
    row = ROWS[name]
    data = row.data(200, link)
    model = row.model(data, link=link)
    prepared = prepare(compile_model(model, Tuning()), np.random.default_rng(1))
    at_truth = log_density(row.at(row.truth(link), data["x"], link), row.observed(data)).sum()
    assert model.log_likelihood(prepared.values_at(prepared.modes[0].point), 1)[0] > at_truth - 4


@each_family
def test_prior_predict_with_and_without_a_response(row):
    def simulated(data, **keys):
        spec = spec_of(row.formula(), sampler={"chains": 1, "draws": 200}, **row.keys(), **keys)
        result = bayesfit.prior_predict(spec, data=data, seed=1, plots=False)
        group = result.run.file["prior_predictive"]
        drawn = next(d[...] for d in group.values() if isinstance(d, h5py.Dataset) and d.ndim > 2)
        assert np.isfinite(drawn).mean() > 0.5 and np.nanmax(drawn) > np.nanmin(drawn)
        return result

    data = row.data()
    measured = simulated(data)
    unmeasured = simulated({"x": data["x"], "n": data["n"]}, priors=measured.run.model.parameters.written())
    assert unmeasured.run.parameters == measured.run.parameters


def has_units(name, link):
    """Under the links left out here, the model itself depends on the units."""
    is_amount = not (FAMILIES[name].support.discrete or "beta" in name or name == "von_mises")
    return is_amount and link != "softplus" and not (link == "inverse" and "lognormal" in name)


@pytest.mark.parametrize(("name", "link"), [pair for pair in LINKED if has_units(*pair)])
def test_default_priors_follow_the_units(name, link):
    """Simulated from the priors, a response in grams is a thousand times one in kilograms."""
    row, data = ROWS[name], ROWS[name].data(link=link)
    found = []
    for factor in (1, 1000):
        model = row.model(data | {"y": data["y"] * factor}, link=link)
        rng = np.random.default_rng(1)
        scope = scope_at(model, {}, 100)
        scope.values = model.parameters.draw(rng, 100)
        found.append(model.likelihoods[0].simulate(scope, rng) / factor)
    # A log scale's centre is rounded to one decimal.
    assert np.isclose(*found, rtol=0.11, atol=0.03, equal_nan=True).mean() > 0.95


@pytest.mark.cmdstan
def test_engines_agree():
    data, formulas, families = {}, [], []
    others = [(ROWS[name], link) for name in ("bernoulli", "cumulative") for link in ("probit", "cloglog")]
    for number, (row, link) in enumerate([(row, None) for row in TABLE] + others + [(ROWS["poisson"], "identity")]):
        data |= {name.replace("y", f"r{number}_"): column for name, column in row.data(link=link).items()}
        formulas.append(row.formula(y=f"r{number}_"))
        families.append(row.keys(link)["family"])
    assert_engines_agree(model_of(data, formulas, family=families))


@pytest.mark.parametrize(
    ("family", "y", "factors", "levels"),
    [
        ("cumulative", ["low", "high", "low"], ["low", "middle", "high"], ["low", "middle", "high"]),
        ("cumulative", [1, 2, 4], None, ["1", "2", "3", "4"]),
        ("categorical", ["b", "A", "c"], None, ["A", "b", "c"]),
        ("bernoulli", ["yes", "no", "no"], ["yes", "no"], ["yes", "no"]),
    ],
)
def test_categories_keep_their_order_though_nobody_chose_them(family, y, factors, levels):
    model = model_of({"y": y}, "y ~ 1", family=family, steps={"factors": {"y": factors}} if factors else {})
    response = model.likelihoods[0].response
    assert response.levels == levels and len(model.parameters.names) == len(levels) - 1
    assert response.observed(model.rows).tolist() == [levels.index(str(value)) for value in y]


@pytest.mark.parametrize(("value", "code"), [(1, 1), (0, 0), ("yes", 1), ("no", 0), ("TRUE", 1), (True, 1), (False, 0)])
def test_a_binary_response_of_one_value_keeps_its_meaning(value, code):
    model = model_of({"y": [value] * 5}, "y ~ 1", family="bernoulli")
    assert model.likelihoods[0].response.observed(model.rows).tolist() == [code] * 5


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        ("cumulative", ["low", "high", "low"], "order of the categories of y is not known"),
        ("acat", list(range(30)), "needs 2 to 20 categories"),
        ("bernoulli", [0, 1, 2], "needs two levels"),
        ("poisson", [1, 2.5, 3], "whole numbers from 0 up, but y is 2.5"),
        ("gamma", [1, 0, 3], "numbers above 0, but y is 0"),
        ("beta", [0.2, 1, 0.5], "strictly between 0 and 1"),
        ("von_mises", [0, 90, 1], "angles from -pi to pi"),
        ("binomial", [0, 1, 2], "needs the number of trials"),
        ("multinomial", [0, 1, 2], "several columns"),
        ({"name": "poisson", "link": "logit"}, [0, 1, 2], 'has no link "logit"'),
    ],
)
def test_refusals(family, y, message):
    with pytest.raises(InputError, match=message) as caught:
        model_of({"y": y}, "y ~ 1", family=family)
    assert caught.value.where


def test_a_negative_binomial_with_a_formula_for_its_shape_is_recovered():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    shape, mean = np.exp(1 + 0.5 * x), np.exp(2 + 0.3 * x)
    y = rng.negative_binomial(shape, shape / (shape + mean))
    result = fit({"x": x, "y": y}, ["y ~ x", "shape ~ x"], family="negbinomial")
    assert_recovers(result, {"b_x": 0.3, "b_shape_x": 0.5})
