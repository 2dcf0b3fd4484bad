"""cens, trunc, weights and se, on every family that takes them."""

import numpy as np
import pytest
from family_table import ROWS, TABLE, TRIALS, assert_densities_match, log_density, scope_at
from scipy import integrate, stats
from support import assert_engines_agree, assert_recovers, fit, model_of

from bayesfit.compiler.plan import PLAIN, Tuning
from bayesfit.errors import InputError
from bayesfit.likelihoods.additions import applies

LIMITED = [row for row in TABLE if applies("trunc", row.family)]
each_limited = pytest.mark.parametrize("row", LIMITED, ids=lambda row: row.name)


def observed_data(row, rows=24):
    """Every kind of censoring, and bounds on one side, both or none, some of them beyond the support."""
    data, discrete = row.data(rows), row.family.support.discrete
    y, step = data["y"], 1 if discrete else 0.2 * np.std(data["y"])
    bounds = {
        "lo": y - np.resize([0.7 * step, step, np.inf, 5000, 2 * step], rows),
        "hi": y + np.resize([1.5 * step, np.inf, 3 * step, np.inf, 4 * step, 5000, step], rows),
    }
    kinds = np.where((y == TRIALS) & row.family.has_trials, 0, np.resize([0, 1, -1, 2], rows))
    return (
        data | bounds | {"c": kinds, "end": np.where(kinds == 2, y + 2 * step, np.nan), "w": 0.5 + np.arange(rows) % 3}
    )


def log_mass(law, above, up_to):
    with np.errstate(all="ignore"):
        return np.log(np.where(law.cdf(above) < 0.5, law.cdf(up_to) - law.cdf(above), law.sf(above) - law.sf(up_to)))


def open_end(row, lb):
    """A bound is itself allowed."""
    return np.ceil(lb) - 1 if row.family.support.discrete else np.where(lb == 0, -1e-300, lb)


def expected_density(row, law, data, censored=False, lb=-np.inf, ub=np.inf):
    y, low = data["y"], open_end(row, lb)
    density = log_density(law, y)
    if censored:
        above = np.where(data["c"] == -1, -np.inf, y)
        up_to = np.select([data["c"] == -1, data["c"] == 2], [y, data["end"]], np.inf)
        density = np.where(data["c"] == 0, density, log_mass(law, np.maximum(above, low), np.minimum(up_to, ub)))
    return density - log_mass(law, low, ub)


@each_limited
@pytest.mark.parametrize("case", ["censored", "columns", "constant", "all"])
def test_censored_and_truncated_densities(row, case):
    data = observed_data(row)
    least = data["y"].min()
    additions, given, weights = {
        "censored": (["cens(c, end)"], {"censored": True}, 1),
        "columns": (["trunc(lo, hi)"], {"lb": data["lo"], "ub": data["hi"]}, 1),
        "constant": ([f"trunc(lb = {least})"], {"lb": least}, 1),
        "all": (
            ["cens(c, end)", "trunc(lb = lo, ub = hi)", "weights(w)"],
            {"censored": True, "lb": data["lo"], "ub": data["hi"]},
            data["w"],
        ),
    }[case]

    def expected(values):
        return weights * expected_density(row, row.at(values, data["x"]), data, **given)

    assert_densities_match(row.model(data, *additions), row.truth(), expected, Tuning(), rtol=1e-7)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("gaussian", -12, 16),
        ("student", -300, 300),
        ("exgaussian", -5, 60),
        ("asym_laplace", -30, 60),
        ("lognormal", 1e-5, 1e6),
        ("gamma", 1e-9, 60),
        ("weibull", 1e-12, 25),
        ("exponential", 1e-20, 200),
        ("inverse_gaussian", 0.05, 100),
        ("beta", 1e-12, 0.995),
        ("poisson", 0, 60),
        ("negbinomial", 0, 200),
        ("geometric", 0, 300),
        ("hurdle_negbinomial", 0, 200),
    ],
)
def test_censoring_in_far_tails(name, low, high):
    row = ROWS[name]
    data = observed_data(row)
    data["y"][:3], data["c"][:3], data["end"][2] = (
        (low, high, high),
        (-1, 1, 2),
        0.998 if name == "beta" else 1.1 * high,
    )

    def expected(values):
        return expected_density(row, row.at(values, data["x"]), data, True)

    assert_densities_match(row.model(data, "cens(c, end)"), row.truth(), expected, rtol=1e-6)


