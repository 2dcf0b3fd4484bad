"""A `LatentGaussian` that the package has never seen gets every form from the interface alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import fit, model_of

from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import Tuning
from bayesfit.data.factors import Grouping
from bayesfit.stancode.code import Code
from bayesfit.stancode.writer import declaration
from bayesfit.terms.latent import ALL, LatentArray, LatentGaussian, LatentTerm, Loading, StanCovariance
from bayesfit.terms.node import Scope
from bayesfit.terms.registry import SPECIAL
from bayesfit.terms.special import Special

LEVELS, ROWS, SIGMA = 8, 48, 0.7
SHAPE = np.linalg.cholesky([[1, 0.6], [0.6, 1]])
rng = np.random.default_rng(0)
DATA = pd.DataFrame({"g": np.arange(ROWS) % LEVELS, "h": rng.permutation(ROWS) % LEVELS, "x": rng.normal(size=ROWS)})
DATA["y"], DATA["one"] = rng.normal(1 + rng.normal(size=LEVELS)[DATA.g] * (1 + DATA.x), SIGMA), 1
PRIORS = {"b_Intercept": "normal(0, 2)", "sigma": f"constant({SIGMA})", "sdtoy": "exponential(1)"}
OUT, JOINT = "group deviations integrated out", "small groupings centred together"
PARTIAL = "groups centred by their information"


class Pairs(LatentGaussian):
    """An intercept and a slope for each level, with one sd and a known correlation."""

    about, size, width = "pairs", LEVELS, 2

    def __init__(self, sd, parameters):
        self.sd, self.hyperparameters = sd, [sd]
        coordinates = {"level": list(map(str, range(LEVELS))), "part": ["intercept", "slope"]}
        self.arrays = [parameters.add(LatentArray("u", coordinates, self, (ALL, ALL)))]

    def cholesky(self, hyperparameters):
        return hyperparameters[self.sd.name][:, None, None] * SHAPE

    @declaration
    def stan_covariance(self, writer):
        factor = f"({writer.of(self.sd)} * {writer.data('shape', SHAPE, '2', '2')})"
        return StanCovariance(str(LEVELS), "2", factor)


class PairTerm(LatentTerm):
    def __init__(self, latent, predictor, grouping, x):
        self.latent, self.predictor, self.by, self.x = latent, predictor, grouping, x

    def loading(self, rows):
        return Loading((self,), self.by.match(rows)[0], np.column_stack([np.ones(len(rows)), self.x(rows)]), [0, 1])

    def value(self, scope):
        loading = self.loading(scope.rows)
        return (self.latent.seen(scope.values, loading.codes, scope.draws) * loading.matrix).sum(axis=2)

    def stan(self, writer):
        loading, values = self.loading(writer.rows), writer.of(self.latent)
        level, x = writer.indexes("level", loading.codes, writer.row_count), writer.column("z", loading.matrix[:, 1])
        return Code(f"{values}[:, 1][{level}] + {x} .* {values}[:, 2][{level}]", True)


class Toy(Special):
    """`toy(x, by = g)`. With `also = h`, each row belongs to two levels."""

    takes = ("x", "by", "also")

    def nodes(self, slopes):
        columns, latent = self.context.columns, Pairs(self.positive("sdtoy", "", None), self.context.parameters)
        groupings = [Grouping((self.arguments[key],), columns) for key in ("by", "also") if key in self.arguments]
        latent.terms = [
            PairTerm(latent, self.predictor, by, lambda rows: columns.on(rows).finite(self.x)) for by in groupings
        ]
        return latent.terms


@pytest.fixture(autouse=True)
def toy_term(monkeypatch):
    monkeypatch.setitem(SPECIAL, "toy", Toy)


def exact_posterior(memberships):
    """Means and sds of the sd, the intercept and the values: normal given the sd, which is summed over a grid."""
    rows = np.column_stack([np.ones(ROWS), DATA.x])
    Z = sum(np.eye(LEVELS)[DATA[column]][:, :, None] * rows[:, None] for column in memberships).reshape(ROWS, -1)
    design, moments, weights = np.column_stack([np.ones(ROWS), Z]), [], []
    for sd in np.linspace(0.01, 5, 250):
        prior = np.diag(np.full(design.shape[1], 4.0))
        prior[1:, 1:] = sd**2 * np.kron(np.eye(LEVELS), SHAPE @ SHAPE.T)
        marginal = design @ prior @ design.T + SIGMA**2 * np.eye(ROWS)
        gain = np.linalg.solve(marginal, design @ prior).T
        mean = np.r_[sd, gain @ DATA.y]
        moments.append([mean, mean**2 + np.r_[0, np.diag(prior - gain @ design @ prior)]])
        weights.append(stats.multivariate_normal(cov=marginal).pdf(DATA.y) * np.exp(-sd))
    mean, square = np.average(moments, axis=0, weights=weights)
    return mean, np.sqrt(square - mean**2)


@pytest.mark.parametrize(
    ("formula", "memberships", "form"),
    [
        ("y ~ toy(x, by = g)", "g", OUT),
        ("y | weights(one) ~ toy(x, by = g)", "g", JOINT),
        ("y ~ toy(x, by = g, also = h)", "gh", PARTIAL),
    ],
)
def test_a_new_latent_gaussian_is_optimised_and_has_the_exact_posterior(formula, memberships, form):
    compiled = compile_model(model_of(DATA, formula, priors=PRIORS), Tuning())
    assert {OUT, JOINT, PARTIAL} & set(compiled.optimisations) == {form}
    draws = fit(DATA, formula, priors=PRIORS).draws()
    names = ["sdtoy_x", "b_Intercept", *(f"u[{j},{part}]" for j in range(LEVELS) for part in ("intercept", "slope"))]
    mean, sd = exact_posterior(memberships)
    np.testing.assert_allclose((draws[names].mean() - mean) / sd, 0, atol=0.12)
    np.testing.assert_allclose(draws[names].std() / sd, 1, atol=0.1)


def test_new_levels_have_the_priors_covariance():
    model = model_of(DATA, "y ~ toy(x, by = g)", priors=PRIORS)
    scope = Scope({"sdtoy_x": np.full(20_000, 2.0)}, model.rows, 20_000)
    drawn = model.find(LatentTerm)[0].latent.unseen(scope, ["new", "other"]).reshape(-1, 4)
    np.testing.assert_allclose(np.cov(drawn.T), 4 * np.kron(np.eye(2), SHAPE @ SHAPE.T), atol=0.15)
