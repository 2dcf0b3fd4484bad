"""Text to trees, by precedence climbing."""

from __future__ import annotations

import functools
import math
import re
from dataclasses import replace
from typing import NamedTuple

from bayesfit.errors import InputError, Location
from bayesfit.formula.tree import (
    PLAIN_NAME,
    PRECEDENCE,
    WORDS,
    Binary,
    Call,
    Lagged,
    ListOf,
    Name,
    Number,
    Sum,
    Text,
    Tree,
    Unary,
    label,
    substitute,
)
from bayesfit.formula.unsupported import refuse_call

MAX_DEPTH = 100  # trees are walked recursively, within Python's stack
MAX_LENGTH = 400_000  # in characters: room for thousands of terms
# Brackets that touch a name belong to it, as in the result name b_wool[B]:tension[M].
INDEXED = r"\[[^\[\]`]*\]"
TOKEN = re.compile(
    r"\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<word>(?:{'|'.join(WORDS)})(?![\w.]))"
    rf"|(?P<name>{PLAIN_NAME}(?:{INDEXED}(?::?[\w.]+(?:{INDEXED})?)*)?|`[^`]+`)"
    r"""|(?P<text>"[^"]*"|'[^']*')"""
    r"|(?P<op>%in%|%%|\*\*|&&|\|\||[<>=!]=|[-+*/^:~|&!<>=(),\[\]])"
    r"|(?P<other>\S))"
)
SPELLINGS = {**WORDS, "**": "^", "&&": "&"}
STRAY = {
    "`": "This backtick is never closed.",
    '"': "This quote is never closed.",
    "'": "This quote is never closed.",
    "$": "Name the column alone, without its data frame.",
}


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


