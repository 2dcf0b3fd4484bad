"""The `mixture` key, as written."""

from __future__ import annotations

from dataclasses import dataclass, replace

from bayesfit.errors import InputError
from bayesfit.families.family import Family
from bayesfit.families.links import LINKS, Link
from bayesfit.families.registry import find_family, find_link
from bayesfit.formula.expand import Formula, split_formula
from bayesfit.formula.indexed import indexed
from bayesfit.formula.tree import Name, Tree, Unary, label
from bayesfit.spec.document import Document
from bayesfit.spec.schema import ClassSpec

MAX_CLASSES = 50


@dataclass(frozen=True)
class LatentClass:
    """A class as written. What it leaves out comes from the top of the spec."""

    name: str
    family: Family | None
    link: Link | None
    lines: dict[str, Formula]  # by their left sides; "" is for any response
    probs: list[Tree] | None

    @property
    def trees(self) -> list[Tree]:
        """All its expressions, which may name columns."""
        return [*(line.right for line in self.lines.values()), *(self.probs or [])]

    def formula_for(self, main: Formula) -> Formula | None:
        return self.lines.get(label(main.response)) or self.lines.get("")


def read_classes(document: Document) -> list[LatentClass]:
    written = document.spec.mixture
    if written and not 2 <= len(written) <= MAX_CLASSES:
        remedy = "Name them, as in mixture: {short: {}, long: {}}."
        raise InputError(f"a mixture needs 2 to {MAX_CLASSES} classes", document.key_at("mixture"), remedy)
    return [_read_class(name, spec or ClassSpec(), document) for name, spec in written.items()]


def _read_class(name: str, spec: ClassSpec, document: Document) -> LatentClass:
    path = "mixture", name
    family = link = None
    if spec.family:
        family = find_family(spec.family.name, document.at(*path, "family", "name"))
        link = LINKS[find_link(family, spec.family.link, document.at(*path, "family", "link"))]
    lines: dict[str, Formula] = {}
    for index, text in enumerate(spec.formula or []):
        tree = document.tree(text, *path, "formula", index)
        is_bare = isinstance(tree, Unary) and tree.op == "~"
        line = Formula(Name("", where=tree.where), (), tree.children()[0]) if is_bare else split_formula(tree)
        if (left := label(line.response)) in lines:
            raise InputError(f"{left or 'the response'} has two formulas", line.response.where, "Join them into one.")
        lines[left] = replace(line, right=indexed(line.right)) if document.spec.nonlinear or document.spec.ode else line
    if spec.probs is not None and (spec.formula or spec.family):
        remedy = "Fixed probabilities leave nothing to estimate: remove one or the other."
        raise InputError("probs cannot be combined with a formula or a family", document.key_at(*path, "probs"), remedy)
    probs = (
        None if spec.probs is None else [document.tree(text, *path, "probs", k) for k, text in enumerate(spec.probs)]
    )
    return LatentClass(name, family, link, lines, probs)
