"""Writes small runs of many kinds, with their answers, to format-N.tar.xz beside this file.

Run it with a release on the path. Every later release must give the same answers from those runs.
"""

import json
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayesfit
from bayesfit.posterior.directory import FORMAT

ROWS = 48
# The draws need only be different from each other.
SAMPLER = {"seed": 1, "chains": 1, "warmup": 40, "draws": 12, "max_treedepth": 5}
DECAY = {"start": "lognormal(1, 0.3)", "k": "lognormal(-3, 0.3)"}
FORMAT_1 = {
    "factors": {"formula": "y ~ x * f + factor(rank)", "data": {"factors": {"f": ["c", "b", "a"]}}},
    "steps": {
        "formula": "y ~ x_s + poly(z, 2) + day",
        "data": {"filter": "x > -1.5", "missing": "drop", "derive": {"x_s": "scale(x)", "spare": "gappy * 2"}},
    },
    "typed": {"formula": "y ~ dose + arm + single + passed"},
    "coded": {"formula": "y ~ coded + answer + (1 | id)"},
    "one-level-each": {"formula": "y ~ 0 + id", "priors": {"b": "normal(0, 3)"}},
    "group-slopes": {"formula": "y ~ year + (1 + year | g) + (x || f)"},
    "nested-counts": {"family": "negbinomial", "formula": "count ~ x + offset(log(w)) + (1 + x | g) + (1 | g:f)"},
    "splines": {"formula": "y ~ bs(x, df = 5) + ns(z, df = 3)"},
    "smooths": {"formula": ["y ~ f + s(x, by = f, k = 5) + s(z)", "sigma ~ s(t, k = 4)"]},
    "gaussian-process": {"formula": "y ~ gp(x) + gp(z, by = f, k = 6)"},
    "monotonic-noisy": {"formula": "y ~ mo(rank) + me(x, se)"},
    "shrinkage": {"formula": "y ~ x + z + f", "priors": {"b": "horseshoe()"}},
    "uneven-series": {"formula": "y ~ x + ar(time = uneven, gr = g)"},
    "series-with-gaps": {"formula": "gappy ~ x + arma(p = 2, q = 1)", "data": {"missing": "drop"}},
    "meta-analysis": {"formula": "y | se(se) ~ 1 + (1 | id)"},
    "weighted-binomial": {"family": "binomial", "formula": "rank | trials(n) + weights(w) ~ x"},
    "censored": {"family": "weibull", "formula": "positive | cens(passed) + trunc(ub = 100) ~ x"},
    "ordinal": {"family": "cumulative", "formula": "rank ~ x + (1 | g)"},
    "categorical": {"family": "categorical", "formula": "f ~ x"},
    "zero-inflated": {"family": "zero_inflated_poisson", "formula": ["count ~ x", "zi ~ z"]},
    "angles": {"family": "von_mises", "formula": "angle ~ x"},
    "mediator": {"formula": ["z ~ x + (1 | p | g)", "y ~ z + x + (1 | p | g)"]},
    "correlated-responses": {"formula": ["z ~ x", "y ~ x"], "rescor": True},
    "mixture": {"formula": "y ~ x", "mixture": {"low": {}, "high": {}}},
    "mixture-of-responses": {"formula": ["y ~ 1", "z ~ 1"], "mixture": {"low": {}, "high": {}}},
    "nonlinear": {
        "nonlinear": True,
        "formula": ["positive ~ start * exp(-k * t)", "start ~ 1 + (1 | g)"],
        "priors": {"Intercept_start": "normal(2, 1)", "k": DECAY["k"]},
    },
    "bracketed-name": {"nonlinear": True, "formula": "y ~ a[rank]", "priors": {"a[rank]": "normal(0, 2)"}},
    "ode": {
        "family": "lognormal",
        "ode": {"time": "uneven", "by": "g", "states": {"amount": {"rate": "-k * amount", "initial": "start"}}},
        "formula": "positive ~ log(amount)",
        "priors": DECAY,
    },
    "ode-with-tests": {
        "family": "lognormal",
        "ode": {
            "time": "uneven",
            "start": 0,
            "states": {"amount": {"rate": "(uneven == 2.5) + 0.1 * (uneven < 4) - k * amount", "initial": "start"}},
        },
        "formula": "positive ~ log(amount)",
        "priors": DECAY,
    },
    "joined-segments": {"segments": ["bent ~ 1 + (1 | g)", "1 + (1 | g) ~ 0 + t"]},
    "jumps": {"segments": ["stepped ~ 1", "~ 1", "~ 1 + t"], "priors": {"cp_2": "uniform(cp_1 + 5, 47)"}},
    "segments-of-noise": {"segments": ["bent ~ 1 + sigma(1 + t) + ar(1)", "~ 0 + t + sigma(0 + t)"]},
    "grid": {"family": "bernoulli", "formula": "passed ~ 1", "sampler": {"method": "grid", "draws": 12, "chains": 1}},
    "laplace": {"formula": "y ~ x", "sampler": {"method": "laplace", "draws": 50, "chains": 1}},
    "prior": {"formula": "y ~ x + (1 | g)", "priors": {"b": "normal(0, 1)"}},
}
# Format 2 repeats the specs whose model it builds in another way, one or more of every feature, and adds its own.
REPEATED = [
    "steps",
    "typed",
    "group-slopes",
    "nested-counts",
    "smooths",
    "gaussian-process",
    "monotonic-noisy",
    "shrinkage",
    "uneven-series",
    "series-with-gaps",
    "angles",
    "mediator",
    "correlated-responses",
    "mixture",
    "mixture-of-responses",
    "bracketed-name",
    "ode",
    "joined-segments",
    "jumps",
    "segments-of-noise",
]
FORMAT_2 = {name: FORMAT_1[name] for name in REPEATED} | {
    "contrasts": {
        "formula": "log(positive) | weights(w) ~ f * arm + cut(x, [0]) + center(z, by = rank) + coded",
        "data": {"contrasts": {"f": "sum", "arm": "half"}, "na": [-99], "missing": "drop", "keep": ["day"]},
    },
    "nested-factors": {"formula": "y ~ arm / factor(g)"},
    "discrimination": {"family": "cumulative", "formula": ["rank ~ x", "disc ~ year"]},
    "grown-bases": {"formula": ["wave ~ s(t)", "stepped ~ gp(t)"]},
    "future-change-point": {
        "segments": ["stepped ~ 1", "~ 1", "~ 1"],
        "along": "t",
        "priors": {"cp_2": "normal(60, 10) T[max(t), ]", "Intercept_3": "Intercept_1"},
    },
}
# The runs in each format's archive.
SPECS = {1: FORMAT_1, 2: FORMAT_2}


