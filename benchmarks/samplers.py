"""Holds the Gibbs sampler to a long run of NUTS, on every family and on awkward shapes, and times both.

    python benchmarks/samplers.py [NAME...]

For each parameter, and each of five quantiles of NUTS's draws, z is how far the Gibbs sampler's share of draws below
that quantile is from the expected one, in standard errors. A case fails beyond `WORST_Z`.
"""

import sys
import time
from pathlib import Path

import arviz as az
import numpy as np
from scipy import special

import bayesfit

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from family_table import TABLE
from support import fit

SHARES, WORST_Z = (0.025, 0.25, 0.5, 0.75, 0.975), 4.5
LONG_NUTS = {"method": "nuts", "draws": 2500, "adapt_delta": 0.9}


def families():
    """Each family, with 240 groups of five rows on average."""
    for row in TABLE:
        rng = np.random.default_rng(1)
        x, g = rng.uniform(-1, 1, 1200), rng.integers(240, size=1200)
        data = row.data(x=x + rng.normal(0, 0.6, 240)[g].clip(-1.5, 1.5)) | {"x": x, "g": g}
        yield row.name, data, row.formula(right="x + (1 | g)"), row.keys()


def shapes():
    rng, n = np.random.default_rng(2), 2400
    x, z = rng.normal(size=(2, n))
    g, h, k = (rng.integers(size, size=n) for size in (200, 120, 110))
    skewed = rng.zipf(1.4, n) % 400  # a few large groups, and many of one row
    u, v, w = rng.normal(size=(3, 400))
    rare = np.where(np.arange(n) < 25, "rare", "usual")
    data = {
        "x": x,
        "z": z,
        "g": g,
        "h": h,
        "k": k,
        "skewed": skewed,
        "rare": rare,
        "year": 2000 + rng.integers(20, size=n),
    }
    data |= {"w": rng.integers(1, 4, n), "few": g % 4, "income": np.exp(10 + 1.5 * z)}

    def binary(mean):
        return (rng.random(n) < special.expit(mean)).astype(int)

    def normal(mean, sd=1):
        return mean + sd * rng.normal(size=n)

    def counts(mean):
        return rng.poisson(np.exp(mean))

    lifetimes = rng.weibull(1.5, n) * np.exp(0.3 * x + 0.4 * u[g])
    data["censored"] = np.where(lifetimes > 1.5, "right", "none")
    crossed, three = "y ~ x + (1 | g) + (1 | h) + (1 | k)", x + u[g] + 0.6 * v[h] + 0.4 * w[k]
    one, absent, sds = "y ~ x + (1 | g)", -40 * (rare == "rare"), np.exp(0.3 * z + 0.3 * v[h])
    cases = {
        "unbalanced": ("y ~ x + (1 | skewed)", "bernoulli", binary(x + u[skewed])),
        "unbalanced-counts": ("y ~ x + (x | skewed)", "poisson", counts(0.6 * u[skewed] + 0.2 * x * v[skewed])),
        "three-crossed": (crossed, "bernoulli", binary(three)),
        "three-crossed-normal": (crossed, "gaussian", normal(three)),
        "nested": ("y ~ x + (1 | few/g)", "gaussian", normal(x + u[g] + v[g % 4])),
        "sd-of-zero": ("y ~ x + (1 | g) + (1 | h)", "poisson", counts(0.3 * x + 0.5 * u[g])),
        "slope-sd-of-zero": ("y ~ x + (x | g)", "gaussian", normal(x + u[g])),
        "sigma": ([one, "sigma ~ z + (1 | h)"], "gaussian", normal(x + u[g], sds)),
        "few-groups": ("y ~ x + (1 | few)", "bernoulli", binary(x + u[g % 4])),
        "large-sd": (one, "bernoulli", binary(x + 3.5 * u[g])),
        "rare-events": (one, "bernoulli", binary(-4.5 + 0.5 * x + 0.7 * u[g])),
        "separation": ("y ~ x + rare", "bernoulli", binary(x + absent)),
        "separation-groups": ("y ~ x + rare + (1 | g)", "poisson", counts(0.3 * x + 0.5 * u[g] + absent)),
        "far-and-skewed": ("y ~ year + income + (year | g)", "gaussian", normal(1e6 + data["year"] * 0.2 + u[g])),
        "skewed-predictor": ("y ~ income + x", "bernoulli", binary(-1 + data["income"] / 1e5)),
        "weights": ("y | weights(w) ~ x + (1 | g)", "gaussian", normal(x + u[g])),
        "weights-counts": ("y | weights(w) ~ offset(z / 4) + (1 | g)", "negbinomial", counts(normal(u[g] / 2, 0.5))),
        "censored": ("y | cens(censored) ~ x + (1 | g)", "weibull", np.minimum(lifetimes, 1.5)),
        "smooth": ("y ~ s(x) + z + (1 | g)", "bernoulli", binary(np.sin(2 * x) + 0.6 * u[g])),
        "outliers": (one, "student", x + u[g] + rng.standard_t(2, n)),
    }
    for name, (formula, family, y) in cases.items():
        yield name, data | {"y": y}, formula, {"family": family}


def worst_z(ours, theirs):
    found = {}
    for name in ours.run.parameters:
        pair = [each.run.values[name].reshape(each.run.chains, -1) for each in (ours, theirs)]
        for share in SHARES:
            below = [(draws < np.quantile(pair[1], share)).astype(float) for draws in pair]
            sizes = np.array([az.ess(x, method="mean") for x in below])
            found[name, share] = abs(below[0].mean() - share) / np.sqrt(share * (1 - share) * (1 / sizes).sum())
    return max(found.items(), key=lambda item: item[1])


def main(names):
    failed = 0
    print("| case | seconds | least ESS | long NUTS | worst z | of |\n| --- | ---: | ---: | ---: | ---: | --- |")
    for name, data, formula, keys in (*families(), *shapes()):
        if names and name not in names:
            continue
        started = time.process_time()
        try:
            ours = fit(data, formula, **keys, sampler={"method": "gibbs"})
        except bayesfit.BayesfitError as error:
            print(f"| {name} | | | | | {error.cause} |", flush=True)
            continue
        if not ours.diagnostics.mixes:  # method: auto would go on with NUTS
            print(f"| {name} | | | | | does not mix |", flush=True)
            continue
        between = time.process_time()
        theirs = fit(data, formula, **keys, sampler=LONG_NUTS, priors=ours.run.record["spec"]["priors"], seed=2)
        (parameter, share), z = worst_z(ours, theirs)
        failed += z > WORST_Z
        cells = name, f"{between - started:.1f}", f"{ours.diagnostics.least_ess:.0f}"
        cells += f"{time.process_time() - between:.1f}", f"{z:.1f}", f"{parameter} at {share}"
        print("|", " | ".join(cells), "|", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
