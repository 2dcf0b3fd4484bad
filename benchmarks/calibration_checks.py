"""The models that calibrate_all.py calibrates: small data, and priors that keep the simulations in range."""

from dataclasses import dataclass, field, replace

import numpy as np

from bayesfit.compiler.threads import LEAST_ROWS
from bayesfit.families.registry import FAMILIES

ROWS = 36
# Fewer than the default, since a rank needs no more. The warm-up and the retries are the default ones.
DRAWS = 300
LINE = {"Intercept": "normal(0.5, 0.7)", "b": "normal(0, 0.5)"}
NOISE = {"sigma": "lognormal(-0.3, 0.3)"}
NORMAL = LINE | NOISE
SPREAD = {"sd": "normal(0, 0.8)"}
AUXILIARIES = NOISE | {
    **dict.fromkeys(("shape", "kappa"), "gamma(8, 2)"),
    **dict.fromkeys(("zi", "hu", "zoi", "coi"), "beta(3, 7)"),
    "nu": "gamma(6, 1) T[2, ]",
    "alpha": "normal(0, 2)",
    "beta": "lognormal(-0.3, 0.3)",
    "quantile": "beta(6, 6)",
    "ndt": "uniform(0, 1)",
    "phi": "gamma(20, 1.5)",
}


def data(rows=ROWS):
    """Predictors alone. A check that needs a measured response derives one."""
    rng, row = np.random.default_rng(1), np.arange(ROWS)
    x = rng.standard_normal(ROWS)
    columns = {
        "x": x,
        "u": 0.6 * x + rng.standard_normal(ROWS),
        "t": (row + rng.random(ROWS)) * 10 / ROWS,
        "step": row // 6 + 1,
        "g": [f"g{i}" for i in row % 6],
        "uneven": [f"g{i}" for i in np.repeat(range(7), [1, 1, 2, 3, 5, 8, 16])],
        "h": [f"h{i}" for i in row // 9],
        "f": rng.permutation(np.repeat(["a", "b", "c"], ROWS // 3)),
        "pair": [f"p{i}" for i in row // 2],
        "on": row % 2,
        "level": row % 4 + 1,
        "n": rng.integers(3, 15, ROWS),
        "se": rng.uniform(0.3, 0.9, ROWS),
        "limit": np.round(rng.uniform(0.5, 3, ROWS), 1),
        "kind": np.tile(["none", "right", "left", "interval"], ROWS // 4),
        "visit": np.cumsum(np.resize([1, 1, 1, 2, 1, 1, 4], ROWS)),
    }
    if rows == ROWS:
        return columns
    return {"x": rng.standard_normal(rows), "g": rng.integers(120, size=rows), "h": rng.integers(110, size=rows)}


@dataclass(frozen=True)
class Check:
    name: str
    spec: dict
    optimisation: str = ""  # one that the fits must report
    fit: dict = field(default_factory=dict)
    rows: int = ROWS


def check(name, formula, priors, family="gaussian", *, optimisation="", fit=None, steps=None, sampler=None, **keys):
    spec = {"data": {"path": "given", **(steps or {})}, "family": family, "priors": priors, **keys}
    spec |= {"formula": formula} if formula else {}
    return Check(
        name, spec | {"sampler": {"engine": "embedded", "draws": DRAWS, **(sampler or {})}}, optimisation, fit or {}
    )


def of_family(name, link=None, priors=None):
    family = FAMILIES[name]
    left = "cbind(y, z, v)" if family.response == "counts" else "y"
    asked = {each.name: AUXILIARIES[each.name] for each in family.dpars if each.unless_asked is None}
    spread = {"Intercept": "normal(0, 1.2)"} if family.response in ("ordered", "unordered") else {}
    return check(
        f"{name}-{link}" if link else name,
        f"{left} | trials(n) ~ x" if family.has_trials else f"{left} ~ x",
        LINE | spread | asked | (priors or {}),
        {"name": name, "link": link} if link else name,
        steps={"factors": {"y": ["low", "middle", "high"]}} if spread else None,
    )


def segments(name, lines, priors, family="gaussian", **keys):
    return check(name, None, priors, family, segments=lines, along="t", **keys)


POSITIVE = {"Intercept": "normal(3, 0.3)", "b": "normal(0, 0.2)"}
FAMILY_CHECKS = [
    *(of_family(name, priors=POSITIVE if name == "inverse_gaussian" else None) for name in FAMILIES),
    of_family("bernoulli", "probit"),
    of_family("binomial", "cloglog"),
    of_family("bernoulli", "cauchit"),
    of_family("cumulative", "probit"),
    of_family("gaussian", "log"),
    of_family("gamma", "inverse", POSITIVE),
    of_family("poisson", "identity", POSITIVE),
    of_family("poisson", "sqrt", POSITIVE),
    of_family("negbinomial", "softplus"),
]

LIMITS = {"derive": {"y": "limit", "end": "limit + 1.5"}}
COUNTS = {"derive": {"y": "floor(limit)", "end": "floor(limit) + 2"}}
RESPONSE_CHECKS = [
    check("censored", "y | cens(kind, end) ~ x", NORMAL, steps=LIMITS),
    check("censored-weibull", "y | cens(kind, end) ~ x", LINE | {"shape": "gamma(8, 4)"}, "weibull", steps=LIMITS),
    check("censored-counts", "y | cens(kind, end) ~ x", LINE, "poisson", steps=COUNTS),
    check("truncated", "y | trunc(lb = 0, ub = 3) ~ x", NORMAL),
    check("truncated-counts", "y | trunc(lb = 1) ~ x", LINE, "poisson"),
    check("censored-truncated", "y | cens(kind, end) + trunc(lb = 0.2) ~ x", NORMAL, "lognormal", steps=LIMITS),
    check("standard-errors", "y | se(se, sigma = TRUE) ~ x", NORMAL),
    # With a known sigma, a weight of 1 / se^2 gives the posterior that se() gives.
    check(
        "weights",
        "y | se(se) ~ x",
        LINE,
        fit={"formula": "y | weights(1 / se^2) ~ x", "priors.sigma": "constant(1)"},
    ),
    check("transformed-response", "log(y) ~ x", NORMAL),
    check("two-families", ["y ~ x + (1 | p | g)", "z ~ 1 + (1 | p | g)"], NORMAL | SPREAD, ["gaussian", "poisson"]),
    check(
        "rescor", ["y ~ x", "z ~ u"], NORMAL | {"rescor": "lkj(2)"}, rescor=True, optimisation="sufficient statistics"
    ),
    check(
        "response-as-predictor",
        ["y ~ x", "z ~ x + y"],
        NORMAL,
        steps={"derive": {"y": "u"}},
    ),
]

SERIES = {"ar": "normal(0.3, 0.4)"}
TERM_CHECKS = [
    check("factors", "y ~ x * f", NORMAL, optimisation="sufficient statistics"),
    check("bases", "y ~ poly(x, 2) + bs(t, df = 4) + scale(u)", NORMAL, optimisation="whitened coefficients"),
    check("default-priors", "y ~ x + f", {}, steps={"derive": {"y": "170 + 8 * u"}}),
    check("offset", "y ~ x + offset(log(n))", LINE, "poisson"),
    check(
        "sigma-formula",
        ["y ~ x", "sigma ~ u"],
        LINE | {"Intercept_sigma": "normal(0, 0.3)", "b_sigma": "normal(0, 0.3)"},
    ),
    check(
        "zi-formula",
        ["y ~ x", "zi ~ u"],
        LINE | {"Intercept_zi": "normal(-1, 0.5)", "b_zi": "normal(0, 0.5)"},
        "zero_inflated_poisson",
    ),
    check("intercepts", "y ~ x + (1 | uneven)", NORMAL | SPREAD, optimisation="group deviations integrated out"),
    check("slopes", "y ~ x + (1 + x | g)", NORMAL | SPREAD, optimisation="group deviations integrated out"),
    check("uncorrelated", "y ~ x + (1 + x || g)", NORMAL | SPREAD),
    check("crossed", "y ~ x + (1 | g) + (1 | h)", NORMAL | SPREAD, optimisation="group deviations integrated out"),
    check("nested", "y ~ x + (1 | h / on)", NORMAL | SPREAD),
    check(
        "groups-poisson",
        "y ~ x + (1 | uneven)",
        LINE | SPREAD,
        "poisson",
        optimisation="small groupings centred together",
    ),
    check("many-groups", "y ~ x + (1 | pair)", LINE | SPREAD, "poisson", optimisation="groups centred by their"),
    check(
        "groups-ordinal",
        "y ~ x + (1 | g)",
        LINE | SPREAD | {"Intercept": "normal(0, 1.2)"},
        "cumulative",
        steps={"factors": {"y": ["low", "middle", "high"]}},
    ),
    check("slopes-binomial", "y | trials(n) ~ x + (1 + x | g)", LINE | SPREAD, "binomial"),
    check("crossed-bernoulli", "y ~ x + (1 | g) + (1 | h)", LINE | SPREAD, "bernoulli"),
    check(
        "smooth",
        "y ~ s(t, k = 6)",
        NORMAL | {"sds": "normal(0, 1)"},
        optimisation="basis weights centred by their information",
    ),
    check("smooth-by", "y ~ f + s(t, by = f, k = 4)", NORMAL | {"sds": "normal(0, 1)"}),
    check(
        "gaussian-process",
        "y ~ gp(t, k = 8)",
        NOISE | {"Intercept": LINE["Intercept"], "sdgp": "normal(0, 1)", "lscale": "lognormal(-1.2, 0.3)"},
    ),
    check("monotonic", "y ~ mo(level)", NORMAL),
    check(
        "noisy",
        "y ~ me(x, se)",
        NORMAL | {"meanme": "normal(0, 1)", "sdme": "lognormal(0, 0.3)"},
        optimisation="true values integrated out",
    ),
    check(
        "noisy-poisson",
        "y ~ me(x, se)",
        LINE | {"meanme": "normal(0, 0.5)", "sdme": "lognormal(0, 0.2)"},
        "poisson",
        steps={"head": 16},
    ),
    check("ar", "y ~ x + ar(step, g)", NORMAL | SERIES),
    check("ar-two-lags", "y ~ x + ar(step, g, p = 2)", NORMAL | SERIES, optimisation="sufficient statistics"),
    check("ar-with-gaps", "y ~ x + ar(visit, p = 3)", NORMAL),
    check("ar-uneven-times", "y ~ x + ar(t)", NORMAL),
    check("arma", "y ~ x + arma(step, g)", NORMAL | SERIES | {"ma": SERIES["ar"]}),
    check("arma-student-with-gaps", "y ~ x + arma(visit, q = 2)", NORMAL | {"nu": AUXILIARIES["nu"]}, "student"),
]

PRIOR_CHECKS = [
    check("horseshoe", "y ~ x + u + on", NORMAL | {"b": "horseshoe(3, scale_global = 0.5, df_global = 3)"}),
    check("r2d2", "y ~ x + u + on", NORMAL | {"b": "R2D2(0.4, 5, 1)"}),
    check(
        "bounded-priors",
        "y ~ x + u",
        {
            "b_Intercept": "uniform(-1, 1)",
            "b_x": "lognormal(-1, 0.5)",
            "b_u": "cauchy(0, 1) T[-1, 0.5]",
            "sigma": "exponential(1) T[0.2, ]",
        },
    ),
    check("hyperprior", "y ~ 0 + g", NOISE | {"b": "normal(m, tau)", "m": "normal(0, 1)", "tau": "lognormal(0, 0.3)"}),
]

CURVE = {"k": "lognormal(-1, 0.3)", "sigma": "lognormal(-1.2, 0.3)"}
DECAY = {"time": "t", "start": 0, "states": {"A": {"rate": "-k * A / (1 + A)", "initial": "a"}}}
CHAIN = {
    "time": "t",
    "start": 0,
    "by": "g",
    "states": {"A": {"rate": "-k * A", "initial": "2 + on"}, "B": {"rate": "k * A - B", "initial": 0}},
}
CLASSES = {"Intercept_low": "normal(-1.5, 0.5)", "Intercept_high": "normal(1.5, 0.5)", "theta": "dirichlet(5, 5)"}
LEVELS = {"Intercept_1": "normal(0, 1)", "Intercept_2": "normal(2, 1)", "sigma_1": "lognormal(-0.7, 0.3)"}
BEND = {"cp_1": "uniform(2, 8)", "Intercept_1": "normal(0, 1)", "t_2": "normal(1, 0.3)", "sigma_1": LEVELS["sigma_1"]}
JUMP = LEVELS | {"cp_1": "uniform(1, 9)"}
WANDERING = {"cp_1": "normal(5, 0.7) T[3, 7]", "cp_1_sd": "normal(0, 0.7)"}
CLEAR_JUMP = {"cp_1": "normal(5, 0.7)", "cp_1_sd": "lognormal(0, 0.2)", "Intercept_2": "normal(4, 0.5)"}
KIND_CHECKS = [
    check("nonlinear", "y ~ a * exp(-k * t)", CURVE | {"a": "normal(3, 0.5)"}, nonlinear=True),
    check(
        "nonlinear-groups",
        ["y ~ a * exp(-k * t)", "a ~ 1 + (1 | g)"],
        CURVE | SPREAD | {"Intercept_a": "normal(3, 0.5)"},
        nonlinear=True,
    ),
    check("ode", "y ~ A", CURVE | {"a": "lognormal(1, 0.2)"}, ode=DECAY, steps={"filter": "g == 'g0'"}),
    check(
        "ode-stiff",
        "y ~ A",
        CURVE | {"a": "constant(3)"},
        ode=DECAY | {"solver": "stiff"},
        steps={"filter": "t < 2 & on == 0"},
        optimisation="the stiff solver",
    ),
    check("ode-series", ["y ~ A", "z ~ B"], CURVE, ode=CHAIN, steps={"filter": "g %in% ['g0', 'g1'] & step <= 3"}),
    check("mixture", "y ~ 1", CLASSES | NOISE, mixture={"low": {}, "high": {}}),
    check(
        "mixture-of-choices",
        "y ~ 1",
        {"theta": "dirichlet(2, 2, 2)"},
        "categorical",
        steps={"factors": {"y": ["a", "b", "c"]}},
        mixture={
            "first": {"probs": [1, 0, 0]},
            "either": {"probs": [0, "on", "1 - on"]},
            "any": {"probs": ["1/3"] * 3},
        },
    ),
    check(
        "indexed",
        "y ~ a[g] + b[f] * x",
        NOISE | {"a[g]": "normal(m, s)", "m": "normal(0, 1)", "s": "normal(0, 0.8)", "b[f]": "normal(0, 0.5)"},
        nonlinear=True,
    ),
    check(
        "indexed-lognormal",
        "y ~ 3 * exp(-k[h] * t / 5)",
        NOISE | {"k[h]": "lognormal(m, s)", "m": "normal(0, 0.3)", "s": "normal(0, 0.4)"},
        nonlinear=True,
    ),
    check(
        "zero-dose",
        "y ~ top / (1 + (half / (step - 1))^hill)",
        NOISE | {"top": "normal(5, 1)", "half": "lognormal(0.7, 0.3)", "hill": "lognormal(0.3, 0.3)"},
        nonlinear=True,
    ),
    check(
        "shared-classes",
        ["y ~ 1", "z ~ 1"],
        NOISE
        | {
            "Intercept_y_a": "normal(-1.5, 0.5)",
            "Intercept_y_b": "normal(1.5, 0.5)",
            "Intercept_z": "normal(1, 0.5)",
            "theta": "dirichlet(4)",
        },
        ["gaussian", "poisson"],
        mixture={"a": {}, "b": {}},
    ),
    check(
        "prior-on-an-ordered-class",
        "y ~ 1",
        {
            "Intercept": "normal(0, 2)",
            "sigma": "lognormal(-0.3, 0.3)",
            "sigma_a": "lognormal(0.2 * b_a_Intercept, 0.2)",
            "theta": "dirichlet(4)",
        },
        mixture={"a": {}, "b": {}},
    ),
    check(
        "disc",
        ["y ~ x", "disc ~ on"],
        LINE | {"Intercept": "normal(0, 1.2)", "b_disc": "normal(0, 0.4)"},
        "cumulative",
        steps={"factors": {"y": ["low", "middle", "high"]}},
    ),
    check(
        "angles-round-the-circle",
        "y ~ x",
        {"Intercept": "uniform(-pi, pi)", "b": "normal(0, 0.3)", "kappa": "gamma(8, 2)"},
        "von_mises",
    ),
    check("huge-counts", "y ~ x", LINE | {"Intercept": "normal(23, 0.5)", "shape": "gamma(8, 2)"}, "negbinomial"),
    segments("bend", ["y ~ 1", "~ 0 + t"], BEND),
    segments(
        "bend-by-group",
        ["y ~ 1", "1 + (1 | g) ~ 0 + t"],
        BEND | WANDERING,
    ),
    segments("jump", ["y ~ 1", "~ 1"], JUMP, optimisation="jumps summed out"),
    segments("jump-and-slope", ["y ~ 1", "~ 1 + t"], JUMP | {"t_2": "normal(0, 0.3)"}, optimisation="jumps summed out"),
    segments(
        "jump-poisson",
        ["y ~ 1", "~ 1"],
        {"cp_1": "uniform(1, 9)", "Intercept_1": "normal(0.5, 0.5)", "Intercept_2": "normal(2, 0.5)"},
        "poisson",
        optimisation="jumps summed out",
    ),
    segments(
        "jump-and-bounded-slope",
        ["y ~ 1", "~ 1 + t"],
        JUMP | {"t_2": "lognormal(-1.5, 0.4)"},
        optimisation="jumps summed out",
    ),
    segments(
        "jump-by-group",
        ["y ~ 1", "1 + (1 | g) ~ 1"],
        LEVELS | CLEAR_JUMP,
        optimisation="jumps summed out",
    ),
    segments("jump-and-ar", ["y ~ 1 + ar(1)", "~ 1"], JUMP | SERIES, optimisation="jumps summed out"),
    segments(
        "jump-proposed",
        ["y ~ 1 + ar(1)", "~ 1", "~ 1"],
        LEVELS | SERIES | {"cp_1": "uniform(2, 4)", "cp_2": "uniform(6, 8)", "Intercept_3": "normal(-1, 1)"},
        optimisation="jumps proposed from a sum",
    ),
    segments(
        "jump-and-two-lags",
        ["y ~ 1 + ar(2, time = visit)", "~ 1"],
        JUMP | SERIES,
        optimisation="jumps proposed from a sum",
    ),
    segments(
        "jumps-a-gap-apart",
        ["y ~ 1", "~ 1", "~ 1"],
        LEVELS | {"cp_1": "uniform(1, 6)", "cp_2": "uniform(cp_1 + 3, 9.5)", "Intercept_3": "normal(-1, 1)"},
        optimisation="jumps summed out",
    ),
    segments(
        "jump-beyond-the-rows", ["y ~ 1", "~ 1"], LEVELS | {"cp_1": "normal(11, 3)"}, optimisation="jumps summed out"
    ),
    segments(
        "future-jump",
        ["y ~ 1", "~ 1", "~ 1"],
        JUMP | {"cp_2": "normal(2 * cp_1, 3) T[10, ]", "Intercept_3": "normal(-1, 1)"},
        optimisation="jumps summed out",
    ),
    segments("ramp", ["y ~ 1", "~ 0 + t", "~ 0"], BEND | {"cp_1": "uniform(1, 4)", "cp_2": "uniform(cp_1 + 1, 8)"}),
    segments(
        "two-jumps", ["y ~ 1", "~ 1", "~ 1"], LEVELS | {"Intercept_3": "normal(-1, 1)"}, optimisation="jumps summed out"
    ),
    segments(
        "jump-in-sigma",
        ["y ~ 1", "~ 0 + sigma(1)"],
        {
            "cp_1": "uniform(1, 9)",
            "Intercept_1": "normal(0, 1)",
            "sigma_1": "lognormal(-1, 0.3)",
            "sigma_2": "lognormal(0.5, 0.3)",
        },
    ),
]

KNOWN_NOISE = LINE | {"sigma": "constant(0.7)"}
TWO_THREADS = {"chains": 1, "cores": 2, "draws": 2 * DRAWS}


def gibbs(name, formula, priors, family="gaussian"):
    """With enough levels that each grouping is a block of its own."""
    return replace(check(name, formula, priors, family, sampler={"method": "gibbs"}), rows=600)


METHOD_CHECKS = [
    check("merged-rows", "y ~ f", LINE, "bernoulli", optimisation="identical rows merged"),
    check("fused-density", "y ~ x + u", LINE, "poisson", optimisation="a fused GLM density"),
    replace(
        check("threads", "y ~ x", LINE, "poisson", optimisation="rows shared among threads", sampler=TWO_THREADS),
        rows=LEAST_ROWS,
    ),
    gibbs("gibbs-dense", "y ~ x", LINE, "bernoulli"),
    gibbs("gibbs-slopes", "y ~ x + (x | g)", NORMAL | SPREAD),
    gibbs("gibbs-crossed", "y ~ x + (1 | g) + (1 | h)", NORMAL | SPREAD),
    gibbs("gibbs-crossed-binary", "y ~ x + (1 | g) + (1 | h)", LINE | SPREAD, "bernoulli"),
    gibbs("gibbs-counts", "y ~ x + (1 | g)", LINE | SPREAD | {"shape": AUXILIARIES["shape"]}, "negbinomial"),
    check("untuned", "y ~ x + (1 | g)", NORMAL | SPREAD, sampler={"tuning": "off", "warmup": 300}),
    check("cmdstan", "y ~ x + (1 | g)", NORMAL | SPREAD, sampler={"engine": "cmdstan"}),
    check("grid", "y ~ 1", {"Intercept": LINE["Intercept"]} | NOISE, sampler={"method": "grid"}),
    # Laplace's approximation is exact, and so can be calibrated, only where the posterior is normal.
    check("laplace", "y ~ x + u", KNOWN_NOISE, sampler={"method": "laplace"}),
    check("importance", "y ~ x", NORMAL, sampler={"method": "importance"}),
    check("pathfinder", "y ~ x", LINE, "poisson", sampler={"method": "pathfinder", "engine": "cmdstan"}),
]

SECTIONS = {
    "Families and links": FAMILY_CHECKS,
    "Responses": RESPONSE_CHECKS,
    "Terms": TERM_CHECKS,
    "Priors": PRIOR_CHECKS,
    "Kinds of model": KIND_CHECKS,
    "Optimisations, engines and methods": METHOD_CHECKS,
}
CHECKS = {each.name: each for section in SECTIONS.values() for each in section}
