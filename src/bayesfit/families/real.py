"""Families for a response that may be any number, or an angle."""

from bayesfit.families import links
from bayesfit.families.family import SIGMA, UNBOUNDED, DistributionalParameter, Support, probability, stan_family
from bayesfit.formula.parse import template

# In brms, mu and sigma are the skew normal's mean and sd.
SHIFT = "(alpha * sqrt(2 / (pi * (1 + alpha^2))))"
OMEGA = f"sigma / sqrt(1 - {SHIFT}^2)"

FAMILIES = [
    stan_family(
        "gaussian",
        "measurements",
        "normal(mu, sigma)",
        links.REAL,
        dpars=(SIGMA,),
        takes_se=True,
        is_normal=True,
        truncated_mean=template(
            "mu + sigma^2 * (exp(normal_lpdf(low, mu, sigma) - log_mass)"
            " - exp(normal_lpdf(high, mu, sigma) - log_mass))"
        ),
    ),
    stan_family(
        "student",
        "measurements with outliers",
        "student_t(nu, mu, sigma)",
        links.REAL,
        dpars=(SIGMA, DistributionalParameter("nu", "gamma(2, 0.1)", "logm1", low=1)),
        has_heavy_tails=True,
        takes_se=True,
    ),
    stan_family(
        "skew_normal",
        "skewed measurements",
        f"skew_normal(mu - {OMEGA} * {SHIFT}, {OMEGA}, alpha)",
        links.REAL,
        dpars=(SIGMA, DistributionalParameter("alpha", "normal(0, 4)", "identity", UNBOUNDED)),
        takes_se=True,
    ),
    stan_family(
        "exgaussian",
        "reaction times",
        "exp_mod_normal(mu - beta, sigma, 1 / beta)",
        links.REAL,
        dpars=(SIGMA, DistributionalParameter("beta", "student_t(3, 0, scale)")),
        quantile=None,  # scipy's takes one cell at a time
    ),
    stan_family(
        "asym_laplace",
        "quantile regression",
        "skew_double_exponential(mu, 2 * sigma, quantile)",
        links.REAL,
        mean="mu + sigma * (1 - 2 * quantile) / (quantile * (1 - quantile))",
        dpars=(SIGMA, probability("quantile")),
    ),
    stan_family(
        "von_mises",
        "angles",
        "von_mises(mu, kappa)",
        ("identity", "tan_half"),
        dpars=(DistributionalParameter("kappa", "lognormal(1, 2)"),),
        support=Support("abs(y) <= pi", "angles from -pi to pi", is_circular=True),
        # A circle has no tails to cut.
        lcdf=None,
        lccdf=None,
        quantile=None,
    ),
]