@each_limited
def test_means_and_simulations_honour_truncation(row):
    discrete = row.family.support.discrete
    pool = row.data(400, x=np.zeros(400))["y"]
    a, b, far = np.quantile(pool, [0.3, 0.8, 1], method="lower")
    b, far = max(b, a + 2 * discrete), min(far, TRIALS - 2)
    lo, hi = np.array([a, -np.inf, a, far]), np.array([np.inf, b, b, np.inf])
    data = {"x": np.arange(4) / 100, "y": np.array([b, b, b, far]), "n": np.full(4, TRIALS), "lo": lo, "hi": hi}
    model = row.model(data, "trunc(lo, hi)", priors=dict.fromkeys(("Intercept", "b", *row.dpars), "normal(0, 1)"))
    mean = model.likelihoods[0].mean(scope_at(model, row.truth(), 2))
    drawn = model.likelihoods[0].simulate(scope_at(model, row.truth(), 1500), np.random.default_rng(1))
    assert ((lo <= drawn) & (drawn <= hi)).all()
    for i, x in enumerate(data["x"]):
        law = row.at(row.truth(), x)
        if discrete:
            counts = np.arange(max(lo[i], 0), min(hi[i], 500) + 1)
            total = counts @ np.exp(log_density(law, counts))
        else:
            ends = max(lo[i], row.family.support.floor), min(hi[i], float(row.family.support.ceiling))
            total = integrate.tanhsinh(lambda y, law=law: y * np.exp(log_density(law, y)), *ends, maxlevel=8).integral
        wanted, sd = total / np.exp(log_mass(law, open_end(row, lo[i]), hi[i])), drawn[:, i].std()
        assert abs(mean[0, i] - wanted) < 2e-3 * sd
        assert abs(drawn[:, i].mean() - wanted) < 4.5 * sd / np.sqrt(len(drawn))


def test_truncation_far_from_the_mean():
    model = model_of({"y": [50.01, 50.02, 50.5]}, "y | trunc(lb = 50, ub = 51) ~ 1")
    law, scope = stats.truncnorm(50, 51), scope_at(model, {"b_Intercept": 0, "sigma": 1}, 500)
    likelihood = model.likelihoods[0]
    np.testing.assert_allclose(likelihood.mean(scope), law.mean(), atol=1e-6)
    assert stats.kstest(likelihood.simulate(scope, np.random.default_rng(1)).ravel(), law.cdf).pvalue > 0.001
    y = np.array([50.01, 50.02, 50.5])
    assert_densities_match(
        model,
        {"b_Intercept": 0.1, "sigma": 1},
        lambda v: stats.truncnorm.logpdf(
            y, *(np.array([50, 51]) - v["b_Intercept"]) / v["sigma"], v["b_Intercept"], v["sigma"]
        ),
    )


def test_the_truncated_mean_of_large_counts():
    model = model_of({"y": [5000, 9000]}, "y | trunc(lb = 4000) ~ 1", family="geometric")
    found = model.likelihoods[0].mean(scope_at(model, {"b_Intercept": np.log(3000)}))
    np.testing.assert_allclose(found, 7000, rtol=1e-5)  # it has no memory


def test_each_class_of_a_mixture_is_truncated_on_its_own_support():
    y = np.array([0.2, 0.5, 1, 3, 4])
    classes = {"a": {"family": "gaussian"}, "b": {"family": "lognormal"}}
    model = model_of({"y": y}, "y | trunc(lb = 0) ~ 1", mixture=classes)
    values = {"b_a_Intercept": 0, "b_b_Intercept": 0, "sigma_a": 1, "sigma_b": 1, "theta[a]": 0.5, "theta[b]": 0.5}
    scope = scope_at(model, values)
    np.testing.assert_allclose(model.log_density(scope)[0], np.log((stats.norm.pdf(y) + stats.lognorm.pdf(y, 1)) / 1.5))
    np.testing.assert_allclose(model.likelihoods[0].mean(scope), (stats.norm.pdf(0) + np.exp(0.5)) / 1.5, rtol=1e-5)


@pytest.mark.parametrize("row", TABLE, ids=list(ROWS))
def test_weights_count_rows(row):
    data = row.data() | {"w": np.arange(40) % 4}

    def expected(values):
        repeated = {name: np.repeat(column, data["w"]) for name, column in data.items()}
        each = log_density(row.at(values, repeated["x"]), row.observed(repeated))
        return np.bincount(np.repeat(np.arange(40), data["w"]), each)

    assert_densities_match(row.model(data, "weights(w)"), row.truth(), expected)


