"""A spec's formulas with some terms written another way, as a stored run must have them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bayesfit.formula.parse import parse
from bayesfit.formula.tree import Tree, show
from bayesfit.spec.schema import Spec


def restated_formulas(spec: Spec, terms: Mapping[Tree, Tree]) -> dict[str, Any]:
    """The keys that hold formulas. A line without any of the terms stays as it was written."""

    def replaced(tree: Tree) -> Tree:
        return terms.get(tree) or tree.map(replaced)

    def line(text: str) -> str:
        tree = parse(text)
        return text if replaced(tree) == tree else show(replaced(tree))

    if not terms:
        return {}
    keys = spec.model_dump(mode="json", include={"formula", "segments", "mixture"}, exclude_defaults=True)
    for section in (keys, *filter(None, keys.get("mixture", {}).values())):
        for key in section.keys() & {"formula", "segments"}:
            section[key] = [line(text) for text in section[key]]
    return keys
