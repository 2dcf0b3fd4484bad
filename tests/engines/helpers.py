"""A small program, ways to watch the processes that run it, and CmdStan's own log density."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from bayesfit.engines.cache import executable
from bayesfit.engines.density import Density, stan_json
from bayesfit.engines.interface import Nuts, Reporter
from bayesfit.engines.locate import find_cmdstan

# Means with known sds and a conjugate rate, beside the awkward kinds of data and variable.
CODE = """
data {
  int K; vector[K] y; vector[K] sd; int count; int flag; real low; real large; matrix[0, 2] none;
}
parameters { vector[K] z; real<lower=0> rate; vector[0] nothing; }
transformed parameters { vector[K] mu = y + z; }
model {
  y ~ normal(mu, sd);
  rate ~ gamma(2, 1);
  count ~ poisson(rate);
  if (rate > 1e4) reject("the rate is absurd");
  if (flag && rate > 1e3) reject("the rate is too high");
}
generated quantities {
  matrix[2, 3] table = [[1, 2, 3], [4, 5, 6]];
  array[2] vector[3] nested = {[1, 2, 3]', [4, 5, 6]'};
  vector[2] echo = [low, large]';
}
"""
NUTS = Nuts(seed=1, starts=np.zeros((4, 3)), warmup=300, draws=1000, cores=2)
SHORT = replace(NUTS, draws=100)
QUIET = Reporter()


def density(y=(1.0, -2.0), sd=(1.0, 2.0), flag=False):
    return Density(
        CODE,
        {
            **{"K": np.int64(2), "y": np.repeat(y, 2)[::2], "sd": sd, "count": 7, "flag": np.bool_(flag)},
            **{"low": -np.inf, "large": 2**40, "none": np.empty((0, 2))},
        },
    )


def cmdstan_log_density(density, points):
    """Values and gradients at unconstrained points. cmdstanpy takes only constrained ones, so the binary is called."""
    binary = executable(density.code, find_cmdstan(), QUIET)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data.json").write_text(density.json)
        Path(folder, "points.json").write_text(stan_json({"params_r": points}))
        arguments = "log_prob unconstrained_params=points.json data file=data.json output file=out.csv sig_figs=17"
        subprocess.run([binary, *arguments.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        rows = np.loadtxt(Path(folder, "out.csv"), delimiter=",", comments=["#", "lp__"], ndmin=2)
    return rows[:, 0], rows[:, 1:]


def processes_using(folder):
    """Those that name the folder in their arguments or work inside it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if bytes(folder) in (process / "cmdline").read_bytes() + bytes((process / "cwd").readlink()):
                found.append(process.name)
    return found


def eventually(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


ENDLESS = """
import signal
from engines.helpers import *
from bayesfit.engines.choose import choose_engine
signal.signal(signal.SIGINT, signal.default_int_handler)
engine = choose_engine(sys.argv[1])
if sys.argv[2:]:
    engine = replace(engine, installation=replace(engine.installation, compiler=sys.argv[2]))
engine.sample(density(), replace(NUTS, warmup=10**9), Reporter(progress=lambda *_: print(flush=True)))
"""


def endless_fit(scratch, *arguments):
    scratch.mkdir()
    env = {**os.environ, "TMPDIR": str(scratch), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", ENDLESS, *arguments]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
