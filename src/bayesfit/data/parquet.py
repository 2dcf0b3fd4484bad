"""Parquet files: a run's own rows, and those that other programs wrote."""

from __future__ import annotations

import base64
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from bayesfit.data import store
from bayesfit.data.limits import check_cells
from bayesfit.data.read_options import ReadOptions
from bayesfit.data.table import Table
from bayesfit.data.typed import table_from_arrow
from bayesfit.errors import InputError, Location


def read_parquet(content: bytes, source: str, options: ReadOptions) -> Table:
    opened = partial(pq.ParquetFile, pa.BufferReader(content), page_checksum_verification=True)
    try:
        if (table := store.stored_table(file := opened())) is not None:
            return table
        metadata, fields = file.metadata, _declared_fields(file)
        rows = sum(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        check_cells(rows, len(fields), len(content), source)
        # Text is read as it is stored, each label once, or a long label would be held once for every row.
        texts = [field.name for field in fields if field.type in (pa.string(), pa.large_string(), pa.string_view())]
        file = opened(read_dictionary=texts)
        return table_from_arrow(((field, _column(file, field.name)) for field in fields), rows, source, options)
    except MemoryError:  # Arrow's own is an ArrowException too, but is no damage.
        raise
    except (OSError, pa.ArrowException, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = str(error).strip().partition("\n")[0]
        remedy = "Export it again."
        raise InputError(f"this Parquet file is missing or damaged ({cause})", Location(source), remedy) from None


def _declared_fields(file: pq.ParquetFile) -> list[pa.Field]:
    """The fields as the writer had them. Arrow's reader forgets that a column of numbers was categorical."""
    written = (file.metadata.metadata or {}).get(b"ARROW:schema")
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written))) if written else ()
    categorical = {field.name: field for field in schema if pa.types.is_dictionary(field.type)}
    return [categorical.get(field.name, field) for field in file.schema_arrow]


def _column(file: pq.ParquetFile, name: str) -> pa.ChunkedArray:
    """Reads one column, so that the file is never held twice. A name with a dot may bring other columns along."""
    table = file.read([name], use_threads=False)
    return table.column(table.column_names.index(name))
