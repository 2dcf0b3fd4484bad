"""Every prior distribution: numpy against Stan, and draws against the density."""

import numpy as np
import pytest
from scipy import integrate, stats
from support import assert_engines_agree, fit, model_of

from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import PRIORS_ONLY
from bayesfit.engines.density import Density
from bayesfit.errors import InputError
from bayesfit.formula.parse import template
from bayesfit.priors.calls import DistributionEvaluator, distribution_call
from bayesfit.priors.distributions import PRIORS

# Arguments, and the support.
TABLE = {
    "normal": ("1, 2", -np.inf, np.inf),
    "std_normal": ("", -np.inf, np.inf),
    "student_t": ("4, 1, 2", -np.inf, np.inf),
    "cauchy": ("1, 2", -np.inf, np.inf),
    "double_exponential": ("1, 2", -np.inf, np.inf),
    "logistic": ("1, 2", -np.inf, np.inf),
    "gumbel": ("1, 2", -np.inf, np.inf),
    "skew_normal": ("1, 2, -3", -np.inf, np.inf),
    "exp_mod_normal": ("1, 2, 0.7", -np.inf, np.inf),
    "skew_double_exponential": ("1, 2, 0.3", -np.inf, np.inf),
    "lognormal": ("0.4, 0.7", 0, np.inf),
    "chi_square": ("3", 0, np.inf),
    "inv_chi_square": ("3", 0, np.inf),
    "scaled_inv_chi_square": ("3, 1.5", 0, np.inf),
    "exponential": ("0.7", 0, np.inf),
    "gamma": ("3, 2", 0, np.inf),
    "inv_gamma": ("3, 2", 0, np.inf),
    "weibull": ("3, 2", 0, np.inf),
    "frechet": ("3, 2", 0, np.inf),
    "rayleigh": ("2", 0, np.inf),
    "loglogistic": ("2, 3", 0, np.inf),
    "pareto": ("2, 3", 2, np.inf),
    "pareto_type_2": ("1, 2, 3", 1, np.inf),
    "beta": ("2, 3", 0, 1),
    "beta_proportion": ("0.3, 7", 0, 1),
    "von_mises": ("1, 2", 1 - np.pi, 1 + np.pi),
    "uniform": ("-1, 2", -1, 2),
}
DATA = {"y": [0.1, 0.5, -0.3, 0.9, 1.2, 0.2], "x": [1, 2, 3, 5, 4, 7], "g": list("aabbcc")}
each_prior = pytest.mark.parametrize("name", TABLE)


def text(name):
    return f"{name}({TABLE[name][0]})"


def with_prior(prior, **others):
    return model_of(DATA, "y ~ x", priors={"b_x": prior, **others})


def drawn(model, count=4000):
    return model.parameters.draw(np.random.default_rng(1), count)


def prior_density(model):
    written = compile_model(model, PRIORS_ONLY)
    return written, Density(written.code, written.data)


def assert_stan_has_the_prior(model):
    """Up to a constant, with the Jacobian of Stan's transform found by differences."""
    (written, density), table = prior_density(model), model.parameters
    free = [name for name in table.names if not table.scalars[name].is_fixed]

    def values_at(point):
        return written.results({name: np.asarray(v)[None] for name, v in density.constrain(point).items()}, None)

    def vector(point):
        return np.array([values_at(point)[name][0] for name in free])

    gaps = []
    for point in np.random.default_rng(0).normal(size=(4, density.size)):
        jacobian = [(vector(point + step) - vector(point - step)) / 2e-5 for step in 1e-5 * np.eye(density.size)]
        gaps.append(density(point)[0] - np.linalg.slogdet(jacobian)[1] - table.log_prior(values_at(point))[0])
    assert np.isfinite(gaps).all() and np.ptp(gaps) < 1e-6


def test_every_distribution_has_a_row():
    assert TABLE.keys() == PRIORS.keys()


