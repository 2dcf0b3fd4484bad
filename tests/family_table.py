"""One row per family, with its distribution written from scipy and closed forms, and the means to test against it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special, stats
from support import model_of

from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import PLAIN, Tuning
from bayesfit.engines.density import Density
from bayesfit.families.registry import FAMILIES
from bayesfit.terms.node import Scope

TRIALS = 12
THRESHOLDS = np.array([-1.0, 0.2, 1.1])
# A probability link is a distribution function.
CDFS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l, "cauchit": stats.cauchy}
INVERSES = {
    **{name: law.cdf for name, law in CDFS.items()},
    "identity": lambda x: x,
    "log": np.exp,
    "logm1": lambda x: 1 + np.exp(x),
    "sqrt": np.square,
    "inverse": lambda x: 1 / x,
    "1/mu^2": lambda x: x**-0.5,
    "softplus": special.softplus,
    "tan_half": lambda x: 2 * np.arctan(x),
}


def log_density(law, y):
    return law.logpmf(y) if hasattr(law, "logpmf") else law.logpdf(y)


class Zeros:
    """Zero with some chance, and otherwise `base`, which a hurdle keeps above zero."""

    def __init__(self, base, chance, hurdle=False):
        self.base, self.chance, self.hurdle = base, chance, hurdle
        self.weight = (1 - chance) / (base.sf(0) if hurdle else 1)

    def logpdf(self, y):
        with np.errstate(all="ignore"):
            zero = np.log(self.chance + (0 if self.hurdle else self.weight * self.base.cdf(0)))
            return np.where(y == 0, zero, np.log(self.weight) + log_density(self.base, y))

    def sf(self, y):
        return np.where(y < 0, 1, self.weight * self.base.sf(y))

    def cdf(self, y):
        return 1 - self.sf(y)

    def rvs(self, size, random_state):
        above = random_state.random(size) / self.weight
        return np.where(above >= self.base.sf(0), 0, self.base.isf(np.minimum(above, 0.999999999)))


class ZerosAndOnes:
    def __init__(self, mu, phi, zoi, coi):
        self.base, self.zoi, self.coi = beta(mu, phi), zoi, coi

    def logpdf(self, y):
        ends = np.log(self.zoi * np.where(y == 1, self.coi, 1 - self.coi))
        return np.where(y % 1 == 0, ends, np.log1p(-self.zoi) + self.base.logpdf(y))

    def rvs(self, size, random_state):
        u, v = random_state.random((2, size))
        return np.where(u < self.zoi, v < self.coi, self.base.rvs(size, random_state))


class Categories:
    """Numbered from 1. `logs` has a column for each."""

    def __init__(self, logs):
        self.logs = logs

    def logpmf(self, y):
        return self.logs[np.arange(len(y)), y.astype(int) - 1]

    def rvs(self, size, random_state):
        return 1 + np.argmax(self.logs + random_state.gumbel(size=self.logs.shape), axis=1)


class Kinds(Categories):
    def logpmf(self, y):
        return special.gammaln(TRIALS + 1) + (y * self.logs - special.gammaln(y + 1)).sum(axis=1)

    def rvs(self, size, random_state):
        return random_state.multinomial(TRIALS, np.exp(self.logs))


def padded(logs, before=0, after=0, value=0.0):
    return np.pad(logs, ((0, 0), (before, after)), constant_values=value)


def cumulative(cdf, gaps):
    low, high = padded(gaps, before=1, value=-np.inf), padded(gaps, after=1, value=np.inf)
    with np.errstate(all="ignore"):
        left = cdf.logcdf(high) + np.log(-np.expm1(cdf.logcdf(low) - cdf.logcdf(high)))
        right = cdf.logsf(low) + np.log(-np.expm1(cdf.logsf(high) - cdf.logsf(low)))
    return Categories(np.where(low > 0, right, left))


def stages(stop, go):
    return Categories(padded(stop, after=1) + padded(go.cumsum(axis=1), before=1))


def softmax(scores):
    return special.log_softmax(padded(scores, before=1), axis=1)


def skew_normal(mu, sigma, alpha):
    mean, variance = stats.skewnorm.stats(alpha)
    return stats.skewnorm(alpha, mu - sigma * mean / np.sqrt(variance), sigma / np.sqrt(variance))


def asym_laplace(mu, sigma, quantile):
    return stats.laplace_asymmetric(np.sqrt(quantile / (1 - quantile)), mu, sigma / np.sqrt(quantile * (1 - quantile)))


def beta(mu, phi):
    return stats.beta(mu * phi, (1 - mu) * phi)


def gamma(mu, shape):
    return stats.gamma(shape, scale=mu / shape)


def lognormal(mu, sigma, ndt=0):
    return stats.lognorm(sigma, ndt, np.exp(mu))


def negbinomial(mu, shape=1):
    return stats.nbinom(shape, shape / (shape + mu))


@dataclass
class Row:
    """`law` takes mu and the auxiliaries; for ordered responses, the link's distribution and threshold - mu."""

    name: str
    law: Callable
    dpars: dict = field(default_factory=dict)
    mu: float = 2.0
    far: tuple = ()  # responses in the far tails

    @property
    def family(self):
        return FAMILIES[self.name]

    def truth(self, link=None):
        """Parameters by name, for the formula y ~ x."""
        if self.family.response == "ordered":
            return {"b_x": 0.8, **{f"b_Intercept[{k}]": t for k, t in enumerate(THRESHOLDS, 1)}}
        if self.family.response in ("unordered", "counts"):
            values = {"b_mu[{0}]_Intercept": 0.3, "b_mu[{0}]_x": 0.8, "b_mu[{1}]_Intercept": -0.4, "b_mu[{1}]_x": -0.5}
            labels = ("y2", "y3") if self.family.has_trials else (2, 3)
            return {name.format(*labels): value for name, value in values.items()}
        grid = np.linspace(-3, 3, 600)
        with np.errstate(all="ignore"):
            intercept = grid[
                -1 - np.nanargmin(np.round(abs(INVERSES[link or self.family.links[0]](grid) - self.mu), 9)[::-1])
            ]
        return {"b_Intercept": intercept, "b_x": 0.3 * abs(intercept), **self.dpars}

    def at(self, values, x, link=None, **given):
        """The distribution of each row. An auxiliary may have the formula ~ x."""
        link = link or self.family.links[0]

        def line(tag=""):
            return values.get(f"b_{tag}Intercept", 0) + values[f"b_{tag}x"] * x

        natural = {
            a.name: INVERSES[a.link](line(f"{a.name}_")) if f"b_{a.name}_x" in values else values[a.name]
            for a in self.family.dpars
            if f"b_{a.name}_x" in values or a.name in values
        } | given
        if self.family.response == "ordered":
            gaps = np.column_stack([values[f"b_Intercept[{k}]"] - values["b_x"] * x for k in (1, 2, 3)])
            return self.law(CDFS[link], gaps * np.reshape(natural.get("disc", 1), (-1, 1)))
        if self.family.response in ("unordered", "counts"):
            return self.law(np.column_stack([line(name[2:-1]) for name in self.truth() if name.endswith("_x")]))
        return self.law(INVERSES[link](line()), **natural)

    def data(self, rows=40, link=None, x=None):
        rng = np.random.default_rng(7)
        x = rng.uniform(-1, 1, rows) if x is None else x
        y = self.at(self.truth(link), x, link).rvs(size=len(x), random_state=rng).astype(float)
        responses = {"y": y} if y.ndim == 1 else {f"y{k}": column for k, column in enumerate(y.T, 1)}
        return {"x": x, "n": np.full(len(x), TRIALS), **responses}

    def observed(self, data):
        return data["y"] if "y" in data else np.column_stack([data[f"y{k}"] for k in (1, 2, 3)])

    def formula(self, *additions, right="x", y="y"):
        left = f"cbind({y}1, {y}2, {y}3)" if self.family.response == "counts" else y
        additions = " + ".join(["trials(n)"] * self.family.has_trials + list(additions))
        return f"{left}{' | ' * bool(additions)}{additions} ~ {right}"

    def keys(self, link=None):
        levels = {"ordered": [1, 2, 3, 4], "unordered": [1, 2, 3]}.get(self.family.response)
        family = {"name": self.name, "link": link or self.family.links[0]}
        return {"family": family, "steps": {"factors": {"y": levels}} if levels else {}}

    def model(self, data, *additions, link=None, lines=(), right="x", **keys):
        return model_of(data, [self.formula(*additions, right=right), *lines], **self.keys(link), **keys)


