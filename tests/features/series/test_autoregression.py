"""ARMA residuals against the multivariate normal density of their Toeplitz covariance."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats
from support import assert_engines_agree, assert_recovers, assert_twin_matches_stan, fit, model_of, scattered, spec_of

import bayesfit
from bayesfit import InputError
from bayesfit.assembly.build import build_model
from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import Tuning
from bayesfit.data.fitted_state import FittedState
from bayesfit.data.typed import table_from_columns
from bayesfit.features.series import process
from bayesfit.features.series.lags import from_partials
from bayesfit.likelihoods.variant import Variant
from bayesfit.posterior.new_rows import new_rows
from bayesfit.spec.document import load_spec
from bayesfit.terms.node import Scope

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"t": np.tile(np.arange(30) * 2, 2), "g": np.repeat(["a", "b"], 30), "y": RNG.normal(size=60)})
SHUFFLED = DATA.sample(frac=1, random_state=0)
# Short gaps, a long one, two series with the same gaps, and a series of one row.
STEPS = {"a": np.delete(np.arange(70), [2, 9, 10, 20, 22, *range(30, 49)]), "b": [0, 1, 4], "c": [5, 6, 9], "d": [3]}
GAPPY = pd.DataFrame([(g, t) for g, steps in STEPS.items() for t in steps], columns=["g", "t"])
GAPPY = GAPPY.assign(y=RNG.normal(size=len(GAPPY)), x=RNG.normal(size=len(GAPPY))).sample(frac=1, random_state=0)
AR1 = {"b_Intercept": 1.0, "ar[1]": 0.8, "sigma": 2.0}
ORDERS = [([-0.9], []), ([1.2, -0.4], []), ([0.3, 0, 0.4], []), ([], [0.4, 0.2]), ([0.9], [0.4, -0.2])]


def scope_at(model, values, draws=1, new=None):
    rows = model.rows if new is None else new_rows(model, table_from_columns(new, "new")).table
    return Scope({name: np.full(draws, value) for name, value in values.items()}, rows, draws)


def values_of(ar, ma):
    lags = {f"{kind}[{k}]": v for kind, vs in (("ar", ar), ("ma", ma)) for k, v in enumerate(vs, 1)}
    return {"b_Intercept": 1.0, "sigma": 2.0, **lags}


def covariance(ar, ma, rows):
    """From the process's impulse response, with innovations of sd 2."""
    impulse = 2 * signal.lfilter([1, *ma], [1, *-np.array(ar)], np.eye(1, 3000)[0])
    by_lag = np.correlate(impulse, impulse, "full")[len(impulse) - 1 :]
    t, g = np.asarray(rows["t"]), np.asarray(rows["g"])
    return by_lag[np.abs(t[:, None] - t)] * (g[:, None] == g)


def conditionals(matrix, rows):
    """Each row's log density given the earlier ones, about a mean of 1."""
    order = np.argsort(np.asarray(rows["t"]))
    root = np.linalg.cholesky(matrix[np.ix_(order, order)])
    found = stats.norm.logpdf(np.linalg.solve(root, np.asarray(rows["y"])[order] - 1)) - np.log(np.diag(root))
    assert found.sum() == pytest.approx(stats.multivariate_normal(np.ones(len(order)), matrix).logpdf(rows["y"]))
    return found[np.argsort(order)]


def arma(ar, ma, data=GAPPY, **keys):
    return model_of(data, f"y ~ arma(t, g, p = {len(ar)}, q = {len(ma)})", **keys)


@pytest.mark.parametrize(("ar", "ma"), ORDERS)
@pytest.mark.parametrize("held", [2**24, 1], ids=["in memory", "on disk"])
def test_the_density_is_the_stationary_one_in_any_order_and_chunks(ar, ma, held, monkeypatch):
    monkeypatch.setattr(process, "HELD_CELLS", held)
    model, exact = arma(ar, ma), conditionals(covariance(ar, ma, GAPPY), GAPPY)
    scope = scope_at(model, values_of(ar, ma), draws=2)
    for rows in (np.array([40, 3, 17]), slice(10, 20)):
        np.testing.assert_allclose(model.log_density(scope.chunk(rows))[1], exact[rows])
    np.testing.assert_allclose(model.log_density(scope)[0], exact)
    np.testing.assert_allclose(
        model.log_density(scope_at(model, values_of(ar, ma), new=GAPPY.to_dict("list")))[0], exact
    )


