"""Stan's autodiff stack belongs to one thread. Each case has its own process, since a fault here is a segfault."""

import subprocess
import sys

import pytest

SCRIPT = """
import concurrent.futures, sys, warnings
import numpy as np
if sys.argv[1] == "stanli":
    import stanli
import bayesfit

warnings.simplefilter("ignore")
rng, t = np.random.default_rng(0), np.arange(1.0, 21)
data = {"t": t, "g": list("abcd") * 5, "y": np.exp(-t / 10 + rng.normal(0, 0.1, 20))}
decay = {"time": "t", "start": 0, "states": {"left": {"rate": "-k * left^1.5", "initial": 1}}}
specs = [
    {"formula": "y ~ t + (1 + t | g)"},
    {"formula": "y | trunc(lb = 0) ~ t", "family": "student"},
    {"formula": "y ~ t", "sampler": {"method": "laplace"}},
    {"formula": "y ~ left", "nonlinear": True, "ode": decay, "priors": {"k": "lognormal(-2, 1)"}},
]

def draws(number):
    spec = {"sampler": {"chains": 2, "warmup": 50, "draws": 50, "cores": 1 + number % 2}, **specs[number]}
    return bayesfit.fit(spec, data=data, seed=number, plots=False, pandas=False).draws()["sigma"].tolist()

def pooled():
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        return list(pool.map(draws, range(len(specs))))

def serial():
    return list(map(draws, range(len(specs))))

first, second = (pooled(), serial()) if sys.argv[1] == "pool" else (serial(), pooled())
assert first == second and len(set(first[0])) > 20
"""


@pytest.mark.parametrize("first", ["main", "pool", "stanli"])
def test_fits_from_a_thread_pool_give_the_draws_of_serial_ones(first):
    """Whoever loads stanli: the main thread, a thread that has since ended, or the user."""
    done = subprocess.run([sys.executable, "-c", SCRIPT, first], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
