"""The files of SPSS, Stata, SAS and R, with their value labels and declared missing values."""

from __future__ import annotations

import importlib
import io
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesfit.data import dates
from bayesfit.data.assemble import assemble
from bayesfit.data.cells import Cells, categorical, cell, label, trim
from bayesfit.data.dates import SECONDS_A_DAY
from bayesfit.data.limits import check_cells
from bayesfit.data.read_options import ReadOptions
from bayesfit.data.table import Column, Table
from bayesfit.data.typed import from_python
from bayesfit.errors import InputError, Location, listing

_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": SECONDS_A_DAY, "weeks": 7 * SECONDS_A_DAY}


@contextmanager
def _library(module: str, extra: str, program: str, source: str) -> Iterator[Any]:
    try:
        library = importlib.import_module(module)
    except ImportError:
        remedy = f"Install the extra {extra}, or that library alone: pip install {module}"
        raise InputError(f"reading files of {program} needs {module}", Location(source), remedy) from None
    try:
        with warnings.catch_warnings(action="ignore"):
            yield library
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Neither library has one class for what a damaged file raises.
        cause = f"this file of {program} cannot be read ({type(error).__name__}: {error})"
        raise InputError(cause, Location(source), "Save it again, or export it as CSV.") from None


def read_with_readstat(reader: str, program: str, content: bytes, source: str, options: ReadOptions) -> Table:
    """`reader` names pyreadstat's function, which itself empties the values that are declared missing."""
    with _library("pyreadstat", "readstat", program, source) as pyreadstat:
        read = getattr(pyreadstat, reader)
        about = read(io.BytesIO(content), metadataonly=True, encoding=options.encoding)[1]
        check_cells(about.number_rows or 0, about.number_columns, len(content), source)
        frame, about = read(io.BytesIO(content), encoding=options.encoding)
    single = [name for name, kind in about.readstat_variable_types.items() if kind == "float"]
    frame = frame.astype({name: np.float32 for name in single if frame[name].dtype.kind == "f"})
    contents = [_labelled(values, about.variable_value_labels.get(name, {})) for name, values in frame.items()]
    return assemble(source, list(frame), contents, np.arange(1, len(frame) + 1), options)


def _labelled(values: Any, value_labels: Mapping[Any, str]) -> Cells | Column:
    """Categories in the order of their codes, if every value has a label. The codes stay as its numbers."""
    content = from_python(values)
    named = {label(cell(code)): trim(text) for code, text in value_labels.items()}
    named = {code: text for code, text in named.items() if code and text}
    if not named:
        return content
    column = content.labelled() if isinstance(content, Cells) else content
    codes, spelled = column.labelled
    if not spelled or not named.keys() >= set(spelled):
        return content
    uses = Counter(named.values())
    texts = {code: text if uses[text] == 1 else f"{text} ({code})" for code, text in named.items()}
    try:
        numbers = np.array([*map(float, spelled), np.nan])[codes]
        order = sorted((code for code in texts if code[-1].isdigit()), key=float)
    except ValueError:
        numbers, order = None, sorted(texts)
    # A label that no row has is a category only inside the scale. Those beyond it name the missing values.
    places = [order.index(code) for code in spelled]
    levels = tuple(texts[code] for code in order[min(places) : max(places) + 1])
    return Column(numbers, codes, tuple(texts[code] for code in spelled), levels=levels, is_ordered=True)


def read_r(content: bytes, source: str, options: ReadOptions) -> Table:
    """An RDS file, or an RData file with one data frame. Nothing in it is run."""
    with _library("rdata", "r", "R", source) as rdata:
        parsed = rdata.parser.parse_data(content, extension=".rda" if content.startswith(b"RD") else ".rds")
        classes = {**rdata.conversion.DEFAULT_CLASS_MAP, **_R_CLASSES}
        found = rdata.conversion.convert(parsed, classes, default_encoding=options.encoding or "utf-8")
    objects = found if content.startswith(b"RD") else {"": found}
    frames = {name: value for name, value in objects.items() if isinstance(value, _RFrame)}
    if len(frames) != 1:
        cause = f"this file holds several data frames: {listing(frames)}" if frames else "this file holds no data frame"
        raise InputError(cause, Location(source), 'Save one in R, as in saveRDS(as.data.frame(x), "x.rds").')
    (frame,) = frames.values()
    # A matrix or a list inside the frame is no column that a formula could use.
    columns = {str(name): found for name, cells in frame.columns.items() if (found := _r_column(cells, frame.rows))}
    return assemble(source, list(columns), list(columns.values()), np.arange(1, frame.rows + 1), options)


@dataclass(frozen=True)
class _RFrame:
    """A data frame whose columns stay as their own classes made them."""

    columns: Mapping[str, Any]
    rows: int

    @classmethod
    def of(cls, columns: Any, attributes: Mapping[str, Any]) -> _RFrame:
        """R writes the row names 1 to n as NA and n."""
        names = attributes["row.names"]
        return cls(dict(columns), abs(int(names[1])) if np.ma.is_masked(names) else len(names))


def _r_column(values: Any, rows: int) -> Cells | Column | None:
    """scale() gives a matrix of one column, and a vector may have names."""
    if isinstance(values, Cells | Column):
        return values
    if getattr(values, "shape", None) not in ((rows,), (rows, 1)):
        return None
    return from_python(np.asanyarray(values).ravel())


def _floats(values: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(values).astype(float), np.nan)


def _moments(seconds: np.ndarray) -> Cells | Column:
    return from_python(np.round(np.where(np.isfinite(seconds), seconds, np.nan) * 1e6).astype("datetime64[us]"))


def _factor(values: Any, attributes: Mapping[str, Any]) -> Column:
    codes = np.nan_to_num(_floats(values)).astype(int) - 1
    return categorical(codes, [cell(level) for level in attributes["levels"]], "ordered" in attributes["class"])


def _haven_labelled(values: Any, attributes: Mapping[str, Any]) -> Cells | Column:
    """What haven makes of SPSS and Stata columns. A named vector comes with its names as coordinates."""
    if values.dtype.kind in "fiu":
        values, (low, high) = _floats(values), attributes.get("na_range", (np.inf, -np.inf))
        values[np.isin(values, attributes.get("na_values", ())) | ((values >= low) & (values <= high))] = np.nan
    labels: Any = attributes.get("labels")
    if not hasattr(labels, "coords"):
        return from_python(values)
    return _labelled(values, dict(zip(labels.values.tolist(), labels[labels.dims[0]].values.tolist(), strict=True)))


_R_CLASSES = {
    "data.frame": _RFrame.of,
    "factor": _factor,
    "ordered": _factor,
    "Date": lambda days, attributes: _moments(_floats(days) * SECONDS_A_DAY),
    "POSIXct": lambda seconds, attributes: _moments(_floats(seconds)),
    "difftime": lambda counts, attributes: dates.counting_seconds(
        Column(_floats(counts) * _SECONDS[attributes["units"][0]])
    ),
    "haven_labelled": _haven_labelled,
    # data.table's 64-bit integers, in the bits of doubles.
    "integer64": lambda bits, attributes: from_python(np.ma.masked_equal(np.asarray(bits).view(np.int64), -(2**63))),
}