@pytest.mark.parametrize("seed", range(12))
def test_any_process_with_any_gaps_has_the_stationary_density(seed):
    rng = np.random.default_rng(seed)
    ar, ma = from_partials(rng.uniform(-0.8, 0.8, 1 + seed % 4)), -from_partials(rng.uniform(-0.9, 0.9, seed % 3))
    t = np.cumsum(rng.choice([1, 1, 1, 2, 3, 40], 50))
    data = pd.DataFrame({"t": t, "g": np.repeat(list("ab"), 25), "y": rng.normal(size=50)})
    model = arma(ar, ma, data.assign(t=1e6 + 0.1 * t))
    found = model.log_density(scope_at(model, values_of(ar, ma)))[0]
    np.testing.assert_allclose(found, conditionals(covariance(ar, ma, data), data), rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        ("y ~ x + ar(t, g)", {}),
        ("y ~ ar(t, g, p = 3)", {"priors": {"ar[2]": "constant(0)"}}),
        ("y ~ x + arma(t, g, p = 2, q = 2)", {"family": "student"}),
        ("y ~ ar(t, g, p = 9)", {}),
        (["y | weights(abs(x)) ~ ar(t, g, p = 2)", "sigma ~ x"], {"family": "skew_normal"}),
        ("y ~ ar(x)", {}),
        ("y ~ x + ar(gr = g, p = 4)", {}),
    ],
)
def test_stan_has_the_same_density(formula, keys):
    assert_twin_matches_stan(model_of(GAPPY, formula, **keys), spread=1)


def test_a_lag_with_a_small_probability_as_prior_is_declared_once():
    compiled = compile_model(model_of(GAPPY, "y ~ ar(t, g, p = 2)", priors={"ar[2]": "beta(1, 200)"}), Tuning())
    assert len(compiled.start({})) == 4  # the intercept, two lags and sigma


@pytest.mark.parametrize(("p", "q"), [(0, 1), (1, 1), (3, 1), (1, 3)])
def test_long_series_without_gaps_have_the_same_density(p, q):
    data = {"g": np.repeat(["a", "b"], [45, 60]), "y": np.random.default_rng(0).normal(size=105)}
    model = model_of(data, f"y ~ arma(gr = g, p = {p}, q = {q})")
    assert "= arma_unbroken(" in compile_model(model, Tuning()).code
    assert_twin_matches_stan(model)


@pytest.mark.filterwarnings("ignore:Do not trust")
def test_pairs_with_group_intercepts_keep_out_of_the_spike_at_the_edge():
    rng, g = np.random.default_rng(1), np.repeat(np.arange(20), 2)
    data = {"g": g, "y": rng.normal(size=20)[g] + rng.normal(size=40)}
    sampler = {"chains": 2, "draws": 300, "warmup": 300, "max_treedepth": 7, "adapt_delta": 0.8}
    assert fit(data, "y ~ (1 | g) + ar(gr = g)", sampler=sampler).draws()["ar[1]"].std() > 0.1


@pytest.mark.parametrize("order", [1, 3])
def test_cross_products_give_the_same_density(order):
    t = np.delete(np.arange(200), [50, 51, 120])
    data = {"t": t, "x": np.sin(t), "y": np.random.default_rng(0).normal(size=len(t))}
    model = model_of(data, f"y ~ x + offset(x^2) + ar(t, p = {order})")
    prepared, points = scattered(model, Tuning(), spread=2)
    assert "sufficient statistics" in prepared.compiled.optimisations
    gaps = []
    for point in points:
        values = prepared.values_at(point)
        lags = np.array([values[f"ar[{k + 1}]"][0] for k in range(order)])
        # The slopes' map from Stan's scale is linear, and those of sigma and the lags are taken numerically.
        moved = [prepared.values_at(point + 1e-6 * unit) for unit in np.eye(len(point))]
        jacobian = [[(each[name][0] - values[name][0]) / 1e-6 for name in model.parameters.names] for each in moved]
        natural = model.parameters.log_prior(values) + model.log_likelihood(values, 1)
        gaps.append(prepared.density(point)[0] - natural[0] - np.linalg.slogdet(jacobian)[1])
        assert np.abs(np.roots([1, *-lags])).max() < 1
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-4)


