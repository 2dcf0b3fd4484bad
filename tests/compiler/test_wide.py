"""More slopes than rows, and slopes under a hyperprior."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import assert_engines_agree, fit, model_of, scattered

from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import Tuning
from bayesfit.compiler.pooled_slopes import reflections
from bayesfit.errors import InputError
from bayesfit.report.default_figures import suited
from bayesfit.revision.prior_review import open_defaults

rng = np.random.default_rng(0)
ROWS, SLOPES = 14, 85
X = rng.normal(1, 1, (ROWS, SLOPES))
DATA = pd.DataFrame(X).add_prefix("x").assign(y=rng.normal(X[:, 0]), yes=np.arange(ROWS) % 2, g=list("abcdefg") * 2)
ALL, SOME, TAU = 'columns("x*")', "columns(x0:x15)", {"tau": "lognormal(0, 1)"}
CASES = {
    "ridge": (f"y ~ {ALL}", "gaussian", {"b": "normal(0.1, 0.5)", "b_x3": "exponential(1)"}),
    "separable": (f"yes ~ {ALL}", "bernoulli", {"b": "student_t(3, 0, 1)"}),
    "learned": (f"y ~ {SOME}", "gaussian", {"b": "normal(m, tau)", "m": "normal(0, 1)"} | TAU),
    "levels": ("yes ~ 0 + g", "poisson", {"b": "double_exponential(0, tau)"} | TAU),
    "horseshoe": (f"y ~ {SOME}", "gaussian", {"b": "horseshoe(df = 3, par_ratio = 0.2)"}),
    "separable horseshoe": (f"yes ~ {SOME}", "bernoulli", {"b": "horseshoe()"}),
}


def case(name):
    formula, family, priors = CASES[name]
    return model_of(DATA, formula, family=family, priors=priors)


@pytest.mark.parametrize("name", CASES)
def test_the_density_is_the_stated_one_with_its_jacobian(name):
    model = case(name)
    prepared, points = scattered(model, Tuning(), count=2, spread=0.5)

    def results(point):
        values = prepared.values_at(point)
        return np.concatenate([values[name] for name in model.parameters.names])

    gaps = []
    for point in points:
        values, steps = prepared.values_at(point), 1e-5 * np.eye(len(point))
        jacobian = np.linalg.slogdet([(results(point + step) - results(point - step)) / 2e-5 for step in steps])[1]
        stated = model.log_likelihood(values, 1)[0] + model.parameters.log_prior(values)[0]
        gaps.append(prepared.density(point)[0] - stated - jacobian)
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-4)


@pytest.mark.cmdstan
def test_both_engines_give_the_same_density():
    priors = {"b_y": "normal(0, tau)", "b_yes": "horseshoe()"} | TAU
    assert_engines_agree(
        model_of(DATA, [f"y ~ {SOME}", f"yes ~ {SOME}"], family=["gaussian", "bernoulli"], priors=priors)
    )


def test_a_wide_ridge_agrees_with_quadrature_over_sigma():
    priors = {"b": "normal(0, 0.1)", "b_Intercept": "normal(0, 5)", "sigma": "exponential(1)"}
    found = fit(DATA, formula=f"y ~ {ALL}", priors=priors)
    sigmas, fixed = np.linspace(0.005, 5, 500), 0.01 * X @ X.T + 25
    covariances = [fixed + sigma**2 * np.eye(ROWS) for sigma in sigmas]
    weights = np.exp([stats.multivariate_normal(cov=each).logpdf(DATA.y) for each in covariances] - sigmas)
    slopes = [0.01 * X[:, 0] @ np.linalg.solve(each, DATA.y) for each in covariances]
    for name, exact in (("sigma", sigmas), ("b_x0", slopes)):
        draws = found.draws()[name]
        assert draws.mean() == pytest.approx(np.average(exact, weights=weights), abs=0.12 * draws.std())


@pytest.mark.parametrize("name", ["ridge", "separable"])
def test_wide_data_cost_no_square_matrix(name):
    data = compile_model(case(name), Tuning()).data
    assert max(np.size(value) for value in data.values()) <= (ROWS + 2) * (SLOPES + 2)


def test_default_priors_are_refused_for_more_slopes_than_rows():
    with pytest.raises(InputError, match="14 rows cannot settle 85 slopes") as caught:
        model_of(DATA, f"y ~ {ALL}")
    assert "b: horseshoe()" in caught.value.remedy


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 7), st.integers(1, 7), st.floats(0, 1))
def test_reflections_are_orthogonal_and_uncorrelate_the_columns(rows, width, density):
    rng = np.random.default_rng(rows + width)
    columns = rng.normal(size=(rows, width)) * (rng.random((rows, width)) < density)
    left, right = reflections(columns)
    rotation = np.eye(width) - left @ right.T
    np.testing.assert_allclose(rotation.T @ rotation, np.eye(width), atol=1e-10)
    np.testing.assert_allclose(np.triu((columns @ rotation).T @ columns @ rotation, 1), 0, atol=1e-10)


@pytest.mark.parametrize("name", ["horseshoe", "separable horseshoe"])
def test_slopes_that_can_separate_the_outcomes_are_non_centred(name):
    assert ("b_information" in compile_model(case(name), Tuning()).data) == (name == "horseshoe")


def test_a_separable_horseshoe_agrees_with_importance_sampling_from_its_prior():
    """Its metric is stated and never learned."""
    rows, rng, count = DATA[:6], np.random.default_rng(1), 200_000
    found = fit(rows, formula="yes ~ columns(x0:x7)", family="bernoulli", priors={"b": "horseshoe(scale_global = 0.3)"})
    assert not found.run.record["sampling"]["attempts"][0]["adapt_metric"]
    common, slab = np.abs(rng.standard_cauchy((count, 1))), 4 * 4 / rng.chisquare(4, (count, 1))
    free = 0.3 * common * rng.standard_cauchy((count, 8))
    slopes = rng.normal(size=(count, 8)) / np.sqrt(1 / free**2 + 1 / slab)
    eta = 2.5 * rng.standard_t(3, (count, 1)) + slopes @ (X[:6, :8] - X[:6, :8].mean(axis=0)).T
    weights, draws = special.expit(eta * (2 * rows.yes.to_numpy() - 1)).prod(axis=1), found.draws()
    for sampled, exact in ((np.log(draws["hs_global"]), np.log(common[:, 0])), (draws["b_x0"], slopes[:, 0])):
        assert sampled.mean() == pytest.approx(np.average(exact, weights=weights), abs=0.12 * sampled.std())


def test_the_default_figures_show_the_clearest_slopes():
    found = fit(DATA, formula=f"y ~ {ALL}", priors={"b": "normal(0, 0.1)"}, sampler={"chains": 2, "draws": 400})
    choice, draws = next(suited(found.run)), found.draws().filter(like="b_x")
    assert choice.name == "slopes"
    assert choice.options.pars[-1] == f"^{(draws.mean().abs() / draws.std()).idxmax()}$"


@pytest.mark.parametrize("name", ["ridge", "learned"])
def test_the_priors_that_a_run_stores_give_the_same_program(name):
    model = case(name)
    again = model_of(DATA, CASES[name][0], priors=model.parameters.written())
    assert compile_model(again, Tuning()).data.keys() == compile_model(model, Tuning()).data.keys()


@pytest.mark.parametrize("name", ["horseshoe", "separable horseshoe"])
def test_an_intercept_beside_separating_slopes_keeps_its_first_default(name):
    names = [scalar.name for scalar in open_defaults(case(name))]
    assert ("b_Intercept" in names) == (name == "horseshoe")
