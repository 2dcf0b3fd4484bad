"""Times `bayesfit compare` beside the fit that it reads, each as a whole process.

python benchmarks/comparing.py [ROWS] [MODEL...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import bayesfit

MODELS = {
    "gaussian": "formula: y ~ x",
    "logistic": "formula: hit ~ x\nfamily: bernoulli",
    "groups": "formula: by_group ~ x + (1 | group)",
    "pairs": "formula: by_pair ~ x + (1 | pair)",
    "meta-analysis": "formula: y | se(se) ~ x + (1 | row)",
    "noisy": "formula: y ~ me(x, se)",
    "overdispersed": "formula: count ~ x + (1 | row)\nfamily: poisson",
    "series": "formula: level ~ x + ar(row)",
}


def simulated(count):
    rng, row = np.random.default_rng(0), np.arange(count)
    x, noise, effects = rng.normal(size=(3, count))
    y, level = 1 + 0.5 * x + noise, 0.5 * x + np.convolve(noise, 0.6 ** np.arange(50))[:count]
    columns = {"x": x, "y": y, "level": level, "row": row, "group": row // 50, "pair": row // 2}
    columns |= {"hit": 1 * (y > 1), "count": rng.poisson(np.exp(y)), "se": rng.uniform(0.2, 0.6, count)}
    return pd.DataFrame(columns | {"by_group": y + effects[row // 50], "by_pair": y + effects[row // 2]})


def timed(*arguments):
    """Seconds by the clock, and of the processor."""
    found = bayesfit(*arguments)
    if found.code:
        sys.exit(found.message)
    return f"{found.seconds:6.2f} ({found.cpu_seconds:6.2f})"


if __name__ == "__main__":
    rows, *names = sys.argv[1:] or [5000]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        simulated(int(rows)).to_csv(folder / "rows.csv", index=False)
        print(f"{'seconds (CPU)':15}{'fit':>15} {'compare':>15}")
        for name in names or MODELS:
            (folder / "spec.yaml").write_text(f"data: rows.csv\n{MODELS[name]}\n")
            fit = timed("fit", folder / "spec.yaml", "-o", folder / name, "--seed", 1, "--no-plots")
            print(f"{name:15}{fit} {timed('compare', folder / name)}", flush=True)
