"""Rewrites the table at the end of families.md from the registry: python docs/make_families.py"""

from pathlib import Path

from bayesfit.families.family import DistributionalParameter, Family
from bayesfit.families.registry import FAMILIES
from bayesfit.likelihoods.additions import TAKES, applies

PAGE = Path(__file__).with_name("families.md")
MARK = "<!-- The rest is written by make_families.py. -->\n"
HEADINGS = ["family", "for", "response", "links", "other parameters (link): default prior", "additions"]


def parameter(dpar: DistributionalParameter) -> str:
    fixed = "" if dpar.unless_asked is None else f"{dpar.unless_asked:g}, unless given a prior or formula"
    return f"`{dpar.name}` ({dpar.link}): {fixed or f'`{dpar.default}`'}"


def cells(family: Family) -> list[str]:
    return [
        f"`{family.name}`",
        family.about,
        family.support.words,
        ", ".join(family.links),
        "<br>".join(map(parameter, family.dpars)),
        ", ".join(addition for addition in TAKES if applies(addition, family)),
    ]


def updated(page: str) -> str:
    rows = [HEADINGS, ["---"] * len(HEADINGS), *map(cells, FAMILIES.values())]
    return page[: page.index(MARK)] + MARK + "\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
