"""Between numpy and Arrow through raw buffers: `pa.array` and `to_numpy` import pandas, which is slow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from bayesfit.arrays import Bools, Floats, Ints


def to_arrow(values: np.ndarray, valid: Bools | None = None) -> pa.Array:
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    buffers = [bits, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_dictionary(codes: Ints, labels: Sequence[str]) -> pa.Array:
    encoded = [label.encode() for label in labels]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    texts = pa.Array.from_buffers(pa.string(), len(labels), buffers)
    return pa.DictionaryArray.from_arrays(to_arrow(codes.astype(np.int32), codes >= 0), texts)


def _gather(chunks: Sequence[pa.Array], dtype: Any, null: float) -> np.ndarray:
    values = np.empty(sum(map(len, chunks)), dtype)
    start = 0
    for chunk in filter(len, chunks):
        if chunk.type != pa.from_numpy_dtype(dtype):
            raise pa.ArrowInvalid(f"expected {np.dtype(dtype)}, found {chunk.type}")
        (bits, buffer), part = chunk.buffers(), values[start : start + len(chunk)]
        part[:] = np.frombuffer(buffer, dtype, chunk.offset + len(chunk))[chunk.offset :]
        if chunk.null_count:
            valid = np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")
            part[valid[chunk.offset : chunk.offset + len(chunk)] == 0] = null
        start += len(chunk)
    return values


def floats(column: pa.ChunkedArray) -> Floats:
    return _gather(column.chunks, np.float64, np.nan)


def integers(column: pa.ChunkedArray) -> Ints:
    return _gather(column.chunks, np.int64, 0)


def codes_and_labels(column: pa.ChunkedArray) -> tuple[Ints, list[str]]:
    """Splits a dictionary column into its codes and labels. A null has the code -1."""
    chunks = column.unify_dictionaries().chunks
    labels = chunks[0].dictionary.to_pylist() if chunks else []
    return _gather([chunk.indices for chunk in chunks], np.int32, -1), labels
