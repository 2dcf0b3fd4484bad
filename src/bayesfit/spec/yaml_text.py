"""YAML to plain text, lists and mappings, with the place of every key and value."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import yaml

from bayesfit.errors import InputError, Location

MAX_BYTES = 1_000_000  # a longer file is likelier data than a spec
MAX_NODES = 50_000  # aliases count in full
MAX_DEPTH = 20  # a spec needs six levels
KeyPath = tuple[str | int, ...]
Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
QUOTE = 'Put a value in quotes if it starts with ` or holds ": ", " #" or, inside { } or [ ], a comma.'


@dataclass
class Places:
    keys: dict[KeyPath, Location] = field(default_factory=dict)
    values: dict[KeyPath, Location] = field(default_factory=dict)

    def value(self, path: KeyPath, file: str) -> Location:
        # One family or formula line stands for a list of one.
        for candidate in (path, (*path[:1], *path[2:]) if path[1:2] == (0,) else path):
            if candidate in self.values:
                return self.values[candidate]
        return self.value(path[:-1], file) if len(path) > 1 else Location(file)

    def forget(self, path: KeyPath) -> None:
        for known in (self.keys, self.values):
            for stale in [key for key in known if key[: len(path)] == path]:
                del known[stale]


class Reader:
    """Scalars stay text, so that `no` is never false and `007` never 7."""

    def __init__(self, text: str, file: str, places: Places, numbered: bool) -> None:
        self.text, self.file, self.places, self.numbered = text, file, places, numbered
        self.lines = text.splitlines()
        self.count = 0

    def at(self, mark: Any, width: int = 1) -> Location:
        number = min(mark.line, max(len(self.lines) - 1, 0))
        line = self.lines[number] if self.lines else ""
        column = mark.column if number == mark.line else len(line)
        return Location(self.file, number + 1 if self.numbered else None, line, column, column + width)

    def place(self, node: yaml.Node) -> Location:
        if not isinstance(node, yaml.ScalarNode):
            return self.at(node.start_mark)
        where = self.at(node.start_mark, len(node.value))
        where = where.within(1, len(node.value) + 1) if node.style in ("'", '"') else where
        if where.text[where.start : where.end] == node.value:
            return where
        # Folded or escaped: show the value itself, so that carets still line up.
        return Location(self.file, where.line, node.value.replace("\n", " "), 0, len(node.value))

    def read(self, path: KeyPath) -> Any:
        try:
            self.check_depth()
            node = yaml.compose(self.text, Loader)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            where = self.at(mark)
            remedy = f"Check the indentation, and the space after each key's colon. {QUOTE}"
            remedy = "Indent with spaces, not tabs." if "\t" in where.text else remedy
            raise InputError(f"this is not valid YAML: {error.problem}", where, remedy) from None
        except yaml.YAMLError:
            raise InputError("this is not a text file", Location(self.file), "A spec is YAML text.") from None
        return None if node is None else self.plain(node, path)

    def check_depth(self) -> None:
        """Checks the stream of events, since composing a deep document overflows the stack."""
        depth = 0
        for count, event in enumerate(yaml.parse(self.text, Loader)):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or count > 2 * MAX_NODES:
                raise self.too_large(event)
            if getattr(event, "tag", None):
                remedy = "Write `not` in place of a leading !, or put the value in quotes."
                raise InputError("YAML takes this ! for a tag", self.at(event.start_mark), remedy)

    def too_large(self, node: Any) -> InputError:
        cause = f"the spec has over {MAX_NODES:,} values, aliases included, or is nested over {MAX_DEPTH} deep"
        return InputError(cause, self.at(node.start_mark), "Keep data in the data file.")

    def plain(self, node: yaml.Node, path: KeyPath) -> Any:
        self.count += 1
        if self.count > MAX_NODES or len(path) > MAX_DEPTH:
            raise self.too_large(node)
        self.places.values[path] = self.place(node)
        if isinstance(node, yaml.SequenceNode):
            self.check_commas(node, node.value)
            return [self.plain(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            self.check_commas(node, [value for _, value in node.value])
            return self.mapping(node, path)
        return None if not getattr(node, "style", "") and node.value in ("", "~", "null") else node.value

    def mapping(self, node: yaml.MappingNode, path: KeyPath) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise InputError("a key must be a name", self.place(key), QUOTE)
            if key.value in result:
                first = self.places.keys[*path, key.value].line
                raise InputError(f'"{key.value}" is given twice', self.place(key), f"It is on line {first} too.")
            self.places.keys[*path, key.value] = self.place(key)
            result[key.value] = self.plain(value, (*path, key.value))
        return result

    def check_commas(self, node: yaml.CollectionNode, values: list[yaml.Node]) -> None:
        for value in values if node.flow_style else []:
            bare = isinstance(value, yaml.ScalarNode) and not value.style
            if bare and value.value.count("(") > value.value.count(")"):
                remedy = 'Put it in quotes, as in {b: "normal(0, 1)"}, or give each entry its own line.'
                raise InputError("inside { } or [ ], a comma ends this value early", self.place(value), remedy)


def read_yaml(text: str, file: str, places: Places, path: KeyPath = (), numbered: bool = True) -> Any:
    return Reader(text, file, places, numbered).read(path)


def write_yaml(values: Any) -> str:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(values, Dumper=dumper, sort_keys=False, allow_unicode=True, width=2**30)