# fmt: off
TABLE = [
    Row("gaussian", lambda mu, sigma: stats.norm(mu, sigma), {"sigma": 0.5}, far=(-40, 40)),
    Row("student", lambda mu, sigma, nu: stats.t(nu, mu, sigma), {"sigma": 0.5, "nu": 5}, far=(-1e6, 1e6)),
    Row("skew_normal", skew_normal, {"sigma": 0.5, "alpha": 3}, far=(-40, 40)),
    Row("exgaussian", lambda mu, sigma, beta: stats.exponnorm(beta / sigma, mu - beta, sigma),
        {"sigma": 0.3, "beta": 0.6}, far=(-40, 400)),
    Row("asym_laplace", asym_laplace, {"sigma": 0.2, "quantile": 0.3}, far=(-100, 100)),
    Row("von_mises", lambda mu, kappa: stats.vonmises(kappa, mu), {"kappa": 12}, 0.7, far=(-3.14, 3.14)),
    Row("lognormal", lognormal, {"sigma": 0.5}, 0.8, far=(1e-12, 1e12)),
    Row("shifted_lognormal", lognormal, {"sigma": 0.5, "ndt": 1}, 0.8, far=(1.0001, 1e12)),
    Row("gamma", gamma, {"shape": 4}, far=(1e-100, 1e4)),
    Row("weibull", lambda mu, shape: stats.weibull_min(shape, scale=mu / special.gamma(1 + 1 / shape)),
        {"shape": 2}, far=(1e-100, 100)),
    Row("exponential", lambda mu: stats.expon(scale=mu), far=(1e-100, 1e4)),
    Row("inverse_gaussian", lambda mu, shape: stats.invgauss(mu / shape, scale=shape), {"shape": 9}, far=(1e-3, 1e4)),
    Row("beta", beta, {"phi": 9}, 0.3, far=(1e-100, 1 - 1e-12)),
    Row("bernoulli", stats.bernoulli, mu=0.3),
    Row("binomial", lambda mu: stats.binom(TRIALS, mu), mu=0.3, far=(0, TRIALS)),
    Row("beta_binomial", lambda mu, phi: stats.betabinom(TRIALS, mu * phi, (1 - mu) * phi), {"phi": 6}, 0.3,
        far=(0, TRIALS)),
    Row("poisson", stats.poisson, mu=2.8, far=(0, 5000)),
    Row("negbinomial", negbinomial, {"shape": 3}, 2.8, far=(0, 5000)),
    Row("geometric", negbinomial, mu=2.8, far=(0, 5000)),
    Row("zero_inflated_poisson", lambda mu, zi: Zeros(stats.poisson(mu), zi), {"zi": 0.2}, 2.8, far=(0, 5000)),
    Row("zero_inflated_negbinomial", lambda mu, shape, zi: Zeros(negbinomial(mu, shape), zi),
        {"shape": 5, "zi": 0.2}, 2.8, far=(0, 5000)),
    Row("zero_inflated_binomial", lambda mu, zi: Zeros(stats.binom(TRIALS, mu), zi), {"zi": 0.2}, 0.3, far=(0, TRIALS)),
    Row("zero_inflated_beta", lambda mu, phi, zi: Zeros(beta(mu, phi), zi), {"phi": 9, "zi": 0.2}, 0.3,
        far=(1e-100, 1 - 1e-12)),
    Row("zero_one_inflated_beta", ZerosAndOnes, {"phi": 9, "zoi": 0.3, "coi": 0.4}, 0.3, far=(1e-100, 1 - 1e-12)),
    Row("hurdle_poisson", lambda mu, hu: Zeros(stats.poisson(mu), hu, True), {"hu": 0.2}, far=(0, 5000)),
    Row("hurdle_negbinomial", lambda mu, shape, hu: Zeros(negbinomial(mu, shape), hu, True),
        {"shape": 2, "hu": 0.2}, 2.8, far=(0, 5000)),
    Row("hurdle_gamma", lambda mu, shape, hu: Zeros(gamma(mu, shape), hu, True), {"shape": 4, "hu": 0.2},
        far=(1e-100, 1e4)),
    Row("hurdle_lognormal", lambda mu, sigma, hu: Zeros(lognormal(mu, sigma), hu, True), {"sigma": 0.5, "hu": 0.2},
        0.8, far=(1e-12, 1e12)),
    Row("cumulative", cumulative),
    Row("sratio", lambda cdf, gaps: stages(cdf.logcdf(gaps), cdf.logsf(gaps))),
    Row("cratio", lambda cdf, gaps: stages(cdf.logsf(-gaps), cdf.logcdf(-gaps))),
    Row("acat", lambda cdf, gaps: Categories(softmax((cdf.logcdf(-gaps) - cdf.logsf(-gaps)).cumsum(axis=1)))),
    Row("categorical", lambda scores: Categories(softmax(scores))),
    Row("multinomial", lambda scores: Kinds(softmax(scores))),
]
# fmt: on
ROWS = {row.name: row for row in TABLE}


