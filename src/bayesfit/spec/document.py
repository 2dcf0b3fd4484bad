"""A validated spec that remembers where each of its values was written."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bayesfit.errors import InputError, Location
from bayesfit.formula.parse import parse
from bayesfit.formula.tree import Tree
from bayesfit.spec.schema import Spec
from bayesfit.spec.validate import validate
from bayesfit.spec.yaml_text import MAX_BYTES, KeyPath, Places, read_yaml, write_yaml

# Below these keys come the user's own names, which may hold dots.
NAMED = [
    ("priors",),
    ("data", "na"),
    ("data", "derive"),
    ("data", "factors"),
    ("data", "contrasts"),
    ("sampler", "init"),
    ("sampler", "grid"),
]
LONG_FORMS: dict[KeyPath, str] = {("data",): "path", ("family",): "name"}


@dataclass(frozen=True)
class Document:
    spec: Spec
    file: str
    folder: Path
    places: Places

    def at(self, *path: str | int) -> Location:
        """Where a value stands, or else the nearest thing that holds it."""
        return self.places.value(path, self.file)

    def key_at(self, *path: str | int) -> Location:
        return self.places.keys.get(path) or self.at(*path)

    def text_at(self, text: str, *path: str | int) -> Location:
        """A place whose span is exactly `text`, the value at `path`."""
        where = self.at(*path)
        if where.text[where.start : where.end] != text.replace("\n", " "):
            return replace(where, text=text, start=0, end=len(text))
        return where

    def tree(self, text: str, *path: str | int) -> Tree:
        return parse(text, self.text_at(text, *path))

    @property
    def data_path(self) -> Path | str:
        path = self.spec.data.path
        return path if path == "-" else self.folder / Path(path).expanduser()


def read_text(path: Path, kind: str = "spec") -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the {kind} {path}: {error.strerror}", remedy="Check the path.") from None
    except UnicodeError:
        raise InputError(f"the {kind} is not UTF-8 text", Location(str(path)), "Save it as UTF-8.") from None
    if len(text) > MAX_BYTES:
        remedy = "Is this the data file? Name that in the spec, under data."
        raise InputError(f"the {kind} is longer than {MAX_BYTES:,} characters", Location(str(path)), remedy)
    return unicodedata.normalize("NFC", text)  # as data files are


def load_spec(source: Path | str | Mapping[str, Any], settings: Sequence[str] = ()) -> Document:
    """Reads a spec from a file or a mapping. Each setting is `dotted.key=value`, as `--set` takes it."""
    if isinstance(source, Mapping):
        text = write_yaml(json.loads(json.dumps(dict(source), default=_plain)))
        file, folder = "spec", Path()
    else:
        text, file, folder = read_text(Path(source)), str(source), Path(source).parent
    return read_spec(text, file, folder, settings, numbered=not isinstance(source, Mapping))


def read_spec(text: str, file: str, folder: Path, settings: Sequence[str] = (), numbered: bool = True) -> Document:
    places = Places()
    values = read_yaml(text, file, places, numbered=numbered)
    if not isinstance(values, dict):
        remedy = "A first spec has two lines:\n  data: heights.csv\n  formula: height ~ weight"
        raise InputError("a spec is a set of keys with values", places.value((), file), remedy)
    for setting in settings:
        _apply(values, places, setting)
    return Document(validate(values, places, file), file, folder, places)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def split_setting(setting: str, option: str = "--set") -> tuple[str, str]:
    """The key and the value, split at the first = outside brackets, since a key may be `priors.b_bs(x,df=5)`."""
    match = re.fullmatch(r"((?:[^=(]|\([^)]*\))+)=(.*)", setting, re.DOTALL)
    if not match:
        raise InputError("this needs the form KEY=VALUE", Location.of_option(option, setting))
    return match[1].strip(), match[2].strip()


def refuse_repeats(settings: Sequence[str]) -> None:
    """Refuses a key that is set twice in one list, where the later would silently replace the earlier."""
    keys = [split_setting(setting)[0] for setting in settings]
    for index, key in enumerate(keys):
        if key in keys[:index]:
            raise InputError(f"{key} is set twice", Location.of_option("--set", settings[index]), "Set it once.")


def _apply(values: dict[str, Any], places: Places, setting: str) -> None:
    key, text = split_setting(setting)
    path: KeyPath = tuple(key.split("."))
    for prefix in NAMED:
        if path[: len(prefix)] == prefix and len(path) > len(prefix):
            path = (*prefix, key.split(".", len(prefix))[-1])
    holder = values
    for depth, part in enumerate(map(str, path[:-1]), 1):
        inner = holder.get(part) or {}
        if isinstance(inner, str) and path[:depth] in LONG_FORMS:
            inner = {LONG_FORMS[path[:depth]]: inner}
        if not isinstance(inner, dict):
            raise InputError(f'"{part}" has no keys of its own', Location.of_option("--set", setting))
        holder[part] = inner
        holder = inner
    places.forget(path)
    for depth in range(1, len(path) + 1):
        places.keys.setdefault(path[:depth], Location("--set", None, setting, 0, len(key)))
    if text[:1] in ("[", "{", '"', "'", "") or text == "null":
        value = read_yaml(text, "--set", places, path, numbered=False)
    else:
        value, places.values[path] = text, Location.of_option("--set", text)
    if value is None:
        holder.pop(str(path[-1]), None)
    else:
        holder[str(path[-1])] = value


def with_keys(document: Document, section: str, **keys: Any) -> Document:
    """The document with other values for some keys in one section of its spec."""
    changed = getattr(document.spec, section).model_copy(update=keys)
    return replace(document, spec=document.spec.model_copy(update={section: changed}))
