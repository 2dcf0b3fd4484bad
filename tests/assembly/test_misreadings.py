"""Specs that cannot mean what was meant are refused, their near neighbours are not, and a fit says what it read."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from support import assert_recovers, command, fit, model_of

from bayesfit.errors import InputError
from bayesfit.formula import unsupported
from bayesfit.formula.parse import parse
from bayesfit.terms.node import Scope

RNG, ROW = np.random.default_rng(0), np.arange(60)
ROWS = pd.DataFrame({name: RNG.normal(size=60) for name in ("x", "z", "y", "y2", "a")}).assign(
    id=ROW,
    g=np.tile(list("abcdef"), 10),
    t=RNG.exponential(size=60),
    k=RNG.poisson(3, 60),
    n=ROW % 7 + 12,
    status=(ROW % 3 > 0).astype(int),
    lost=(ROW % 4 == 0).astype(int),
    code=ROW % 2 + 1,
    fate=np.where(ROW % 5, "alive", "dead"),
    rating=np.array([1, 2, 4])[ROW % 3],
    year=1960 + ROW,
)
CLASSES = {"mixture": {"lo": {}, "hi": {}}}


def curve(*names, **keys):
    return {"nonlinear": True, "priors": dict.fromkeys(names, "normal(0, 1)"), **keys}


@pytest.mark.parametrize(
    ("formula", "keys", "message"),
    [
        ("y ~ x + I(y^2)", {}, "y is on its own right side"),
        ("log(t) ~ t", {}, "on its own right side"),
        (["y ~ x", "sigma ~ y"], {}, "on its own right side"),
        (None, {"segments": ["y ~ 1", "~ y"], "along": "x"}, "on its own right side"),
        ("y ~ d", {"steps": {"derive": {"d": "y - z"}}}, "explained by itself, in d"),
        (["y ~ y2", "y2 ~ y"], {}, "explain each other"),
        (["y ~ x", "y2 ~ y + x"], {"rescor": True}, "an instrument"),
        ("y ~ mean(y, by = g)", {}, "on its own right side"),
        (["y ~ c * x", "y2 ~ x + z"], curve("c"), r"exactly x \+ z"),
        ("y ~ c * x", curve("c", mixture={"lo": {}, "hi": {"formula": "~ 1"}}), "exactly 1"),
        ("k | trials(k) ~ x", {"family": "binomial"}, "its own number of trials"),
        ("n | trunc(lb = 0) ~ x", {"family": "poisson"}, r"trunc\(lb = 1\)"),
        ("y ~ x - z", {}, "no term z to remove"),
        ("y ~ -x", {}, "no term x to remove"),
        ("y ~ x - offset(z)", {}, "to remove"),
        ("y ~ x + x * x", {}, "is just x"),
        ("y ~ x / z", {}, "For the ratio"),
        ("y ~ x | g", {}, "needs its own brackets"),
        ("y ~ x", {"steps": {"filter": "code == 1 | 2"}}, r"code in \[1, 2\]"),
        ('t | cens(fate == "Alive") ~ x', {"family": "weibull"}, "differs from this only by case"),
        ("t | cens(status) ~ x", {"family": "weibull"}, r"Write cens\(1 - status\)"),
        ("t | cens(1 - code) ~ x", {"family": "weibull"}, "would make left-censored"),
        ("log(t + 1) ~ x", {"family": "lognormal"}, "taken twice"),
        ("k ~ x + offset(n)", {"family": "poisson"}, r"offset\(log\(n\)\)"),
        ("k ~ c * exp(d * x)", curve("c", "d", family="poisson"), "looks like the mean itself"),
        ("lost ~ 0.5 + 0.5 * inv_logit(c * x)", curve("c", family="bernoulli"), "link: identity"),
        ("y ~ a + c * x", curve("a", "c"), "both a column and a parameter"),
        (["y ~ a + c * x", "a ~ 1"], curve("c"), "both a column and a parameter"),
        ("y ~ x", {"priors": {"sigma": "exp(1)"}}, r"Write exponential\(rate\)"),
        ("y ~ x + (1 | id)", {}, "each id has one row"),
        ("lost ~ (1 | id)", {"family": "bernoulli"}, "each id has one row"),
        ("y ~ g + (1 | g)", {}, "nothing for its group term"),
        ("y ~ (g | g)", {}, "an effect that varies by g"),
        ("lost | trials(1) ~ x", {"family": "beta_binomial"}, "say nothing of phi"),
        (["lost ~ 1", "status ~ 1"], {"family": "bernoulli", **CLASSES}, "have 5 parameters"),
        (["rating ~ x", "disc ~ 1"], {"family": "cumulative"}, "the scale of the thresholds"),
        ("y ~ c + d * x", {"priors": {"c": "normal(0, 1)"}}, "Add nonlinear: true"),
        ("y ~ c[g]", {}, "Add nonlinear: true"),
        ("y ~ x + weights(t)", {}, "goes on the left"),
        ("y | weights(t) | se(t) ~ x", {}, "takes one bar"),
        (["y ~ x", "mu ~ z"], {}, "is the formula for mu"),
    ],
)
def test_a_misreading_is_refused(formula, keys, message):
    with pytest.raises(InputError, match=message) as caught:
        model_of(ROWS, formula, **keys)
    assert caught.value.where and caught.value.remedy


@pytest.mark.parametrize(
    ("formula", "keys", "parameter"),
    [
        ("I(y - x) ~ x", {}, "b_x"),
        ("y ~ I(x - mean(y))", {}, "sigma"),
        ("y ~ x", {"steps": {"derive": {"y": "scale(y)"}}}, "b_x"),
        (["y ~ x", "y2 ~ y", "sigma_y2 ~ y"], {}, "b_sigma_y2_y"),
        (["y ~ x + z", "y2 ~ y + x"], {"rescor": True}, "b_y2_y"),
        (["y ~ c * x", "y2 ~ d * y"], curve("c", "d"), "d"),
        ("y ~ x * z - z - 1", {}, "b_x:z"),
        ("y ~ g / x", {}, "b_g[a]:x"),
        ("y ~ lag(y)", {"steps": {"missing": "drop"}}, "b_lag(y)"),
        ("y ~ c * x", curve("c", mixture={"lo": {}, "hi": {"formula": "sigma ~ s(z)"}}), "sds_sigma_hi_z"),
        ("y ~ log(t^3)", curve(), "sigma"),
        ("y ~ (x | g)", {}, "sd_g__x"),
        ("t | cens(status == 1) ~ x", {"family": "weibull"}, "shape"),
        ("k ~ x + offset(I(n))", {"family": "poisson"}, "b_x"),
        ("k ~ c * exp(d * x)", curve("c", "d", family={"name": "poisson", "link": "log"}), "c"),
        ("k ~ log(exp(c) * t)", curve("c", family="poisson"), "c"),
        ("y | se(t) ~ (1 | id)", {}, "sd_id__Intercept"),
        ("k ~ (1 | id)", {"family": "poisson"}, "sd_id__Intercept"),
        ("y ~ (1 | id)", {"priors": {"sigma": "constant(0.5)"}}, "sd_id__Intercept"),
        ("y ~ poly(n, 2) + (1 | n)", {}, "sd_n__Intercept"),
        ("y ~ (x | g) + g:z", {}, "sd_g__x"),
    ],
)
def test_its_neighbour_is_accepted(formula, keys, parameter):
    assert parameter in model_of(ROWS, formula, **keys).parameters.names


@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        *((f"y ~ {term}", {}) for term in ("mi(x)", "(1 | mm(g, n))", "(1 | gr(g, cov = A))", "t2(x, z)", "s(x, z)")),
        *((f"y ~ {term}", {}) for term in ("everything()", "car(W, gr = g)", "0 + Intercept + x", 's(x, bs = "cc")')),
        *(
            (f"{left} ~ x", {})
            for left in ("factor(k)", "y | mi()", "Surv(t, status)", "k | rate(n)", "y | subset(lost)")
        ),
        ("rating | thres(4) ~ cs(x)", {"family": "acat"}),
        ("t ~ x", {"family": "cox"}),
        ("t ~ x", {"family": "mixture(gaussian, gaussian)"}),
        ("lost ~ x", {"family": {"name": "bernoulli", "link": "probit_approx"}}),
        (["y ~ x", "log(sigma) ~ z"], {}),
        (["y ~ c + d * x", "c + d ~ 1"], curve("c", "d")),
        ("y ~ c + s(x)", curve("c")),
    ],
)
def test_absent_notation_says_so(formula, keys):
    with pytest.raises(InputError, match="not supported") as caught:
        model_of(ROWS, formula, **keys)
    assert caught.value.where and "Did you mean" not in str(caught.value)


def test_a_column_may_have_the_name_of_absent_notation():
    assert all(parse(name).name == name for name in unsupported.FUNCTIONS)


@pytest.mark.parametrize(
    ("formula", "family", "sentence"),
    [
        ("t | cens(1 - status) ~ x", "weibull", "40 observed events (status is 1) and 20 right-censored rows"),
        ("y | cens(-lost) ~ x", "gaussian", "45 observed events (lost is 0) and 15 left-censored rows (lost is 1)"),
        ("fate ~ x", "bernoulli", 'success is "dead" (12 rows) and failure is "alive" (48 rows)'),
        ("lost ~ x", "bernoulli", "success is 1 (15 rows) and failure is 0 (45 rows)"),
        ("rating ~ x", "cumulative", "The order of rating is 1 < 2 < 3 < 4. No row has 3."),
        ("g ~ x", "categorical", 'the reference category is "a"'),
        ("lost | trials(2) ~ x", "binomial", "15 in 120 trials"),
        ("y | weights(code) ~ x", "gaussian", "y has 90 rows"),
        ("lost | weights(code) ~ x", "bernoulli", "success is 1 (15 rows) and failure is 0 (75 rows)"),
    ],
)
def test_the_response_is_put_in_words(formula, family, sentence):
    assert sentence in " ".join(model_of(ROWS, formula, family=family).notes)


def test_a_fit_says_it_in_python_and_on_the_command_line(tmp_path, capsys):
    rows = ROWS.assign(x=ROWS.x.mask(ROW < 3))
    keys = {"family": "exponential", "steps": {"missing": "drop"}, "sampler": {"chains": 2}}
    fit(rows, "t | cens(lost) ~ x", tmp_path / "run", **keys)
    said = capsys.readouterr().err
    assert "3 dropped" in said and "43 observed events" in said
    assert "43 observed events" in command("fit", tmp_path / "run/spec.yaml", "-o", tmp_path / "b", "--no-plots").err


@pytest.mark.parametrize("line", ["disc ~ f", "disc ~ 0 + f"])
def test_disc_is_one_at_the_reference_level(line):
    rng, is_wide = np.random.default_rng(1), np.arange(1000) % 2
    x = rng.normal(size=1000)
    rating = np.digitize(x + rng.logistic(size=1000) * (1 + is_wide), [-1.5, 0, 1.5])
    rows = {"rating": rating, "x": x, "f": np.where(is_wide, "wide", "narrow")}
    found = fit(rows, ["rating ~ x", line], family="cumulative", sampler={"chains": 2, "draws": 500})
    truth = {"b_Intercept[1]": -1.5, "b_Intercept[2]": 0, "b_Intercept[3]": 1.5, "b_x": 1, "b_disc_f[wide]": -0.693}
    assert found.run.parameters == list(truth) and found.draws()["b_x"].std() < 0.12
    assert_recovers(found, truth)


@pytest.mark.parametrize(("column", "one_at"), [("x", 0), ("year", 1989.5)])
def test_disc_is_one_at_zero_unless_that_is_outside_the_data(column, one_at):
    model = model_of(ROWS, ["rating ~ 1", f"disc ~ {column}"], family="cumulative")
    scope, likelihood = Scope({f"b_disc_{column}": np.array([0.1])}, model.rows, 1), model.likelihoods[0]
    disc = likelihood.full(scope, likelihood.quantities["disc"])[0]
    np.testing.assert_allclose(disc, np.exp(0.1 * (ROWS[column] - one_at)))


def test_a_prior_gives_disc_its_intercept():
    model = model_of(ROWS, ["rating ~ 1", "disc ~ x"], family="cumulative", priors={"Intercept_disc": "normal(0, 1)"})
    assert "b_disc_Intercept" in model.parameters.names


def test_the_mean_of_a_mixture_of_angles_is_a_direction():
    model = model_of({"y": [3.0, -3.0, 2.5]}, "y ~ 1", family="von_mises", **CLASSES)
    given = {
        "b_lo_Intercept": -3,
        "b_hi_Intercept": 2.5,
        "kappa_lo": 9,
        "kappa_hi": 2,
        "theta[lo]": 0.5,
        "theta[hi]": 0.5,
    }
    mean = model.likelihoods[0].mean(Scope({name: np.array([v], float) for name, v in given.items()}, model.rows, 1))
    grid = np.linspace(-np.pi, np.pi, 1000, endpoint=False)
    density = np.exp(9 * np.cos(grid + 3)) / special.i0(9) + np.exp(2 * np.cos(grid - 2.5)) / special.i0(2)
    np.testing.assert_allclose(mean, np.angle(density @ np.exp(1j * grid)))
