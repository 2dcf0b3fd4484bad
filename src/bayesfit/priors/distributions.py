"""Stan's distributions, each with its twin in scipy."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesfit.arrays import Numeric
from bayesfit.formula.functions import FUNCTIONS

HALF_LOG_TAU = 0.5 * math.log(math.tau)


@dataclass(frozen=True)
class Distribution:
    """Text fields are expressions in the arguments, and those that stand for a function of a value in `y` too."""

    name: str
    signature: str  # a + marks an argument that must be positive, % one between 0 and 1, # an integer
    twin: Callable[..., Any]  # from scipy.stats and the arguments to a frozen distribution
    centre: str = "0"  # a typical value and a rough width, for starts and step sizes
    width: str = "1"
    low: str = "-inf"
    high: str = "inf"
    density: str | None = None  # quicker than scipy's, and gives Stan a value per row
    sampler: Callable[..., Numeric] | None = None  # from a generator, the arguments and a shape
    discrete: bool = False
    linked: tuple[str, str] | None = None  # (f, name): `name` takes x where this takes f(x) as its mean
    has_glm: bool = False
    in_stan: bool = True  # False where Stan has no density, or one that is slower or less exact than `density`
    has_stan_tails: bool = True  # over all its support, which a truncation that moves with parameters needs
    at_zero: str | None = None  # `density` at y = 0, where that has a more exact form
    huge: str | None = None  # `density` up to a constant, without terms as large as the count that then cancel
    # Forms that keep the digits of a far tail, where Stan's own do not or take no vectors.
    lcdf: str | None = None
    lccdf: str | None = None
    qf: str | None = None  # at the share `y`
    summed_lcdf: Callable[..., Numeric] | None = None  # the twin of stan/functions/NAME_lcdf.stan

    @property
    def arguments(self) -> list[str]:
        return [word.rstrip("+%#") for word in self.signature.split()]

    def marked(self, mark: str) -> list[bool]:
        return [word.endswith(mark) for word in self.signature.split()]

    def frozen(self, *arguments: Numeric) -> Any:
        import scipy.stats

        return self.twin(scipy.stats, *arguments)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], *arguments: Numeric) -> Numeric:
        """Draws values, which are NaN where the arguments are outside their range."""
        valid: Numeric = np.True_
        for word, value in zip(self.signature.split(), arguments, strict=True):
            low, high = {"+": (0, 1e300), "%": (0, 1)}.get(word[-1], (-1e300, 1e300))
            valid = valid & (value >= low) & (value <= high)
        if not valid.all():
            arguments = tuple(np.where(valid, value, 1.0) for value in arguments)
        # numpy refuses a shape that has underflowed to zero.
        arguments = tuple(np.maximum(a, 1e-300) if up else a for a, up in zip(arguments, self.marked("+"), strict=True))
        if self.sampler:
            values = np.asarray(self.sampler(rng, *arguments, shape), dtype=float)
        else:
            values = self.frozen(*arguments).ppf(rng.random(shape))
        return values if valid.all() else np.where(valid, values, np.nan)


class _Bisected:
    """A frozen distribution with quantiles for whole arrays. scipy's own solve for one value at a time."""

    def __init__(self, frozen: Any, low: Numeric, high: Numeric) -> None:
        self.frozen, self.ends = frozen, (low, high)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.frozen, name)

    def _first(self, is_reached: Callable[[Numeric], Numeric]) -> Numeric:
        low, high = self.ends
        for _ in range(50):
            reached = is_reached(middle := (low + high) / 2)
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return high

    def ppf(self, probability: Numeric) -> Numeric:
        return self._first(lambda y: self.frozen.cdf(y) >= probability)

    def isf(self, probability: Numeric) -> Numeric:
        return self._first(lambda y: self.frozen.sf(y) <= probability)


