"""Notation from R that bayesfit lacks, each with the nearest way to say it."""

from __future__ import annotations

from bayesfit.errors import InputError, Location
from bayesfit.formula.tree import Call, Name

EXPORT = "bayesfit stan --export writes the nearest model's program, to extend by hand."
IMPUTE = "Set data.missing: drop to fit the complete rows. For a predictor with a known error, write me(x, se)."
SURFACE = "Add a smooth for each predictor, as in s(x) + s(z), or let one vary by a factor: s(x, by = f)."
SPATIAL = "The nearest is independent effects of the areas, (1 | area), with s(east) + s(north) for a trend."
SERIAL = "Write ar(time, gr) for serial correlation, or (1 | gr) for equal correlation within a group."
SPLINE = "Write s(x) for a curve that learns its smoothness, or ns(x, df = 4)."

FUNCTIONS = {
    **dict.fromkeys(("mi", "resp_mi"), IMPUTE),
    **dict.fromkeys(("mm", "mmc"), "Give each membership a term of its own, as in (1 | first) + (1 | second)."),
    "gr": "Write (1 | g), for independent normal effects with one spread.",
    **dict.fromkeys(("car", "sar", "cor_car", "cor_sar", "fcor"), SPATIAL),
    **dict.fromkeys(("t2", "te", "ti"), SURFACE),
    **dict.fromkeys(("cs", "cse"), "Write x for one effect on all thresholds, or use family: categorical."),
    **dict.fromkeys(("cosy", "unstr", "cor_ar", "cor_arma", "corAR1", "ar1", "us"), SERIAL),
    "rw": "Write s(t) or gp(t) for a smooth trend, or ar(t) for serial correlation.",
    "Surv": "Write time | cens(1 - status) ~ x, where status is 1 for an event, with a family such as weibull.",
    "strata": "Let the family's parameters differ: add the factor to the formula, and a line such as shape ~ f.",
    **dict.fromkeys(("frailty", "cluster", "Error"), "Write (1 | g) for effects that vary by group."),
    "thres": "List every category, chosen or not, under data.factors. All rows share one set of thresholds.",
    "rate": "Write y ~ x + offset(log(exposure)).",
    "subset": "Choose the rows with data.filter. All responses use the same rows.",
    **dict.fromkeys(("dec", "vint", "vreal", "index"), f"It belongs to families that bayesfit lacks. {EXPORT}"),
    "mvbind": "List a formula for each response, and add rescor: true to correlate their residuals.",
    **dict.fromkeys(("bf", "brmsformula", "mvbf", "lf", "nlf"), "List each formula as a line under formula."),
    **dict.fromkeys(("rcs", "pspline", "lo", "cr"), SPLINE),
    "relevel": "List the levels under data.factors, with the reference first.",
    **dict.fromkeys(("ordered", "as.ordered"), "List the levels in order under data.factors. mo(x) is monotonic."),
    "interaction": "Write a:b.",
    **dict.fromkeys(("as.numeric", "as.integer"), 'Name the column alone, or compare it, as in I(sex == "male").'),
    **dict.fromkeys(
        ("starts_with", "ends_with", "contains", "matches", "num_range", "everything"),
        'Write a pattern such as columns("gene*"), a range such as columns(q1:q20), or . for all other columns.',
    ),
    "as.character": "Write factor(x).",
}
# Smooth terms that exist for one predictor and one kind of basis.
SMOOTHS = {
    "s": dict.fromkeys(("m", "fx", "sp"), "Leave it out, or write ns(x, df = 4) for a curve with no penalty."),
    "gp": dict.fromkeys(("iso", "dist", "gr"), "Leave it out: gp() takes one numeric predictor."),
}
FAMILIES = {
    "cox": "Write time | cens(1 - status) ~ x with family: weibull, whose hazards are proportional too.",
    "wiener": "Model the times with shifted_lognormal and the choices with bernoulli, as two responses.",
    **dict.fromkeys(
        ("dirichlet", "logistic_normal"), "Use beta for one share, or multinomial if the counts are known."
    ),
    "dirichlet_multinomial": "Use multinomial, with a group term for each row.",
    **dict.fromkeys(("frechet", "loglogistic"), "The nearest are weibull and lognormal."),
    **dict.fromkeys(("gen_extreme_value", "gumbel"), "The nearest are skew_normal and exgaussian."),
    "hurdle_cumulative": "Use cumulative for the ratings, and bernoulli for whether there is one, in two fits.",
    "zero_inflated_beta_binomial": "The nearest are zero_inflated_binomial and beta_binomial.",
    **dict.fromkeys(
        ("quasipoisson", "com_poisson", "discrete_weibull", "nbinom1"), "Use negbinomial for overdispersed counts."
    ),
    "quasibinomial": "Use beta_binomial for overdispersed successes, or beta for shares.",
    "tweedie": "Use hurdle_gamma for positive amounts with zeros.",
    **dict.fromkeys(("ordbeta", "xbeta"), "Use zero_one_inflated_beta for shares with zeros and ones."),
    "cauchy": "Use student, with the prior nu: constant(1).",
    "mixture": "Name the classes under the key mixture, as in mixture: {low: {}, high: {}}.",
    "custom_family": EXPORT,
}
LINKS = {"squareplus": "Use softplus.", "softit": "Use logit.", "probit_approx": "Use probit."}


def not_supported(what: str, where: Location | None, nearest: str) -> InputError:
    return InputError(f"{what} is not supported", where, nearest)


def refuse_call(call: Call) -> None:
    if call.function in FUNCTIONS:
        raise not_supported(f"{call.function}()", call.where, FUNCTIONS[call.function])
    if call.function in SMOOTHS:
        if len(call.arguments) > 1 and all(isinstance(argument, Name) for argument in call.arguments):
            raise not_supported(f"{call.function}() of several predictors", call.where, SURFACE)
        for option, value in call.options:
            if nearest := SMOOTHS[call.function].get(option):
                raise not_supported(f"{option} in {call.function}()", value.where, nearest)
