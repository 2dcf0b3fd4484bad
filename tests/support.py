"""What the tests share."""

import contextlib
import io
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from engines.helpers import cmdstan_log_density

import bayesfit
from bayesfit import cli
from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import PLAIN, PRIORS_ONLY, Tuning
from bayesfit.engines.embedded import Embedded
from bayesfit.inference.prepare import prepare

ROOT = Path(__file__).resolve().parents[1]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def table(self):
        assert self.code == 0, self.err
        return pd.read_csv(io.StringIO(self.out), keep_default_na=False, na_values=[""])


def command(*arguments):
    """Runs the command line in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = cli.run([str(argument) for argument in arguments])
    return Outcome(code, out.getvalue(), err.getvalue())


def spec_of(formula=None, **keys):
    """`steps` holds the keys of the data section."""
    data = {"path": "given", **keys.pop("steps", {})}
    return {"data": data, **({"formula": formula} if formula else {}), **keys}


def model_of(data, formula=None, **keys):
    return bayesfit.check(spec_of(formula, **keys), data=data).model


def fit(data, formula=None, output=None, seed=1, **keys):
    """A run in a temporary folder, without figures."""
    return bayesfit.fit(spec_of(formula, **keys), output, data=data, seed=seed, plots=False)


def summary(result, **options):
    return result.summary(**options).set_index("parameter")


def assert_recovers(result, truth, sds=4):
    table = summary(result, effects="all" if result.run.arrays else None)
    assert result.diagnostics.trustworthy, result.diagnostics.problems
    for name, value in truth.items():
        assert abs(table.loc[name, "mean"] - value) < sds * table.loc[name, "sd"], (name, table.loc[name])


def assert_same_posterior(first, second, names=None):
    """Each run puts 10%, 50% and 90% of its draws below the other's quantiles, within Monte Carlo error."""
    one, other = first.draws(), second.draws()
    for name in names or first.run.parameters:
        if one[name].nunique() > 1:
            for share, slack in ((0.1, 0.06), (0.5, 0.09), (0.9, 0.06)):
                found = np.mean(one[name] < other[name].quantile(share))
                assert abs(found - share) < slack, (name, share, found)


def scattered(model, tuning=PLAIN, count=5, spread=0.3):
    """The prepared program, and unconstrained points around its start."""
    rng = np.random.default_rng(0)
    prepared = prepare(compile_model(model, tuning), rng)
    return prepared, np.array([prepared.modes[0].draw(rng, spread) for _ in range(count)])


def assert_twin_matches_stan(model, spread=3.0):
    """Stan's log likelihood (the plain program less the one without it) against numpy's, up to a constant."""
    from bayesfit.compiler.compiled import compile_model
    from bayesfit.engines.density import Density

    prepared, points = scattered(model, spread=spread)
    prior = compile_model(model, PRIORS_ONLY)
    without = Density(prior.code, prior.data)
    gaps = []
    for point in points:
        variables = prepared.density.constrain(point)
        same = without.unconstrain({name: variables[name] for name in prior.start({})})
        stan = prepared.density(point)[0] - without(same)[0]
        gaps.append((stan, stan - model.log_likelihood(prepared.values_at(point), 1)[0]))
    stan, gap = np.array(gaps).T
    assert np.isfinite(stan).all() and np.ptp(stan) > 1e-3
    np.testing.assert_allclose(gap, gap[0], rtol=0, atol=1e-7 * (1 + np.abs(stan).max()))


def assert_engines_agree(model, tuning=Tuning(), rtol=1e-8):
    """Log density and gradient. Each call compiles a program, so put many features in one model."""
    prepared, points = scattered(model, tuning)
    found = [Embedded().log_density(prepared.density, points), cmdstan_log_density(prepared.density, points)]
    assert np.isfinite(found[0][0]).all()
    np.testing.assert_allclose(found[0][0], found[1][0], rtol=rtol)
    np.testing.assert_allclose(found[0][1], found[1][1], rtol=100 * rtol, atol=100 * rtol)


def assert_snapshot(text, path):
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")
