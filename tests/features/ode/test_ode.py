"""`ode`: both solvers against closed forms, starts and series, missing responses, and the messages."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.linalg import expm
from support import assert_engines_agree, assert_recovers, assert_twin_matches_stan, fit, model_of, spec_of

import bayesfit
from bayesfit.compiler.compiled import compile_model
from bayesfit.compiler.plan import PLAIN, Tuning
from bayesfit.errors import InputError
from bayesfit.features.ode import system
from bayesfit.inference.prepare import prepare
from bayesfit.terms.node import Scope

QUICK = {"chains": 2, "draws": 300}
DECAY = {"A": {"rate": "-k * A", "initial": "A0"}}
PRIORS = {"k": "lognormal(-1, 1)", "A0": "lognormal(2, 1)"}


def decay(seed=0):
    """Three series that start at 0, 2 and 5, with unsorted and repeated times."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"id": np.repeat(list("abc"), 7), "age": np.tile([0, 0.4, 1, 1, 2.5, 4, 7], 3)})
    rows["t"] = rows.age + np.repeat([0, 2, 5], 7)
    rows["dose"] = np.repeat([1.0, 2, 4], 7)
    rows["y"] = 10 * np.exp(-0.3 * rows.age) + rng.normal(0, 0.2, 21)
    return rows.sample(frac=1, random_state=seed).reset_index(drop=True)


def keys(states=DECAY, priors=PRIORS, formula="y ~ A", steps=None, **options):
    ode = {"time": "t", "by": "id", "states": states, **options}
    ode = {key: value for key, value in ode.items() if value is not None}
    return {"formula": formula, "ode": ode, "priors": priors, "steps": steps or {}}


def state(model, name="A", **values):
    scope = Scope({key: np.array([value], dtype=float) for key, value in values.items()}, model.rows, 1)
    return scope.of(model.named[name])[0]


# Rate, initial value, start, and the solution at k = 0.3 and A0 = 10.
CLOSED_FORMS = {
    "decay": ("-k * A", "A0", None, lambda r: 10 * np.exp(-0.3 * r.age)),
    "one start": ("-k * A", "A0", "-1", lambda r: 10 * np.exp(-0.3 * (r.t + 1))),
    "a column of starts": ("-k * A", "A0", "-dose", lambda r: 10 * np.exp(-0.3 * (r.t + r.dose))),
    "columns": ("-k * A / dose", "A0 * dose", None, lambda r: 10 * r.dose * np.exp(-0.3 * r.age / r.dose)),
    "a known first value": ("k * A0", "dose", "0", lambda r: r.dose + 3 * r.t),
    "text": ('ifelse(id == "b", k, -k)', "A0", None, lambda r: 10 + np.where(r.id == "b", 0.3, -0.3) * r.age),
    "time": ("k * cos(t)", "A0", None, lambda r: 10 + 0.3 * (np.sin(r.t) - np.sin(r.t - r.age))),
    "centred time": ("k * centre(t)", "A0", "0", lambda r: 10 + 0.3 * r.t * (r.t / 2 - r.t.mean())),
    "logistic": ("k * A * (1 - A / A0)", "1", "0", lambda r: 10 / (1 + 9 * np.exp(-0.3 * r.t))),
    "a short pulse": ("(t > 3.2 and t < 3.201) * 1000 * k * A0", "0", "0", lambda r: 3.0 * (r.t > 3.2)),
    "an infusion": ("k * step(dose - t)", "A0", "0", lambda r: 10 + 0.3 * np.minimum(r.t, r.dose)),
    "repeated doses": ("100 * k * (t %% 5 < 0.01)", "A0", "0", lambda r: 10 + 0.3 * np.ceil(r.t / 5)),
}


