"""Zarr stores: a converted table, or a user's own arrays."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import zarr

from dask_frf.files import zarr_table
from dask_frf.files.frames import TEXT_BYTES, Parts, rows_per_partition, select
from dask_frf.files.options import ReadOptions
from dask_frf.files.source import Source

Block = tuple[zarr.Array, list[str]]  # An array and the names of its columns.


def names(source: Source, options: ReadOptions) -> list[str]:
    if manifest := zarr_table.read_manifest(source.fs, source.root):
        return manifest["columns"]
    return [name for _, labels in _blocks(source) for name in labels]


def read(source: Source, options: ReadOptions, columns: Collection[str] | None) -> Parts:
    if manifest := zarr_table.read_manifest(source.fs, source.root):
        return zarr_table.read(source.fs, source.root, manifest, columns)
    blocks = _blocks(source)
    chosen = set(select((name for _, labels in blocks for name in labels), columns))
    blocks = [(array, labels) for array, labels in blocks if not chosen.isdisjoint(labels)]
    lead = blocks[0][0]
    for array, labels in blocks:
        if array.shape[0] != lead.shape[0]:
            raise ValueError(f"In {source.root}, {labels[0]!r} has {array.shape[0]} rows, not {lead.shape[0]}.")
        if array.dtype.kind not in "biufMmSUTO":
            raise ValueError(f"In {source.root}, {labels[0]!r} holds {array.dtype}, not numbers, dates or text.")
    step = rows_per_partition(
        sum(len(labels) * (TEXT_BYTES if a.dtype.kind in "TO" else a.dtype.itemsize) for a, labels in blocks)
    )
    if lead.chunks[0] <= 2 * step:  # Whole chunks, so that each is decoded once.
        step = max(1, step // lead.chunks[0]) * lead.chunks[0]
    read_rows = partial(_read_rows, blocks, chosen)
    parts = [slice(start, start + step) for start in range(0, lead.shape[0], step)]
    return Parts(read_rows, parts, read_rows(slice(0, 0)))


def _blocks(source: Source) -> list[Block]:
    try:
        node = zarr.open(store=zarr_table.store_at(source.fs, source.root), mode="r")
    except (OSError, ValueError) as error:
        raise ValueError(f"{source.root} is not a complete Zarr store: {error}") from error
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


def _read_rows(blocks: list[Block], chosen: set[str], rows: slice) -> pd.DataFrame:
    frames = []
    for array, labels in blocks:
        values: Any = zarr_table.read_rows(array, rows).reshape(-1, len(labels))
        kept = [i for i, name in enumerate(labels) if name in chosen]
        if len(kept) < len(labels):
            values = values[:, kept]
        index = [labels[i] for i in kept]
        if values.dtype.kind in "SUTO":
            text = np.strings.decode(values) if values.dtype.kind == "S" else values
            frames.append(pd.DataFrame(text.astype(object), columns=index, dtype="str"))
        else:
            native = np.dtype("float32") if values.dtype.str[1:] == "f2" else values.dtype.newbyteorder("=")
            frames.append(pd.DataFrame(values.astype(native, copy=False), columns=index, copy=False))
    return pd.concat(frames, axis=1)
