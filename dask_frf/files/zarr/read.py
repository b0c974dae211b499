"""Read a Zarr store. A user's own arrays are read here, and a converted table is passed on to its reader."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import zarr

from dask_frf.files.arrow.casts import to_plain
from dask_frf.files.arrow.to_pandas import add_originals
from dask_frf.files.columns import select_columns
from dask_frf.files.options import ReadOptions
from dask_frf.files.parts import TEXT_BYTES, Parts, original_name, rows_per_partition
from dask_frf.files.source import Source
from dask_frf.files.zarr.cf_conventions import decode_cf
from dask_frf.files.zarr.manifest import read_manifest
from dask_frf.files.zarr.read_converted import read_converted
from dask_frf.files.zarr.store import read_rows, reporting_damage, store_at
from dask_frf.table.frames import TEXT_DTYPE, text_dtype


class _Columns(NamedTuple):
    """One of a user's arrays, and the names of the columns that it holds."""

    array: zarr.Array
    names: list[str]


def zarr_column_names(source: Source, options: ReadOptions) -> list[str]:
    if manifest := read_manifest(source.fs, source.root):
        return manifest["columns"]
    return _all_names(_open_arrays(source))


def read_zarr(source: Source, options: ReadOptions, columns: Collection[str] | None) -> Parts:
    if manifest := read_manifest(source.fs, source.root):
        return read_converted(source.fs, source.root, manifest, options, columns)
    arrays = _open_arrays(source)
    chosen = set(select_columns(_all_names(arrays), columns))
    lossy = chosen.intersection(_all_names([each for each in arrays if _holds_bytes(each.array)]))

    def with_originals(kept: Sequence[str]) -> Parts:
        wanted = {*chosen, *kept}
        needed = [each for each in arrays if not wanted.isdisjoint(each.names)]
        _check_is_table(needed, source.root)
        read_part = partial(_read_part, needed, chosen, set(kept))
        return Parts(read_part, _divide_rows(needed), read_part(slice(0, 0)), lossy, with_originals)

    return with_originals(())


def _open_arrays(source: Source) -> list[_Columns]:
    """Open the store's 2-D array, whose columns are named x0, x1 and so on, and then its 1-D arrays by name."""
    with reporting_damage(source.root, "is not a complete Zarr store"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Object at .*_\$folder\$ ")  # S3's folder markers
        node = zarr.open(store=store_at(source.fs, source.root), mode="r")
        arrays = {"X": node} if isinstance(node, zarr.Array) else dict(sorted(node.arrays()))
    matrix = arrays.pop("X") if "X" in arrays and arrays["X"].ndim == 2 else None
    vectors = [_Columns(array, [name]) for name, array in arrays.items() if array.ndim == 1]

    expected = f"{source.root} must be a 2-D array, or a group of 1-D arrays with at most one 2-D array, named X"
    for name, array in arrays.items():
        if array.ndim > 1:
            raise ValueError(f"{expected}, but {name!r} has shape {array.shape}.")
    if matrix is None:
        if not vectors or isinstance(node, zarr.Array):
            raise ValueError(f"{expected}.")
        return vectors
    n_rows, n_columns = matrix.shape
    # An array with one entry for each column of X, such as their names, is not a column.
    vectors = [each for each in vectors if each.array.shape[0] == n_rows or each.array.shape[0] != n_columns]
    return [_Columns(matrix, [f"x{j}" for j in range(n_columns)]), *vectors]


def _all_names(arrays: list[_Columns]) -> list[str]:
    return [name for each in arrays for name in each.names]


def _holds_bytes(array: zarr.Array) -> bool:
    return array.dtype.kind in "SO" or (array.dtype.kind == "V" and not array.dtype.names)


def _check_is_table(arrays: list[_Columns], root: str) -> None:
    n_rows = arrays[0].array.shape[0]
    for array, names in arrays:
        if array.shape[0] != n_rows:
            raise ValueError(f"In {root}, {names[0]!r} has {array.shape[0]} rows, not {n_rows}.")
        if array.dtype.kind not in "biufMmUT" and not _holds_bytes(array):
            raise ValueError(f"In {root}, {names[0]!r} holds {array.dtype}, not numbers, dates or text.")


def _divide_rows(arrays: list[_Columns]) -> list[slice]:
    """Divide the rows into parts. If it can, a part takes whole chunks of the first array, to decode each once."""
    first = arrays[0].array
    chunk_rows = first.chunks[0]
    step = rows_per_partition(sum(len(names) * _cell_bytes(array) for array, names in arrays))
    if chunk_rows <= 2 * step:
        step = max(1, step // chunk_rows) * chunk_rows
    return [slice(start, start + step) for start in range(0, first.shape[0], step)]


def _cell_bytes(array: zarr.Array) -> int:
    return TEXT_BYTES if array.dtype.kind in "TO" else array.dtype.itemsize


def _read_part(arrays: list[_Columns], chosen: set[str], kept: set[str], rows: slice) -> pd.DataFrame:
    return pd.concat([frame for each in arrays for frame in _read_columns(each, chosen, kept, rows)], axis=1)


def _read_columns(columns: _Columns, chosen: set[str], kept: set[str], rows: slice) -> Iterator[pd.DataFrame]:
    """Yield an array's `chosen` columns, and the originals of its `kept` ones."""
    array, names = columns
    values = read_rows(array, rows).reshape(-1, len(names))
    wanted = [j for j, name in enumerate(names) if name in chosen or name in kept]
    if len(wanted) < len(names):
        values = values[:, wanted]
        names = [names[j] for j in wanted]
    chosen_names = [name for name in names if name in chosen]
    kept_names = [name for name in names if name in kept]
    if _holds_bytes(array):
        table = pa.table([pa.array(column.tolist(), pa.binary()) for column in values.T], names)
        text = {
            name: to_plain(table[name], pa.large_string()).to_pandas(types_mapper=text_dtype) for name in chosen_names
        }
        yield add_originals(pd.DataFrame(text, index=range(len(table))), table.select(kept_names))
        return
    if values.dtype.kind in "UT":
        frame = pd.DataFrame(values.astype(object), columns=names, dtype=TEXT_DTYPE)
    else:
        native = values.dtype.newbyteorder("=")
        frame = decode_cf(values.astype(np.float32 if native == np.float16 else native, copy=False), names, array)
    yield frame if chosen_names == names else frame[chosen_names]
    if kept_names:
        yield frame[kept_names].rename(columns=original_name)