def simulated() -> pd.DataFrame:
    rng, t = np.random.default_rng(1), np.arange(ROWS)
    x, z, noise = rng.normal(size=(3, ROWS)).round(3)
    columns = {
        "x": x,
        "z": z,
        "t": t,
        "y": 1 + x + noise,
        "bent": np.maximum(t - 20, 0) / 4 + noise,
        "stepped": 4.0 * (t > 15) - 7 * (t > 32) + noise,
        "positive": np.exp(1 + 0.3 * noise - 0.02 * t),
        "gappy": np.where(t % 11 == 5, np.nan, x + noise),
        "coded": np.where(t % 20 == 7, -99, z),
        "answer": np.array(["yes", "no", "N/A", "."])[t % 4],
        "count": rng.poisson(np.exp(0.5 + 0.5 * x)),
        "angle": rng.vonmises(3, 2, ROWS),
        "rank": rng.integers(1, 5, ROWS),
        "passed": rng.integers(0, 2, ROWS),
        "n": 6,
        "w": rng.integers(1, 4, ROWS),
        "se": rng.uniform(0.2, 0.5, ROWS).round(2),
        "f": np.array(list("abc"))[t % 3],
        "g": np.array(["007", "7", "é", "a,b"])[t // 12],
        "id": [f"p{row}" for row in t],
        "year": 2000 + t % 12,
        "uneven": np.array([1, 2, 3, 4, 7, 8, 9, 12, 13, 14, 15, 20])[t % 12],
        "day": pd.date_range("2020-01-30", periods=ROWS, freq="3D"),
        "dose": pd.Categorical(np.array([0, 10, 200])[t % 3]),
        "arm": pd.Categorical(np.array(["control", "case"])[t // 24], ["control", "case"]),
        "single": z.astype(np.float32),
        "wave": np.sin(0.9 * t) + noise / 20,
    }
    return pd.DataFrame(columns)


def answers(fit: bayesfit.Fit) -> dict[str, dict[str, list[float]]]:
    """What a run says: its draws, and its mean predictions for the fitted rows and for some of them as new rows."""
    new = simulated().astype({"dose": int, "arm": str}).query("coded > -99").dropna().iloc[::5]
    found = {"draws": fit.draws()}
    for key, rows in {"fitted": None, "new": new}.items():
        found[key] = fit.predict(rows, type="mean", seed=1)[["pred_mean"]]
    return {key: frame.to_dict("list") for key, frame in found.items()}


def main() -> None:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for name, keys in SPECS[FORMAT].items():
            spec = {"sampler": SAMPLER, **keys, "data": {"path": "given", **keys.get("data", {})}}
            run = Path(folder, name)
            bayesfit.fit(spec, run, data=simulated(), seed=1, plots=False, prior_only=name == "prior")
            found = answers(bayesfit.load(run))
            run.with_suffix(".json").write_text(json.dumps(found), encoding="utf-8")
        shutil.make_archive(str(Path(__file__).with_name(f"format-{FORMAT}")), "xztar", folder)


if __name__ == "__main__":
    main()
