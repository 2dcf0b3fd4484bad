"""Marginal likelihoods, against conjugate models and against the mean likelihood of draws from the priors."""

import numpy as np
import pytest
from scipy import special, stats
from support import command, fit

import bayesfit

RNG, N = np.random.default_rng(8), 60
X, Z, G, H = RNG.normal(3, 1, N), RNG.normal(size=N), np.arange(N) % 12, np.arange(N) // 12
Y = 1 + 0.5 * X + RNG.normal(size=12)[G] + RNG.normal(size=N)
DATA = {"y": Y, "x": X, "z": Z, "g": G, "h": H, "k": RNG.poisson(4, N), "t": np.arange(N)}
LINE = {"Intercept": "normal(0, 3)", "b": "normal(0, 2)", "sigma": "constant(1)"}
SLOPED = 9 + 4 * np.outer(X - X.mean(), X - X.mean())


def log_marginal(run):
    found = bayesfit.compare(run, criterion="marginal")
    assert 0 < found.mcse_marginal[0] < 0.05
    return found.log_marginal[0]


def test_a_bayes_factor_of_conjugate_regressions():
    priors = {"b_Intercept": "normal(0, 3 * sigma)", "sigma": "lognormal(0, 1)"}
    runs = [fit(DATA, "y ~ 1", priors=priors), fit(DATA, "y ~ x", priors=priors | {"b": "normal(0, sigma)"})]
    logs, exact = np.linspace(-1, 1.5, 200), []
    for covariance in (9 + np.eye(N), 9 + np.outer(X, X) + np.eye(N)):
        each = stats.multivariate_normal.logpdf(Y / np.exp(logs)[:, None], cov=covariance) - N * logs
        exact.append(special.logsumexp(each + stats.norm.logpdf(logs)) + np.log(logs[1] - logs[0]))
    found = command("compare", *(run.path for run in runs), "--criterion", "marginal").table
    exact = np.sort(exact)[::-1]
    np.testing.assert_allclose(found.log_marginal, exact, atol=0.02)
    np.testing.assert_allclose(found.bayes_factor, np.exp(exact - exact[0]), rtol=0.03)
    np.testing.assert_allclose(found.probability, special.softmax(exact), rtol=0.03)


def test_a_rate_under_a_truncated_gamma_prior():
    run, k = (
        fit(
            DATA, "k ~ 1", family={"name": "poisson", "link": "identity"}, priors={"Intercept": "gamma(2, 1) T[3.5, ]"}
        ),
        DATA["k"],
    )
    whole = special.gammaln(2 + k.sum()) - (2 + k.sum()) * np.log(1 + N) - special.gammaln(k + 1).sum()
    cut = stats.gamma.logsf(3.5, 2 + k.sum(), scale=1 / (1 + N)) - stats.gamma.logsf(3.5, 2)
    assert log_marginal(run) == pytest.approx(whole + cut, abs=0.02)


def test_crossed_groups_with_an_unknown_spread():
    run = fit(DATA, "y ~ x + (1 | g) + (1 | h)", priors=LINE | {"sd_g": "constant(1)", "sd_h": "cauchy(0, 1)"})
    logs, known = np.linspace(-9, 3, 200), SLOPED + np.eye(N) + (G[:, None] == G)
    each = [stats.multivariate_normal.logpdf(Y, cov=known + np.exp(2 * at) * (H[:, None] == H)) for at in logs]
    exact = special.logsumexp(each + stats.halfcauchy.logpdf(np.exp(logs)) + logs) + np.log(logs[1] - logs[0])
    assert log_marginal(run) == pytest.approx(exact, abs=0.05)


