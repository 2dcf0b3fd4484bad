"""Times whole fits with more predictors than rows, under each prior that suits them. Prints CSV."""

import argparse
import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import bayesfit, convergence

PRIORS = {
    "horseshoe": {"b": "horseshoe()"},
    "sparse-horseshoe": {"b": "horseshoe(par_ratio = 0.01)"},
    "R2D2": {"b": "R2D2()"},
    "learned-normal": {"b": "normal(0, tau)", "tau": "exponential(2)"},
    "normal": {"b": "normal(0, 0.1)"},
}
FAMILIES = ("bernoulli", "gaussian", "poisson")
BLOCKS, SLOPES = 5, (1, -1, 0.5)  # of correlated predictors; those of the first predictors, and the rest are zero


def simulated(rows: int, predictors: int, family: str, rng: np.random.Generator) -> pd.DataFrame:
    shared = rng.normal(size=(rows, BLOCKS))[:, np.arange(predictors) % BLOCKS]
    x = 0.6 * shared + 0.8 * rng.normal(size=(rows, predictors))
    eta = x[:, : len(SLOPES)] @ SLOPES
    responses = {
        "bernoulli": (rng.logistic(2 * eta) > 0).astype(int),
        "gaussian": rng.normal(eta),
        "poisson": rng.poisson(np.exp(eta)),
    }
    return pd.DataFrame(x.round(4)).add_prefix("x").assign(y=responses[family])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=54)
    parser.add_argument("--predictors", type=int, default=1536)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--priors", nargs="+", choices=PRIORS, default=PRIORS)
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    print("family,prior,seconds,cpu_seconds,megabytes,exit,ess_bulk,r_hat")
    for family, prior in itertools.product(asked.families, asked.priors):
        with tempfile.TemporaryDirectory() as folder:
            data, spec, run = (Path(folder, name) for name in ("data.csv", "spec.yaml", "run"))
            simulated(asked.rows, asked.predictors, family, np.random.default_rng(asked.seed)).to_csv(data, index=False)
            spec.write_text(
                json.dumps({"data": data.name, "family": family, "formula": "y ~ .", "priors": PRIORS[prior]})
            )
            took = bayesfit("fit", spec, "--output", run, "--seed", asked.seed)
            ess, r_hat = convergence(run) if run.exists() else (np.nan, np.nan)
        cost = f"{took.seconds:.1f},{took.cpu_seconds:.1f},{took.megabytes:.0f}"
        print(f"{family},{prior},{cost},{took.code},{ess:.0f},{r_hat:.3f}", flush=True)


if __name__ == "__main__":
    main()
