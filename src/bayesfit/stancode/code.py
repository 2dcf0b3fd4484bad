"""A Stan expression as a value."""

from __future__ import annotations

import enum
import re
from dataclasses import dataclass

# Brackets and operators. A sign in a number's exponent is neither.
_TOKENS = re.compile(r"[][(){}?*/%^']|\|\||&&|[<>=!]=?|(?<![\d.]e)[-+]")


class Precedence(enum.IntEnum):
    """How tightly Stan's operators bind, from the loosest."""

    CHOICE, OR, AND, COMPARISON, SUM, PRODUCT, SIGN, ATOM = range(8)


_OPERATORS = {"?": Precedence.CHOICE, "||": Precedence.OR, "&&": Precedence.AND}
_OPERATORS |= dict.fromkeys("+-", Precedence.SUM) | dict.fromkeys("*/%", Precedence.PRODUCT)
_OPERATORS |= dict.fromkeys("^!'", Precedence.SIGN)


@dataclass(frozen=True)
class Code:
    """Either one real, or a vector with an element per row."""

    text: str
    is_vector: bool = False

    @classmethod
    def of(cls, form: str, *parts: Code) -> Code:
        return cls(form.format(*parts), any(part.is_vector for part in parts))

    @property
    def is_atom(self) -> bool:
        """Whether it is a number, a name or an element, which costs nothing to repeat."""
        if self.is_vector:
            return self.text.isidentifier()  # a gathered vector would be gathered again on each row
        return re.fullmatch(r"[\w.]+(\[[\w\[\], :]+\])*", self.text) is not None

    def operand(self, least: Precedence = Precedence.ATOM) -> Code:
        """Puts the code in brackets, unless all of its outermost operators bind at least this tightly."""
        depth = 0
        for token in _TOKENS.findall(re.sub("^-", "!", self.text)):
            depth += (token in "([{") - (token in ")]}")
            if not depth and token not in ")]}" and _OPERATORS.get(token, Precedence.COMPARISON) < least:
                return Code(f"({self.text})", self.is_vector)
        return self

    def at(self, index: str, is_vector: bool = False) -> Code:
        """Takes one row, or with `is_vector` the rows of an index array."""
        return Code(f"{self.operand()}[{index}]", is_vector) if self.is_vector else self

    def spread(self, size: str) -> Code:
        """Repeats a real as a vector of this size."""
        return self if self.is_vector else Code(f"rep_vector({self.text}, {size})", True)

    def __str__(self) -> str:
        return self.text
