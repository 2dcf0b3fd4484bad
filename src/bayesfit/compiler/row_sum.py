"""Stan statements that add a row's log density, summed over the rows, to the target."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bayesfit.arrays import Ints, Numeric
from bayesfit.compiler.threads import Argument, add_density
from bayesfit.errors import InputError
from bayesfit.formula.functions import CONSTANTS, FUNCTIONS
from bayesfit.formula.parse import template
from bayesfit.formula.simplify import shared
from bayesfit.formula.tree import Binary, Call, Name, Number, Sum, Tree, names_in, summands, walk
from bayesfit.priors.calls import DistributionEvaluator, distribution_of, spelled_out
from bayesfit.stancode.code import Code
from bayesfit.stancode.expressions import to_stan, vectorises
from bayesfit.stancode.writer import Writer
from bayesfit.terms.node import Node
from bayesfit.terms.predictor import Predictor

MAX_INTEGER = 2**31 - 1  # in Stan


def _is_pick(tree: Tree) -> bool:
    return isinstance(tree, Call) and tree.function == "pick"


def _with_types(tree: Tree) -> list[tuple[Tree, bool]]:
    """Each argument, and whether Stan wants it as an integer."""
    found = distribution_of(tree)
    wholes = [found[0].discrete, *found[0].marked("#")] if found else [False] * len(tree.children())
    return list(zip(tree.children(), wholes, strict=True))


@dataclass
class Subset:
    """Rows that take the same branch of the density."""

    rows: Ints | None  # None for all
    size: str
    index: str = ""
    codes: dict[object, Code] = field(default_factory=dict)
    terms: list[tuple[str, Tree]] = field(default_factory=list)  # signed, and yet to be written
    repeated: set[int] = field(default_factory=set)  # the ids of their common parts


class RowSum:
    """Uses Stan's vectorised densities where it can, then vector arithmetic. A loop holds just one function."""

    def __init__(
        self, writer: Writer, inputs: Mapping[str, Node], weights: Tree | None = None, fuses: bool = False
    ) -> None:
        self.writer, self.program, self.inputs = writer, writer.program, inputs
        self.data = {name: node.read(writer.rows) for name, node in inputs.items() if hasattr(node, "read")}
        self.weights, self.fuses = weights, fuses
        self.subsets: dict[bytes, Subset] = {}
        self.keeps_rows = False  # apart, and with their constants
        if writer.counts is not None:
            self.data["`counts"] = writer.counts
            self.weights = Binary("*", weights, Name("`counts")) if weights else Name("`counts")

    def is_data(self, tree: Tree) -> bool:
        return all(name in self.data or name in CONSTANTS for name in names_in(tree))

    def evaluate(self, tree: Tree, subset: Subset) -> Numeric:
        given = {name: self.data[name] for name in names_in(tree) if name in self.data}
        if subset.rows is not None:
            given = {name: value[subset.rows] if np.ndim(value) else value for name, value in given.items()}
        return DistributionEvaluator(given, (self.count(subset),))(tree)

    def count(self, subset: Subset) -> int:
        return len(self.writer.rows if subset.rows is None else subset.rows)

    def add(self, tree: Tree, sign: str = "+") -> None:
        self.subsets = {b"": Subset(None, self.writer.row_count)}
        self._gather(tree, self.subsets[b""], sign)
        for subset in self.subsets.values():
            trees, subset.repeated = shared(term for _, term in subset.terms)
            for (own, _), term in zip(subset.terms, trees, strict=True):
                if self._is_native(term):
                    self._add_native(term, subset, "-" * (own == "-"))
                else:
                    self.program.add("model", f"target += {'-' * (own == '-')}{self._summed(term, subset)};")

    def add_by_row(self, tree: Tree, vector: str) -> None:
        """Adds each row's value to its element of a vector, and nothing to the target."""
        self.keeps_rows, self.subsets = True, {b"": Subset(None, self.writer.row_count)}
        self._gather(tree, self.subsets[b""], "+")
        for subset in self.subsets.values():
            trees, subset.repeated = shared(term for _, term in subset.terms)
            for (sign, _), term in zip(subset.terms, trees, strict=True):
                part = vector if subset.rows is None else f"{vector}[{self._index(subset)}]"
                self.program.add("model", f"{part} = {part} {sign} ({self._code(term, subset)});")

    def _gather(self, tree: Tree, subset: Subset, sign: str) -> None:
        """Sorts the terms of a sum by the rows that they hold for."""
        if self.is_data(tree):
            subset.terms += [(sign, tree)] if self.keeps_rows else []
        elif isinstance(tree, Sum):
            for own, part in summands(tree):
                self._gather(part, subset, "+" if own == sign else "-")
        elif pick := next((n for n in walk(tree) if _is_pick(n) and self.is_data(n.children()[0])), None):
            self._split(tree, pick, subset, sign)
        elif (found := distribution_of(tree)) and found[1] == "lpdf" and found[0].huge and self._is_huge_term(tree):
            given = zip(["y", *found[0].arguments], tree.children(), strict=True)
            subset.terms.append((sign, template(found[0].huge, **dict(given))))
        elif not self._is_native(tree) and (spelled := spelled_out(tree)) != tree:
            self._gather(spelled, subset, sign)
        else:
            subset.terms.append((sign, tree))

    def _split(self, tree: Tree, pick: Tree, subset: Subset, sign: str) -> None:
        index = np.broadcast_to(self.evaluate(pick.children()[0], subset), self.count(subset))
        for number in np.unique(index).astype(int).tolist():

            def chosen(node: Tree, number: int = number) -> Tree:
                is_same = _is_pick(node) and node.children()[0] == pick.children()[0]
                return chosen(node.children()[1 + number]) if is_same else node.map(chosen)

            rows = np.flatnonzero(index == number)
            if not self.is_data(branch := chosen(tree)) or self.keeps_rows:
                self._gather(branch, subset if len(rows) == len(index) else self._subset(subset, rows), sign)

    def _subset(self, outer: Subset, rows: Ints) -> Subset:
        rows = rows if outer.rows is None else outer.rows[rows]
        if (key := rows.tobytes()) not in self.subsets:
            self.subsets[key] = Subset(rows, self.program.size("n_rows", len(rows)))
        return self.subsets[key]

    def _index(self, subset: Subset) -> str:
        subset.index = subset.index or self.program.indexes("rows_of", subset.rows, subset.size)
        return subset.index

    def _input(self, name: str, subset: Subset) -> Code:
        code = self.writer.of(self.inputs[name])
        if subset.rows is None or not code.is_vector:
            return code
        if name not in subset.codes:
            local = self.program.define("model", f"vector[{subset.size}]", "part", code.at(self._index(subset), True))
            subset.codes[name] = Code(local, True)
        return subset.codes[name]

    def _datum(self, tree: Tree, subset: Subset, whole: bool = False, by_row: bool = False) -> Code:
        """`whole` gives integers, and `by_row` a value per row even of a constant."""
        value = self.evaluate(tree, subset)
        if whole and np.any(value > MAX_INTEGER):
            cause = (
                f"this family's censored or truncated counts go up to {MAX_INTEGER:,}, and one is {np.max(value):,.0f}"
            )
            raise InputError(cause, remedy="Use negbinomial, or a continuous family such as lognormal.")
        if not by_row and names_in(tree).keys() <= CONSTANTS.keys():
            return Code(str(int(value))) if whole else Code(f"({float(value)!r})" if value < 0 else repr(float(value)))
        key = tree, whole, by_row or np.ndim(value) > 0
        if key not in subset.codes:
            value = np.broadcast_to(value, self.count(subset)) if by_row else value
            node = self.inputs.get(tree.name) if isinstance(tree, Name) else None
            stem, about = (getattr(node, "stem", "x"), node.about) if node else ("term", "")
            sizes = [subset.size] * np.ndim(value)
            name = self.program.data(stem, np.asarray(value, dtype=np.int64 if whole else float), *sizes, about=about)
            subset.codes[key] = Code(name, bool(sizes))
        return subset.codes[key]

    def _named(self, code: Code, subset: Subset) -> Code:
        if code.is_atom:
            return code
        kind = f"vector[{subset.size}]" if code.is_vector else "real"
        return Code(self.program.define("model", kind, "value", code), code.is_vector)

    def _code(self, tree: Tree, subset: Subset) -> Code:
        """A real, or a vector over the subset's rows."""
        if self.is_data(tree):
            return self._datum(tree, subset)
        if isinstance(tree, Name):
            return self._input(tree.name, subset)
        if id(tree) not in subset.codes:
            if vectorises(tree, lambda node: node is not tree):
                code = to_stan(tree, lambda n: None if n is tree or isinstance(n, Number) else self._code(n, subset))
            else:
                code = self._looped(tree, subset)
            if id(tree) not in subset.repeated:
                return code
            subset.codes[id(tree)] = self._named(code, subset)
        return subset.codes[id(tree)]

    def _looped(self, tree: Tree, subset: Subset) -> Code:
        """A function that takes no vectors, or that would sum over them."""
        if isinstance(tree, Call) and tree.function == "log_Phi":
            argument = self._code(tree.arguments[0], subset)
            if not argument.is_vector:
                return Code.of(FUNCTIONS["log_Phi"].stan, argument)
            self.program.include("log_Phi_each")
            return Code.of("log_Phi_each({})", argument)
        one = self._at_row(tree, subset, is_lazy=False)
        if not one.is_vector:
            return one
        name = self.program.define("model", f"vector[{subset.size}]", "value")
        self.program.add("model", f"for (n in 1:{subset.size}) {name}[n] = {one};")
        return Code(name, True)

    def _at_row(self, tree: Tree, subset: Subset, is_lazy: bool) -> Code:
        """The value at row n, marked as a vector if it varies. A branch `is_lazy`: nothing is computed ahead."""

        def operand(child: Tree, whole: bool = False, is_lazy: bool = is_lazy) -> Code:
            if whole:
                code = self._datum(child, subset, True)
            elif is_lazy and child.children() and id(child) not in subset.codes and not self.is_data(child):
                return self._at_row(child, subset, is_lazy)
            else:
                code = self._named(self._code(child, subset), subset)
            return Code(code.at("n").text, code.is_vector)

        if _is_pick(tree):
            test, no, yes = tree.children()
            codes = [self._at_row(test, subset, is_lazy), operand(yes, is_lazy=True), operand(no, is_lazy=True)]
            return Code.of("({} ? {} : {})", *codes)
        codes = [operand(child, whole) for child, whole in _with_types(tree)]
        if distribution_of(tree):
            text = self._call(tree, codes, "lp")
        else:
            given = {id(child): Code(code.text) for child, code in zip(tree.children(), codes, strict=True)}
            text = to_stan(tree, lambda node: given.get(id(node))).text
        return Code(text, any(code.is_vector for code in codes))

    def _call(self, tree: Tree, codes: list[Code], prefix: str) -> str:
        """The `prefix` lup drops constants, which a term of the sum may do but no part of an expression."""
        distribution, ending = distribution_of(tree) or (None, "")
        assert distribution
        name = distribution.name
        if ending == "lpdf":
            ending = prefix + ("mf" if distribution.discrete else "df")
        elif distribution.summed_lcdf:
            self.program.include(f"{name}_lcdf")
            name = f"summed_{name}"
        return f"{name}_{ending}({codes[0]} | {', '.join(map(str, codes[1:]))})"

    def _is_native(self, tree: Tree) -> bool:
        """Whether one of Stan's functions sums this over the rows."""
        if self.weights is not None or self.keeps_rows or not isinstance(tree, Call):
            return False
        if not (found := distribution_of(tree)):
            return tree.function == "log_Phi"
        distribution, ending = found
        if ending == "lpdf":
            return distribution.in_stan and not self._has_huge_counts(tree)
        return not (getattr(distribution, ending) or distribution.summed_lcdf)

    def _is_huge_term(self, call: Tree) -> bool:
        return not self.keeps_rows and self._has_huge_counts(call)

    def _has_huge_counts(self, call: Tree) -> bool:
        """The density's formula then serves, in reals."""
        counts = (self.evaluate(part, Subset(None, "")) for part, whole in _with_types(call) if whole)
        return any(np.any(values > MAX_INTEGER) for values in counts)

    def _add_native(self, tree: Tree, subset: Subset, minus: str) -> None:
        assert isinstance(tree, Call)
        found = distribution_of(tree)
        fused = self._glm(tree, subset) if found and found[0].has_glm else None
        arguments = fused or [
            Argument.of(self._datum(part, subset, True) if whole else self._code(part, subset), whole)
            for part, whole in _with_types(tree)
        ]

        def call(codes: list[Code]) -> str:
            if fused:
                name = tree.function.replace("_lpdf", "_glm_lupmf")
                return f"{minus}{name}({codes[0]} | {', '.join(map(str, codes[1:]))})"
            return minus + (self._call(tree, codes, "lup") if found else FUNCTIONS[tree.function].stan.format(*codes))

        if any(argument.by_row for argument in arguments):
            add_density(self.writer, call, arguments, subset.size, self.count(subset))
        else:
            self.program.add("model", f"target += {subset.size} * {call([argument.code for argument in arguments])};")

    def _glm(self, call: Call, subset: Subset) -> list[Argument] | None:
        """The arguments of the density that takes the design matrix itself, if that can be used."""
        response, mean, *others = call.arguments
        node = self.inputs.get(mean.name) if isinstance(mean, Name) else None
        if not (self.fuses and subset.rows is None and isinstance(node, Predictor)):
            return None
        if not node.dense or node.dense[0].width < 2:
            return None
        first = node.dense[0]
        rest = node.sum_of([term for term in node.terms if term is not first], self.writer)
        matrix, vector = Code(first.stan_matrix(self.writer)), Code(first.stan_vector(self.writer)[0])
        given = [Argument("data matrix", matrix, True), Argument.of(rest), Argument("vector", vector, False)]
        given += [Argument.of(self._code(other, subset)) for other in others]
        self.writer.used("a fused GLM density")
        return [Argument.of(self._datum(response, subset, True, True), whole=True), *given]

    def _summed(self, tree: Tree, subset: Subset) -> str:
        code = self._code(tree, subset)
        if self.weights is None:
            return f"sum({code})" if code.is_vector else f"{subset.size} * ({code})"
        if code.is_vector:
            return f"dot_product({self._datum(self.weights, subset, by_row=True)}, {code})"
        if "total weight" not in subset.codes:
            total = np.broadcast_to(self.evaluate(self.weights, subset), self.count(subset)).sum()
            subset.codes["total weight"] = Code(self.program.data("total_weight", float(total)))
        return f"{subset.codes['total weight']} * ({code})"
