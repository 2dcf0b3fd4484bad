"""Link functions, under brms's names."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from bayesfit.formula.parse import template
from bayesfit.formula.tree import Tree


@dataclass(frozen=True)
class Link:
    name: str
    forward: str
    inverse: str
    # Where default priors take their centre and scale from: both from the data, the centre alone, or neither.
    units: Literal["data", "log", "none"]

    def of(self, mean: Tree) -> Tree:
        return template(self.forward, x=mean)

    def back(self, predictor: Tree) -> Tree:
        return template(self.inverse, x=predictor)


LINKS = {
    link.name: link
    for link in [
        Link("identity", "x", "x", "data"),
        Link("log", "log(x)", "exp(x)", "log"),
        Link("logm1", "log(x - 1)", "1 + exp(x)", "log"),
        Link("sqrt", "sqrt(x)", "x^2", "data"),
        Link("inverse", "1 / x", "1 / x", "data"),
        Link("1/mu^2", "1 / x^2", "1 / sqrt(x)", "data"),
        Link("softplus", "x + log1m_exp(-x)", "log1p_exp(x)", "data"),
        Link("logit", "logit(x)", "inv_logit(x)", "none"),
        Link("probit", "inv_Phi(x)", "Phi(x)", "none"),
        Link("cloglog", "log(-log1m(x))", "inv_cloglog(x)", "none"),
        Link("cauchit", "tan(pi * (x - 0.5))", "0.5 + atan(x) / pi", "none"),
        Link("tan_half", "tan(x / 2)", "2 * atan(x)", "none"),
    ]
}
REAL = ("identity", "log", "inverse", "softplus")
POSITIVE = ("log", "identity", "inverse", "softplus")
COUNT = ("log", "identity", "sqrt", "softplus")
CUMULATIVE = ("logit", "probit", "cloglog", "cauchit")
PROBABILITY = (*CUMULATIVE, "identity", "log")
