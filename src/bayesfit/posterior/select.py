"""Chooses draws by name and kind, alike for summaries, the draws themselves and figures."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesfit.arrays import Floats, Frame
from bayesfit.errors import InputError, Location, suggest
from bayesfit.formula.evaluate import Evaluator, is_text
from bayesfit.formula.parse import parse
from bayesfit.formula.tree import PLAIN_NAME, Tree, names_in
from bayesfit.parameters.base import Values, element_names
from bayesfit.posterior.netcdf import read_levels
from bayesfit.posterior.run import Run

if TYPE_CHECKING:
    from bayesfit.data.table import Table

BLOCK_CELLS, FRAME_CELLS = 2**21, 2**23  # numbers held at a time: 16 MB to summarize, and 64 MB to print
INDEXES = ("chain", "draw")  # the columns that lead a table of draws
EFFECTS = ("population", "group", "coef", "all")
Notes = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Block:
    """Some named columns of draws, read when they are needed."""

    names: list[str]
    read: Callable[[], Floats]  # (draws, names), chain after chain
    notes: Notes = field(default_factory=dict)  # further columns for a summary

    def only(self, wanted: Callable[[str], object]) -> Block:
        kept = [i for i, name in enumerate(self.names) if wanted(name)]
        notes = {key: [values[i] for i in kept] for key, values in self.notes.items()}
        return Block([self.names[i] for i in kept], lambda: self.read()[:, kept], notes)


@dataclass(frozen=True)
class Selection:
    chains: int
    blocks: list[Block]

    @property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]

    def matrix(self) -> Floats:
        """Reads everything at once, as (draws, names)."""
        return np.hstack([block.read() for block in self.blocks])

    def only(self, wanted: Callable[[str], object]) -> Selection:
        blocks = (block.only(wanted) for block in self.blocks)
        return Selection(self.chains, [block for block in blocks if block.names])

    def matching(self, patterns: Sequence[str]) -> Selection:
        """Names that are one of the patterns, or else match one as a regular expression."""
        if not patterns:
            return self
        names, chosen = self.names, set[str]()
        for pattern in patterns:
            where = Location.of_option("--pars", pattern)
            try:
                exact = pattern in names and re.escape(pattern) != pattern
                found = [pattern] if exact else list(filter(re.compile(pattern).search, names))
            except re.error as error:
                remedy = "Put a backslash before a bracket that is part of a name."
                raise InputError(f"this is not a regular expression: {error.msg}", where, remedy) from None
            if not found:
                raise InputError("no parameter matches", where, suggest(pattern, names[:2000], "There are"))
            chosen.update(found)
        return self.only(chosen.__contains__)

    def parse(self, text: str, where: Location) -> Tree:
        """A name such as `b_I(x^2)` or `sd_a:b__Intercept` needs no backticks here."""
        odd = [name for name in self.names if name in text and not re.fullmatch(PLAIN_NAME, name)]
        if odd and "`" not in text:
            either = "|".join(map(re.escape, sorted(odd, key=len, reverse=True)))
            text = re.sub(rf"(?<![\w.])({either})(?![\w.])", r"`\1`", text)
            where = Location.of_option(where.file, text)
        return parse(text, where)

    def plus(self, other: Selection) -> Selection:
        return Selection(self.chains, self.blocks + other.blocks)

    def evaluate(self, tree: Tree) -> Floats:
        """An expression in these names, draw by draw."""
        wanted = self.only(names_in(tree).__contains__)
        values = dict.fromkeys(self.names[:2000], np.zeros(1))
        values.update(zip(wanted.names, wanted.matrix().T if wanted.names else [], strict=True))
        result = Evaluator(values, "parameter named")(tree)
        if is_text(result):
            raise InputError("this is text, not a number", tree.where)
        return np.broadcast_to(np.asarray(result, dtype=float), len(self.blocks[0].read()))

    def derived(self, definitions: Sequence[str]) -> Selection:
        """Returns just the new columns of each `NAME=EXPRESSION`, which may use the ones before it."""
        blocks: list[Block] = []
        for text in definitions:
            where, known = Location.of_option("--derive", text), Selection(self.chains, self.blocks + blocks)
            name, equals, expression = text.partition("=")
            if not (equals and name.strip()) or expression.startswith("="):
                raise InputError("this needs the form NAME=EXPRESSION", where, "As in --derive ratio=b_x/sigma.")
            if name.strip() in known.names:
                raise InputError(f'there is already a "{name.strip()}"', where, "Choose another name.")
            draws = known.evaluate(known.parse(expression, where.within(len(name) + 1, len(text))))
            blocks.append(Block([name.strip()], draws[:, None].copy))
        return Selection(self.chains, blocks)


def _array_blocks(run: Run, array: str, name: str, read: Callable[[slice], Floats], notes: Notes) -> Iterator[Block]:
    """An array in pieces that fit in memory."""
    names = list(element_names(name, run.arrays[array]))
    count, *inner = map(len, run.arrays[array].values())
    width = math.prod(inner)
    step = max(1, BLOCK_CELLS // (run.draws * width))
    for start in range(0, count, step):
        part = slice(start * width, (start + step) * width)

        def flat(start: int = start) -> Floats:
            found = read(slice(start, start + step))
            return found.reshape(len(found), -1)

        yield Block(names[part], flat, {key: cells[part] for key, cells in notes.items()})


def _coefficients(run: Run, values: Values) -> list[Block]:
    from bayesfit.posterior.coefficients import Varying, varying

    def read(found: Varying, groups: slice) -> Floats:
        own = values[found.array][:, groups]
        centres = np.column_stack([values[name] if name else np.zeros(len(own)) for name in found.centres])
        return own.reshape(*own.shape[:2], -1) + centres[:, None]

    named = ((found, "coef_" + found.array.removeprefix("r_")) for found in varying(run.model))
    return [
        b for found, name in named for b in _array_blocks(run, found.array, name, partial(read, found), found.notes)
    ]


def everything(run: Run) -> Selection:
    return select(run, "all")


def select(run: Run, effects: str | None = None, pars: Sequence[str] = (), values: Values | None = None) -> Selection:
    """Chooses by `effects`, by default the population's or all that `pars` matches. `values` replace the run's."""
    effects = effects or ("all" if pars else "population")
    if effects not in EFFECTS:
        raise InputError(f'no effects named "{effects}"', remedy=suggest(effects, EFFECTS))
    drawn = run.values if values is None else values
    blocks = _coefficients(run, drawn) if effects == "coef" else []
    if effects in ("population", "all"):
        blocks.append(Block(run.parameters, lambda: np.column_stack([drawn[name] for name in run.parameters])))
    for name in run.arrays if effects in ("group", "all") else ():
        blocks += _array_blocks(run, name, name, partial(read_levels, drawn, name), {})
    if not blocks:
        raise InputError(f"the run {run.path} has no group terms", remedy="Leave out --effects.")
    return Selection(run.chains, blocks).matching(pars)


def of_columns(columns: Mapping[str, Floats], chains: int = 1) -> Selection:
    return Selection(chains, [Block(list(columns), lambda: np.column_stack(list(columns.values())))])


def draw_frames(run: Run, effects: str, pars: Sequence[str], sampler: bool) -> Iterator[Frame]:
    """A row per draw, in pieces that fit in memory. The sampler's statistics end in two underscores, as Stan's do."""
    names = select(run, effects, pars).names
    if sampler and not run.stats:
        raise InputError(f"the draws of {run.path} are not from NUTS", remedy="Leave out --sampler.")
    stats = {f"{name}__": values.ravel() + 0 for name, values in run.stats.items()} if sampler else {}
    for at in np.array_split(np.arange(run.draws), min(run.draws, -(-run.draws * len(names) // FRAME_CELLS))):
        chain, draw = np.divmod(at, run.draws_per_chain)
        columns = dict(zip(names, select(run, effects, pars, run.values.subset(at)).matrix().T, strict=True))
        yield {"chain": chain + 1, "draw": draw + 1, **columns, **{name: cells[at] for name, cells in stats.items()}}


def table_draws(table: Table) -> Selection:
    """Reads what `draw_frames` writes: every column but `chain`, `draw` and the sampler's statistics."""
    names = [name for name in table.columns if name not in INDEXES and not name.endswith("__")]
    if not (names and len(table)):
        raise InputError(f"{table.source} holds no draws", remedy="Pipe in the output of bayesfit draws.")
    chain, draw = (table.numbers(name) if name in table else np.zeros(len(table)) for name in INDEXES)
    order, lengths = np.lexsort((draw, chain)), np.unique(chain, return_counts=True)[1]
    # Chains of unequal length, as a filter leaves them, can only be read as one.
    chains = len(lengths) if np.ptp(lengths) == 0 else 1
    return of_columns({name: table.numbers(name)[order] for name in names}, chains)
