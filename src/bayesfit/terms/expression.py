"""A non-linear expression in columns and other nodes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from bayesfit.arrays import Bools, Ints, Numeric
from bayesfit.data.evaluate import Columns
from bayesfit.data.table import Table
from bayesfit.errors import InputError
from bayesfit.formula.evaluate import COMPARISONS, Evaluator
from bayesfit.formula.expand import is_group
from bayesfit.formula.functions import CONSTANTS, SHORTHANDS, SUMMARIES
from bayesfit.formula.singular import Limit, delicate_names
from bayesfit.formula.tree import Binary, Call, Indexed, ListOf, Name, Number, Tree, names_in, show, walk
from bayesfit.notation.symbols import Notation
from bayesfit.priors.calls import distribution_of
from bayesfit.stancode.code import Code
from bayesfit.stancode.expressions import to_stan, vectorises
from bayesfit.stancode.program import role_of
from bayesfit.stancode.writer import Writer
from bayesfit.terms.node import Data, Node, Scope

# The node that a name stands for, or None for a column or a constant.
Lookup = Callable[[Name], Node | None]


def separate(
    tree: Tree, lookup: Lookup, columns: Columns, allows_infinite: bool = False
) -> tuple[Tree, dict[str, Node]]:
    """A tree whose names all stand for nodes. Each largest part without a parameter becomes one of data."""
    _refuse_group_terms(tree)
    nodes: dict[str, Node] = {}
    indexes = {column.name for part in walk(tree) if isinstance(part, Indexed) for column in part.columns}
    for name, written in names_in(tree).items():
        if (name not in indexes or name in columns.table) and (node := lookup(written)):
            nodes[name] = node
    moving = set(nodes)

    def read(part: Tree) -> Callable[[Table], Numeric]:
        by_row = np.ndim(columns(part)) > 0
        allowed = np.isinf if allows_infinite and part is not tree and not isinstance(part, Name) else None
        return lambda rows: columns.on(rows).finite(part, allowed)[slice(None) if by_row else 0]

    def fold(part: Tree) -> Tree:
        names = names_in(part).keys()
        if isinstance(part, Name) and part.name in moving:
            return Name(part.name, where=part.where)
        if names & moving:
            if isinstance(part, Call) and part.function in (*SUMMARIES, *SHORTHANDS):
                remedy = "It summarizes a column. pmin(a, b) and pmax(a, b) compare row by row."
                raise InputError(f"{part.function}() cannot take a parameter", part.where, remedy)
            return part.map(fold)
        if names <= CONSTANTS.keys() - columns.table.columns.keys():
            return Number(float(columns.finite(part)[0]), where=part.where)
        key = f"`{show(part)}`"
        nodes.setdefault(key, Data(read(part), "x#", show(part)))
        return Name(key, where=part.where)

    return fold(tree), nodes


def check_printable(tree: Tree) -> None:
    """Checks that Stan has every function and operator which takes a parameter."""
    to_stan(tree, lambda part: Code("x") if isinstance(part, Name) else None)


def rowwise_code(
    tree: Tree, codes: Mapping[str, Code], writer: Writer, stem: str, about: str = "", size: str = ""
) -> Code:
    """Defines the tree's value on every row, or on `size` of them: in one statement if Stan can, or else in a loop."""

    def at(index: str | None) -> Code:
        def leaf(node: Tree) -> Code | None:
            if isinstance(node, Call) and distribution_of(node):
                first, *rest = (str(to_stan(argument, leaf)) for argument in node.arguments)
                return Code(f"{node.function}({first} | {', '.join(rest)})")
            if not isinstance(node, Name):
                return None
            return codes[node.name] if index is None else codes[node.name].at(index)

        return to_stan(tree, leaf)

    if vectorises(tree) or not any(codes[name].is_vector for name in names_in(tree)):
        return at(None) if size else writer.local(stem, at(None), about)
    size, codes = size or writer.row_count, dict(codes)
    for key in names_in(tree):
        # Stan would work out the whole of a vector such as a[level] again for each row.
        if codes[key].is_vector and not codes[key].text.isidentifier():
            codes[key] = Code(writer.define("model", f"vector[{size}]", "input#", codes[key]), True)
    name = writer.define("model", f"vector[{size}]", stem, about=about)
    writer.add("model", f"for (n in 1:{size}) {{\n  {name}[n] = {at('n')};\n}}")
    return Code(name, True)


@dataclass(frozen=True)
class Fault:
    """Where values stop being finite."""

    part: Tree
    rows: Bools
    words: str = ""  # if the part itself is not what fails


def find_fault(tree: Tree, values: Mapping[str, Numeric], rows: int) -> Fault | None:
    """The innermost part that makes the whole not finite, for one draw."""

    def fails(part: Tree) -> Bools:
        return ~np.isfinite(np.broadcast_to(Evaluator(values)(part), (1, rows))[0])

    bad = fails(tree)
    while inner := next((part for part in _operands(tree) if (fails(part) & bad).any()), None):
        tree, bad = inner, fails(inner) & bad
    return Fault(tree, bad) if bad.any() else None