def test_a_variant_of_an_autocorrelated_likelihood_keeps_its_dependence():
    model = arma(*ORDERS[4], GAPPY)
    wrapped, scope = Variant(model.likelihoods[0]), scope_at(model, values_of(*ORDERS[4]))
    matrix = covariance(*ORDERS[4], GAPPY)
    np.testing.assert_allclose(wrapped.log_density(scope)[0], conditionals(matrix, GAPPY))
    np.testing.assert_allclose(wrapped.sd(scope)[0] ** 2, np.diag(matrix))
    assert wrapped.time_order and not wrapped.is_independent


def test_continuous_times_have_an_exponential_correlation():
    rng = np.random.default_rng(1)
    data = {"t": np.cumsum(rng.exponential(1, 40)), "y": rng.normal(size=40)}
    model = model_of(data, "y ~ ar(t)")
    exact = conditionals(4 / (1 - 0.64) * 0.8 ** np.abs(np.subtract.outer(data["t"], data["t"])), data)
    np.testing.assert_allclose(model.log_density(scope_at(model, AR1))[0], exact)
    later = scope_at(model, AR1, new={"t": data["t"][-1] + np.array([0.25, 1.7])})
    np.testing.assert_allclose(model.likelihoods[0].mean(later)[0], 1 + (data["y"][-1] - 1) * 0.8 ** np.r_[0.25, 1.7])
    assert model.parameters.written()["ar[1]"] == "uniform(0, 1)" and "distance of 1," in model.notes[0]
    with pytest.raises(InputError, match="not in whole steps"):
        model_of(data, "y ~ ar(t, p = 2)")


@pytest.mark.parametrize("spacing", ["D", "h", "15min", "W", "MS", "ME", "BMS", "QE", "YS", "decimal years"])
def test_dates_count_in_their_own_steps(spacing):
    if spacing == "decimal years":
        times = (1990 + np.arange(70) / 12).round(2)
    else:
        times = pd.date_range("2019-01-01", periods=70, freq=spacing).to_numpy()
    model = arma(*ORDERS[1], GAPPY.assign(t=times[GAPPY.t]))
    found = model.log_density(scope_at(model, values_of(*ORDERS[1])))[0]
    np.testing.assert_allclose(found, conditionals(covariance(*ORDERS[1], GAPPY), GAPPY))


@pytest.mark.parametrize("order", [["g", "t"], ["t", "g"]], ids=["in blocks", "interleaved"])
@pytest.mark.parametrize("steps", [{"missing": "drop"}, {"filter": "x < 9"}], ids=str)
@pytest.mark.filterwarnings("ignore:Do not trust")
def test_rows_left_out_are_gaps_without_a_time_column(order, steps, tmp_path):
    every = pd.DataFrame([(g, t) for g, own in STEPS.items() for t in range(own[-1] + 1)], columns=["g", "t"])
    every = every.merge(GAPPY, how="left").fillna({"x": 99}).sort_values(order)
    kept, values = every.dropna(), values_of(*ORDERS[1])
    result = fit(every, "y ~ ar(gr = g, p = 2)", tmp_path / "run", steps=steps, sampler={"draws": 50, "chains": 1})
    again = bayesfit.check(tmp_path / "run/spec.yaml").model
    for model in (result.run.model, bayesfit.load(tmp_path / "run").run.model, again):
        found = model.log_density(scope_at(model, values))[0]
        np.testing.assert_allclose(found, conditionals(covariance(*ORDERS[1], kept), kept))
    assert len(result.predict({"g": ["a", "a"]})) == 2


def test_shuffled_rows_give_the_same_posterior_and_keep_their_order():
    runs = [fit(data, "y ~ ar(t, g)") for data in (DATA, SHUFFLED)]
    first, second = (run.summary().set_index("parameter") for run in runs)
    assert (np.abs(first["mean"] - second["mean"]) < 0.1 * first["sd"]).all()
    assert runs[1].predict().t.tolist() == SHUFFLED.t.tolist()