@pytest.mark.parametrize("solver", ["nonstiff", "stiff"])
@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_numpy_and_stan_give_the_closed_form(name, solver):
    rate, initial, start, exact = CLOSED_FORMS[name]
    rows, fixed = decay(), {"k": "constant(0.3)", "A0": "constant(10)", "sigma": "exponential(1)"}
    model = model_of(rows, **keys({"A": {"rate": rate, "initial": initial}}, fixed, start=start, solver=solver))
    np.testing.assert_allclose(state(model, k=0.3, A0=10), exact(rows), rtol=1e-6, atol=1e-7)
    # The slope of Stan's density in log(sigma), at sigma = 1, holds its sum of squares.
    rows["y"] = exact(rows) + 1
    model = model_of(rows, **keys({"A": {"rate": rate, "initial": initial}}, fixed, start=start, solver=solver))
    density = prepare(compile_model(model, Tuning()), np.random.default_rng(0)).density
    assert density(density.unconstrain({"sigma": 1.0}))[1][0] == pytest.approx(0, abs=0.01)


def two_compartments(solver):
    """Groups, two responses with gaps, an unobserved state, a jump, and noise that follows a state."""
    rows = decay().assign(z=lambda r: (r.y / 3).where(r.index % 3 > 0), y=lambda r: r.y.where(r.index % 4 > 0))
    states = {
        "A": {"rate": "dose * (t < 3) - exp(k) * A", "initial": "A0"},
        "B": {"rate": "exp(k) * A - B", "initial": "dose"},
        "C": {"rate": "B - out * C", "initial": "1"},
    }
    formula = ["y ~ A", "z ~ C", "k ~ 1 + dose + (1 | id)", "sigma_z ~ 1 + offset(log(C))"]
    priors = {"Intercept_k": "normal(-1, 1)", "A0": "lognormal(2, 1)", "out": "lognormal(0, 1)"}
    return model_of(rows, **keys(states, priors, formula, start="0", solver=solver, tolerance=1e-10))


def test_the_twin_matches_stan():
    assert_twin_matches_stan(two_compartments("auto"), spread=1)


@pytest.mark.cmdstan
@pytest.mark.parametrize("solver", ["nonstiff", "stiff"])
def test_the_engines_agree(solver):
    assert_engines_agree(two_compartments(solver), PLAIN, rtol=1e-7)


@pytest.mark.parametrize(("size", "pace"), [(1, 1), (1e-12, 1e-6), (1e9, 1e7)])
def test_units_change_nothing(size, pace):
    rows = decay().assign(y=lambda r: r.y * size, t=lambda r: r.t * pace)
    priors = {"k": f"lognormal({-np.log(pace)}, 1)", "A0": f"lognormal({np.log(10 * size)}, 1)"}
    found = fit(rows, **keys(priors=priors), sampler=QUICK)
    assert_recovers(found, {"k": 0.3 / pace, "A0": 10 * size, "sigma": 0.2 * size})


@pytest.mark.parametrize(("loss", "route"), [("k * B^1", "ode_bdf"), ("k * B", "each_exp")])
@pytest.mark.parametrize("centre", [9, 3])
def test_a_stiff_system_finds_its_solver_even_if_the_priors_do_not_show_it(centre, loss, route):
    rng, times = np.random.default_rng(1), np.geomspace(1e-5, 10, 25)
    matrix = np.array([[-1e4, 1e4], [1e4, -1e4 - 0.5]])
    rows = pd.DataFrame({"t": times, "y": [expm(matrix * t)[1, 0] + rng.normal(0, 0.01) for t in times]})
    states = {"A": {"rate": "fast * (B - A)", "initial": 1}, "B": {"rate": f"fast * (A - B) - {loss}", "initial": 0}}
    priors = {"fast": f"lognormal({centre}, 5)", "k": "lognormal(0, 1)", "sigma": "exponential(50)"}
    prepared = prepare(compile_model(model_of(rows, **keys(states, priors, "y ~ B", by=None, start=0)), Tuning()), rng)
    assert route in prepared.compiled.code
    peak = prepared.values_at(prepared.modes[0].point)
    assert (peak["fast"][0], peak["k"][0]) == pytest.approx((1e4, 0.5), rel=0.15)