def _poisson(rng: np.random.Generator, rate: Numeric, shape: Any) -> Numeric:
    # Vague priors reach rates that numpy refuses. The noise there is below a float's precision.
    return np.where(rate > 1e18, rate, rng.poisson(np.where(rate < 1e18, rate, 0), shape))


def _binomial(rng: np.random.Generator, trials: Numeric, chance: Numeric, shape: Any) -> Numeric:
    return rng.binomial(np.asarray(trials, dtype=np.int64), chance, shape)


def _skew_normal(rng: np.random.Generator, xi: Numeric, omega: Numeric, alpha: Numeric, shape: Any) -> Numeric:
    folded, noise = np.abs(rng.standard_normal(shape)), rng.standard_normal(shape)
    return xi + omega * (alpha * folded + noise) / np.sqrt(1 + alpha**2)


def _expit(x: Numeric) -> Numeric:
    return 1 / (1 + np.exp(-x))


def _beta_binomial_lcdf(y: Numeric, trials: Numeric, alpha: Numeric, beta: Numeric) -> Numeric:
    """Sums the probabilities, working out each from the one before."""
    lbeta, log_sum_exp = FUNCTIONS["lbeta"].value, FUNCTIONS["log_sum_exp"].value
    term = lbeta(alpha, trials + beta) - lbeta(alpha, beta)
    total = np.where(y >= 0, term, -np.inf)
    for k in range(int(np.nanmax(np.minimum(y, trials), initial=0))):
        term = term + np.log((trials - k) / (k + 1) * (k + alpha) / (trials - k - 1 + beta))
        total = np.where(k < np.minimum(y, trials), log_sum_exp(total, term), total)
    return total


