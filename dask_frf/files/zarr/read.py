"""Zarr stores: a converted table, or a user's own arrays."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import zarr

from dask_frf.files.arrow_types import to_plain
from dask_frf.files.frames import TEXT_BYTES, Parts, beside, original_name, rows_per_partition, select
from dask_frf.files.options import ReadOptions
from dask_frf.files.source import Source
from dask_frf.files.zarr import converted_table as zarr_table
from dask_frf.files.zarr.cf_conventions import decoded
from dask_frf.table.frames import TEXT_DTYPE, text_dtype

Block = tuple[zarr.Array, list[str]]  # An array and the names of its columns.


def names(source: Source, options: ReadOptions) -> list[str]:
    if manifest := zarr_table.read_manifest(source.fs, source.root):
        return manifest["columns"]
    return [name for _, labels in _blocks(source) for name in labels]


def read(source: Source, options: ReadOptions, columns: Collection[str] | None) -> Parts:
    if manifest := zarr_table.read_manifest(source.fs, source.root):
        return zarr_table.read(source.fs, source.root, manifest, options, columns)
    blocks = _blocks(source)
    chosen = set(select((name for _, labels in blocks for name in labels), columns))
    lossy = {name for array, labels in _holding(blocks, chosen) if _holds_bytes(array) for name in labels} & chosen

    def with_originals(kept: Sequence[str]) -> Parts:
        needed = _holding(blocks, {*chosen, *kept})
        _check_table(needed, source.root)
        read_rows = partial(_read_rows, needed, chosen, set(kept))
        return Parts(read_rows, _cuts(needed), read_rows(slice(0, 0)), lossy, with_originals)

    return with_originals(())


def _holding(blocks: list[Block], columns: set[str]) -> list[Block]:
    return [(array, labels) for array, labels in blocks if not columns.isdisjoint(labels)]


def _holds_bytes(array: zarr.Array) -> bool:
    return array.dtype.kind in "SO" or (array.dtype.kind == "V" and not array.dtype.names)


def _check_table(blocks: list[Block], root: str) -> None:
    n_rows = blocks[0][0].shape[0]
    for array, labels in blocks:
        if array.shape[0] != n_rows:
            raise ValueError(f"In {root}, {labels[0]!r} has {array.shape[0]} rows, not {n_rows}.")
        if array.dtype.kind not in "biufMmUT" and not _holds_bytes(array):
            raise ValueError(f"In {root}, {labels[0]!r} holds {array.dtype}, not numbers, dates or text.")


def _cuts(blocks: list[Block]) -> list[slice]:
    lead = blocks[0][0]
    step = rows_per_partition(
        sum(len(labels) * (TEXT_BYTES if a.dtype.kind in "TO" else a.dtype.itemsize) for a, labels in blocks)
    )
    if lead.chunks[0] <= 2 * step:  # Whole chunks, so that each is decoded once.
        step = max(1, step // lead.chunks[0]) * lead.chunks[0]
    return [slice(start, start + step) for start in range(0, lead.shape[0], step)]


def _blocks(source: Source) -> list[Block]:
    with zarr_table.reading(source.root, "is not a complete Zarr store"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Object at .*_\$folder\$ ")  # S3's folder markers
        node = zarr.open(store=zarr_table.store_at(source.fs, source.root), mode="r")
        arrays = {"X": node} if isinstance(node, zarr.Array) else dict(sorted(node.arrays()))
    matrix = arrays.pop("X") if "X" in arrays and arrays["X"].ndim == 2 else None
    odd = [f"{name!r} has shape {array.shape}" for name, array in arrays.items() if array.ndim > 1]
    vectors: list[Block] = [(array, [name]) for name, array in arrays.items() if array.ndim == 1]
    if odd or (matrix is None and (not vectors or isinstance(node, zarr.Array))):
        raise ValueError(
            f"{source.root} must be a 2-D array, or a group of 1-D arrays with at most one 2-D array, named X"
            f"{', but ' + odd[0] if odd else ''}."
        )
    if matrix is None:
        return vectors
    n_rows, n_columns = matrix.shape
    # An array with one entry for each column of X, such as their names, is not a column.
    vectors = [block for block in vectors if block[0].shape[0] == n_rows or block[0].shape[0] != n_columns]
    return [(matrix, [f"x{i}" for i in range(n_columns)]), *vectors]


def _read_rows(blocks: list[Block], chosen: set[str], kept: set[str], rows: slice) -> pd.DataFrame:
    return pd.concat([frame for block in blocks for frame in _frames(block, chosen, kept, rows)], axis=1)


def _frames(block: Block, chosen: set[str], kept: set[str], rows: slice) -> Iterator[pd.DataFrame]:
    """A block's chosen columns, and the originals of its kept ones."""
    array, labels = block
    wanted = [i for i, name in enumerate(labels) if name in chosen or name in kept]
    values = zarr_table.read_rows(array, rows).reshape(-1, len(labels))
    if len(wanted) < len(labels):
        values, labels = values[:, wanted], [labels[i] for i in wanted]
    if _holds_bytes(array):
        table = pa.table([pa.array(column.tolist(), pa.binary()) for column in values.T], labels)
        plain = {name: to_plain(table[name], pa.large_string()) for name in labels if name in chosen}
        text = {name: column.to_pandas(types_mapper=text_dtype) for name, column in plain.items()}
        yield beside(pd.DataFrame(text, range(len(table))), table.select([name for name in labels if name in kept]))
        return
    if values.dtype.kind in "UT":
        frame = pd.DataFrame(values.astype(object), columns=labels, dtype=TEXT_DTYPE)
    else:
        native = np.dtype("float32") if values.dtype.str[1:] == "f2" else values.dtype.newbyteorder("=")
        frame = decoded(values.astype(native, copy=False), labels, array)
    yield frame if chosen.issuperset(labels) else frame[[name for name in labels if name in chosen]]
    if not kept.isdisjoint(labels):
        yield frame[[name for name in labels if name in kept]].rename(columns=original_name)
