"""Writes vaccines.csv and nuts.csv. Both are simulated."""

from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent


def vaccines(rng: np.random.Generator, count: int = 12) -> pd.DataFrame:
    """Trials with two equal arms. Their true log risk ratios have a mean of -0.6 and an sd of 0.4."""
    size, risk = rng.lognormal(6.5, 1, count).round().astype(int), rng.uniform(0.04, 0.1, count)
    treated = rng.binomial(size, risk * np.exp(rng.normal(-0.6, 0.4, count)))
    names = [f"Trial {letter}" for letter in "ABCDEFGHIJKL"[:count]]
    return pd.DataFrame({"study": names, "size": size, "treated": treated, "control": rng.binomial(size, risk)})


def nuts(rng: np.random.Generator, count: int = 84) -> pd.DataFrame:
    """Nuts that a chimpanzee opens in a bout, at 0.9 * (1 - exp(-0.35 * age))^9 a second."""
    age, seconds = rng.integers(3, 17, count), rng.lognormal(3, 0.8, count).round(1)
    opened = rng.poisson(seconds * 0.9 * (1 - np.exp(-0.35 * age)) ** 9)
    return pd.DataFrame({"age": age, "seconds": seconds, "opened": opened})


if __name__ == "__main__":
    for seed, make in enumerate((vaccines, nuts)):
        make(np.random.default_rng(seed)).to_csv(HERE / f"{make.__name__}.csv", index=False, lineterminator="\n")