def scope_at(model, values, draws=1):
    return Scope({name: np.full(draws, float(value)) for name, value in values.items()}, model.rows, draws)


def stan_density(model, tuning=PLAIN):
    written = compile_model(model, tuning)
    return written, Density(written.code, written.data)


def assert_densities_match(model, centre, expected, tuning=PLAIN, rtol=1e-8):
    """Near `centre`, `expected(values)` is numpy's density of each row, and up to a constant sums to Stan's.

    Stan's gradient is held to the differences of its values. Returns the program.
    """
    written, density = stan_density(model, tuning)
    prior, without = stan_density(model, Tuning(tuning.enabled, tuning.latents, with_likelihood=False))
    rng, gaps = np.random.default_rng(0), []
    for _ in range(3):
        known = {name: value * rng.uniform(0.9, 1) for name, value in centre.items()}
        point = density.unconstrain(written.start(known))
        variables = {name: np.asarray(value)[None] for name, value in density.constrain(point).items()}
        values = {name: float(value[0]) for name, value in written.results(variables, None).items()}
        wanted = expected(values)
        assert np.isfinite(wanted).all()
        np.testing.assert_allclose(model.log_density(scope_at(model, values))[0], wanted, rtol=rtol, atol=1e-9)
        value, gradient = density(point)
        gaps.append(value - without(without.unconstrain(prior.start(known)))[0] - wanted.sum())
    size = 1 + np.abs(wanted).sum()
    assert np.isfinite(gaps).all() and np.ptp(gaps) < rtol * size, gaps
    slopes = [(density(point + step)[0] - density(point - step)[0]) / 2e-5 for step in 1e-5 * np.eye(len(point))]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-3, atol=1e-5 * size)
    return written
