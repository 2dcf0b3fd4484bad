"""Families for positive responses and for proportions."""

from dataclasses import replace
from functools import partial

from bayesfit.families import links
from bayesfit.families.family import (
    POSITIVE,
    POSITIVE_MEAN,
    PROBABILITY_MEAN,
    PROPORTIONS,
    SIGMA,
    DistributionalParameter,
    stan_family,
)
from bayesfit.formula.parse import template

amount = partial(stan_family, links=links.POSITIVE, support=POSITIVE, valid=POSITIVE_MEAN)

LOGNORMAL = stan_family(
    "lognormal",
    "positive amounts",
    "lognormal(mu, sigma)",
    ("identity", "inverse"),
    mean="exp(mu + sigma^2 / 2)",
    dpars=(SIGMA,),
    support=POSITIVE,
    rough="log(y)",
    is_of_logarithm=True,
    is_normal=True,
)
GAMMA = amount(
    "gamma",
    "positive amounts",
    "gamma(shape, shape / mu)",
    dpars=(DistributionalParameter("shape", "lognormal(1, 2.5)"),),
)
BETA = stan_family(
    "beta",
    "shares",
    "beta(mu * phi, (1 - mu) * phi)",
    links.PROBABILITY,
    dpars=(DistributionalParameter("phi", "lognormal(2, 2.5)"),),
    support=PROPORTIONS,
    valid=PROBABILITY_MEAN,
)

FAMILIES = [
    LOGNORMAL,
    replace(
        LOGNORMAL,
        name="shifted_lognormal",
        about="reaction times",
        density=template("lognormal_lpdf(y - ndt, mu, sigma)"),
        lcdf=template("lognormal_lcdf(pmax(y - ndt, 1e-300), mu, sigma)"),
        lccdf=template("lognormal_lccdf(pmax(y - ndt, 1e-300), mu, sigma)"),
        quantile=template("ndt + lognormal_qf(u, mu, sigma)"),
        draw=template("ndt + lognormal_rng(mu, sigma)"),
        mean=template("ndt + exp(mu + sigma^2 / 2)"),
        dpars=(SIGMA, DistributionalParameter("ndt", "uniform(0, least)", high="least")),
        is_normal=False,
    ),
    GAMMA,
    amount(
        "weibull",
        "survival times",
        "weibull(shape, mu / exp(lgamma(1 + 1 / shape)))",
        dpars=(DistributionalParameter("shape", "lognormal(0.5, 1.5)"),),
        is_of_times=True,
    ),
    amount("exponential", "waiting times", "exponential(1 / mu)", is_of_times=True),
    amount(
        "inverse_gaussian",
        "first-passage times",
        "inverse_gaussian(mu, shape)",
        links=("1/mu^2", *links.POSITIVE),
        dpars=(DistributionalParameter("shape", "lognormal(log(centre) + 1, 2.5)"),),
    ),
    BETA,
]
