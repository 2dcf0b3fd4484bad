"""A Stan program under construction: statements by block, and the data that they read."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from string import Template
from typing import Any

import numpy as np

from bayesfit.arrays import Numeric
from bayesfit.stancode import templates

LINE_WIDTH = 118  # with the indent of a block, 120
LONGEST_IN_BOUNDS = 2  # elements of a datum that a parameter's bounds read
BLOCKS = (
    "functions",
    "data",
    "transformed data",
    "parameters",
    "transformed parameters",
    "model",
    "generated quantities",
)


def harmless(text: str) -> str:
    """Users' text, fit for a line comment."""
    return textwrap.shorten(re.sub(r"[^ -~]|[#\\{}]|/\*|\*/", "?", text), 90, placeholder=" ...")


def _wrapped(line: str) -> str:
    if len(line) <= LINE_WIDTH or "//" in line:
        return line
    indent = " " * (4 + len(line) - len(line.lstrip()))
    return textwrap.fill(line, LINE_WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def role_of(stem: str) -> str:
    """Gives the role of the names behind a quantity. Those of the mean leave out its word, as b and X do in brms."""
    return stem.removeprefix("mu").lstrip("_")


class Program:
    def __init__(self, title: str = "") -> None:
        self.title = title
        self.blocks: dict[str, list[str]] = {block: [] for block in BLOCKS}
        self.values: dict[str, Any] = {}
        self._uses: dict[str, int] = {}
        self.role = ""  # of the part that is being written, which ends the names that it declares
        self._included: set[str] = set()
        self._data_lines: dict[str, str] = {}

    def name(self, stem: str) -> str:
        """A fresh identifier: the stem and then the role, as in X_sigma. A # in the stem counts its uses from 1.

        Stems and roles are the package's own words and never the user's.
        """
        stem = f"{stem}_{self.role}" if self.role and not stem.endswith(self.role) else stem
        self._uses[stem] = count = self._uses.get(stem, 0) + 1
        if "#" in stem:
            return self._unique(stem.replace("#", str(count)))
        return stem if count == 1 else self._unique(f"{stem}_{count}")

    def _unique(self, name: str) -> str:
        with self.in_role(""):
            return self.name(name)

    @contextmanager
    def in_role(self, role: str) -> Iterator[None]:
        outer, self.role = self.role, role
        try:
            yield
        finally:
            self.role = outer

    def add(self, block: str, statement: str, about: str = "") -> None:
        """`about` becomes a comment: after the statement if both fit on one line, or else above it."""
        comments = [f"// {harmless(line)}" for line in about.splitlines()]
        statement = "\n".join(map(_wrapped, statement.splitlines()))
        line = "  ".join([statement, *comments])
        fits = len(line) <= LINE_WIDTH and "\n" not in line and len(comments) <= 1
        self.blocks[block].append(line if fits else "\n".join([*comments, statement]))

    def define(self, block: str, kind: str, stem: str, value: object = None, about: str = "") -> str:
        name = self.name(stem)
        statement = f"{kind} {name};" if value is None else f"{kind} {name} = {value};"
        self.add(block, statement, "" if about == name else about)
        return name

    def size(self, stem: str, count: int, about: str = "") -> str:
        name = self.define("data", "int<lower=0>", stem, about=about)
        self.values[name], self._data_lines[name] = int(count), self.blocks["data"][-1]
        return name

    def data(self, stem: str, value: Numeric, *sizes: str, about: str = "") -> str:
        """Declares a real, vector or matrix, or integers if that is what `value` holds."""
        value = np.asarray(value)
        sizes = sizes or tuple(self.size(f"n_{stem}", count) for count in value.shape)
        shape = ", ".join(sizes)
        if value.dtype.kind in "iu":
            kind = f"array[{shape}] int" if sizes else "int"
        else:
            kind = ("real", f"vector[{shape}]", f"matrix[{shape}]")[len(sizes)]
        name = self.define("data", kind, stem, about=about)
        self.values[name], self._data_lines[name] = value, self.blocks["data"][-1]
        return name

    def indexes(self, stem: str, positions: Numeric, *sizes: str, about: str = "") -> str:
        """Positions counted from 0, as Stan's indexes."""
        return self.data(stem, np.asarray(positions, dtype=np.int64) + 1, *sizes, about=about)

    def include(self, name: str) -> None:
        """Adds a file of stan/functions."""
        if name not in self._included:
            self._included.add(name)
            self.add("functions", templates.read(f"functions/{name}").strip())

    def fragment(self, name: str, about: str = "", **slots: object) -> None:
        """Adds a file of stan/fragments, block by block."""
        for block, body in templates.blocks_of(name):
            self.add(block, body.substitute(slots, about=harmless(about)))

    def parameters_alone(self) -> Program:
        """The parameters block, with the data that bounds can read. Longer arrays would only be slow to load."""
        bare = Program()
        bare.values = {name: value for name, value in self.values.items() if np.size(value) <= LONGEST_IN_BOUNDS}
        bare.blocks |= {
            "data": [self._data_lines[name] for name in bare.values],
            "parameters": self.blocks["parameters"],
        }
        return bare

    def render(self) -> str:
        blocks = [
            Template(templates.read("block")).substitute(name=name, body=textwrap.indent("\n".join(lines), "  "))
            for name, lines in self.blocks.items()
            if lines
        ]
        title = "".join(f"// {harmless(line)}\n" for line in self.title.splitlines())
        return Template(templates.read("program")).substitute(title=title, blocks="".join(blocks).rstrip())
