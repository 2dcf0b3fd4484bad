"""Columns that come with types: Arrow tables, data frames and arrays. Their text is read as a CSV's is."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from bayesfit.data import buffers, dates
from bayesfit.data.assemble import assemble
from bayesfit.data.cells import LARGEST_WHOLE, Cell, Cells, categorical, cell, trim
from bayesfit.data.read_options import ReadOptions
from bayesfit.data.table import Column, Table, in_order
from bayesfit.errors import InputError, Location, listing

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# Polars sorts a Categorical as text. The order of its dictionary is only that in which the labels were first met.
_POLARS_CATEGORICAL = b"_PL_CATEGORICAL2"


def table_from_columns(
    columns: Mapping[Any, Any] | Any, name: str = "the data", options: ReadOptions = ReadOptions()
) -> Table:
    """Reads a pandas, Polars or Arrow table, or a mapping of names to sequences. Rows count from 1."""
    if hasattr(columns, "get_columns"):  # Polars, some of whose types Arrow lacks
        columns = {series.name: series for series in columns.get_columns()}
    if isinstance(columns, pa.Table | pa.RecordBatch):
        table = pa.table(columns)
        return table_from_arrow(zip(table.schema, table.columns, strict=True), len(table), name, options)
    if not hasattr(columns, "items") or getattr(columns, "ndim", 2) != 2:
        kind = type(columns).__name__
        raise InputError(f"{name} is a {kind}", None, "Give a DataFrame, or a dict of names and columns.")
    names = [trim(str(key)) for key, _ in columns.items()]
    for key, values in columns.items():
        is_sequence = isinstance(values, Iterable) and hasattr(values, "__len__") and getattr(values, "ndim", 1) == 1
        if not is_sequence or isinstance(values, str | bytes | Mapping | set):
            raise InputError(f'column "{key}" of {name} is not a sequence with one value a row')
    sizes = [len(values) for _, values in columns.items()]
    if len(set(sizes)) > 1:
        lengths = listing(f"{key} has {size:,}" for key, size in zip(names, sizes, strict=True))
        raise InputError(f"the columns of {name} differ in length: {lengths}")
    contents = [from_python(values) for _, values in columns.items()]
    return assemble(name, names, contents, np.arange(1, max(sizes, default=0) + 1), options)


def table_from_arrow(
    columns: Iterable[tuple[pa.Field, pa.ChunkedArray]], rows: int, source: str, options: ReadOptions
) -> Table:
    """A field of a dictionary type declares categories, though its values may have come without the dictionary."""
    names, contents, faults = [], [], {}
    for field, column in columns:
        if field.name.startswith("__index_level_"):  # an unnamed index from pandas
            continue
        names.append(name := trim(field.name))
        try:
            contents.append(_from_arrow(column, field))
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            contents.append(Column(None, np.full(rows, -1)))
            cause = f'column "{name}" holds {field.type}, which is not numbers, text or dates'
            faults[name] = InputError(cause, Location(source))
    table = assemble(source, names, contents, np.arange(1, rows + 1), options)
    return replace(table, faults={**table.faults, **faults})


def _from_arrow(column: pa.ChunkedArray, field: pa.Field) -> Cells | Column:
    kind, types = column.type, pa.types
    if types.is_dictionary(field.type):
        return _categories(column, field)
    if types.is_dictionary(kind):
        return Cells.of_codes(*_codes_and_cells(column))
    if types.is_floating(kind):
        return Column(_as_written(column))
    if types.is_duration(kind) or types.is_time(kind):
        ticks = column.cast(pa.int32() if types.is_time32(kind) else pa.int64()).cast(pa.float64(), safe=False)
        return dates.counting_seconds(Column(buffers.floats(ticks) / _PER_SECOND[kind.unit]))
    if types.is_integer(kind):
        numbers = buffers.floats(column.cast(pa.float64(), safe=False))
        if not (np.abs(numbers) >= LARGEST_WHOLE).any():
            return Column(numbers)
    if types.is_timestamp(kind):  # Stored in UTC, whatever its zone.
        column = column.cast(pa.timestamp("us"), safe=False)
    codes, labels = buffers.codes_and_labels(column.cast(pa.string()).dictionary_encode())
    if types.is_decimal(kind):
        return Column(np.array([*map(float, labels), np.nan])[codes])
    return Cells.of_codes(codes, map(str.upper, labels) if types.is_boolean(kind) else labels)


def _as_written(column: pa.ChunkedArray) -> np.ndarray:
    """A float32 stands for its shortest spelling, so 0.2 is 0.2 and not 0.20000000298."""
    if column.type == pa.float16():
        values, codes = np.unique_inverse(buffers.floats(column.cast(pa.float64())).astype(np.float16))
        return values.astype(str).astype(float)[codes]
    return buffers.floats(column if column.type == pa.float64() else column.cast(pa.string()).cast(pa.float64()))


def _codes_and_cells(column: pa.ChunkedArray) -> tuple[np.ndarray, list[Cell]]:
    kind = column.type.value_type
    column = column.cast(pa.dictionary(pa.int32(), pa.large_string() if pa.types.is_string_view(kind) else kind))
    codes, values = buffers.codes_and_labels(column)
    return codes, [cell(np.float32(value) if kind == pa.float32() else value) for value in values]


def _categories(column: pa.ChunkedArray, field: pa.Field) -> Column:
    has_dictionary = pa.types.is_dictionary(column.type)
    found = categorical(*_codes_and_cells(column if has_dictionary else column.dictionary_encode()), field.type.ordered)
    if has_dictionary and _POLARS_CATEGORICAL not in (field.metadata or {}):
        return found
    note = "" if has_dictionary else "holds categories that are not text, whose order Parquet loses, so they are sorted"
    return replace(found, levels=tuple(in_order(found.labels)), note=note)


def from_python(values: Any) -> Cells | Column:
    """Reads one column of a frame or a mapping."""
    dtype = getattr(values, "dtype", None)
    if dtype is not None and hasattr(dtype, "ordered"):  # pandas
        index = dtype.categories  # Iterating over it would widen a float32.
        categories = [*map(_cell, index.to_numpy() if index.dtype == np.float32 else index)]
        return categorical(np.asarray(getattr(values, "cat", values).codes), categories, bool(dtype.ordered))
    if isinstance(values, np.ma.MaskedArray):
        pairs = zip(values.data, np.ma.getmaskarray(values), strict=True)
        return Cells.of("" if is_masked else cell(value) for value, is_masked in pairs)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
        if dtype.kind == "f" and dtype.itemsize < 8:
            native = np.asarray(values, dtype.newbyteorder("="))
            return Column(_as_written(pa.chunked_array([buffers.to_arrow(native)])))
        numbers = np.array(values, np.float64)
        if dtype.kind == "f" or not (np.abs(numbers) >= LARGEST_WHOLE).any():
            return Column(numbers)
    elif isinstance(dtype, np.dtype) and dtype.kind == "m":
        return dates.counting_seconds(Column(np.asarray(values) / np.timedelta64(1, "s")))
    elif isinstance(dtype, np.dtype) and dtype.kind == "M":
        values = np.asarray(values).astype("datetime64[us]").tolist()
    else:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Lists and the like are read as their text.
            if isinstance(values, pa.Array | pa.ChunkedArray):
                return _from_arrow(pa.chunked_array(values), pa.field("", values.type))
            # A Series of Polars, or one of pandas that Arrow holds.
            if hasattr(values, "to_frame") and (hasattr(values, "to_arrow") or hasattr(dtype, "pyarrow_dtype")):
                table = pa.table(values.to_frame())
                return _from_arrow(table.column(0), table.field(0))
    return Cells.of(map(_cell, values))


def _cell(value: object) -> Cell:
    # pandas's NA and NaT are known by name, so that pandas need not be imported.
    return "" if type(value).__name__ in ("NAType", "NaTType") else cell(value)