@pytest.mark.parametrize("row", [row for row in TABLE if applies("se", row.family)], ids=lambda row: row.name)
@pytest.mark.parametrize("has_sigma", [False, True])
@pytest.mark.parametrize("tuning", [PLAIN, Tuning()], ids=["plain", "tuned"])
def test_known_errors(row, has_sigma, tuning):
    data = row.data() | {"s": np.linspace(0.2, 1, 40)}
    model = row.model(data, "se(s, sigma = true)" if has_sigma else "se(s)")
    assert ("sigma" in model.parameters.names) == has_sigma

    def expected(values):
        return row.at(values, data["x"], sigma=np.hypot(data["s"], values.get("sigma", 0))).logpdf(data["y"])

    assert_densities_match(model, row.truth(), expected, tuning)


def test_a_shift_lies_below_the_end_of_every_interval():
    data = {"y": [0, 1, 5], "c": ["interval", "right", "none"], "end": [3, np.nan, np.nan]}
    assert model_of(data, "y | cens(c, end) ~ 1", family="shifted_lognormal").parameters.scalars["ndt"].high == 3


def test_recovery_from_intervals_that_may_start_at_zero():
    row = ROWS["weibull"]
    data = row.data(300)
    start = np.minimum(np.floor(data["y"]), 3)
    data |= {"y": start, "end": start + 1, "c": np.where(start == 3, "right", "interval")}
    assert start.min() == 0
    assert_recovers(fit(data, row.formula("cens(c, end)"), family="weibull"), row.truth())


@pytest.mark.parametrize(("name", "least"), [("gaussian", 2), ("negbinomial", 1)])
def test_recovery_from_truncated_rows(name, least):
    row = ROWS[name]
    data = row.data(400)
    kept = {key: column[data["y"] >= least] for key, column in data.items()}
    assert_recovers(fit(kept, row.formula(f"trunc(lb = {least})"), family=name), row.truth())


@pytest.mark.cmdstan
def test_engines_agree():
    """One family for each of Stan's functions that the tails call."""
    names = ["gaussian", "student", "skew_normal", "hurdle_gamma", "beta", "binomial", "beta_binomial", "poisson"]
    data, formulas = {}, []
    for k, name in enumerate([*names, "negbinomial"]):
        data |= {key if key in ("x", "n", "w") else f"{key}{k}": v for key, v in observed_data(ROWS[name]).items()}
        additions = [f"cens(c{k}, end{k})"] + ["se(w, sigma = true)", "weights(w)", "trunc(lo0, hi0)"] * (k == 0)
        formulas.append(ROWS[name].formula(*additions, y=f"y{k}"))
    assert_engines_agree(model_of(data, formulas, family=[*names, "negbinomial"]), rtol=1e-7)


@pytest.mark.parametrize("row", TABLE, ids=list(ROWS))
def test_additions_that_do_not_apply_are_refused(row):
    tailless = row.family.response != "number" or row.name in ("von_mises", "zero_one_inflated_beta")
    refused = {
        "cens(n - n)": tailless,
        "trunc(ub = 99)": tailless,
        "se(n)": row.name not in ("gaussian", "student", "skew_normal"),
        "trials(n)": "binomial" not in row.name.split("_") and row.name != "multinomial",
    }
    for addition in (addition for addition, is_refused in refused.items() if is_refused):
        with pytest.raises(InputError, match=f"does not apply to the {row.name} family") as caught:
            row.model(row.data(), addition)
        assert caught.value.where


@pytest.mark.parametrize(
    ("left", "family", "message"),
    [
        ("y | trunc(lb = 2)", "gaussian", "y is outside trunc"),
        ("y | trunc(lb = 2, ub = 1)", "gaussian", "lb is not below ub"),
        ("y | trunc()", "gaussian", "has no bound"),
        ("y | cens(y)", "gaussian", "no kind of censoring"),
        ("y | cens(2)", "gaussian", "an interval has no end"),
        ("y | cens(2, y)", "gaussian", "does not end above"),
        ("y | cens(2, y + 0.5)", "poisson", "no possible value"),
        ("y | cens(1) + trunc(ub = 3)", "gaussian", "no possible value"),
        ("y | cens(1) + trials(3)", "binomial", "no possible value"),
        ("y - 1 | cens(-1)", "weibull", "numbers above 0"),
        ("y | weights(y - 2)", "gaussian", "is not at least 0"),
        ("y | se(y - 1)", "gaussian", "is not above 0"),
        ("y | trials(2)", "binomial", "from 0 to the trials"),
        ("y | trials(3.5)", "binomial", "is not a whole number"),
        ("y | se(y) + se(y)", "gaussian", "given twice"),
        ("y | wieghts(y)", "gaussian", "weights"),
    ],
)
def test_bad_additions_are_located(left, family, message):
    with pytest.raises(InputError, match=message) as caught:
        model_of({"y": [1, 2, 3]}, f"{left} ~ 1", family=family)
    assert "^" in str(caught.value)
