"""Stan statements that add a row's log density, summed over the rows, to the target."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

import numpy as np

from bayesfit.compiler.cases import COUNTS, MAX_INTEGER, RowTerms, is_pick, with_types
from bayesfit.compiler.threads import Argument, add_density
from bayesfit.errors import InputError
from bayesfit.formula.functions import CONSTANTS, FUNCTIONS
from bayesfit.formula.simplify import shared
from bayesfit.formula.tree import Binary, Call, Name, Number, Tree, names_in, show
from bayesfit.priors.calls import distribution_of
from bayesfit.stancode.code import Code, Precedence
from bayesfit.stancode.expressions import to_stan, vectorises
from bayesfit.stancode.writer import Writer
from bayesfit.terms.node import Data, Node
from bayesfit.terms.predictor import Predictor

OPERATIONS = {"*": "product", "/": "ratio", "^": "power"}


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


class RowSum(RowTerms):
    """Uses Stan's vectorised densities where it can, then vector arithmetic. A loop holds just one function."""

    def __init__(
        self, writer: Writer, inputs: Mapping[str, Node], weights: Tree | None = None, fuses: bool = False
    ) -> None:
        super().__init__(writer.rows, writer.counts, inputs, weights)
        self.writer, self.fuses, self.keeps_rows = writer, fuses, False

    def _terms(self, tree: Tree, sign: str) -> Iterator[list[tuple[str, Tree]]]:
        """Yields the signed terms of each case. Until the next, the other methods write for that case's rows."""
        writer = self.writer
        for case in self.cases(tree, sign):
            self.case = case
            trees, self.repeated = shared(term for _, term in self.case.terms)
            self.codes: dict[object, Code] = {}
            with writer.in_role(writer.role if self.case.rows is None else writer.name("case#")):
                about = f"rows where {self.case.condition}"
                self.size = writer.row_count if self.case.rows is None else writer.size("N", len(self.case.rows), about)
                yield [(own, term) for (own, _), term in zip(self.case.terms, trees, strict=True)]

    def add(self, tree: Tree, sign: str = "+") -> None:
        """Adds the weighted sum over the rows to the target, less its constants."""
        for terms in self._terms(tree, sign):
            for own, term in terms:
                minus = "-" if own == "-" else ""
                if self.stays_whole(term):
                    self._add_native(term, minus)
                else:
                    self.writer.add("model", f"target += {minus}{self._summed(term)};")

    def by_row(self, tree: Tree, is_operand: bool = False) -> Code:
        """The terms that `add` would sum, as a vector. As an operand it keeps its constants, and is unweighted."""
        self.keeps_rows, self.keeps_constants, parts = True, is_operand, list[str]()
        for terms in self._terms(tree, "+"):
            signed = [(sign, self._code(term).operand(Precedence.PRODUCT)) for sign, term in terms]
            signed.sort(key=lambda pair: pair[1].is_vector)  # numbers first, so that they are added up once
            form = " ".join(f"{sign} {{}}" for sign, _ in signed).removeprefix("+ ")
            code = Code.of(form, *(code for _, code in signed)).spread(self.size)
            if self.weights and not is_operand:
                code = Code(f"{self._datum(self.weights, by_row=True)} .* {code.operand()}", True)
            if self.case.rows is not None:
                places = np.zeros(len(self.writer.rows), dtype=np.int64)
                places[self.case.rows] = 1 + np.arange(len(self.case.rows))
                code = Code(
                    f"append_row(0, {code})[{self.writer.indexes('place', places, self.writer.row_count)}]", True
                )
            parts.append(code.text)
        return self.writer.local("log_lik", Code(" + ".join(parts) or "0.0", bool(parts)).spread(self.writer.row_count))

    def _input(self, name: str) -> Code:
        code = self.writer.of(self.inputs[name])
        if self.case.rows is None or not code.is_vector:
            return code
        if "rows" not in self.codes:
            self.codes["rows"] = Code(self.writer.indexes("rows", self.case.rows, self.size))
        if name not in self.codes:
            part = code.at(self.codes["rows"].text, True)
            self.codes[name] = Code(self.writer.define("model", f"vector[{self.size}]", _word(name), part), True)
        return self.codes[name]

    def _datum(self, tree: Tree, whole: bool = False, by_row: bool = False) -> Code:
        """`whole` gives integers, and `by_row` a value per row even of a constant."""
        value = self.evaluate(tree, self.case)
        if whole and np.any(value > MAX_INTEGER):
            cause = (
                f"this family's censored or truncated counts go up to {MAX_INTEGER:,}, and one is {np.max(value):,.0f}"
            )
            raise InputError(cause, remedy="Use negbinomial, or a continuous family such as lognormal.")
        if not by_row and names_in(tree).keys() <= CONSTANTS.keys():
            return Code(str(int(value))) if whole else Code(repr(float(value)))
        node = self.inputs.get(tree.name) if isinstance(tree, Name) else None
        if node and self.case.rows is None and np.ndim(value) and not whole:
            with self.writer.in_role(""):  # every part that reads it shares the one declaration
                return self.writer.of(node)
        key = tree, whole, by_row or np.ndim(value) > 0
        if key not in self.codes:
            value = np.broadcast_to(value, self.count(self.case)) if by_row else value
            stem, about = (
                (node.stem, node.about) if isinstance(node, Data) else (_stem(tree), show(tree).replace("`", ""))
            )
            sizes = [self.size] * np.ndim(value)
            name = self.writer.data(stem, np.asarray(value, dtype=np.int64 if whole else float), *sizes, about=about)
            self.codes[key] = Code(name, bool(sizes))
        return self.codes[key]

    def _named(self, tree: Tree, code: Code) -> Code:
        if code.is_atom:
            return code
        kind = f"vector[{self.size}]" if code.is_vector else "real"
        return Code(self.writer.define("model", kind, _stem(tree), code), code.is_vector)

    def _code(self, tree: Tree) -> Code:
        """A real, or a vector over the case's rows."""
        if self.is_data(tree):
            return self._datum(tree)
        if isinstance(tree, Name):
            return self._input(tree.name)
        if id(tree) not in self.codes:
            if vectorises(tree, lambda node: node is not tree):
                code = to_stan(tree, lambda n: None if n is tree or isinstance(n, Number) else self._code(n))
            else:
                code = self._looped(tree)
            if id(tree) not in self.repeated:
                return code
            self.codes[id(tree)] = self._named(tree, code)
        return self.codes[id(tree)]

    def _looped(self, tree: Tree) -> Code:
        """A function that takes no vectors, or that would sum over them."""
        if isinstance(tree, Call) and tree.function == "log_Phi":
            argument = self._code(tree.arguments[0])
            if not argument.is_vector:
                return Code.of(FUNCTIONS["log_Phi"].stan, argument)
            self.writer.include("log_Phi_each")
            return Code.of("log_Phi_each({})", argument)
        one = self._at_row(tree, is_lazy=False)
        if not one.is_vector:
            return one
        name = self.writer.define("model", f"vector[{self.size}]", _stem(tree))
        self.writer.add("model", f"for (n in 1:{self.size}) {name}[n] = {one};")
        return Code(name, True)

    def _at_row(self, tree: Tree, is_lazy: bool) -> Code:
        """The value at row n, marked as a vector if it varies. A branch `is_lazy`: nothing is computed ahead."""

        def operand(child: Tree, whole: bool = False, is_lazy: bool = is_lazy) -> Code:
            if whole:
                code = self._datum(child, True)
            elif is_lazy and child.children() and id(child) not in self.codes and not self.is_data(child):
                return self._at_row(child, is_lazy)
            else:
                code = self._named(child, self._code(child))
            return Code(code.at("n").text, code.is_vector)

        if is_pick(tree):
            test, no, yes = tree.children()
            codes = [self._at_row(test, is_lazy), operand(yes, is_lazy=True), operand(no, is_lazy=True)]
            return Code.of("({} ? {} : {})", *codes)
        codes = [operand(child, whole) for child, whole in with_types(tree)]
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

    def stays_whole(self, tree: Tree) -> bool:
        """Whether one of Stan's functions sums this over the rows."""
        if self.weights is not None or self.keeps_rows or not isinstance(tree, Call):
            return False
        if not (found := distribution_of(tree)):
            return tree.function == "log_Phi"
        distribution, ending = found
        if ending == "lpdf":
            return distribution.in_stan and not self.has_huge_counts(tree)
        return not (getattr(distribution, ending) or distribution.summed_lcdf)

    def _add_native(self, tree: Tree, minus: str) -> None:
        assert isinstance(tree, Call)
        found = distribution_of(tree)
        fused = self._glm(tree) if found and found[0].has_glm else None
        arguments = fused or [
            Argument.of(self._datum(part, True) if whole else self._code(part), whole)
            for part, whole in with_types(tree)
        ]

        def call(codes: list[Code]) -> str:
            if fused:
                name = tree.function.replace("_lpdf", "_glm_lupmf")
                return f"{minus}{name}({codes[0]} | {', '.join(map(str, codes[1:]))})"
            return minus + (self._call(tree, codes, "lup") if found else FUNCTIONS[tree.function].stan.format(*codes))

        if any(argument.by_row for argument in arguments):
            add_density(self.writer, call, arguments, self.size, self.count(self.case))
        else:
            self.writer.add("model", f"target += {self.size} * {call([argument.code for argument in arguments])};")

    def _glm(self, call: Call) -> list[Argument] | None:
        """The arguments of the density that takes the design matrix itself, if that can be used."""
        response, mean, *others = call.arguments
        node = self.inputs.get(mean.name) if isinstance(mean, Name) else None
        if not (self.fuses and self.case.rows is None and isinstance(node, Predictor)):
            return None
        # Stan's takes one shape for all rows.
        by_row = (not self.inputs[name].is_constant for name in names_in(*others) if name in self.inputs)
        if not node.dense or node.dense[0].width < 2 or any(by_row):
            return None
        first = node.dense[0]
        rest = node.sum_of([term for term in node.terms if term is not first], self.writer)
        matrix, vector = Code(first.stan_matrix(self.writer)), Code(first.stan_vector(self.writer)[0])
        given = [Argument("data matrix", matrix, True), Argument.of(rest), Argument("vector", vector, False)]
        given += [Argument.of(self._code(other)) for other in others]
        self.writer.used("a fused GLM density")
        return [Argument.of(self._datum(response, True, True), whole=True), *given]

    def _summed(self, tree: Tree) -> str:
        code = self._code(tree)
        if self.weights is None:
            return f"sum({code})" if code.is_vector else f"{self.size} * {code.operand()}"
        if code.is_vector:
            return f"dot_product({self._datum(self.weights, by_row=True)}, {code})"
        if "total weight" not in self.codes:
            total = np.broadcast_to(self.evaluate(self.weights, self.case), self.count(self.case)).sum()
            self.codes["total weight"] = Code(self.writer.data("total_weight", float(total)))
        return f"{self.codes['total weight']} * {code.operand()}"
