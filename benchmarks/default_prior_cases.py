"""The models and simulated data on which default_priors.py compares default priors with very wide ones."""

import itertools
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesfit
from bayesfit.families.links import LINKS
from bayesfit.families.registry import FAMILIES
from bayesfit.formula.evaluate import Evaluator
from bayesfit.formula.tree import Number

ROWS, TRIALS = 200, 20
PREDICTORS = {
    "plain": lambda rng: rng.standard_normal(ROWS),
    "skewed": lambda rng: rng.lognormal(0, 2, ROWS),
    "binary": lambda rng: (np.arange(ROWS) < ROWS / 5).astype(float),
    "far": lambda rng: 2000 + rng.integers(0, 25, ROWS).astype(float),
    "tiny": lambda rng: 1e-6 * rng.standard_normal(ROWS),
}
# The change in the linear predictor across the middle 70% of x; and the share of its room that a confined one takes.
EFFECTS = {"weak": (0.4, 0.1), "strong": (4, 0.6), "steep": (16, 1)}
AUXILIARIES = {"sigma": 0.4, "nu": 2.5, "alpha": 2, "beta": 0.5, "quantile": 0.3, "kappa": 8, "ndt": 0.5, "phi": 12}
AUXILIARIES |= {"shape": 2.5, "zi": 0.25, "hu": 0.25, "zoi": 0.2, "coi": 0.4}
SHARES = ("bernoulli", "binomial", "beta")
CROSSED = ("gaussian", "bernoulli", "binomial", "poisson", "cumulative", "weibull")  # with every predictor and effect


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable[[np.random.Generator], tuple[dict, pd.DataFrame]]

    def spec_and_data(self, seed):
        spec, data = self.make(np.random.default_rng([seed, zlib.crc32(self.name.encode())]))
        return {"data": "given", **spec}, pd.DataFrame(data)


def _line(family, link, x, effect):
    """An intercept and a slope. Only a response that can saturate takes a line of any height."""
    across, share = EFFECTS[effect]
    is_count = family.support.discrete and link == "log" and not family.has_trials and family.response == "number"
    if family.support.discrete and LINKS[link].units == "none":
        low, middle, high = np.quantile(x, [0.15, 0.5, 0.85])
        slope = across / (high - low) / (2 if link == "probit" else 1)
        return -slope * middle, slope
    if is_count:
        low, high = np.quantile(x, [0.15, 0.85])
        return 3 + across / (high - low) * low / 2, -across / (high - low) / 2
    means = (0.5, 30) if link != "log" or family.support.floor < 0 else (0.01, 1000)
    if any(word in family.name for word in SHARES):
        means = 0.08, 0.85
    elif family.name == "von_mises" or "lognormal" in family.name:
        means = 0.3, 2.8
    ends = [float(Evaluator()(LINKS[link].of(Number(mean)))) for mean in means]
    slope = share * (ends[1] - ends[0]) / np.ptp(x)
    return sum(ends) / 2 - slope * (x.min() + x.max()) / 2, slope


def _regression(name, link, predictor, effect, rng):
    family, x = FAMILIES[name], PREDICTORS[predictor](rng)
    intercept, slope = _line(family, link, x, effect)
    values = {each.name: AUXILIARIES[each.name] for each in family.dpars if each.name in AUXILIARIES}
    left = ("cbind(a, b, c)" if family.response == "counts" else "y") + (" | trials(n)" if family.has_trials else "")
    spec = {"data": {"path": "given"}, "family": {"name": name, "link": link}, "formula": f"{left} ~ x"}
    if family.response in ("ordered", "unordered"):
        spec["data"]["factors"] = {"y": ["a", "b", "c"]}
    if family.response == "ordered":
        gap = 0.5 + EFFECTS[effect][0] / 8
        values |= {"b_Intercept[1]": -intercept - gap, "b_Intercept[2]": gap - intercept, "b_x": slope}
    elif family.response in ("unordered", "counts"):
        for level, share in (("b", 0.5), ("c", 1)):
            values |= {f"b_mu[{level}]_Intercept": share * intercept + 1.5 - share, f"b_mu[{level}]_x": share * slope}
    else:
        values |= {"b_Intercept": intercept, "b_x": slope}
    values = {key: float(value) for key, value in values.items()}
    given = pd.DataFrame({"x": x, "n": TRIALS})
    return spec, bayesfit.simulate(spec, values, data=given, seed=int(rng.integers(2**31 - 1)))


