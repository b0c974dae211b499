"""Write a converted table. One process writes each chunk whole and in order, so no chunk has two writers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import zarr
from fsspec import AbstractFileSystem
from zarr.codecs import Crc32cCodec, ZstdCodec

from dask_frf.files.arrow_types import has_numpy_form, is_restorable, to_text, value_type
from dask_frf.files.frames import ORIGINAL, rows_per_partition
from dask_frf.files.zarr.converted_table import ARRAY_KEY, VERSION, named_dtype, store_at
from dask_frf.table.frames import TEXT_DTYPE

MAX_SEPARATE_COLUMNS = 64  # More columns of one dtype than this share a 2-D array, so that wide tables stay fast.


def write_arrays(parts: Iterator[pd.DataFrame], meta: pd.DataFrame, fs: AbstractFileSystem, root: str) -> dict:
    parts = map(_without_arrow, parts)
    first = next((part for part in parts if len(part)), _without_arrow(meta))
    blocks = _plan(first, meta)
    sample = first.iloc[:1000]
    step = rows_per_partition(sample.memory_usage(index=False, deep=True).sum() / max(len(sample), 1))
    arrays: dict[str, zarr.Array] = {}

    def append(name: str, values: np.ndarray) -> None:
        values = values[:, 0] if values.shape[1] == 1 else values
        if name not in arrays:
            arrays[name] = zarr.create_array(
                store_at(fs, f"{root}/{name}"),  # A store of its own, or Zarr would write the group's metadata now.
                shape=(0, *values.shape[1:]),
                chunks=(max(len(values), 1), *values.shape[1:]),
                dtype=str if values.dtype == object else values.dtype,
                compressors=[ZstdCodec(level=1), Crc32cCodec()],
                attributes={ARRAY_KEY: name},
                config={"write_empty_chunks": True},
            )
        if len(values):
            arrays[name].append(values)

    n_rows = 0
    for chunk in _rechunk(chain([first], parts), step):
        n_rows += len(chunk)
        for block in blocks:
            columns = chunk[block["columns"]]
            append(block["values"], _encode(columns, block["dtype"]))
            if "missing" in block:
                append(block["missing"], columns.isna().to_numpy(dtype=bool))
    for block in blocks:
        if block.get("categories"):
            levels = meta[block["columns"][0]].cat.categories
            append(block["categories"], _encode(levels.to_frame(index=False), block["dtype"]))
    names = [name for name in first.columns if not name.startswith(ORIGINAL)]
    return {"version": VERSION, "rows": n_rows, "chunk_rows": step, "columns": names, "blocks": blocks}


def _without_arrow(part: pd.DataFrame) -> pd.DataFrame:
    """Give Arrow columns a dtype that Zarr can hold. Those that NumPy has no form for become text."""
    part = part.copy(deep=False)
    for name, dtype in part.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype):
            values = part[name].array.__arrow_array__()
            values = values if has_numpy_form(values.type) else to_text(values)
            part[name] = values.to_pandas().array
    return part


def _rechunk(parts: Iterable[pd.DataFrame], step: int) -> Iterator[pd.DataFrame]:
    """Frames of `step` rows, then the rest, which may be empty."""
    held: list[pd.DataFrame] = []
    n_held = 0
    for part in parts:
        while n_held + len(part) >= step:
            yield pd.concat([*held, part.iloc[: step - n_held]], ignore_index=True)
            part, held, n_held = part.iloc[step - n_held :], [], 0
        if len(part):
            held.append(part)
            n_held += len(part)
    yield pd.concat(held, ignore_index=True) if held else part


def _plan(first: pd.DataFrame, meta: pd.DataFrame) -> list[dict[str, Any]]:
    """Which arrays hold which columns."""
    by_dtype = defaultdict(list)
    blocks: list[dict[str, Any]] = []
    for (name, dtype), exact in zip(first.dtypes.items(), meta.dtypes, strict=True):
        if isinstance(dtype, pd.CategoricalDtype):
            from dask.dataframe.utils import has_known_categories

            levels = (
                pd.Series(dtype.categories).convert_dtypes() if len(dtype.categories) else pd.Series(dtype=TEXT_DTYPE)
            )
            is_known = isinstance(meta[name].dtype, pd.CategoricalDtype) and has_known_categories(meta[name])
            kind = "float64" if dtype.categories.dtype.kind == "f" else str(levels.dtype).replace("string", "str")
            blocks.append({"columns": [name], "dtype": kind, "categories": is_known, "ordered": bool(dtype.ordered)})
        elif isinstance(exact, pd.ArrowDtype) and is_restorable(value_type(exact.pyarrow_dtype)):
            blocks.append({"columns": [name], "dtype": "str", "arrow_type": str(value_type(exact.pyarrow_dtype))})
        elif pd.api.types.is_object_dtype(dtype):
            inferred = str(first[name].convert_dtypes(convert_string=False).dtype)
            by_dtype["str" if inferred == "object" else inferred].append(name)
        else:
            by_dtype[str(dtype)].append(name)
    for kind, names in by_dtype.items():
        groups = [names] if len(names) > MAX_SEPARATE_COLUMNS else [[name] for name in names]
        blocks += [{"columns": group, "dtype": kind} for group in groups]
    taken = set()
    for i, block in enumerate(blocks):
        name = block["columns"][0]
        is_safe = re.fullmatch(r"[A-Za-z0-9][\w-]{0,99}", name, re.ASCII) and name.lower() not in taken
        taken.add(name.lower())  # Some file systems ignore case.
        block["values"] = name if is_safe and len(block["columns"]) == 1 else f"_values{i}"
        if not isinstance(named_dtype(block["dtype"]), np.dtype):
            block["missing"] = f"_missing{i}"
        if "categories" in block:
            block["categories"] = f"_categories{i}" if block["categories"] else None
    return blocks


def _encode(columns: pd.DataFrame, name: str) -> np.ndarray:
    """A 2-D array, with a blank where a dtype that NumPy lacks has a missing value."""
    dtype = named_dtype(name)
    if isinstance(dtype, np.dtype):
        if dtype.kind in "biu" and not all(np.can_cast(own, dtype) for own in set(columns.dtypes)):
            raise ValueError(f"Column {columns.columns[0]!r} is {dtype} in some partitions only. Give it one dtype.")
        return columns.to_numpy(dtype=dtype)
    columns = columns.astype(dtype)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return np.column_stack([column.dt.tz_convert(None) for _, column in columns.items()])
    plain = np.dtype(getattr(dtype, "numpy_dtype", object))
    blank = "" if plain.kind in "OU" else np.zeros((), plain)[()]
    plain = np.dtype(object) if plain.kind == "U" else plain
    return np.column_stack([column.to_numpy(dtype=plain, na_value=blank) for _, column in columns.items()])