def _operands(tree: Tree) -> Iterator[Tree]:
    return (part for part in tree.children() if not isinstance(part, ListOf))


def _refuse_group_terms(tree: Tree) -> None:
    """`(1 | g)` would be read as "1 or g"."""
    for part in walk(tree):
        if isinstance(part, Binary) and is_group(part) and not any(map(_is_test, (part.left, part.right))):
            remedy = "Let a parameter vary, in a formula line of its own such as a ~ 1 + (1 | g)."
            raise InputError("a non-linear expression cannot hold a group term", part.where, remedy)


def _is_test(tree: Tree) -> bool:
    return getattr(tree, "op", "") in (*COMPARISONS, "%in%", "!", "&") or any(map(_is_test, tree.children()))


class Traceable(Node):
    """A node that can say why it is not finite."""

    @abstractmethod
    def fault(self, scope: Scope) -> Fault | None: ...


class Expression(Traceable):
    is_rowwise = True

    def __init__(self, written: Tree, lookup: Lookup, columns: Columns, stem: str = "mu") -> None:
        self.written, self.stem, self.about = written, stem, show(written)
        self.role = role_of(stem)
        self.tree, self.nodes = separate(written, lookup, columns, allows_infinite=True)
        Evaluator(dict.fromkeys(self.nodes, np.float64(1)))(self.tree)  # finds unknown functions now
        check_printable(self.tree)
        self.data = {name: node for name, node in self.nodes.items() if isinstance(node, Data)}
        for limit, _ in self._limits(columns.table):
            infinite = [name for name, value in limit.values.items() if np.isinf(value)]
            if infinite and not limit.is_finite:  # as in a + b * log(dose)
                part = next(part for part in walk(written) if show(part) == self.data[infinite[0]].about)
                columns.finite(part)

    def _limits(self, rows: Table) -> list[tuple[Limit, Ints]]:
        """The rows where zeros or infinities in the data would spoil the gradient, by which of them they have."""
        if not self.data:
            return []
        values = np.array([np.broadcast_to(node.read(rows), len(rows)) for node in self.data.values()])
        # Columns of zeros and ones that merely multiply a parameter would make many patterns, and matter to none.
        delicate = delicate_names(self.tree)
        is_extreme = ((values == 0) & [[name in delicate] for name in self.data]) | np.isinf(values)
        positions, found = np.flatnonzero(is_extreme.any(axis=0)), []
        patterns = np.where(is_extreme, values, 1)[:, positions]
        distinct, inverse = np.unique(patterns, axis=1, return_inverse=True)
        for number, pattern in enumerate(distinct.T):
            given = {name: float(value) for name, value in zip(self.data, pattern, strict=True) if value != 1}
            if (limit := Limit(self.tree, given)).is_singular:
                found.append((limit, positions[inverse.ravel() == number]))
        return found

    def inputs(self) -> list[Node]:
        return list(self.nodes.values())

    def value(self, scope: Scope) -> Numeric:
        return Evaluator({name: scope.of(node) for name, node in self.nodes.items()})(self.tree)

    def fault(self, scope: Scope) -> Fault | None:
        return find_fault(self.tree, {name: scope.of(node) for name, node in self.nodes.items()}, len(scope.rows))

    def stan(self, writer: Writer) -> Code:
        if not (limits := self._limits(writer.rows)):
            codes = {name: writer.of(node) for name, node in self.nodes.items()}
            return rowwise_code(self.tree, codes, writer, self.stem, self.about)
        moving = {name: writer.of(node) for name, node in self.nodes.items() if name not in self.data}
        others = np.setdiff1d(np.arange(len(writer.rows)), np.concatenate([rows for _, rows in limits]))
        name = writer.define("model", f"vector[{writer.row_count}]", self.stem, about=self.about)
        for tree, rows in [(self.tree, others), *((limit.tree, rows) for limit, rows in limits)]:
            if len(rows):
                with writer.in_role(writer.name("case#")):
                    self._write_rows(name, tree, rows, moving, writer)
        return Code(name, True)

    def _write_rows(self, vector: str, tree: Tree, rows: Ints, moving: Mapping[str, Code], writer: Writer) -> None:
        codes = {}
        size = writer.size("N", len(rows))
        index = writer.indexes("rows", rows, size)
        for name in names_in(tree):
            if name in self.data:
                values = np.broadcast_to(self.data[name].read(writer.rows), len(writer.rows))[rows]
                codes[name] = Code(writer.data("x#", values.astype(float), size, about=self.data[name].about), True)
            elif (code := moving[name]).is_vector:
                codes[name] = Code(writer.define("model", f"vector[{size}]", "input#", code.at(index, True)), True)
            else:
                codes[name] = code
        writer.add(
            "model", f"{vector}[{index}] = {rowwise_code(tree, codes, writer, self.stem, size=size).spread(size)};"
        )

    def notation(self, notation: Notation) -> list[Markup]:
        return [notation.written(self.written)]
