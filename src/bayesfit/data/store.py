"""A run's rows as an ordinary Parquet file that gives the same table back.

Each column is stored under its own name, as labels if it has any. The numbers of a labelled column and
the source lines go in extra columns, which a note in the file's metadata names.
"""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bayesfit.data import buffers
from bayesfit.data.table import Column, Table

NOTE = b"bayesfit"


def write_rows(table: Table, path: Path | str) -> None:
    """No label or category is written that only other rows have."""
    table = table.compacted()
    arrays: dict[str, pa.Array] = {}
    extras: dict[str, pa.Array] = {}

    def extra(name: str, values: np.ndarray) -> str:
        while name in table.columns or name in extras:
            name = "." + name
        extras[name] = buffers.to_arrow(values)
        return name

    numbers = {}
    for name, column in table.columns.items():
        if column.codes is None and name not in table.faults:
            arrays[name] = buffers.to_arrow(np.asarray(column.numbers, np.float64))
            continue
        arrays[name] = buffers.to_dictionary(*column.labelled)
        if column.numbers is not None and name not in table.faults:
            numbers[name] = extra(f".{name}.number", np.asarray(column.numbers, np.float64))
    note = {
        "source": table.source,
        "columns": list(arrays),
        "numbers": numbers,
        "dates": [name for name, column in table.columns.items() if column.is_date],
        "lines": extra(".line", np.asarray(table.lines, np.int64)),
        "positions": None if table.row_numbers is None else extra(".row", np.asarray(table.row_numbers, np.int64)),
        "categories": {name: [c.levels, c.is_ordered] for name, c in table.columns.items() if c.levels},
        "conventions": {name: column.convention for name, column in table.columns.items() if column.convention},
    }
    arrays |= extras
    fields = [pa.field(name, array.type, pa.types.is_dictionary(array.type)) for name, array in arrays.items()]
    schema = pa.schema(fields, {NOTE: json.dumps(note)})
    batch = pa.RecordBatch.from_arrays(list(arrays.values()), schema=schema)
    with pa.OSFile(str(path), "wb") as file:
        pq.write_table(
            pa.Table.from_batches([batch]),
            file,
            compression="none",
            use_dictionary=[field.name for field in fields if field.nullable],
            dictionary_pagesize_limit=2**30,  # past this limit the labels would lose their order
            write_statistics=False,
            write_page_checksum=True,
        )


def stored_table(file: pq.ParquetFile) -> Table | None:
    """The table, if `write_rows` wrote this file. The first release noted no positions, categories or conventions."""
    if NOTE not in (file.schema_arrow.metadata or {}):
        return None
    note = json.loads(file.schema_arrow.metadata[NOTE])
    extras = [*note["numbers"].values(), note["lines"], note.get("positions")]
    if file.schema_arrow.names != [*note["columns"], *filter(None, extras)]:
        return None  # Another program has copied the note along with edited rows.

    def stored(name: str) -> pa.ChunkedArray:
        array = file.read([name], use_threads=False).column(name)
        if len(array) != file.metadata.num_rows:
            raise ValueError(f'column "{name}" is cut short')
        return array

    def column(name: str) -> Column:
        array, is_date, convention = stored(name), name in note["dates"], note.get("conventions", {}).get(name, "")
        if not pa.types.is_dictionary(array.type):
            return Column(buffers.floats(array), is_date=is_date, convention=convention)
        codes, labels = buffers.codes_and_labels(array)
        if codes.max(initial=-1) >= len(labels):
            raise ValueError(f'column "{name}" has lost labels')
        numbers = buffers.floats(stored(note["numbers"][name])) if name in note["numbers"] else None
        levels, is_ordered = note.get("categories", {}).get(name, ((), False))
        is_date = is_date and numbers is not None
        return Column(numbers, codes, tuple(labels), is_date, tuple(levels), is_ordered, convention)

    columns = {name: column(name) for name in note["columns"]}
    positions = buffers.integers(stored(note["positions"])) if note.get("positions") else None
    lines = buffers.integers(stored(note["lines"]))
    return Table(str(note["source"]), columns, lines, row_numbers=positions)