@each_prior
def test_twins_and_draws_against_stans_density(name):
    arguments, low, high = TABLE[name]
    density = Density(f"parameters {{ real y; }} model {{ target += {name}_lpdf(y | {arguments}); }}", {})
    stan = np.vectorize(lambda y: density(np.array([y]))[0])
    model, rng = with_prior(text(name)), np.random.default_rng(1)
    assert model.parameters.scalars["b_x"].bounds({}) == pytest.approx((low, high))
    values = drawn(model)["b_x"]
    points = np.quantile(values, [0.001, 0.1, 0.5, 0.9, 0.999])
    at = DistributionEvaluator({"y": points}, points.shape, rng)
    np.testing.assert_allclose(at(distribution_call(text(name), "lpdf", template("y"))), stan(points), rtol=1e-9)
    shares = [integrate.quad(lambda y: np.exp(stan(y)), low, point)[0] for point in points[1:4]]
    np.testing.assert_allclose(shares, [0.1, 0.5, 0.9], atol=0.03)
    np.testing.assert_allclose(np.exp(at(distribution_call(text(name), "lcdf", template("y"))))[1:4], shares, atol=1e-5)
    np.testing.assert_allclose(
        1 - np.exp(at(distribution_call(text(name), "lccdf", template("y"))))[1:4], shares, atol=1e-5
    )


@each_prior
@pytest.mark.parametrize("cut", ["", "high", "both"])
def test_truncation(name, cut):
    whole = drawn(with_prior(text(name)))["b_x"]
    low, high = np.quantile(whole, [0.3, 0.8])
    low, high = low if cut == "both" else -np.inf, high if cut in ("high", "both") else np.inf
    model = with_prior(f"{text(name)} T[{low}, {high}]".replace("-inf", "") if cut else text(name))
    assert_stan_has_the_prior(model)
    values = drawn(model, 1000)["b_x"]
    assert low <= values.min() and values.max() <= high
    assert stats.ks_2samp(values, whole[(low < whole) & (whole < high)]).pvalue > 1e-4


@pytest.mark.parametrize(("low", "high"), [(9, np.inf), (-np.inf, -9), (20, 21)])
def test_draws_from_a_far_tail(low, high):
    values = drawn(with_prior(f"normal(0, 1) T[{low}, {high}]"))["b_x"]
    assert stats.kstest(values, stats.truncnorm(low, high).cdf).pvalue > 0.001


def test_a_positive_parameter_takes_the_upper_half():
    model = with_prior("normal(0, 1)", sigma="cauchy(0, 2)")
    assert stats.kstest(drawn(model)["sigma"], stats.halfcauchy(scale=2).cdf).pvalue > 0.001
    assert_stan_has_the_prior(model)


def test_a_constant_is_held_while_the_rest_is_fitted():
    priors = {"b_x": "constant(0.25)", "sigma": "constant(1 / 2)", "b_Intercept": "normal(0, 1)"}
    draws = fit(DATA, "y ~ x", priors=priors).draws()
    assert set(draws["b_x"]) == {0.25} and set(draws["sigma"]) == {0.5}
    precision, total = 1 + 6 / 0.25, np.sum(DATA["y"]) - 0.25 * np.sum(DATA["x"])
    assert draws["b_Intercept"].mean() == pytest.approx(total / 0.25 / precision, abs=0.02)
    assert draws["b_Intercept"].std() == pytest.approx(precision**-0.5, rel=0.08)


NESTED = [
    {"b_x": "normal(0, tau)", "tau": "exponential(1)"},
    {"b_x": "normal(m, 2 * sigma) T[0, ]", "m": "normal(1, 1)"},
    {"b_x": "normal(0, 1) T[-edge, edge]", "edge": "lognormal(0, 0.5)"},
    {"b_x": "uniform(0, top)", "top": "gamma(3, 1)"},
    {"sigma": "normal(m, 1)", "m": "normal(0, 1)"},
    {"b_x": "normal(k, 1)", "k": "constant(2)"},
    {"b_x": "2 * sigma"},
]