def _regressions():
    """Every family and link once, in turn on each kind of predictor and effect, and the commonest on them all."""
    kinds = list(itertools.product(EFFECTS, PREDICTORS))
    turns = itertools.cycle(kinds[(7 * k) % len(kinds)] for k in range(len(kinds)))
    chosen = [(name, link, *next(turns)[::-1]) for name, family in FAMILIES.items() for link in family.links]
    chosen += [(name, FAMILIES[name].links[0], *kind[::-1]) for name in CROSSED for kind in kinds]
    for row in dict.fromkeys(chosen):
        yield Case("/".join(row), lambda rng, row=row: _regression(*row, rng))


CASES = {case.name: case for case in _regressions()}


def case(name, **kinds):
    """Adds a case, or one for each combination of `kinds`."""

    def add(make):
        for values in itertools.product(*kinds.values()):
            full, given = "/".join([name, *map(str, values)]), dict(zip(kinds, values, strict=True))
            CASES[full] = Case(full, lambda rng, given=given: make(rng, **given))
        return make

    return add


@case("dose-response")
def dose_response(rng):
    dose = 2.0 ** np.arange(8)
    dead = rng.binomial(50, expit(-4.4 + 0.52 * dose))
    return {"family": "binomial", "formula": "dead | trials(n) ~ dose"}, {"dose": dose, "n": 50, "dead": dead}


@case("offset", rate=(1e-6, 0.01, 100))
def offset(rng, rate):
    x, exposure = rng.lognormal(0, 1.5, ROWS), rng.lognormal(0, 2, ROWS) / rate
    y = rng.poisson(rate * exposure * np.exp(-1.5 * x))
    return {"family": "poisson", "formula": "y ~ x + offset(log(t))"}, {"x": x, "t": exposure, "y": y}


@case("rare-events", family=("bernoulli", "poisson"))
def rare_events(rng, family):
    x = rng.standard_normal(1500)
    return {"family": family, "formula": "y ~ x"}, {"x": x, "y": rng.binomial(1, expit(-7 + 2.2 * x))}


@case("censored", family=("gaussian", "lognormal", "weibull", "exponential"), share=(0.7, 0.93))
def censored(rng, family, share):
    x = rng.standard_normal(2 * ROWS)
    y = 2 * x + (
        rng.standard_normal(len(x)) if "normal" in family or family == "gaussian" else -rng.gumbel(size=len(x))
    )
    y = y if family == "gaussian" else np.exp(y)
    limit = np.quantile(y, 1 - share)
    data = {"x": x, "y": np.minimum(y, limit), "c": (y > limit).astype(int)}
    return {"family": family, "formula": "y | cens(c) ~ x"}, data


@case("truncated")
def truncated(rng):
    x = rng.standard_normal(8000)
    y = 2 * x + rng.standard_normal(len(x))
    return {"formula": "y | trunc(lb = 3.5) ~ x"}, {"x": x[y > 3.5], "y": y[y > 3.5]}


@case("few-rows", rows=(10, 20))
def few_rows(rng, rows):
    x = rng.standard_normal(rows)
    return {"formula": "y ~ x"}, {"x": x, "y": 0.3 * x + rng.standard_normal(rows)}


@case("outliers")
def outliers(rng):
    return {"formula": "y ~ x"}, {"x": rng.standard_normal(60), "y": rng.standard_cauchy(60)}


