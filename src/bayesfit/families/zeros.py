"""Wrappers that give any family extra zeros."""

from __future__ import annotations

from dataclasses import replace

from bayesfit.families import counts, positive
from bayesfit.families.family import NOT_NEGATIVE, Family, Support, probability
from bayesfit.formula.parse import template
from bayesfit.formula.tree import Name, Number, Tree, substitute


def _with_zeros(base: Family, kind: str, chance: str, replaces: bool, support: Support | None) -> Family:
    """With probability `chance` a row is zero. If that `replaces` the base's zeros, the rest are above it."""
    assert base.lcdf and base.lccdf and base.quantile
    p = Name(chance)
    own_zero = substitute(base.density, {"y": Number(0)})
    cut = replaces and base.support.discrete
    # The log of the base's mass that is kept.
    kept = template("log1m_exp(x)", x=own_zero) if cut else Number(0)
    mixed = base.support.discrete and not replaces
    zero = template("log_sum_exp(log(p), log1m(p) + x)" if mixed else "log(p)", p=p, x=own_zero)

    def rest(log_value: Tree) -> Tree:
        return template("log1m(p) + x - kept", p=p, x=log_value, kept=kept)

    def above(u: str) -> Tree:
        assert base.quantile
        moved = template(f"pmin(1 - exp(kept) * (1 - {u}), 1 - 1e-16)", p=p, kept=kept)
        return template("pmax(x, least)", x=substitute(base.quantile, {"u": moved}), least=Number(float(cut)))

    # Drawing again where there is a zero is exact, and leaves few cells to the slow quantile function.
    draw = template("or_else(x, or_else(x, or_else(x, last)))", x=base.draw, last=above("uniform_rng(0, 1)"))
    counted = template("y > 0 | x", x=Number(base.support.discrete))
    lost = template("pick(counted, -1, expm1(x))", counted=counted, x=base.lcdf)
    return replace(
        base,
        name=f"{kind}_{base.name}",
        about=f"{base.about} with extra zeros",
        density=template("pick(y > 0, zero, rest)", zero=zero, rest=rest(base.density)),
        lccdf=rest(template("pick(counted, 0, x)", counted=counted, x=base.lccdf)),
        lcdf=template("log1p(exp(scale) * lost)", scale=rest(Number(0)), lost=lost),
        quantile=template("ifelse(u <= p, 0, x)", p=p, x=above("(u - p) / (1 - p)")),
        draw=template("ifelse(bernoulli_rng(p), 0, x)", p=p, x=draw if cut else base.draw),
        mean=template("(1 - p) * x / exp(kept)" if cut else "(1 - p) * x", p=p, x=base.mean, kept=kept),
        dpars=(*base.dpars, probability(chance)),
        support=support or base.support,
        is_normal=False,
    )


def zero_inflated(base: Family, support: Support | None = None) -> Family:
    return _with_zeros(base, "zero_inflated", "zi", False, support)


def hurdle(base: Family, support: Support | None = None) -> Family:
    return _with_zeros(base, "hurdle", "hu", True, support)


FAMILIES = [
    zero_inflated(counts.POISSON),
    zero_inflated(counts.NEGBINOMIAL),
    zero_inflated(counts.BINOMIAL),
    zero_inflated(
        positive.BETA, Support("y >= 0 & y < 1", "numbers from 0 to just under 1", has_floor=True, ceiling="1")
    ),
    replace(
        positive.BETA,
        name="zero_one_inflated_beta",
        about="shares with zeros and ones",
        density=template(
            "pick((y > 0) + (y == 1), log(zoi) + log1m(coi), log1m(zoi) + x, log(zoi) + log(coi))",
            x=positive.BETA.density,
        ),
        draw=template("ifelse(bernoulli_rng(zoi), bernoulli_rng(coi), x)", x=positive.BETA.draw),
        mean=template("zoi * coi + (1 - zoi) * mu"),
        dpars=(*positive.BETA.dpars, probability("zoi"), probability("coi")),
        support=Support("y >= 0 & y <= 1", "numbers from 0 to 1"),
        lcdf=None,
        lccdf=None,
        quantile=None,
    ),
    hurdle(counts.POISSON),
    hurdle(counts.NEGBINOMIAL),
    hurdle(positive.GAMMA, NOT_NEGATIVE),
    hurdle(positive.LOGNORMAL, NOT_NEGATIVE),
]
