"""Rewrites the parts of the manual that come from the source: python docs/make_pages.py"""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bayesfit
from bayesfit.engines.interface import Reporter
from bayesfit.families.family import DistributionalParameter, Family
from bayesfit.families.registry import FAMILIES
from bayesfit.likelihoods.additions import TAKES, applies

MARK = "<!-- The rest is written by make_pages.py. -->\n"
HEADINGS = ["family", "for", "response", "links", "other parameters (link): default prior", "additions"]
FOR_THE_COMMANDS = {"Checked.settled", "Checked.start"}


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


def families() -> str:
    """The table of families, from their registry."""
    rows = [HEADINGS, ["---"] * len(HEADINGS), *map(cells, FAMILIES.values())]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def public_names() -> Iterator[tuple[str, Any]]:
    """The package's functions, then its classes and those that the functions return, each with its members."""
    offered = {f"bayesfit.{name}": getattr(bayesfit, name) for name in bayesfit.__all__}
    functions = {name: each for name, each in offered.items() if inspect.isfunction(each)}
    yield from functions.items()
    returned = [each.__globals__.get(each.__annotations__["return"]) for each in functions.values()]
    classes = {each for each in (*offered.values(), *returned) if inspect.isclass(each)}
    for owner in sorted(classes, key=lambda each: (issubclass(each, Exception), each.__name__)):
        if owner.__module__.startswith("bayesfit."):
            yield owner.__name__, owner
            for name, member in vars(owner).items():
                is_code = inspect.isroutine(member) or isinstance(member, property)
                if is_code and not name.startswith("_") and f"{owner.__name__}.{name}" not in FOR_THE_COMMANDS:
                    yield f"{owner.__name__}.{name}", member


def signature(function: Any) -> str:
    """The arguments and their defaults. The docstrings say in words what the annotations' aliases stand for."""
    plain = [
        each.replace(annotation=each.empty, default=... if isinstance(each.default, Reporter) else each.default)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(plain)).replace("=Ellipsis", "=...").replace("'", '"')


def python_api() -> str:
    """A section for each public name, from its signature and docstring."""
    paragraphs = ["## Functions"]
    for name, each in public_names():
        paragraphs.append(f"## {name}" if inspect.isclass(each) else f"### {name}")
        if inspect.isfunction(each):
            paragraphs.append(f"`{each.__name__}{signature(each)}`")
        paragraphs.append(inspect.cleandoc(each.__doc__ or ""))
    return "\n\n".join(paragraphs) + "\n"


WRITERS = {"families.md": families, "python-api.md": python_api}


def updated(page: Path) -> str:
    """The page's text, with all that follows the mark written afresh."""
    text = page.read_text(encoding="utf-8")
    return text[: text.index(MARK)] + MARK + "\n" + WRITERS[page.name]()


if __name__ == "__main__":
    for page in map(Path(__file__).with_name, WRITERS):
        page.write_text(updated(page), encoding="utf-8")