def test_shuffled_rows_give_the_same_density_and_keep_their_order():
    rows = decay()
    tidy = rows.sort_values(["id", "t"], kind="stable")
    one, other = (model_of(each.reset_index(drop=True), **keys()) for each in (rows, tidy))
    np.testing.assert_array_equal(state(one, k=0.3, A0=10)[tidy.index], state(other, k=0.3, A0=10))
    first, second = (prepare(compile_model(model, Tuning()), np.random.default_rng(0)) for model in (one, other))
    point = first.modes[0].point + 0.1
    assert first.density(point)[0] == pytest.approx(second.density(point)[0], abs=1e-9)


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ({"filter": "age > 0"}, {}),
        ({"filter": 'age > 0 or id == "a"'}, {"start": {"b": 2}}),
        ({"filter": 'age > 0 and id == "b"'}, {}),
        ({"filter": "age > 0", "derive": {"u": "t - mean(t)"}}, {"time": "u"}),
    ],
)
def test_the_start_precedes_dropped_rows_and_survives_the_stored_spec(tmp_path, steps, options):
    first = fit(decay(), output=tmp_path / "a", **keys(steps=steps, **options), sampler=QUICK)
    ages = decay().query(steps["filter"]).age
    for model in (first.run.model, bayesfit.load(tmp_path / "a").run.model):
        np.testing.assert_allclose(state(model, k=0.3, A0=10), 10 * np.exp(-0.3 * ages), 1e-6)
    again = bayesfit.fit(tmp_path / "a" / "spec.yaml", tmp_path / "b", plots=False)
    pd.testing.assert_frame_equal(first.draws(), again.draws(), check_exact=True)


def test_dates_count_days():
    rows = decay().assign(t=lambda r: (np.datetime64("2020-03-01") + (10 * r.t).astype(int).to_numpy()).astype(str))
    model = model_of(rows, **keys(start="2020-02-28"))
    np.testing.assert_allclose(state(model, k=0.03, A0=1), np.exp(-0.03 * (10 * decay().t + 2)), rtol=1e-6)


def test_a_gap_in_one_response_costs_no_row_and_one_in_a_predictor_costs_it_for_all():
    rows = decay().assign(z=lambda r: r.y.where(r.index > 2), w=lambda r: r.dose.where(r.index != 9))
    model = model_of(rows, **keys(formula=["y ~ A", "z ~ A * w / mean(w)"], steps={"missing": "drop"}))
    assert len(model.rows) == 20 and "z is missing on 3 rows" in " ".join(model.notes)
    values = {name: np.array([1.0]) for name in model.parameters.names}
    density = model.likelihoods[1].log_density(Scope(values, model.rows, 1))[0]
    assert (density[:3] == 0).all() and (density[3:] < 0).all()


def test_a_response_may_share_its_state_s_name():
    model = model_of(decay().rename(columns={"y": "A"}), **keys(formula="A ~ A"))
    np.testing.assert_allclose(state(model, k=0.3, A0=1), np.exp(-0.3 * decay().age), rtol=1e-6)


def test_forecasts_and_new_series():
    found = fit(decay(), **keys(), sampler=QUICK)
    new = pd.DataFrame({"id": ["c", "new", "a", "new"], "t": [25, 103, 0, 100]})
    draws = found.draws()
    exact = [np.mean(draws.A0 * np.exp(-draws.k * age)) for age in (20, 3, 0, 0)]
    np.testing.assert_allclose(found.predict(new, type="mean").pred_mean, exact, rtol=1e-5)
    assert found.predict({"id": ["c", "a"], "t": [4, 4]}).pred_mean.isna().tolist() == [True, False]
    with pytest.raises(InputError, match="t is before the start, 5, on line"):
        found.predict({"id": ["c"], "t": [-1]})