class Parser:
    def __init__(self, text: str, where: Location) -> None:
        self.where, self.position = where, 0
        self.tokens = [self._token(match) for match in TOKEN.finditer(text.rstrip())]
        self.tokens.append(Token("end", "", len(text.rstrip()), len(text.rstrip()) + 1))

    def _token(self, match: re.Match[str]) -> Token:
        kind = match.lastgroup or "other"
        token = Token(kind, match[kind], *match.span(kind))
        if token.text == ".":
            return token._replace(kind="name")
        if kind == "other":
            remedy = STRAY.get(token.text, "Put backticks round a name that has unusual characters.")
            raise self.error(f'unexpected "{token.text}"', token, remedy)
        if kind in ("op", "word"):
            return token._replace(kind="op", text=SPELLINGS.get(token.text, token.text))
        return token

    def error(self, cause: str, token: Token, remedy: str = "") -> InputError:
        return InputError(cause, self.where.within(token.start, token.end), remedy)

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def take(self, *ops: str) -> Token | None:
        token = self.next
        if token.kind != "op" or token.text not in ops:
            return None
        self.position += 1
        return token

    def since(self, first: Token) -> Location:
        return self.where.within(first.start, self.tokens[self.position - 1].end)

    def unexpected(self) -> InputError:
        token = self.next
        if token.kind == "end":
            return self.error("the expression ends too soon", token, "A name or a number is missing.")
        if token.kind != "op":
            remedy = "An operator or a comma is missing. A name with spaces goes in backticks: `body mass`."
            return self.error(f'unexpected "{token.text}"', token, remedy)
        remedy = "Compare with `==`. A formula uses `~`." if token.text == "=" else ""
        return self.error(f'unexpected "{token.text}"', token, remedy or "Check the operators and brackets.")

    def close(self, opening: Token, closing: str) -> None:
        if self.take(closing):
            return
        if self.next.kind == "end":
            raise self.error(f'this "{opening.text}" is never closed', opening, f'Add the missing "{closing}".')
        raise self.unexpected()

    def expression(self, least: int, depth: int) -> Tree:
        first = self.next
        left = self.operand(depth)
        while self.next.kind == "op" and self.next.text != "!" and PRECEDENCE.get(self.next.text, -1) >= least:
            op = self.next.text
            level, depth = PRECEDENCE[op], depth + 1
            if op in "+-":
                signs, parts = ["+"], [left]
                while sign := self.take("+", "-"):
                    signs.append(sign.text)
                    parts.append(self.expression(level + 1, depth))
                left = Sum(tuple(signs), tuple(parts), where=self.since(first))
            else:
                self.position += 1
                right = self.expression(level if op == "^" else level + 1, depth)
                left = Binary(op, left, right, where=self.since(first))
        return left

    def operand(self, depth: int) -> Tree:
        token = self.next
        if depth > MAX_DEPTH:
            raise self.error(f"nested more than {MAX_DEPTH} deep", token, "Split it up under data.derive.")
        if self.take("-", "+", "!", "~"):
            level = PRECEDENCE["sign" if token.text in "+-" else token.text]
            operand = self.expression(level + 1, depth + 1)
            return Unary(token.text, operand, where=self.since(token))
        if self.take("("):
            inner = self.expression(0, depth + 1)
            self.close(token, ")")
            return inner
        if self.take("["):
            items, options = self.arguments(token, "]", depth)
            if options:
                raise self.error("a list takes no names", token, "Write it as [1, 2].")
            return ListOf(items, where=self.since(token))
        if token.kind in ("op", "end"):
            raise self.unexpected()
        self.position += 1
        if token.kind == "text":
            return Text(token.text[1:-1], where=self.since(token))
        if token.kind == "number":
            if math.isinf(float(token.text)):
                raise self.error("this number is too large", token, "Numbers go up to 1e308.")
            return Number(float(token.text), where=self.since(token))
        name = token.text.strip("`")
        if opening := self.take("("):
            arguments, options = self.arguments(opening, ")", depth)
            if name == "c" and not options:
                return ListOf(arguments, where=self.since(token))
            refuse_call(call := Call(name, arguments, options, where=self.since(token)))
            return Lagged(label(call), call=call, where=call.where) if name == "lag" else call
        return Name(name, is_quoted=name != token.text, where=self.since(token))

    def arguments(
        self, opening: Token, closing: str, depth: int
    ) -> tuple[tuple[Tree, ...], tuple[tuple[str, Tree], ...]]:
        arguments: list[Tree] = []
        options: dict[str, Tree] = {}
        if self.take(closing):
            return (), ()
        while True:
            key = self.next
            if key.kind == "name" and self.tokens[self.position + 1][:2] == ("op", "="):
                if key.text.strip("`") in options:
                    raise self.error(f'"{key.text}" is given twice', key, "Keep one.")
                self.position += 2
                options[key.text.strip("`")] = self.expression(0, depth + 1)
            else:
                arguments.append(self.expression(0, depth + 1))
            if not self.take(","):
                self.close(opening, closing)
                return tuple(arguments), tuple(options.items())


def parse(text: str, where: Location | None = None) -> Tree:
    """The tree of `text`, whose place in its file is the span of `where`."""
    where = where or Location.of_option("expression", text)
    if len(text) > MAX_LENGTH:
        raise InputError(f"longer than {MAX_LENGTH:,} characters", replace(where, text=""), "Shorten it.")
    parser = Parser(text, where)
    tree = parser.expression(0, 0)
    if parser.next.kind != "end":
        raise parser.unexpected()
    if _depth(tree) > MAX_DEPTH:
        raise InputError(f"nested more than {MAX_DEPTH} deep", where, "Split it up under data.derive.")
    return tree


def _depth(tree: Tree) -> int:
    level, depth = [tree], 0
    while level := [child for node in level for child in node.children()]:
        depth += 1
    return depth


_parsed = functools.cache(parse)


def template(text: str, **values: Tree) -> Tree:
    """Parses one of the package's own expressions, and puts trees in place of names."""
    return substitute(_parsed(text), values) if values else _parsed(text)
