"""From a file's bytes to a table. The kind of file is told from its content, never from its name."""

from __future__ import annotations

import importlib
import io
import json
import os
import re
import sys
import zlib
from dataclasses import replace
from pathlib import Path

from bayesfit.data import limits
from bayesfit.data.delimited import read_delimited
from bayesfit.data.read_options import ReadOptions
from bayesfit.data.table import Table
from bayesfit.data.typed import table_from_columns
from bayesfit.errors import InputError, Location, suggest

__all__ = ["ReadOptions", "read_bytes", "read_table", "table_from_columns"]

DATA_SUFFIXES = (".csv", ".tsv", ".gz", ".xlsx", ".parquet", ".sav", ".dta", ".sas7bdat", ".xpt", ".rds")
# How each kind of file begins, and the module that unpacks it. R may use any of the three.
_PACKINGS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9]1AY&SY": "bz2", rb"\xfd7zXZ\0": "lzma"}
# Likewise, with pyreadstat's function and the program's name.
_STATISTICAL = {
    rb"\$FL[23]@": ("read_sav", "SPSS"),
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": ("read_dta", "Stata"),
    rb"\0{12}\xc2\xea\x81\x60": ("read_sas7bdat", "SAS"),
    rb"HEADER RECORD\*{7}LIB": ("read_xport", "SAS"),
}
_R = rb"(RDX[23]\n)?X\n\0\0\0[\x02\x03]"
_BLOCK = 2**22  # bytes that are unpacked between two checks of the limit


def read_bytes(path: Path | str) -> bytes:
    """A file's content. `-` is standard input."""
    if str(path) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("the data is to come from standard input, but nothing is piped in")
        return sys.stdin.buffer.read()
    path = Path(path)
    try:
        return path.read_bytes()
    except FileNotFoundError:
        suffixes = (*DATA_SUFFIXES, path.suffix)
        beside = sorted(other.name for other in path.parent.glob("[!.]*.*") if other.suffix in suffixes)
        remedy = suggest(path.name, beside, "Its folder has") if beside else ""
        raise InputError(f'there is no data file "{path}"', None, remedy) from None
    except (OSError, ValueError) as error:
        if os.path.isdir(path):  # noqa: PTH112
            raise InputError(f'"{path}" is a folder, not a data file') from None
        raise InputError(f'cannot read "{path}": {getattr(error, "strerror", error)}') from None


def read_table(content: bytes, name: str, options: ReadOptions = ReadOptions()) -> Table:
    """The table in a file of any kind, packed or not. `name` is for messages."""
    for start, module in _PACKINGS.items():
        if re.match(start, content):
            content = _unpack(content, name, module)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from bayesfit.data.workbook import read_workbook

        return read_workbook(content, name, options)
    # A CSV may well start with a column named PAR1.
    if content.startswith(b"PAR1") and (content.endswith(b"PAR1") or b"\0" in content[:4096]):
        from bayesfit.data.parquet import read_parquet

        return read_parquet(content, name, options)
    for start, (reader, program) in _STATISTICAL.items():
        if re.match(start, content):
            from bayesfit.data.statistical import read_with_readstat

            return read_with_readstat(reader, program, content, name, options)
    if re.match(_R, content):
        from bayesfit.data.statistical import read_r

        return read_r(content, name, options)
    content, notes = _utf8(content, name, options.encoding)
    return replace(read_delimited(content, name, options), notes=notes)


def _unpack(content: bytes, name: str, module: str) -> bytes:
    library, limit, unpacked = importlib.import_module(module), limits.unpacked_limit(len(content)), io.BytesIO()
    try:
        with library.open(io.BytesIO(content)) as file:
            while block := file.read(_BLOCK):
                if unpacked.tell() + unpacked.write(block) > limit:
                    raise limits.too_large(limit, name, "If that is expected, unpack it first.")
    except (OSError, EOFError, getattr(library, "LZMAError", zlib.error)) as error:
        raise InputError(f"this {module} file is damaged ({error})", Location(name)) from None
    return unpacked.getvalue()


def _utf8(content: bytes, name: str, given: str | None) -> tuple[bytes, tuple[str, ...]]:
    """The text as UTF-8 without a byte-order mark, which is what Arrow takes, and a note if it was not."""
    if given is None and content.isascii() and b"\0" not in content:
        return content, ()
    # JSON's rule tells UTF-8, UTF-16 and UTF-32 apart by their first bytes. What is none of them came from Windows.
    for encoding in [given] if given else [json.detect_encoding(content), "cp1252"]:
        try:
            text = content.decode(encoding).removeprefix("\ufeff")
        except (LookupError, ValueError) as error:
            if given:
                remedy = "Set data.encoding to the file's own, such as utf-8, cp1252 or shift_jis."
                raise InputError(f"cannot read this as {given} ({error})", Location(name), remedy) from None
            continue
        if "\0" not in text:
            note = f"{name} is not UTF-8, and was read as {encoding}. If its letters look wrong, set data.encoding."
            return text.encode(), () if given or "utf-8" in encoding else (note,)
    raise InputError(
        "this is not a CSV file or another kind that can be read, or its encoding is an unusual one",
        Location(name),
        "Export the data as CSV, or name the encoding with data.encoding.",
    )
