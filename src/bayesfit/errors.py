"""Errors that reach the user: where, what and what to do, with no traceback."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

EXCERPT_WIDTH = 100  # characters of a line that are shown, to fit a terminal


@dataclass(frozen=True)
class Location:
    """A place in a file or an option. `start` and `end` mark a span of `text`, the line shown."""

    file: str
    line: int | None = None
    text: str = ""
    start: int = 0
    end: int = 0

    @classmethod
    def of_option(cls, option: str, value: str) -> Location:
        return cls(option, None, value, 0, len(value))

    def within(self, start: int, end: int) -> Location:
        """The part of this span between two offsets into it."""
        return replace(self, start=self.start + start, end=self.start + end)

    def excerpt(self) -> list[str]:
        if not self.text.strip():
            return []
        indent = len(self.text) - len(self.text.lstrip())
        left = max(min(indent, self.start), self.start - EXCERPT_WIDTH * 2 // 3)
        shown = self.text[left : left + EXCERPT_WIDTH]
        width = max(1, min(self.end - left, len(shown)) - (self.start - left))
        return ["  " + shown, "  " + " " * (self.start - left) + "^" * width]

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class BayesfitError(Exception):
    """The engine or the system failed."""

    exit_code = 1

    def __init__(self, cause: str, where: Location | None = None, remedy: str = "") -> None:
        super().__init__(cause, where, remedy)
        self.cause, self.where, self.remedy = cause, where, remedy

    def __str__(self) -> str:
        lines = [f"{self.where}: {self.cause}", *self.where.excerpt()] if self.where else [self.cause]
        return "\n".join([*lines, self.remedy] if self.remedy else lines)


class InputError(BayesfitError):
    """The spec, the data or an option is at fault."""

    exit_code = 2


class Mistakes:
    """Gathers independent input errors, so that one run reports them all."""

    SHOWN = 10

    def __init__(self) -> None:
        self.found: list[InputError] = []

    @contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.found.append(error)
            if len(self.found) >= self.SHOWN:
                self.check()

    def check(self) -> None:
        messages = dict.fromkeys(map(str, self.found[: self.SHOWN]))
        if len(messages) > 1:
            raise InputError("\n\n".join(messages)) from None
        if self.found:
            raise self.found[0]


@contextmanager
def located(where: Location | None) -> Iterator[None]:
    """Give `where` to any input error raised inside that has no place of its own."""
    try:
        yield
    except InputError as error:
        error.where = error.where or where
        raise


def listing(items: Iterable[object], most: int = 12) -> str:
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggest(word: str, choices: Sequence[str], lead: str = "The choices are") -> str:
    """A remedy that names the nearest choice, if one is near, and then lists them."""
    import difflib

    folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(word.casefold()[:200], folded, n=1)
    guess = f'Did you mean "{folded[near[0]]}"? ' if near else ""
    return f"{guess}{lead}: {listing(dict.fromkeys(choices), 40)}."


def one_line(text: str) -> str:
    """Without line breaks, or the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