FEW = {name: values[:12] for name, values in DATA.items()} | {"g": np.arange(12) % 2, "y": Y[:12] - 2.5}
FEW |= {"rating": [1, 2, 3, 4, 2, 3, 1, 4, 3, 2, 2, 3], "o": np.arange(12) % 3, "angle": Y[:12] % 6 - 3}
PLAIN = {"Intercept": "normal(0, 1)", "sigma": "lognormal(0.5, 0.3)"}
SEGMENTS = {"Intercept_1": "normal(0, 1)", "t_2": "normal(0, 0.3)", "sigma_1": "constant(2)"}
KINDS = {
    "correlated slopes": {
        "formula": "y ~ (1 + x + z | g)",
        "priors": PLAIN | {"sd": "normal(0, 0.5)", "cor": "lkj(1.5)"},
    },
    "two groupings": {
        "formula": "y ~ (1 + z | g) + (1 | t)",
        "priors": PLAIN | {"sd": "exponential(2)", "cor": "lkj(3)"},
    },
    "alike thresholds": {"formula": "rating ~ 1", "family": "cumulative", "priors": {"Intercept": "normal(0, 1.5)"}},
    "unlike thresholds": {
        "formula": "rating ~ z",
        "family": "cumulative",
        "priors": {"Intercept": "normal(0, 1)", "Intercept[1]": "student_t(3, 0.5, 1)", "b": "normal(0, 1) T[0, ]"},
    },
    "simplex": {"formula": "y ~ mo(rating)", "priors": PLAIN | {"b": "normal(0, 1)", "simo": "dirichlet(2, 3, 1)"}},
    "horseshoe": {"formula": "y ~ x + z", "priors": PLAIN | {"b": "horseshoe(df = 3, df_global = 2)"}},
    "R2D2": {"formula": "y ~ x + z", "priors": PLAIN | {"b": "R2D2(0.3, 4, 2)"}},
    "smooth": {"formula": "y ~ s(x, k = 5)", "priors": PLAIN | {"b": "normal(0, 1)", "sds": "exponential(1)"}},
    "moving limit": {
        "formula": "y ~ x + z",
        "priors": PLAIN | {"b_x": "normal(0, 1)", "b_z": "normal(0, 1) T[b_x, ]"},
    },
    "stationary series": {"formula": "y ~ ar(t, p = 2)", "priors": PLAIN | {"ar": "normal(0, 0.7)"}},
    "flat series": {"formula": "y ~ ar(t, p = 2)", "priors": PLAIN | {"ar": "uniform(-2, 2)"}},
    "angle": {
        "formula": "angle ~ z",
        "family": "von_mises",
        "priors": {"Intercept": "normal(2, 2)", "b": "normal(0, 0.3)", "kappa": "lognormal(0, 0.5)"},
    },
    "spread at the means": {
        "formula": "y ~ (1 + x | g)",
        "priors": PLAIN | {"sd_g__Intercept_centred": "normal(0, 1)", "sd_g__x": "normal(0, 1)", "cor": "lkj(2)"},
    },
    "change points": {
        "segments": ["y ~ 1", "~ 0 + t", "~ 1"],
        "priors": SEGMENTS | {"Intercept_3": "normal(0, 1)", "cp_1": "normal(6, 3)", "cp_2": "uniform(0, 11)"},
    },
    "varying change point": {
        "segments": ["y ~ 1", "1 + (1 | o) ~ 0 + t"],
        "priors": SEGMENTS | {"cp_1": "uniform(0, 11)", "cp_1_sd": "normal(0, 4)"},
    },
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_prior_is_normalised(kind):
    """The rows are so few that plain Monte Carlo is precise, and it needs no constant."""
    run, count = fit(FEW, **KINDS[kind]), 100_000
    model = run.run.model
    with np.errstate(all="ignore"):
        logs = model.log_likelihood(model.parameters.draw(np.random.default_rng(0), count), count)
    assert log_marginal(run) == pytest.approx(special.logsumexp(logs) - np.log(count), abs=0.06)


@pytest.mark.parametrize(
    ("keys", "options", "words"),
    [
        ({"priors": {"b": "normal(0, 1)"}}, [], "default priors for Intercept, sigma"),
        ({"priors": LINE, "sampler": {"method": "laplace"}}, [], "needs exact draws"),
        ({"priors": LINE, "sampler": {"draws": 30}}, [], "too few"),
        ({"priors": LINE}, ["--table", "rows"], "no rows to list"),
    ],
)
def test_refusals(keys, options, words):
    run = fit(DATA, "y ~ x", **keys)
    outcome = command("compare", run.path, "--criterion", "marginal", *options)
    assert outcome.code == 2 and words in outcome.err
