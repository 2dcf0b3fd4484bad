"""Every family by name."""

from __future__ import annotations

import re

from bayesfit.errors import InputError, Location, suggest
from bayesfit.families import categories, counts, positive, real, zeros
from bayesfit.families.family import Family
from bayesfit.formula import unsupported

FAMILIES = {family.name: family for module in (real, positive, counts, zeros, categories) for family in module.FAMILIES}
OTHER_NAMES = {
    "normal": "gaussian",
    "negative_binomial": "negbinomial",
    "neg_binomial_2": "negbinomial",
    "nbinom2": "negbinomial",
    "student_t": "student",
    "logistic": "bernoulli",
    "binary": "bernoulli",
    "ordinal": "cumulative",
    "inverse.gaussian": "inverse_gaussian",
}


def find_family(name: str, where: Location | None = None) -> Family:
    if name.lower() in FAMILIES:
        return FAMILIES[name.lower()]
    word = name.lower().partition("(")[0].strip()
    if word in unsupported.FAMILIES:
        raise unsupported.not_supported(f"the family {word}", where, unsupported.FAMILIES[word])
    if call := re.fullmatch(r"\s*([\w.]+)\s*\(\s*(?:link\s*=\s*)?['\"]?(\w*).*", name):
        written = f"{{name: {call[1].lower()}, link: {call[2]}}}" if call[2] else call[1].lower()
        raise InputError("a family is a name, without brackets", where, f"Write family: {written}")
    remedy = suggest(OTHER_NAMES.get(name.lower(), name), list(FAMILIES), "The families are")
    raise InputError(f'no family named "{name}"', where, remedy)


def find_link(family: Family, name: str | None, where: Location | None = None) -> str:
    if name in unsupported.LINKS:
        raise unsupported.not_supported(f"the link {name}", where, unsupported.LINKS[name])
    if name is not None and name not in family.links:
        remedy = suggest(name, family.links, "Its links are")
        raise InputError(f'{family.name} has no link "{name}"', where, remedy)
    return name or family.links[0]