@case("many-slopes")
def many_slopes(rng):
    x = rng.standard_normal((400, 15))
    data = {f"x{k}": column for k, column in enumerate(x.T)}
    spec = {"family": "bernoulli", "formula": "y ~ " + " + ".join(data)}
    return spec, data | {"y": rng.binomial(1, expit(x @ rng.normal(0, 1.2, 15)))}


@case("thresholds", slope=(2, 8))
def thresholds(rng, slope):
    x = rng.standard_normal(ROWS)
    y = 1 + np.digitize(slope * x + rng.logistic(size=ROWS), slope * np.linspace(-1.5, 1.5, 6))
    return {"family": "cumulative", "formula": "y ~ x"}, {"x": x, "y": y}


@case("groups", family=("gaussian", "poisson", "binomial"), groups=(8, 30), sd=(0.3, 3))
def group_intercepts(rng, family, groups, sd):
    g = np.arange(10 * groups) % groups
    eta = rng.normal(0, sd, groups)[g]
    y = {
        "gaussian": rng.normal(eta),
        "poisson": rng.poisson(np.exp(2 + eta)),
        "binomial": rng.binomial(TRIALS, expit(eta)),
    }
    formula = "y | trials(n) ~ (1 | g)" if family == "binomial" else "y ~ (1 | g)"
    return {"family": family, "formula": formula}, {"g": g, "n": TRIALS, "y": y[family]}


@case("group-slopes", family=("gaussian", "poisson"), origin=(0, 2000), correlation=(0, 0.9))
def group_slopes(rng, family, origin, correlation):
    g, x = np.repeat(np.arange(16), 10), np.tile(np.arange(10) - 4.5, 16)
    r = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 16)[g]
    eta = r[:, 0] + (0.1 + 0.25 * r[:, 1]) * x
    y = rng.normal(3 * eta) if family == "gaussian" else rng.poisson(np.exp(2 + eta))
    return {"family": family, "formula": "y ~ x + (x | g)"}, {"g": g, "x": origin + x, "y": y}


