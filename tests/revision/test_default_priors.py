"""Default priors: they leave alone what the data bound, say what they decide, and follow units and weights."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import special
from support import command, fit, model_of, spec_of, summary

import bayesfit
from bayesfit.engines.embedded import Embedded
from bayesfit.parameters.widening import SHAPES, penalty, widened
from bayesfit.priors.prior import parse_prior
from bayesfit.revision import refits as revision

DOSE = 2.0 ** np.arange(8)
DOSES = pd.DataFrame(
    {"dose": DOSE, "n": 50, "dead": np.random.default_rng(4).binomial(50, special.expit(0.52 * DOSE - 4.4))}
)
CURVE = {"formula": "dead | trials(n) ~ dose", "family": "binomial"}


def assert_within_promise(found, mean, sd):
    assert (abs(found["mean"] - mean) < 0.25 * sd).all(), (found, mean)
    assert (abs(found["sd"] / sd - 1) < 0.15).all(), (found, sd)


def decided(result):
    """The results that a fit says a default prior decides."""
    said = [text for text in result.diagnostics.warnings if text.startswith("A default prior decides")]
    return said[0].removeprefix("A default prior decides ").partition(", which")[0].split(", ") if said else []


@pytest.fixture
def fits(monkeypatch):
    """The models that are sampled."""
    seen, infer = [], revision.infer_once
    monkeypatch.setattr(revision, "infer_once", lambda model, *rest: seen.append(model) or infer(model, *rest))
    return seen


def flat_logistic(x, successes, trials, intercepts, slopes):
    """Posterior means and sds under flat priors, by quadrature."""
    grid = np.array(np.meshgrid(np.linspace(*intercepts, 200), np.linspace(*slopes, 200))).reshape(2, -1)
    eta = grid[0, :, None] + grid[1, :, None] * x
    weights = special.softmax((successes * eta - trials * np.logaddexp(0, eta)).sum(axis=1))
    mean = grid @ weights
    return mean, np.sqrt((grid - mean[:, None]) ** 2 @ weights)


def test_a_dose_response_slope_is_that_of_flat_priors(fits):
    result = fit(DOSES, **CURVE)
    assert_within_promise(summary(result), *flat_logistic(DOSE, DOSES["dead"].to_numpy(), 50, (-10, -1), (0.1, 1.3)))
    assert len(fits) == 2 and not result.diagnostics.warnings


def test_a_slope_on_a_skewed_predictor_is_that_of_flat_priors():
    rng = np.random.default_rng(1)
    x = rng.lognormal(0, 3, 200)
    y = rng.binomial(1, special.expit(1.7 * x - 2))
    result = fit({"x": x, "y": y}, "y ~ x", family="bernoulli")
    assert_within_promise(summary(result), *flat_logistic(x, y, 1, (-5, 0), (0.2, 5)))


def _steep_cases():
    rng = np.random.default_rng(2)
    x = rng.standard_normal(150)
    ratings = 1 + np.digitize(9 * x + rng.logistic(size=150), [-12, -4, 4, 12])
    time, counts = 3 * x + rng.standard_normal(150), rng.poisson(8, 150) * rng.binomial(1, special.expit(-7 * x))
    limit, flat = np.quantile(time, 0.12), "normal(0, 1000)"
    return {
        "thresholds": ({"x": x, "y": ratings}, "y ~ x", "cumulative", {"Intercept": flat, "b": flat}),
        "zeros": (
            {"x": x, "y": counts},
            ["y ~ 1", "zi ~ x"],
            "zero_inflated_poisson",
            {"Intercept_zi": flat, "b_zi": flat},
        ),
        "censoring": (
            {"x": x, "y": np.minimum(time, limit), "c": (time > limit) * 1},
            *("y | cens(c) ~ x", "gaussian", {"Intercept": flat, "b": flat, "sigma": flat}),
        ),
        "shape": ({"y": rng.weibull(400, 12)}, "y ~ 1", "weibull", {"shape": "lognormal(0, 20)"}),
    }


@pytest.mark.parametrize("case", _steep_cases().items(), ids=lambda case: case[0])
def test_defaults_agree_with_very_wide_priors(case):
    data, formula, family, priors = case[1]
    result, wide = fit(data, formula, family=family), summary(fit(data, formula, family=family, priors=priors))
    assert_within_promise(summary(result), wide["mean"], wide["sd"])
    assert not decided(result)


def _unbounded_cases():
    rng = np.random.default_rng(3)
    x, g = rng.standard_normal(60), np.array(list("abc") * 20)
    return {
        "separation": ("y ~ x", "bernoulli", (x > 0) * 1, "b_x", 12),
        "zero cell": ("y ~ g", "poisson", rng.poisson(4, 60) * (g != "c"), "b_g[c]", 12),
        "three groups": ("y ~ (1 | g)", "gaussian", rng.normal((g == "a") * 2.0), "sd_g__Intercept", 3),
        "no outliers": ("y ~ x", "student", rng.normal(x), "nu", 50),
    }, {"x": x, "g": g}


@pytest.mark.parametrize("name", _unbounded_cases()[0])
def test_what_the_data_do_not_bound_stays_regularised_and_is_named(name):
    cases, columns = _unbounded_cases()
    formula, family, y, parameter, most = cases[name]
    result = fit(columns | {"y": y}, formula, family=family)
    first = model_of(columns | {"y": y}, formula, family=family).parameters.scalars[parameter].prior
    assert result.run.record["spec"]["priors"][parameter] == str(first)
    assert parameter in decided(result) and not {"sigma", "b_g[b]"} & set(decided(result))
    assert abs(summary(result).loc[parameter, "mean"]) < most and result.diagnostics.trustworthy


def test_a_bounded_slope_is_freed_beside_an_unbounded_one():
    dead = np.concatenate([DOSES["dead"], np.zeros(3, dtype=int)])
    data = {"dose": [*DOSE, 1, 2, 4], "n": [50] * 11, "dead": dead, "g": ["a"] * 8 + ["b"] * 3}
    result = fit(data, "dead | trials(n) ~ dose + g", family="binomial")
    mean, sd = flat_logistic(DOSE, DOSES["dead"].to_numpy(), 50, (-10, -1), (0.1, 1.3))
    assert_within_promise(summary(result).loc[["b_Intercept", "b_dose"]], mean, sd)
    assert decided(result) == ["b_g[b]"]


def test_the_plateaus_of_latent_classes_are_found_before_any_wider_fit(fits):
    rng = np.random.default_rng(8)
    is_ill = rng.random(400) < 0.3
    data = {
        name: rng.binomial(1, np.where(is_ill, 0.8, wrong)) for name, wrong in (("a", 0.01), ("b", 0.1), ("c", 0.05))
    }
    result = fit(data, ["a ~ 1", "b ~ 1", "c ~ 1"], family="bernoulli", mixture={"healthy": {}, "ill": {}})
    assert len(fits) <= 2 and "b_a_healthy_Intercept" in decided(result)
    assert all(str(model.parameters.scalars["b_a_healthy_Intercept"].prior) == "student_t(3, 0, 2.5)" for model in fits)
    assert summary(result).loc["theta[ill]", "mean"] == pytest.approx(0.3, abs=0.08)


def test_a_hopeless_wider_fit_is_given_up_at_once(monkeypatch):
    attempts, sample = [], Embedded.sample

    def failing(engine, *arguments):
        attempts.append(samples := sample(engine, *arguments))
        samples.stats["diverging"] = np.full_like(samples.stats["diverging"], len(attempts) > 1)
        return samples

    monkeypatch.setattr(Embedded, "sample", failing)
    with pytest.warns(UserWarning, match="Do not trust this result. Default priors hold .*b_dose"):
        result = fit(DOSES, **CURVE)
    assert len(attempts) == 2 and "b_dose" in decided(result) and not result.diagnostics.trustworthy
    assert "could not be sampled under a wider one" in result.diagnostics.warnings[-1]


def test_ordinary_models_are_fitted_once(fits):
    rng = np.random.default_rng(5)
    x, g = rng.standard_normal(200), np.arange(200) % 20
    data = {"x": x, "g": g, "y": rng.normal(x + rng.normal(size=20)[g]), "z": rng.binomial(1, special.expit(x))}
    results = [fit(data, "y ~ x"), fit(data, "y ~ x + (1 | g)"), fit(data, "z ~ x", family="bernoulli")]
    assert len(fits) == 3 and not any(map(decided, results))


def test_a_stated_prior_is_never_widened(fits):
    first = model_of(DOSES, **CURVE).parameters.written()
    result = fit(DOSES, **CURVE, priors=first)
    assert result.run.record["spec"]["priors"] == first and len(fits) == 1
    assert summary(result).loc["b_dose", "mean"] < 0.4 and not decided(result)


def test_a_run_keeps_and_shows_the_priors_that_it_used(tmp_path):
    DOSES.to_csv(tmp_path / "doses.csv", index=False)
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump({"data": "doses.csv", **CURVE}))
    result = bayesfit.fit(tmp_path / "spec.yaml", tmp_path / "run", seed=1, plots=False)
    record = result.run.record
    assert record["default_priors"] == ["Intercept", "b_dose"] and any("widened" in text for text in record["notes"])
    again = bayesfit.fit(tmp_path / "run" / "spec.yaml", tmp_path / "again", plots=False)
    pd.testing.assert_frame_equal(again.draws(), result.draws())
    for target in ("spec.yaml", "run"):
        table = command("priors", tmp_path / target, "--format", "csv").table
        assert list(table["prior"]) == list(record["spec"]["priors"].values())
        assert set(table["source"]) == {"default, widened"}
    page = bayesfit.write_report(result, tmp_path / "page.html").read_text(encoding="utf-8")
    assert record["spec"]["priors"]["b_dose"] in page


def test_priors_does_not_fit_a_large_model(fits):
    rng = np.random.default_rng(6)
    table = bayesfit.check(spec_of("y ~ x"), data={"x": rng.random(20_000), "y": rng.random(20_000)}).priors()
    assert not fits and set(table["source"]) == {"default, which a fit may widen"}


@pytest.mark.parametrize("method", ["laplace", "grid", "importance"])
def test_other_methods_widen_too(method):
    data = DOSES.assign(n=400, dead=8 * DOSES["dead"])
    found = summary(fit(data, **CURVE, sampler={"method": method}))
    assert_within_promise(found, *flat_logistic(DOSE, data["dead"].to_numpy(), 400, (-7, -2), (0.3, 0.9)))


@pytest.mark.parametrize(
    "text", ["normal(1, 2)", "student_t(3, 1, 2)", "lognormal(1, 2)", "gamma(2, 0.1)", "inv_gamma(3, 2)"]
)
def test_the_penalty_is_the_log_ratio_to_the_widest_prior(text):
    prior, x = parse_prior(text), np.array([0.3, 1, 4, 9])
    narrow, wide = (
        each.distribution.frozen(*(a.value for a in each.call.arguments)).logpdf(x)
        for each in (prior, widened(prior, 1e8))
    )
    assert prior.kind in SHAPES and np.ptp(wide - narrow - penalty(prior, x)) < 1e-5


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y{} ~ x * f + (x | g)", "gaussian"),
        ("y{} ~ 0 + x", "student"),
        ("k{} ~ x + offset(log(s))", "poisson"),
        (["y{} ~ mo(k)", "sigma ~ x"], "gaussian"),
    ],
)
def test_a_weight_of_three_is_three_copies(formula, family):
    rng = np.random.default_rng(7)
    x = rng.lognormal(size=40)
    data = pd.DataFrame({"x": x, "y": rng.normal(5 * x), "k": rng.integers(0, 5, 40), "s": rng.lognormal(size=40)})
    data = data.assign(f=list("ab") * 20, g=np.arange(40) // 5, w=np.where(x > 1.5, 7, rng.integers(0, 3, 40)))
    lines = [formula] if isinstance(formula, str) else formula
    weighted, copied = (
        model_of(rows, [line.format(bar) for line in lines], family=family).parameters
        for rows, bar in ((data, " | weights(w)"), (data.loc[data.index.repeat(data["w"])], ""))
    )
    assert weighted.written() == copied.written()
    point = {name: np.array([0.1]) for name in weighted.names}
    np.testing.assert_allclose(*(list(table.centred(point).values()) for table in (weighted, copied)), rtol=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_the_posterior_follows_shifts_and_rescalings(seed):
    """Of the predictor and, where the family allows, the response; on gentle and steep effects, with group slopes."""
    rng = np.random.default_rng(seed)
    family, right = ("gaussian", "bernoulli", "gamma")[seed % 3], "x + (x | g)" if seed in (0, 5) else "x"
    x, g = rng.lognormal(0, 1, 120), np.arange(120) % 12
    eta = (1 + seed / 3 + 0.3 * rng.standard_normal(12)[g]) * (np.log(x) if family == "gamma" else x - 1)
    y = {
        "gaussian": rng.normal(eta),
        "bernoulli": rng.binomial(1, special.expit(eta)),
        "gamma": rng.gamma(5, np.exp(eta / 3)),
    }
    x_unit, y_unit = 10 ** rng.uniform(-6, 6, 2) * [rng.choice([-1, 1]), 1]
    x_zero, y_zero = rng.uniform(-3000, 3000, 2)
    new_y = {"gaussian": y_unit * (y[family] + y_zero), "gamma": y_unit * y[family]}.get(family, y[family])
    first, second = (
        fit({"x": own_x, "y": own_y, "g": g}, f"y ~ {right}", family=family, seed=seed).draws()
        for own_x, own_y in ((x, y[family]), (x_unit * (x + x_zero), new_y))
    )
    unit = y_unit if family == "gaussian" else 1
    origin = {"gaussian": y_zero, "gamma": np.log(y_unit)}.get(family, 0)
    back = {
        "b_x": second["b_x"] * x_unit / unit,
        "b_Intercept": (second["b_Intercept"] + second["b_x"] * x_unit * x_zero) / unit - origin,
        "sd_g__x": second.get("sd_g__x", 0) * abs(x_unit) / unit,
        "sigma": second.get("sigma", 0) / unit,
        "shape": second.get("shape", 0),
    }
    found = pd.DataFrame({name: draws for name, draws in back.items() if name in first}).agg(["mean", "std"]).T
    assert_within_promise(found.rename(columns={"std": "sd"}), first[found.index].mean(), first[found.index].std())
