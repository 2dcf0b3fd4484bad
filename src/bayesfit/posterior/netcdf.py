"""posterior.nc: ArviZ's groups in a netCDF 4 file, written and read without loading ArviZ."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bayesfit.arrays import Floats, Ints
from bayesfit.errors import InputError

SLAB_CELLS = 2**17  # of a long array, this many numbers are made and written at a time
SLAB_LEVELS = 256  # few enough to hold all their draws
HELD_CELLS = 2**24  # an array up to this size is read whole, once
SAMPLE_DIMENSIONS = ("chain", "draw")


def variable_name(name: str) -> str:
    """netCDF has no room for a slash, so the division sign that looks like one stands in."""
    return name.replace("/", "\N{DIVISION SLASH}")


class Group:
    """One of ArviZ's groups, open for writing.

    A netCDF dimension is an HDF5 dimension scale. h5py writes them in a fifth of h5netcdf's time.
    """

    def __init__(self, file: h5py.File, name: str, shape: tuple[int, ...] = ()) -> None:
        self.group, self.shape = file.create_group(name, track_order=True), shape
        self.sample_dimensions = SAMPLE_DIMENSIONS[: len(shape)]
        self._coordinates: dict[str, Sequence[Any]] = {}
        self._scales: dict[str, h5py.Dataset] = {}
        for dimension, size in zip(self.sample_dimensions, shape, strict=True):
            self.coordinate(dimension, range(size))

    def coordinate(self, name: str, labels: Sequence[Any]) -> None:
        data = np.array(labels, dtype=h5py.string_dtype() if isinstance(labels[0], str) else None)
        # Without track_order, a scale has room for only some four thousand variables.
        scale = self.group.create_dataset(name, data=data, track_order=True)
        scale.make_scale(name)
        self._coordinates[name], self._scales[name] = labels, scale

    def dimensions(self, coordinates: Mapping[str, Sequence[Any]], taken: Iterable[str]) -> tuple[str, ...]:
        """A grouping named like a parameter, or `chain`, gets an underscore."""
        found = []
        for name, labels in coordinates.items():
            name = variable_name(name).strip()
            while name in taken or self._coordinates.get(name, labels) is not labels:
                name += "_"
            if name not in self._coordinates:
                self.coordinate(name, labels)
            found.append(name)
        return *self.sample_dimensions, *found

    def _variable(self, name: str, dimensions: tuple[str, ...], **storage: Any) -> h5py.Dataset:
        shape = tuple(len(self._coordinates[dimension]) for dimension in dimensions)
        dataset = self.group.create_dataset(variable_name(name), shape, **storage)
        for axis, dimension in enumerate(dimensions):
            h5py.h5ds.attach_scale(dataset.id, self._scales[dimension].id, axis)
        return dataset

    def write(self, name: str, values: Any, dimensions: tuple[str, ...] | None = None) -> None:
        values = np.asarray(values)
        is_flag = values.dtype == bool
        dataset = self._variable(
            name, dimensions or self.sample_dimensions, data=values.astype(np.int8) if is_flag else values
        )
        if is_flag:
            dataset.attrs["dtype"] = "bool"  # xarray's convention

    def stream(self, name: str, read: Callable[[slice], Floats], dimensions: tuple[str, ...]) -> None:
        """Writes a long array, which is `read` a slab of its second axis at a time."""
        count, *inner = (len(self._coordinates[dimension]) for dimension in dimensions[2:])
        step = min(count, max(8, SLAB_CELLS // math.prod([*self.shape, *inner])))
        dataset = self._variable(name, dimensions, dtype=float, chunks=(1, min(self.shape[1], 1000), step, *inner))
        for start in range(0, count, step):
            slab = np.ascontiguousarray(read(slice(start, start + step)))
            dataset[:, :, start : start + step] = slab.reshape(*self.shape, -1, *inner)


class StoredArray:
    """An array too long to hold, read as `self[:, positions]` with chain after chain on the first axis."""

    def __init__(self, dataset: h5py.Dataset, kept: Ints | slice) -> None:
        chains, length, *inner = dataset.shape
        draws = np.arange(chains * length)[kept]
        self.shape, self.step = (len(draws), *inner), (dataset.chunks or dataset.shape)[2]
        chain, draw = np.divmod(draws, length)
        span = np.s_[chain.min() : chain.max() + 1, draw.min() : draw.max() + 1]
        within, step = (chain - chain.min(), draw - draw.min()), self.step

        # Neighbouring chunks of rows ask for the same slabs.
        @lru_cache(max(2, HELD_CELLS // (len(draws) * step * math.prod(inner[1:]))))
        def slab(number: int) -> Floats:
            return dataset[*span, number * step : (number + 1) * step][within]

        self._slab = slab

    def __getitem__(self, index: tuple[slice, Ints | slice]) -> Floats:
        slabs, places = np.divmod(np.arange(self.shape[1])[index[1]], self.step)
        result = np.empty((self.shape[0], len(slabs), *self.shape[2:]))
        for number in np.unique(slabs).tolist():
            result[:, slabs == number] = self._slab(number)[:, places[slabs == number]]
        return result[index[0]]


def read_levels(values: Mapping[str, Any], name: str, levels: slice) -> Floats:
    """Reads all draws of some levels, whether the array is held, stored, or only made when it is asked for."""
    return values[name][:, levels]


def slabs(values: Mapping[str, Any], name: str, levels: int) -> Iterator[Floats]:
    """Reads an array a few levels at a time."""
    return (values[name][:, start : start + SLAB_LEVELS] for start in range(0, levels, SLAB_LEVELS))


class StoredValues(Mapping[str, Any]):
    """The draws of a file as `parameters.base.Values`, read as they are asked for."""

    def __init__(self, group: h5py.Group, names: Sequence[str], kept: Ints | slice = slice(None)) -> None:
        self.group, self.names, self.kept = group, dict.fromkeys(names), kept
        self._read: dict[str, Any] = {}

    def subset(self, draws: Ints) -> StoredValues:
        return StoredValues(self.group, list(self.names), draws)

    def __getitem__(self, name: str) -> Any:
        if name not in self._read:
            if name not in self.names:
                raise KeyError(name)
            dataset = own_dataset(self.group, variable_name(name))
            if dataset.size > HELD_CELLS:
                self._read[name] = StoredArray(dataset, self.kept)
            else:
                self._read[name] = dataset[...].reshape(-1, *dataset.shape[2:])[self.kept]
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def own_dataset(group: h5py.Group, name: str) -> h5py.Dataset:
    """HDF5 can point into other files, which a run from someone else must not make us read."""
    if isinstance(group.get(name, getlink=True), h5py.HardLink):
        found = group[name]
        if isinstance(found, h5py.Group) or not (found.external or found.is_virtual):
            return found
    raise InputError(
        f"{Path(group.file.filename).name} does not hold {name}", remedy="The run is damaged. Fit it again."
    )
