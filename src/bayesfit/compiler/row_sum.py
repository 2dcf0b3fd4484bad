"""Stan statements that add a row's log density, summed over the rows, to the target."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from bayesfit.arrays import Ints, Numeric
from bayesfit.compiler.threads import Argument, add_density
from bayesfit.errors import InputError
from bayesfit.formula.functions import CONSTANTS, FUNCTIONS
from bayesfit.formula.parse import template
from bayesfit.formula.simplify import shared
from bayesfit.formula.tree import Binary, Call, Name, Number, Sum, Tree, names_in, show, summands, walk
from bayesfit.priors.calls import DistributionEvaluator, distribution_of, spelled_out
from bayesfit.stancode.code import Code, Precedence
from bayesfit.stancode.expressions import to_stan, vectorises
from bayesfit.stancode.writer import Writer
from bayesfit.terms.node import Data, Node
from bayesfit.terms.predictor import Predictor

MAX_INTEGER = 2**31 - 1  # in Stan
COUNTS = "count of identical rows"  # among the inputs
OPERATIONS = {"*": "product", "/": "ratio", "^": "power"}


def _is_pick(tree: Tree) -> bool:
    return isinstance(tree, Call) and tree.function == "pick"


def _word(name: str) -> str:
    """An input's name as part of an identifier. These names are the package's own."""
    return "count" if name == COUNTS else re.sub(r"\W+", "_", name).strip("_")


def _stem(tree: Tree) -> str:
    """Names a value after its outermost operation and its first input, as in log_shape."""
    first = _word(next(iter(names_in(tree)), "constant"))
    match tree:
        case Name():
            return first
        case Call(function):
            return f"{function}_{first}"
        case Binary(op) if op in OPERATIONS:
            return f"{first}_{OPERATIONS[op]}"
    return f"{first}_term"


def _with_types(tree: Tree) -> list[tuple[Tree, bool]]:
    """Each argument, and whether Stan wants it as an integer."""
    found = distribution_of(tree)
    wholes = [found[0].discrete, *found[0].marked("#")] if found else [False] * len(tree.children())
    return list(zip(tree.children(), wholes, strict=True))


@dataclass
class Case:
    """Rows that take the same branch of the density."""

    rows: Ints | None  # None for all
    size: str
    role: str = ""  # ends the names of its values
    index: str = ""
    codes: dict[object, Code] = field(default_factory=dict)
    terms: list[tuple[str, Tree]] = field(default_factory=list)  # signed, and yet to be written
    repeated: set[int] = field(default_factory=set)  # the ids of their common parts


class RowSum:
    """Uses Stan's vectorised densities where it can, then vector arithmetic. A loop holds just one function."""

    def __init__(
        self, writer: Writer, inputs: Mapping[str, Node], weights: Tree | None = None, fuses: bool = False
    ) -> None:
        self.writer, self.inputs = writer, inputs
        self.data = {name: node.read(writer.rows) for name, node in inputs.items() if isinstance(node, Data)}
        self.weights, self.fuses = weights, fuses
        self.cases: dict[bytes, Case] = {}
        self.keeps_rows = self.keeps_constants = False
        if writer.counts is not None:
            self.data[COUNTS] = writer.counts
            self.weights = Binary("*", weights, Name(COUNTS)) if weights else Name(COUNTS)

    def is_data(self, tree: Tree) -> bool:
        return all(name in self.data or name in CONSTANTS for name in names_in(tree))

    def evaluate(self, tree: Tree, case: Case) -> Numeric:
        given = {name: self.data[name] for name in names_in(tree) if name in self.data}
        if case.rows is not None:
            given = {name: value[case.rows] if np.ndim(value) else value for name, value in given.items()}
        return DistributionEvaluator(given, (self.count(case),))(tree)

    def count(self, case: Case) -> int:
        return len(self.writer.rows if case.rows is None else case.rows)

    def _terms(self, tree: Tree, sign: str) -> Iterator[tuple[Case, list[tuple[str, Tree]]]]:
        """The signed terms of each case. Names take the case's role while the caller writes them."""
        self.cases = {b"": Case(None, self.writer.row_count, self.writer.role)}
        self._gather(tree, self.cases[b""], sign)
        for case in filter(lambda case: case.terms, self.cases.values()):
            trees, case.repeated = shared(term for _, term in case.terms)
            with self.writer.in_role(case.role):
                yield case, [(own, term) for (own, _), term in zip(case.terms, trees, strict=True)]

    def add(self, tree: Tree, sign: str = "+") -> None:
        """Adds the weighted sum over the rows to the target, less its constants."""
        for case, terms in self._terms(tree, sign):
            for own, term in terms:
                minus = "-" if own == "-" else ""
                if self._is_native(term):
                    self._add_native(term, case, minus)
                else:
                    self.writer.add("model", f"target += {minus}{self._summed(term, case)};")

    def by_row(self, tree: Tree, is_operand: bool = False) -> Code:
        """The terms that `add` would sum, as a vector. As an operand it keeps its constants, and is unweighted."""
        self.keeps_rows, self.keeps_constants, parts = True, is_operand, list[str]()
        for case, terms in self._terms(tree, "+"):
            signed = [(sign, self._code(term, case).operand(Precedence.PRODUCT)) for sign, term in terms]
            signed.sort(key=lambda pair: pair[1].is_vector)  # numbers first, so that they are added up once
            form = " ".join(f"{sign} {{}}" for sign, _ in signed).removeprefix("+ ")
            code = Code.of(form, *(code for _, code in signed)).spread(case.size)
            if self.weights and not is_operand:
                code = Code(f"{self._datum(self.weights, case, by_row=True)} .* {code.operand()}", True)
            if case.rows is not None:
                places = np.zeros(len(self.writer.rows), dtype=np.int64)
                places[case.rows] = 1 + np.arange(len(case.rows))
                code = Code(
                    f"append_row(0, {code})[{self.writer.indexes('place', places, self.writer.row_count)}]", True
                )
            parts.append(code.text)
        return self.writer.local("log_lik", Code(" + ".join(parts) or "0.0", bool(parts)).spread(self.writer.row_count))

    def _gather(self, tree: Tree, case: Case, sign: str) -> None:
        """Sorts the terms of a sum by the rows that they hold for."""
        if self.is_data(tree):
            case.terms += [(sign, tree)] if self.keeps_constants else []
        elif isinstance(tree, Sum):
            for own, part in summands(tree):
                self._gather(part, case, "+" if own == sign else "-")
        elif pick := next((n for n in walk(tree) if _is_pick(n) and self.is_data(n.children()[0])), None):
            self._split(tree, pick, case, sign)
        elif (found := distribution_of(tree)) and found[1] == "lpdf" and found[0].huge and self._is_huge_term(tree):
            given = zip(["y", *found[0].arguments], tree.children(), strict=True)
            case.terms.append((sign, template(found[0].huge, **dict(given))))
        elif not self._is_native(tree) and (spelled := spelled_out(tree)) != tree:
            self._gather(spelled, case, sign)
        else:
            case.terms.append((sign, tree))

    def _split(self, tree: Tree, pick: Tree, case: Case, sign: str) -> None:
        index = np.broadcast_to(self.evaluate(pick.children()[0], case), self.count(case))
        for number in np.unique(index).astype(int).tolist():

            def chosen(node: Tree, number: int = number) -> Tree:
                is_same = _is_pick(node) and node.children()[0] == pick.children()[0]
                return chosen(node.children()[1 + number]) if is_same else node.map(chosen)

            rows = np.flatnonzero(index == number)
            if not self.is_data(branch := chosen(tree)) or self.keeps_constants:
                self._gather(
                    branch,
                    case
                    if len(rows) == len(index)
                    else self._case(case, rows, f"({show(pick.children()[0])}) == {number}"),
                    sign,
                )

    def _case(self, outer: Case, rows: Ints, condition: str) -> Case:
        rows = rows if outer.rows is None else outer.rows[rows]
        if (key := rows.tobytes()) not in self.cases:
            role = self.writer.name("case#")
            with self.writer.in_role(role):
                self.cases[key] = Case(rows, self.writer.size("N", len(rows), f"rows where {condition}"), role)
        return self.cases[key]

    def _index(self, case: Case) -> str:
        case.index = case.index or self.writer.indexes("rows", case.rows, case.size)
        return case.index

    def _input(self, name: str, case: Case) -> Code:
        code = self.writer.of(self.inputs[name])
        if case.rows is None or not code.is_vector:
            return code
        if name not in case.codes:
            local = self.writer.define("model", f"vector[{case.size}]", _word(name), code.at(self._index(case), True))
            case.codes[name] = Code(local, True)
        return case.codes[name]

    def _datum(self, tree: Tree, case: Case, whole: bool = False, by_row: bool = False) -> Code:
        """`whole` gives integers, and `by_row` a value per row even of a constant."""
        value = self.evaluate(tree, case)
        if whole and np.any(value > MAX_INTEGER):
            cause = (
                f"this family's censored or truncated counts go up to {MAX_INTEGER:,}, and one is {np.max(value):,.0f}"
            )
            raise InputError(cause, remedy="Use negbinomial, or a continuous family such as lognormal.")
        if not by_row and names_in(tree).keys() <= CONSTANTS.keys():
            return Code(str(int(value))) if whole else Code(repr(float(value)))
        node = self.inputs.get(tree.name) if isinstance(tree, Name) else None
        if node and case.rows is None and np.ndim(value) and not whole:
            return self.writer.of(node)
        key = tree, whole, by_row or np.ndim(value) > 0
        if key not in case.codes:
            value = np.broadcast_to(value, self.count(case)) if by_row else value
            stem, about = (
                (node.stem, node.about) if isinstance(node, Data) else (_stem(tree), show(tree).replace("`", ""))
            )
            sizes = [case.size] * np.ndim(value)
            name = self.writer.data(stem, np.asarray(value, dtype=np.int64 if whole else float), *sizes, about=about)
            case.codes[key] = Code(name, bool(sizes))
        return case.codes[key]

    def _named(self, tree: Tree, code: Code, case: Case) -> Code:
        if code.is_atom:
            return code
        kind = f"vector[{case.size}]" if code.is_vector else "real"
        return Code(self.writer.define("model", kind, _stem(tree), code), code.is_vector)

    def _code(self, tree: Tree, case: Case) -> Code:
        """A real, or a vector over the case's rows."""
        if self.is_data(tree):
            return self._datum(tree, case)
        if isinstance(tree, Name):
            return self._input(tree.name, case)
        if id(tree) not in case.codes:
            if vectorises(tree, lambda node: node is not tree):
                code = to_stan(tree, lambda n: None if n is tree or isinstance(n, Number) else self._code(n, case))
            else:
                code = self._looped(tree, case)
            if id(tree) not in case.repeated:
                return code
            case.codes[id(tree)] = self._named(tree, code, case)
        return case.codes[id(tree)]

    def _looped(self, tree: Tree, case: Case) -> Code:
        """A function that takes no vectors, or that would sum over them."""
        if isinstance(tree, Call) and tree.function == "log_Phi":
            argument = self._code(tree.arguments[0], case)
            if not argument.is_vector:
                return Code.of(FUNCTIONS["log_Phi"].stan, argument)
            self.writer.include("log_Phi_each")
            return Code.of("log_Phi_each({})", argument)
        one = self._at_row(tree, case, is_lazy=False)
        if not one.is_vector:
            return one
        name = self.writer.define("model", f"vector[{case.size}]", _stem(tree))
        self.writer.add("model", f"for (n in 1:{case.size}) {name}[n] = {one};")
        return Code(name, True)

    def _at_row(self, tree: Tree, case: Case, is_lazy: bool) -> Code:
        """The value at row n, marked as a vector if it varies. A branch `is_lazy`: nothing is computed ahead."""

        def operand(child: Tree, whole: bool = False, is_lazy: bool = is_lazy) -> Code:
            if whole:
                code = self._datum(child, case, True)
            elif is_lazy and child.children() and id(child) not in case.codes and not self.is_data(child):
                return self._at_row(child, case, is_lazy)
            else:
                code = self._named(child, self._code(child, case), case)
            return Code(code.at("n").text, code.is_vector)

        if _is_pick(tree):
            test, no, yes = tree.children()
            codes = [self._at_row(test, case, is_lazy), operand(yes, is_lazy=True), operand(no, is_lazy=True)]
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
            self.writer.include(f"{name}_lcdf")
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
        return not self.keeps_constants and self._has_huge_counts(call)

    def _has_huge_counts(self, call: Tree) -> bool:
        """The density's formula then serves, in reals."""
        counts = (self.evaluate(part, Case(None, "")) for part, whole in _with_types(call) if whole)
        return any(np.any(values > MAX_INTEGER) for values in counts)

    def _add_native(self, tree: Tree, case: Case, minus: str) -> None:
        assert isinstance(tree, Call)
        found = distribution_of(tree)
        fused = self._glm(tree, case) if found and found[0].has_glm else None
        arguments = fused or [
            Argument.of(self._datum(part, case, True) if whole else self._code(part, case), whole)
            for part, whole in _with_types(tree)
        ]

        def call(codes: list[Code]) -> str:
            if fused:
                name = tree.function.replace("_lpdf", "_glm_lupmf")
                return f"{minus}{name}({codes[0]} | {', '.join(map(str, codes[1:]))})"
            return minus + (self._call(tree, codes, "lup") if found else FUNCTIONS[tree.function].stan.format(*codes))

        if any(argument.by_row for argument in arguments):
            add_density(self.writer, call, arguments, case.size, self.count(case))
        else:
            self.writer.add("model", f"target += {case.size} * {call([argument.code for argument in arguments])};")

    def _glm(self, call: Call, case: Case) -> list[Argument] | None:
        """The arguments of the density that takes the design matrix itself, if that can be used."""
        response, mean, *others = call.arguments
        node = self.inputs.get(mean.name) if isinstance(mean, Name) else None
        if not (self.fuses and case.rows is None and isinstance(node, Predictor)):
            return None
        # Stan's takes one shape for all rows.
        by_row = (not self.inputs[name].is_constant for name in names_in(*others) if name in self.inputs)
        if not node.dense or node.dense[0].width < 2 or any(by_row):
            return None
        first = node.dense[0]
        rest = node.sum_of([term for term in node.terms if term is not first], self.writer)
        matrix, vector = Code(first.stan_matrix(self.writer)), Code(first.stan_vector(self.writer)[0])
        given = [Argument("data matrix", matrix, True), Argument.of(rest), Argument("vector", vector, False)]
        given += [Argument.of(self._code(other, case)) for other in others]
        self.writer.used("a fused GLM density")
        return [Argument.of(self._datum(response, case, True, True), whole=True), *given]

    def _summed(self, tree: Tree, case: Case) -> str:
        code = self._code(tree, case)
        if self.weights is None:
            return f"sum({code})" if code.is_vector else f"{case.size} * {code.operand()}"
        if code.is_vector:
            return f"dot_product({self._datum(self.weights, case, by_row=True)}, {code})"
        if "total weight" not in case.codes:
            total = np.broadcast_to(self.evaluate(self.weights, case), self.count(case)).sum()
            case.codes["total weight"] = Code(self.writer.data("total_weight", float(total)))
        return f"{case.codes['total weight']} * {code.operand()}"
