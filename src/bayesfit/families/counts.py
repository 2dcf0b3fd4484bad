"""Families for counts and successes."""

from functools import partial

from bayesfit.families import links
from bayesfit.families.family import (
    COUNTS,
    POSITIVE_MEAN,
    PROBABILITY_MEAN,
    SUCCESSES,
    DistributionalParameter,
    Support,
    stan_family,
)
from bayesfit.formula.parse import template

# Beyond this the density loses its digits, and a chain that leaps there never returns.
MOST_PRECISE = "1e8"

counted = partial(stan_family, links=links.COUNT, support=COUNTS, rough="y + 0.5", valid=POSITIVE_MEAN)
out_of_trials = partial(
    stan_family,
    links=links.PROBABILITY,
    mean="trials * mu",
    support=SUCCESSES,
    rough="(y + 0.5) / (trials + 1)",
    has_trials=True,
    valid=PROBABILITY_MEAN,
)

BINOMIAL = out_of_trials("binomial", "successes out of trials", "binomial(trials, mu)")
POISSON = counted("poisson", "counts", "poisson(mu)")
NEGBINOMIAL = counted(
    "negbinomial",
    "overdispersed counts",
    "neg_binomial_2(mu, shape)",
    dpars=(DistributionalParameter("shape", "lognormal(1, 2.5)", high=MOST_PRECISE),),
)

FAMILIES = [
    stan_family(
        "bernoulli",
        "yes or no",
        "bernoulli(mu)",
        links.PROBABILITY,
        support=Support("y == 0 | y == 1", "two levels, or 0 and 1", True),
        rough="(y + 0.5) / 2",
        response="binary",
        valid=PROBABILITY_MEAN,
        lcdf=None,
        lccdf=None,
    ),
    BINOMIAL,
    out_of_trials(
        "beta_binomial",
        "overdispersed successes",
        "beta_binomial(trials, mu * phi, (1 - mu) * phi)",
        dpars=(DistributionalParameter("phi", "lognormal(2, 2.5)", high=MOST_PRECISE),),
        quantile=None,  # scipy's takes one cell at a time
    ),
    POISSON,
    NEGBINOMIAL,
    counted(
        "geometric",
        "counts",
        "neg_binomial_2(mu, 1)",
        lcdf=template("log1m_exp(-(y + 1) * log1p(1 / mu))"),
        lccdf=template("-(y + 1) * log1p(1 / mu)"),
    ),
]