Z, LOG_Z = "((y - mu) / sigma)", "((log(y) - mu) / sigma)"
SKEW_Z = "((y - xi) / omega)"
HAZARD = "alpha * (log(y) - log(sigma))"
# The exponential's part in the exponentially modified normal.
DELAY = f"((lambda * sigma)^2 / 2 - lambda * (y - mu) + log_Phi({Z} - lambda * sigma))"
FALL, RISE = f"(-2 * tau * pmax({Z}, 0))", f"(2 * (1 - tau) * pmin({Z}, 0))"
# The two terms of the inverse Gaussian's distribution function.
NEAR = "sqrt(lambda / y) * (y / mu - 1)"
FAR = "2 * lambda / mu + log_Phi(-sqrt(lambda / y) * (y / mu + 1))"
CHOOSE = "lgamma(N + 1) - lgamma(y + 1) - lgamma(N - y + 1)"
POLYA = "-lbeta(y + 1, phi) - log(y + phi)"
NEGBINOMIAL = f"{POLYA} - y * log1p(phi / pmax(mu, 1e-100)) - phi * log1p(mu / phi)"
AT_MOST, MORE = "beta_lcdf(phi / (mu + phi), phi, y + 1)", "beta_lcdf(mu / (mu + phi), y + 1, phi)"
D = Distribution
# fmt: off
CONTINUOUS = [
    D("normal", "mu sigma+", lambda s, m, w: s.norm(m, w), "mu", "sigma",
      density=f"-0.5 * ((y - mu) / sigma)^2 - (log(sigma) + {HALF_LOG_TAU})",
      lcdf=f"log_Phi({Z})", lccdf=f"log_Phi(-{Z})", qf="mu + sigma * inv_Phi(y)",
      sampler=lambda r, m, w, n: m + w * r.standard_normal(n)),
    D("std_normal", "", lambda s: s.norm(), density=f"-0.5 * y^2 - {HALF_LOG_TAU}"),
    D("student_t", "nu+ mu sigma+", lambda s, v, m, w: s.t(v, m, w), "mu", "sigma",
      density="(lgamma((nu + 1) / 2) - lgamma(nu / 2) - log(nu * pi) / 2 - log(sigma))"
              " - (nu + 1) / 2 * log1p(((y - mu) / sigma)^2 / nu)",
      sampler=lambda r, v, m, w, n: m + w * r.standard_t(v, n)),
    D("cauchy", "mu sigma+", lambda s, m, w: s.cauchy(m, w), "mu", "sigma",
      density=f"-log1p({Z}^2) - log(pi * sigma)"),
    D("double_exponential", "mu sigma+", lambda s, m, w: s.laplace(m, w), "mu", "sigma"),
    D("logistic", "mu sigma+", lambda s, m, w: s.logistic(m, w), "mu", "sigma"),
    D("gumbel", "mu beta+", lambda s, m, w: s.gumbel_r(m, w), "mu", "beta"),
    D("skew_normal", "xi omega+ alpha", lambda s, m, w, a: s.skewnorm(a, m, w), "xi", "omega",
      density=f"-0.5 * {SKEW_Z}^2 - (log(omega / 2) + {HALF_LOG_TAU}) + log_Phi(alpha * {SKEW_Z})",
      # The short tail is a difference, which can round to less than zero.
      lcdf=f"log(pmax(Phi({SKEW_Z}) - 2 * owens_t({SKEW_Z}, alpha), 1e-300))",
      lccdf=f"log(pmax(Phi(-{SKEW_Z}) + 2 * owens_t({SKEW_Z}, alpha), 1e-300))",
      in_stan=False, sampler=_skew_normal),
    D("exp_mod_normal", "mu sigma+ lambda+",
      lambda s, m, w, k: _Bisected(s.exponnorm(1 / (w * k), m, w), m - 40 * w, m + 40 * w + 750 / k),
      "mu + 1 / lambda", "sigma + 1 / lambda", density=f"log(lambda) + {DELAY}", in_stan=False,
      lcdf=f"log_diff_exp(log_Phi({Z}), {DELAY})", lccdf=f"log_sum_exp(log_Phi(-{Z}), {DELAY})",
      sampler=lambda r, m, w, k, n: r.normal(m, w, n) + r.exponential(1 / k, n)),
    D("skew_double_exponential", "mu sigma+ tau%",
      lambda s, m, w, t: s.laplace_asymmetric(np.sqrt(t / (1 - t)), m, w / (2 * np.sqrt(t * (1 - t)))), "mu", "sigma",
      density=f"log(2 * tau * (1 - tau) / sigma) - abs({Z}) - (2 * tau - 1) * {Z}",
      lcdf=f"{RISE} + log1m((1 - tau) * exp({FALL}))", lccdf=f"{FALL} + log1m(tau * exp({RISE}))",
      sampler=lambda r, m, w, t, n: m + w / 2 * (r.exponential(1 / t, n) - r.exponential(1 / (1 - t), n))),
    D("lognormal", "mu sigma+", lambda s, m, w: s.lognorm(w, scale=np.exp(m)), "exp(mu)", "exp(mu) * sigma", "0",
      density=f"-0.5 * ((log(y) - mu) / sigma)^2 - (log(sigma) + {HALF_LOG_TAU}) - log(y)",
      lcdf=f"log_Phi({LOG_Z})", lccdf=f"log_Phi(-{LOG_Z})", qf="exp(mu + sigma * inv_Phi(y))",
      sampler=lambda r, m, w, n: r.lognormal(m, w, n)),
    D("chi_square", "nu+", lambda s, v: s.chi2(v), "nu", "sqrt(2 * nu)", "0"),
    D("inv_chi_square", "nu+", lambda s, v: s.invgamma(v / 2, scale=0.5), "1 / nu", "1 / nu", "0"),
    D("scaled_inv_chi_square", "nu+ s+", lambda s, v, w: s.invgamma(v / 2, scale=v * w**2 / 2), "s^2", "s^2", "0"),
    D("exponential", "beta+", lambda s, b: s.expon(scale=1 / b), "1 / beta", "1 / beta", "0",
      density="log(beta) - beta * y", lcdf="log1m_exp(-beta * y)", lccdf="-beta * y", qf="-log1m(y) / beta",
      sampler=lambda r, b, n: r.standard_exponential(n) / b),
    D("gamma", "alpha+ beta+", lambda s, a, b: s.gamma(a, scale=1 / b), "alpha / beta", "sqrt(alpha) / beta", "0",
      density="alpha * log(beta) - lgamma(alpha) + (alpha - 1) * log(y) - beta * y",
      # Stan's gradient of the upper tail in alpha is right only far out.
      lccdf="pick(gamma_p(alpha, beta * y) < 1 - 1e-6, log(gamma_q(alpha, beta * y)), log1m(gamma_p(alpha, beta * y)))",
      sampler=lambda r, a, b, n: r.gamma(a, 1 / b, n)),
    D("inv_gamma", "alpha+ beta+", lambda s, a, b: s.invgamma(a, scale=b), "beta / alpha", "beta / alpha^1.5", "0"),
    D("weibull", "alpha+ sigma+", lambda s, a, w: s.weibull_min(a, scale=w), "sigma", "sigma / alpha", "0",
      density=f"log(alpha) - log(y) + {HAZARD} - exp({HAZARD})", in_stan=False,
      lcdf=f"log1m_exp(-exp({HAZARD}))", lccdf=f"-exp({HAZARD})", qf="sigma * (-log1m(y))^(1 / alpha)",
      sampler=lambda r, a, w, n: w * r.weibull(a, n)),
    D("frechet", "alpha+ sigma+", lambda s, a, w: s.invweibull(a, scale=w), "sigma", "sigma / alpha", "0"),
    D("rayleigh", "sigma+", lambda s, w: s.rayleigh(scale=w), "sigma", "sigma", "0"),
    D("loglogistic", "alpha+ beta+", lambda s, a, b: s.fisk(b, scale=a), "alpha", "alpha / beta", "0",
      has_stan_tails=False),
    D("pareto", "y_min+ alpha+", lambda s, m, a: s.pareto(a, scale=m),
      "y_min * 2^(1 / alpha)", "y_min / alpha", "y_min"),
    D("pareto_type_2", "mu lambda+ alpha+", lambda s, m, w, a: s.lomax(a, m, w),
      "mu + lambda / alpha", "lambda / alpha", "mu"),
    D("beta", "alpha+ beta+", lambda s, a, b: s.beta(a, b), "alpha / (alpha + beta)", "0.5 / sqrt(1 + alpha + beta)",
      "0", "1",
      density="lgamma(alpha + beta) - lgamma(alpha) - lgamma(beta) + (alpha - 1) * log(y) + (beta - 1) * log1m(y)",
      lccdf="beta_lcdf(1 - y, beta, alpha)", sampler=lambda r, a, b, n: r.beta(a, b, n)),
    D("beta_proportion", "mu% kappa+", lambda s, m, k: s.beta(m * k, (1 - m) * k),
      "mu", "0.5 / sqrt(1 + kappa)", "0", "1"),
    D("von_mises", "mu kappa+", lambda s, m, k: _Bisected(s.vonmises(k, m), m - np.pi, m + np.pi),
      "mu", "1 / sqrt(1 + kappa)", "mu - pi", "mu + pi", has_stan_tails=False,
      sampler=lambda r, m, k, n: r.vonmises(m, k, n)),
    D("uniform", "alpha beta", lambda s, a, b: s.uniform(a, b - a), "(alpha + beta) / 2", "(beta - alpha) / 3.5",
      "alpha", "beta", density="ifelse(y < alpha | y > beta, -inf, -log(beta - alpha))"),
]
OTHERS = [
    D("inverse_gaussian", "mu+ lambda+", lambda s, m, k: s.invgauss(m / k, scale=k), in_stan=False,
      density="0.5 * log(lambda / (2 * pi)) - 1.5 * log(y) - lambda * ((y - mu) / mu)^2 / (2 * y)",
      lcdf=f"log_sum_exp(log_Phi({NEAR}), {FAR})", lccdf=f"log_diff_exp(log_Phi(-({NEAR})), {FAR})",
      sampler=lambda r, m, k, n: r.wald(m, k, n)),
    D("bernoulli", "theta%", lambda s, p: s.bernoulli(p), discrete=True, linked=("inv_logit", "bernoulli_logit"),
      density="pick(y, log1m(theta), log(theta))", sampler=lambda r, p, n: r.random(n) < p),
    D("bernoulli_logit", "eta", lambda s, x: s.bernoulli(_expit(x)), discrete=True, has_glm=True,
      density="-log1p_exp((1 - 2 * y) * eta)"),
    D("binomial", "N# theta%", lambda s, n, p: s.binom(n, p), discrete=True, linked=("inv_logit", "binomial_logit"),
      density=f"{CHOOSE} + lmultiply(y, theta) + lmultiply(N - y, 1 - theta)",
      lccdf="binomial_lcdf(N - y - 1, N, 1 - theta)", sampler=_binomial),
    D("binomial_logit", "N# eta", lambda s, n, x: s.binom(n, _expit(x)), discrete=True,
      density=f"{CHOOSE} + y * eta - N * log1p_exp(eta)"),
    D("beta_binomial", "N# alpha+ beta+", lambda s, n, a, b: s.betabinom(n, a, b), discrete=True,
      density=f"{CHOOSE} + lgamma(y + alpha) + lgamma(N - y + beta) - lgamma(N + alpha + beta)"
              " + lgamma(alpha + beta) - lgamma(alpha) - lgamma(beta)",
      lccdf="beta_binomial_lcdf(N - y - 1, N, beta, alpha)", summed_lcdf=_beta_binomial_lcdf,
      sampler=lambda r, t, a, b, n: _binomial(r, t, r.beta(a, b, n), n)),
    D("poisson", "lambda+", lambda s, m: s.poisson(m), discrete=True, linked=("exp", "poisson_log"),
      density="lmultiply(y, lambda) - lambda - lgamma(y + 1)", sampler=_poisson,
      huge="y * log(lambda / pmax(y, 1)) - (lambda - y)"),
    D("poisson_log", "eta", lambda s, x: s.poisson(np.exp(x)), discrete=True, has_glm=True,
      density="y * eta - exp(eta) - lgamma(y + 1)", at_zero="-exp(eta)",
      huge="y * (eta - log(pmax(y, 1))) - pmax(y, 1) * expm1(eta - log(pmax(y, 1)))"),
    D("neg_binomial_2", "mu+ phi+", lambda s, m, k: s.nbinom(k, k / (k + m)), discrete=True,
      linked=("exp", "neg_binomial_2_log"), density=NEGBINOMIAL,
      at_zero="-phi * log1p(mu / phi)",
      # Far above the mean, the gradient of the lower tail fails. Elsewhere, that of the upper one is slow.
      lcdf=f"pick(pmin(y - mu, -60 - ({NEGBINOMIAL})) > 0, {AT_MOST}, 0)",
      lccdf="pick(y > 0, log1m_exp(-phi * log1p(mu / phi)),"
            f" pick(pmin(y - mu, -14 - ({NEGBINOMIAL})) > 0, log1m_exp({AT_MOST}), {MORE}))",
      sampler=lambda r, m, k, n: _poisson(r, r.gamma(k, m / k, n), n)),
    D("neg_binomial_2_log", "eta phi+", lambda s, x, k: s.nbinom(k, k / (k + np.exp(x))), discrete=True, has_glm=True,
      density=f"{POLYA} - y * log1p_exp(log(phi) - eta) - phi * log1p_exp(eta - log(phi))",
      at_zero="-phi * log1p_exp(eta - log(phi))"),
]
# fmt: on
DISTRIBUTIONS = {distribution.name: distribution for distribution in CONTINUOUS + OTHERS}
PRIORS = {distribution.name: distribution for distribution in CONTINUOUS}
