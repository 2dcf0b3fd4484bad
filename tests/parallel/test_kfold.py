"""Rows held out by refitting, against the closed form of a normal model with known spreads."""

import numpy as np
import pytest
from scipy import stats
from support import command, fit

import bayesfit
from bayesfit.parallel.held_out import make_folds
from bayesfit.posterior.loo import pointwise

RNG, GROUP = np.random.default_rng(1), np.repeat(np.arange(4), 3)
X = np.r_[RNG.normal(size=11), 25.0]  # the last row has all the leverage
Y = 0.5 * X + 2 * RNG.normal(size=4)[GROUP] + RNG.normal(size=12)
DATA = {"x": X, "y": Y, "g": GROUP, "t": np.arange(12), "rare": ["a"] * 11 + ["b"]}
PRIORS = {"Intercept": "normal(0, 2)", "b": "normal(0, 1)", "sigma": "constant(1)"}
LINE = 4 + np.outer(X - X.mean(), X - X.mean()) + np.eye(12)
GROUPED = LINE + 1.5**2 * (GROUP[:, None] == GROUP)


def exact(covariance, folds, y=Y):
    found = np.full(12, np.nan)
    for held in folds:
        kept = np.setdiff1d(np.arange(12), held)
        gain = np.linalg.solve(covariance[np.ix_(kept, kept)], covariance[np.ix_(kept, held)]).T
        variance = np.diag(covariance[np.ix_(held, held)] - gain @ covariance[np.ix_(kept, held)])
        found[held] = stats.norm.logpdf(y[held], gain @ y[kept], variance**0.5)
    return found


@pytest.fixture(scope="module")
def grouped():
    return fit(DATA, "y ~ x + (1 | g)", priors=PRIORS | {"sd": "constant(1.5)"}, sampler={"draws": 4000})


def test_folds_of_rows(grouped):
    found = bayesfit.compare(grouped, kfold=3, seed=5, table="rows", jobs=1)
    np.testing.assert_allclose(
        found.elpd, exact(GROUPED, [f.rows for f in make_folds(np.ones(12), None, 3, 5)]), atol=0.1
    )


def test_a_held_out_group_is_a_new_one_and_errs_as_one(grouped):
    wanted = exact(GROUPED, np.arange(12).reshape(4, 3))
    found = command("compare", grouped.path, "--kfold", 4, "--by", "g", "--jobs", 1).table
    assert found.elpd_kfold[0] == pytest.approx(wanted.sum(), abs=0.3) and found.p_kfold[0] > 0
    assert found.se_kfold[0] == pytest.approx(2 * np.bincount(GROUP, wanted).std(ddof=1), rel=0.1)


def test_doubtful_rows_are_refitted_and_the_others_kept():
    run = fit(DATA, "y ~ x + rare", priors=PRIORS | {"b_rare": "normal(0, 5)"}, sampler={"draws": 4000})
    before, rare = pointwise(run.run), np.eye(12)[-1] - 1 / 12
    wanted = exact(LINE + 25 * np.outer(rare, rare), np.arange(12)[:, None])
    assert before.doubtful[-1] and before.elpd[-1] > wanted[-1] + 0.3
    for options in ({}, {"reloo": True, "jobs": 1}):
        after = bayesfit.compare(run, table="rows", **options)
        assert (after.pareto_k <= 0.7).all() and (after.elpd == before.elpd)[~before.doubtful].all()
        assert after.elpd.iloc[-1] == pytest.approx(wanted[-1], abs=0.1)


@pytest.mark.parametrize("weight", [1, 2])
def test_a_far_outlier_gets_its_exact_density(weight):
    """Under a normal and inverse gamma prior, a new row is Student's t."""
    y, copies = np.r_[np.random.default_rng(2).normal(size=20), 50], np.r_[np.ones(20), weight]
    priors = {"b_Intercept": "normal(0, 1000)", "sigma": "lognormal(0, 1000)"}
    found = bayesfit.compare(fit({"y": y, "n": copies}, "y | weights(n) ~ 1", priors=priors), table="rows")
    rest = np.repeat(y, copies.astype(int))[:-1]
    law = stats.t(len(rest) - 1, rest.mean(), rest.std(ddof=1) * np.sqrt(1 + 1 / len(rest)))
    assert found.elpd.iloc[-1] == pytest.approx(weight * law.logpdf(50), abs=0.15)


@pytest.mark.parametrize(("units", "count"), [(np.arange(11), 3), (np.repeat(np.arange(5), [1, 2, 3, 4, 5]), 5)])
def test_folds_are_even_and_split_no_group(units, count):
    folds = [fold.rows for fold in make_folds(np.ones(len(units)), units, count, 1)]
    assert sorted(np.concatenate(folds)) == list(range(len(units)))
    sizes = [len(set(units[fold])) for fold in folds]
    assert sum(sizes) == len(set(units)) and max(sizes) - min(sizes) <= 1


@pytest.mark.parametrize("copies", [[0, 1, 3, 0.5, 2.5], [1e9, 3, 2e8]])
def test_every_copy_of_a_row_is_held_out_once(copies):
    folds = make_folds(np.array(copies, dtype=float), None, 3, 0)
    np.testing.assert_allclose(sum(np.bincount(fold.rows, fold.copies, len(copies)) for fold in folds), copies)


def test_rows_of_a_series_cannot_be_held_out():
    with pytest.raises(bayesfit.InputError, match="autocorrelation"):
        bayesfit.compare(fit(DATA, "y ~ ar(t)"), kfold=2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--kfold", 1], "1 fold of 12 rows"),
        (["--kfold", 5, "--by", "g"], "--kfold 4 leaves out one at a time"),
        (["--kfold", 2, "--by", "gg"], 'no column "gg"'),
        (["--by", "g"], "folds of --kfold"),
        (["--kfold", 2, "--reloo"], "do not go together"),
        (["--reloo", "--criterion", "waic"], "refits nothing"),
        (["--jobs", 2], "are for --kfold or --reloo"),
    ],
)
def test_bad_options(grouped, arguments, words):
    found = command("compare", grouped.path, *arguments)
    assert found.code == 2 and words in found.err


def test_responses_that_share_their_weights_can_be_held_out():
    rng = np.random.default_rng(2)
    data = {"a": rng.normal(size=20), "b": rng.normal(size=20), "w": np.resize([1, 2], 20)}
    result = fit(data, ["a | weights(w) ~ 1", "b | weights(w) ~ 1"], rescor=True)
    table = bayesfit.compare(result, kfold=2, jobs=1)
    assert abs(table.elpd_kfold[0] - bayesfit.compare(result).elpd_loo[0]) < 15