@case("sigma-formula", slope=(0.3, 4))
def sigma_formula(rng, slope):
    x = rng.standard_normal(ROWS // 4)
    return {"formula": ["y ~ 1", "sigma ~ x"]}, {"x": x, "y": rng.normal(0, np.exp(slope * x))}


@case("zeros-formula", family=("zero_inflated_poisson", "hurdle_poisson"), predictor=("plain", "skewed"))
def zeros_formula(rng, family, predictor):
    x, name = PREDICTORS[predictor](rng), "hu" if "hurdle" in family else "zi"
    y = rng.poisson(8, ROWS) * rng.binomial(1, expit(5 * (np.median(x) - x) / (1 + (predictor == "skewed"))))
    return {"family": family, "formula": ["y ~ 1", f"{name} ~ x"]}, {"x": x, "y": y}


@case("shape-formula")
def shape_formula(rng):
    x = rng.standard_normal(ROWS)
    shape = np.exp(7 + 2 * x)
    return {"family": "gamma", "formula": ["y ~ 1", "shape ~ x"]}, {"x": x, "y": rng.gamma(shape, 3 / shape)}


@case("extreme", parameter=("negbinomial-shape", "gamma-shape", "weibull-shape", "phi", "kappa", "nu", "alpha"))
def extreme(rng, parameter):
    """Far in the tail of a family parameter's default."""
    family, y = {
        "negbinomial-shape": ("negbinomial", rng.negative_binomial(0.04, 0.04 / 50, ROWS)),
        "gamma-shape": ("gamma", rng.gamma(1e6, 1, 20)),
        "weibull-shape": ("weibull", rng.weibull(300, 20)),
        "phi": ("beta", rng.beta(3e5, 7e5, 20)),
        "kappa": ("von_mises", rng.vonmises(1, 1e5, 20)),
        "nu": ("student", rng.standard_t(3, 600)),
        "alpha": ("skew_normal", (12 * np.abs(rng.standard_normal(3000)) + rng.standard_normal(3000))),
    }[parameter]
    return {"family": family, "formula": "y ~ 1"}, {"y": y}


@case("monotonic")
def monotonic(rng):
    x = rng.integers(0, 6, ROWS)
    y = rng.binomial(TRIALS, expit(np.array([-5, -3, -1, 1, 3, 5])[x]))
    return {"family": "binomial", "formula": "y | trials(n) ~ mo(x)"}, {"x": x, "n": TRIALS, "y": y}


@case("noisy-predictor")
def noisy_predictor(rng):
    x = rng.lognormal(0, 1.5, 60)
    data = {"x": rng.normal(x, 0.1), "s": 0.1, "n": TRIALS, "y": rng.binomial(TRIALS, expit(2 * x - 2))}
    return {"family": "binomial", "formula": "y | trials(n) ~ me(x, s)"}, data


@case("curve", term=("s", "gp"), cycles=(1, 3))
def curve(rng, term, cycles):
    x = rng.random(ROWS)
    formula = f"y ~ {term}(x, k = 20)" if term == "s" else "y ~ gp(x, k = 40, c = 1.5)"
    return {"formula": formula}, {"x": x, "y": rng.normal(np.sin(2 * np.pi * cycles * x), 0.3)}


@case("segments", family=("gaussian", "binomial"))
def segments(rng, family):
    x = np.linspace(0, 100, 100)
    eta = -3 + np.maximum(x - 88, 0) * 0.7
    y = rng.normal(eta, 0.5) if family == "gaussian" else rng.binomial(TRIALS, expit(eta))
    first = "y | trials(n) ~ 1" if family == "binomial" else "y ~ 1"
    return {"family": family, "segments": [first, "~ 0 + x"]}, {"x": x, "n": TRIALS, "y": y}


@case("autoregression")
def autoregression(rng):
    y = np.zeros(90)
    for t in range(2, len(y)):
        y[t] = 1.5 * y[t - 1] - 0.8 * y[t - 2] + rng.standard_normal()
    return {"formula": "y ~ ar(t, p = 2)"}, {"t": np.arange(60), "y": y[30:]}


@case("mixture")
def mixture(rng):
    y = np.concatenate([rng.normal(0, 1, 170), rng.normal(60, 12, 30)])
    return {"formula": "y ~ 1", "mixture": {"low": {}, "high": {}}}, {"y": y}


@case("non-linear")
def non_linear(rng):
    t, x = rng.uniform(0, 5, 100), rng.lognormal(-1, 1.5, 100)
    y = rng.normal(10 * np.exp(-np.exp(-1 + np.minimum(2 * x, 20)) * t), 0.5)
    formula = ["y ~ top * exp(-exp(rate) * t)", "rate ~ x"]
    priors = {"top": "normal(10, 5)", "b_rate_Intercept": "normal(-1, 1)"}
    return {"formula": formula, "nonlinear": True, "priors": priors}, {"t": t, "x": x, "y": y}


@case("unbounded", kind=("separation", "zero-cell", "three-groups", "no-outliers", "no-overdispersion"))
def unbounded(rng, kind):
    x, g = rng.standard_normal(60), np.arange(60) % 3
    family, right, y = {
        "separation": ("bernoulli", "x", (x > 0.3).astype(int)),
        "zero-cell": ("poisson", "factor(g)", rng.poisson(4, 60) * (g < 2)),
        "three-groups": ("gaussian", "(1 | g)", rng.normal(g)),
        "no-outliers": ("student", "x", rng.normal(x)),
        "no-overdispersion": ("negbinomial", "x", rng.poisson(4, 60)),
    }[kind]
    return {"family": family, "formula": f"y ~ {right}"}, {"x": x, "g": g, "y": y}