@pytest.mark.parametrize("priors", NESTED, ids=str)
def test_priors_that_name_parameters(priors):
    assert_stan_has_the_prior(model_of(DATA, "y ~ x", priors=priors))


@pytest.mark.parametrize("name", [name for name in TABLE if PRIORS[name].has_stan_tails])
def test_every_distribution_is_renormalised_for_a_bound_that_moves(name):
    low, high = np.quantile(drawn(with_prior(text(name)))["b_x"], [0.2, 0.6])
    assert_stan_has_the_prior(with_prior(f"{text(name)} T[edge, ]", edge=f"uniform({low}, {high})"))


def test_draws_of_a_prior_given_its_hyperparameter():
    values = drawn(with_prior("normal(0, tau) T[0, ]", tau="exponential(2)"))
    assert stats.kstest(values["tau"], stats.expon(scale=0.5).cdf).pvalue > 0.001
    assert stats.kstest(values["b_x"] / values["tau"], stats.halfnorm.cdf).pvalue > 0.001


@pytest.mark.parametrize("eta", [0.7, 1, 4])
def test_lkj_draws_have_beta_margins(eta):
    values = drawn(
        model_of(DATA, "y ~ (1 + x + I(x^2) + log(x) | g)", priors={"cor": f"lkj({eta})", "sd": "exponential(1)"})
    )
    correlations = [values[name] for name in values if name.startswith("cor_")]
    assert len(correlations) == 6
    for correlation in correlations:
        assert stats.kstest(correlation, stats.beta(eta + 1, eta + 1, -1, 2).cdf).pvalue > 1e-4


def test_dirichlet_draws_have_beta_margins():
    classes = {name: {} for name in "abc"}
    values = drawn(model_of(DATA, "y ~ 1", mixture=classes, priors={"theta": "dirichlet([1, 2, 4])"}))
    np.testing.assert_allclose(sum(values[f"theta[{name}]"] for name in classes), 1)
    for name, count in zip(classes, (1, 2, 4), strict=True):
        assert stats.kstest(values[f"theta[{name}]"], stats.beta(count, 7 - count).cdf).pvalue > 0.001


@pytest.mark.cmdstan
def test_engines_agree():
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=60) for name in ("y", *(f"x_{name}" for name in TABLE))}
    priors = {f"b_x_{name}": text(name) for name in TABLE} | {"sigma": "normal(m, 1)", "m": "normal(0, 1)"}
    # stanli's gradient of normal_lccdf is good to five digits. Its value is exact, and so the draws are.
    assert_engines_agree(model_of(data, "y ~ " + " + ".join(list(data)[1:]), priors=priors), rtol=1e-7)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"b_x": "normal(0, -1)"}, "must be positive"),
        ({"b_x": "normal(0)"}, "takes 2 arguments"),
        ({"b_x": "nromal(0, 1)"}, 'Did you mean "normal"'),
        ({"b_x": "dnorm(0, 1)"}, "Write normal"),
        ({"b_x": "uniform(2, 1)"}, "no values"),
        ({"b_x": "gamma(2, 1) T[, -1]"}, "no values"),
        ({"b_x": "normal(0, 1) T[1]"}, "needs a comma"),
        ({"b_x": "normal(0, tau)"}, 'no parameter named "tau"'),
        ({"b_x": "loglogistic(sigma, 2)"}, "cannot name other parameters"),
        ({"b_x": "lkj(2)"}, "cannot take"),
        ({"sigma": "constant(-1)"}, "cannot take"),
        ({"b_x": "normal(sigma, 1)", "sigma": "normal(b_x, 1)"}, "depend on each other"),
    ],
)
def test_bad_priors_are_located(priors, message):
    with pytest.raises(InputError, match=message) as caught:
        model_of(DATA, "y ~ x", priors=priors)
    assert "^" in str(caught.value)