def test_chunks_match_the_whole_and_solve_each_row_once(monkeypatch):
    model, solved = model_of(decay(), **keys()), []
    values = {"k": np.linspace(0.1, 1, 5), "A0": np.full(5, 10.0)}
    exact = 10 * np.exp(-np.outer(values["k"], decay().age))
    original = system.System.solve
    monkeypatch.setattr(system.System, "solve", lambda *given: solved.append(len(given[1].rows)) or original(*given))
    monkeypatch.setattr(system, "WINDOW_CELLS", 5 * 8)
    scope = Scope(values, model.rows, 5)
    for positions in [*(slice(k, k + 3) for k in range(0, 21, 3)), np.array([20, 0, 9])]:
        np.testing.assert_allclose(scope.chunk(positions).of(model.named["A"]), exact[:, positions], rtol=1e-6)
    assert solved == [8, 8, 5, 3]


def test_prior_predict_survives_draws_that_blow_up():
    states = {"A": {"rate": "k * A^2", "initial": "A0"}}
    spec = spec_of(**keys(states, {"k": "normal(0, 0.2)", "A0": "constant(1)", "sigma": "exponential(1)"}))
    run = bayesfit.prior_predict(spec, data=decay().drop(columns="y"), seed=1, plots=False).run
    left = 1 - np.outer(run.values["k"], decay().age)
    found = Scope(run.values, run.model.rows, run.draws).of(run.model.named["A"])
    np.testing.assert_allclose(found[left > 0.01], 1 / left[left > 0.01], rtol=1e-4)
    assert (left < 0).any() and np.isnan(found[left < -0.01]).all()


def one(rate="-k * A", initial="A0"):
    return {"states": {"A": {"rate": rate, "initial": initial}}}


@pytest.mark.parametrize(
    ("change", "message", "marked"),
    [
        (one("-kk * A"), '"kk" is neither a column nor a parameter', "kk"),
        (one(initial="B0"), '"B0" is neither a column nor a parameter', "B0"),
        ({"states": {"A": {"initial": "A0"}}}, "ode.states.A.rate is missing", "A"),
        (one("-k * foo(A)"), 'no function named "foo"', "foo(A)"),
        (one("-k * mean(A)"), "mean() cannot take a parameter", "mean(A)"),
        (one("-k * A * age"), "age changes within a series", "age"),
        (one(initial="A0 * y"), "y changes within a series", "y"),
        (one(initial="A0 * t"), "t changes within a series", "t"),
        (one(initial="2 * A"), "an initial value cannot name a state", "A"),
        (one("-k * A0", "dose"), "ode.start is needed: the first t is 2, not 0", "dose"),
        (one("-k * A0", "1"), "ode.start is needed", "1"),
        ({"by": None, "formula": ["y ~ A", "k ~ (1 | id)"]}, "id changes within a series", "id"),
        ({"start": "1"}, "t is before the start, 1, on lines", "1"),
        ({"start": "2020-01-01"}, "t holds no dates", "2020-01-01"),
        ({"start": {"d": 0}}, 'no series is named "d"', "d"),
        ({"time": "tt"}, 'no column named "tt"', "tt"),
        ({"time": "id"}, "holds text", "id"),
        ({"by": "ids"}, 'no column named "ids"', "ids"),
        ({"formula": "y ~ k"}, "no formula uses a state", "formula"),
        ({"formula": ["y ~ A", "sigma ~ A"]}, "A cannot be a predictor", "A"),
        ({"states": {"dose": DECAY["A"]}}, '"dose" is both a state and a column', "dose"),
        ({"priors": PRIORS | {"A": "normal(0, 1)"}}, '"A" is both a state and a parameter', "A"),
        (one("log(-k) * A"), "log(-k) is not finite", "log(-k)"),
        (one("k * sqrt(A - 1e9)"), "sqrt(A - 1e9) is not finite", "sqrt(A - 1e9)"),
        (one("k + 1e12 * A^2", "A0 + 1"), "the state A overflows", "k + 1e12 * A^2"),
    ],
)
def test_bad_input_is_located(tmp_path, change, message, marked):
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec_of(**keys(**change))))
    with pytest.raises(InputError) as caught:
        bayesfit.fit(tmp_path / "spec.yaml", tmp_path / "run", data=decay(), seed=1, plots=False)
    where = caught.value.where
    assert message in str(caught.value) and where.line and where.text[where.start : where.end] == marked