def test_a_series_with_most_rows_absent_gives_its_correlation():
    rng = np.random.default_rng(2)
    y, kept = signal.lfilter([1], [1, -0.7], rng.normal(size=2000)), np.flatnonzero(rng.random(2000) < 0.4)
    assert_recovers(fit({"t": kept, "y": y[kept]}, "y ~ ar(t)"), {"ar[1]": 0.7, "sigma": 1}, sds=3)


def test_short_series_give_the_stationary_interval():
    """The sd of a difference between arms is that of generalised least squares."""
    panels = pd.DataFrame({"g": np.repeat(range(80), 4), "t": np.tile(range(4), 80), "arm": np.repeat([0, 1], 160)})
    matrix, design = covariance([0.8], [], panels), np.column_stack([np.ones(320), panels.arm])
    panels["y"] = np.random.default_rng(0).multivariate_normal(np.zeros(320), matrix, method="cholesky")
    draws = fit(panels, "y ~ arm + ar(t, g)", priors={"ar": "constant(0.8)", "sigma": "constant(2)"}).draws()
    exact = np.linalg.inv(design.T @ np.linalg.solve(matrix, design))[1, 1] ** 0.5
    assert draws.b_arm.std() == pytest.approx(exact, rel=0.07)


def is_stationary(draws, kind, order, sign=1):
    lags = np.column_stack([draws[f"{kind}[{k + 1}]"] for k in range(order)])
    return all(np.abs(np.roots([1, *-sign * row])).max() < 1 + 1e-9 for row in lags[::10])


def test_a_random_walk_gets_stationary_draws_without_divergences():
    result = fit({"y": np.random.default_rng(0).normal(size=150).cumsum()}, "y ~ ar(p = 3)")
    assert is_stationary(result.draws(), "ar", 3) and result.diagnostics.trustworthy


@pytest.mark.parametrize(
    ("order", "priors"), [(2, {}), (24, {}), (3, {"ar": "normal(0, 1)", "ma[2]": "constant(0.5)"})]
)
def test_prior_draws_keep_to_the_region(order, priors):
    model = model_of(DATA, f"y ~ arma(t, g, p = {order}, q = 2)", priors=priors)
    draws = model.parameters.draw(np.random.default_rng(0), 4000)
    assert is_stationary(draws, "ar", order) and is_stationary(draws, "ma", 2, -1)
    assert model.parameters.log_prior({**draws, f"ar[{order}]": np.full(4000, 1.01)}).max() == -np.inf
    if order == 2:  # uniform over a triangle, whose apex is at ar[2] = 1
        assert stats.kstest(draws["ar[2]"], stats.triang(0, -1, 2).cdf).pvalue > 0.01


@pytest.mark.parametrize(("ar", "ma"), ORDERS)
def test_simulations_are_stationary_across_gaps_and_chunks(ar, ma):
    model, rng = arma(ar, ma), np.random.default_rng(1)
    scope, exact = scope_at(model, values_of(ar, ma), draws=20000), covariance(ar, ma, GAPPY)
    parts = [model.likelihoods[0].simulate(scope.chunk(slice(start, start + 20)), rng) for start in (0, 20, 40)]
    np.testing.assert_allclose(np.cov(np.hstack(parts).T), exact, atol=0.045 * exact[0, 0])
    assert not np.allclose(model.likelihoods[0].simulate(scope.chunk(slice(20)), rng), parts[0])


@pytest.mark.parametrize(("ar", "ma"), ORDERS)
def test_forecasts_are_the_normal_conditionals(ar, ma):
    """For series with gaps, a new one, and a fitted time, which starts afresh."""
    new = pd.DataFrame({"t": [70, 74, 90, 6, 5, 100, 102, 3], "g": list("aaabdeec")})
    joint = covariance(ar, ma, pd.concat([GAPPY, new.replace({"c": "afresh"})]))
    count, model = len(GAPPY), arma(ar, ma)
    weights = np.linalg.solve(joint[:count, :count], joint[:count, count:]).T
    mean, matrix = 1 + weights @ (GAPPY.y - 1), joint[count:, count:] - weights @ joint[:count, count:]
    scope, likelihood = scope_at(model, values_of(ar, ma), 20000, new.to_dict("list")), model.likelihoods[0]
    np.testing.assert_allclose(likelihood.mean(scope)[0], mean)
    np.testing.assert_allclose(likelihood.sd(scope)[0] ** 2, np.diag(matrix))
    drawn = likelihood.simulate(scope, np.random.default_rng(2))
    np.testing.assert_allclose(drawn.mean(axis=0), mean, atol=0.03 * joint[0, 0] ** 0.5)
    np.testing.assert_allclose(np.cov(drawn.T), matrix, atol=0.04 * joint[0, 0])


def test_rows_at_one_time_share_a_forecast_and_the_far_future_is_the_mean():
    model = model_of(DATA, "y ~ ar(t, g, p = 2)")
    scope = scope_at(model, AR1 | {"ar[2]": 0}, new={"t": [68, 68, 1e30], "g": ["a"] * 3})
    np.testing.assert_allclose(model.likelihoods[0].mean(scope)[0], 1 + (DATA.y[29] - 1) * np.r_[0.8**5, 0.8**5, 0])


def test_the_density_of_later_rows_goes_on_from_the_fitted_ones():
    values, early, late = values_of(*ORDERS[4]), GAPPY[GAPPY.t < 25], GAPPY[GAPPY.t >= 25]
    part, exact = arma(*ORDERS[4], early), conditionals(covariance(*ORDERS[4], GAPPY), GAPPY)
    found = part.log_density(scope_at(part, values, new=late.to_dict("list")))
    np.testing.assert_allclose(found[0], exact[GAPPY.t >= 25])


def test_a_run_of_format_1_keeps_its_start_at_zero_and_its_explosive_draws():
    data, priors = DATA[DATA.g == "a"].drop([5, 6]), {"ar": "uniform(1, 2)"}
    document = load_spec(spec_of("y ~ arma(t)", priors=priors))
    plain = model_of(data, "y ~ 1")
    model = build_model(document, lambda: plain.rows, FittedState(plain.steps.fitted_state.entries))
    values, shocks = values_of([1.1], [0.5]), signal.lfilter([1, -1.1], [1, 0.5], data.y - 1)
    np.testing.assert_allclose(model.log_density(scope_at(model, values))[0], stats.norm.logpdf(shocks, 0, 2))
    ahead = 1 + signal.lfilter([1, 0.5], [1, -1.1], np.r_[shocks, np.zeros(12)])[[-12, -1]]
    np.testing.assert_allclose(model.likelihoods[0].mean(scope_at(model, values, new={"t": [60, 82]}))[0], ahead)


def test_gaps_are_noted():
    assert "1 step without a row" in model_of(DATA.drop(5), "y ~ ar(t, g)").notes[0]
    assert not model_of(DATA, "y ~ ar(t, g)").notes


@pytest.mark.parametrize(
    ("formula", "priors", "words"),
    [
        ("y ~ ar(t, g)", {"ar": "constant(1)"}, "not stationary"),
        ("y ~ ar(t, g)", {"ar": "uniform(1, 2)"}, "no values"),
        ("y ~ ar(t, g, p = 2)", {"ar": "constant(0.6)"}, "not stationary"),
        ("y ~ ar(2)", {}, "is the time column"),
    ],
)
def test_what_cannot_be_meant_is_refused(formula, priors, words):
    with pytest.raises(InputError, match=words):
        bayesfit.check(spec_of(formula, priors=priors), data=DATA)


def test_a_nonlinear_mean_takes_autocorrelation():
    model = model_of(DATA, "y ~ a * exp(-t) + ar(t, g)", nonlinear=True, priors={"a": "normal(0, 1)"})
    assert model.parameters.names == ["a", "ar[1]", "sigma"]


@pytest.mark.cmdstan
def test_the_engines_agree():
    """One small model for the filter, since its matrix code is slow to compile."""
    assert_engines_agree(model_of(GAPPY, "y ~ arma(t, g, p = 2)"))


@pytest.mark.parametrize("term", ["ar(2)", "ar(3)", "ar(1) + ma(1)"])
def test_lags_across_a_change_point_are_named_by_role(term):
    data = {"t": np.arange(40), "y": np.random.default_rng(0).normal(size=40)}
    code = bayesfit.check({"data": "given", "segments": [f"y ~ 1 + {term}", "~ 1"], "along": "t"}, data=data).stan()
    assert not re.findall(r"\b(?:\w*lag|partial|unexplained|margin)\w*_\d+\b", re.sub(r"//.*", "", code))
