"""Write the arrays of a converted table. One process writes each chunk whole and in order, so none has two writers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pandas as pd
import zarr
from fsspec import AbstractFileSystem
from zarr.codecs import Crc32cCodec, ZstdCodec

from dask_frf.files.arrow.casts import to_text
from dask_frf.files.arrow.types import has_numpy_dtype, is_restorable, value_type
from dask_frf.files.parts import ORIGINAL_PREFIX, rows_per_partition
from dask_frf.files.zarr.manifest import ARRAY_KEY, VERSION, ColumnGroup, Manifest, parse_dtype
from dask_frf.files.zarr.store import store_at
from dask_frf.table.frames import TEXT_DTYPE

_MAX_SEPARATE_COLUMNS = 64  # More columns of one dtype than this share a 2-D array, so that wide tables stay fast.
_SAMPLE_ROWS = 1000  # These tell how large a row is.


def write_arrays(parts: Iterator[pd.DataFrame], meta: pd.DataFrame, fs: AbstractFileSystem, root: str) -> Manifest:
    """Write the parts as arrays in the folder `root`, and return a manifest whose paths are relative to it."""
    parts = map(_without_arrow_dtypes, parts)
    first = next((part for part in parts if len(part)), _without_arrow_dtypes(meta))
    groups = _group_columns(first, meta)
    _name_arrays(groups)
    sample = first.iloc[:_SAMPLE_ROWS]
    chunk_rows = rows_per_partition(sample.memory_usage(index=False, deep=True).sum() / max(len(sample), 1))
    arrays: dict[str, zarr.Array] = {}

    def append(name: str, values: np.ndarray) -> None:
        if values.shape[1] == 1:
            values = values[:, 0]
        if name not in arrays:
            arrays[name] = _create_array(fs, root, name, values)
        if len(values):
            arrays[name].append(values)

    n_rows = 0
    for chunk in _rechunk(chain([first], parts), chunk_rows):
        n_rows += len(chunk)
        for group in groups:
            columns = chunk[group["columns"]]
            append(group["values"], _encode(columns, group["dtype"]))
            if "missing" in group:
                append(group["missing"], columns.isna().to_numpy(dtype=bool))
    for group in groups:
        if group.get("categories"):
            categories = meta[group["columns"][0]].cat.categories
            append(group["categories"], _encode(categories.to_frame(index=False), group["dtype"]))
    names = [name for name in first.columns if not name.startswith(ORIGINAL_PREFIX)]
    return {"version": VERSION, "rows": n_rows, "chunk_rows": chunk_rows, "columns": names, "blocks": groups}


def _create_array(fs: AbstractFileSystem, root: str, name: str, first_chunk: np.ndarray) -> zarr.Array:
    return zarr.create_array(
        store_at(fs, f"{root}/{name}"),  # Without a store of its own, Zarr would write the group's metadata too early.
        shape=(0, *first_chunk.shape[1:]),
        chunks=(max(len(first_chunk), 1), *first_chunk.shape[1:]),
        dtype=str if first_chunk.dtype == object else first_chunk.dtype,
        compressors=[ZstdCodec(level=1), Crc32cCodec()],
        attributes={ARRAY_KEY: name},
        config={"write_empty_chunks": True},
    )


def _without_arrow_dtypes(part: pd.DataFrame) -> pd.DataFrame:
    """Give Arrow columns a dtype that Zarr can hold. Those for which NumPy has none become text."""
    part = part.copy(deep=False)
    for name, dtype in part.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype):
            values = part[name].array.__arrow_array__()
            if not has_numpy_dtype(values.type):
                values = to_text(values)
            part[name] = values.to_pandas().array
    return part


def _rechunk(parts: Iterable[pd.DataFrame], chunk_rows: int) -> Iterator[pd.DataFrame]:
    """Yield frames of `chunk_rows` rows, and then the rest, which may be empty."""
    held: list[pd.DataFrame] = []
    n_held = 0
    for part in parts:
        while n_held + len(part) >= chunk_rows:
            n_taken = chunk_rows - n_held
            yield pd.concat([*held, part.iloc[:n_taken]], ignore_index=True)
            part = part.iloc[n_taken:]
            held, n_held = [], 0
        if len(part):
            held.append(part)
            n_held += len(part)
    yield pd.concat(held, ignore_index=True) if held else part


def _group_columns(first: pd.DataFrame, meta: pd.DataFrame) -> list[ColumnGroup]:
    """Decide which columns share an array, and in what dtype. `first` is the first part, without Arrow's dtypes."""
    names_by_dtype = defaultdict(list)
    groups: list[ColumnGroup] = []
    for (name, dtype), declared in zip(first.dtypes.items(), meta.dtypes, strict=True):
        if isinstance(dtype, pd.CategoricalDtype):
            groups.append(_categorical_group(name, dtype, meta[name]))
        elif isinstance(declared, pd.ArrowDtype) and is_restorable(arrow_type := value_type(declared.pyarrow_dtype)):
            groups.append({"columns": [name], "dtype": "str", "arrow_type": str(arrow_type)})
        elif pd.api.types.is_object_dtype(dtype):
            inferred = first[name].convert_dtypes().dtype
            names_by_dtype["str" if pd.api.types.is_string_dtype(inferred) else str(inferred)].append(name)
        else:
            names_by_dtype[str(dtype)].append(name)
    for dtype_name, names in names_by_dtype.items():
        if len(names) > _MAX_SEPARATE_COLUMNS:
            groups.append({"columns": names, "dtype": dtype_name})
        else:
            groups += [{"columns": [name], "dtype": dtype_name} for name in names]
    return groups


def _categorical_group(name: str, dtype: pd.CategoricalDtype, meta: pd.Series) -> ColumnGroup:
    """Describe a categorical column. Until its arrays are named, "categories" says whether Dask knows them."""
    from dask.dataframe.utils import has_known_categories

    if dtype.categories.dtype.kind == "f":
        dtype_name = "float64"
    else:
        inferred = pd.Series(dtype.categories).convert_dtypes().dtype if len(dtype.categories) else TEXT_DTYPE
        dtype_name = str(inferred).replace("string", "str")
    are_known = isinstance(meta.dtype, pd.CategoricalDtype) and has_known_categories(meta)
    return {"columns": [name], "dtype": dtype_name, "categories": are_known, "ordered": bool(dtype.ordered)}


def _name_arrays(groups: list[ColumnGroup]) -> None:
    """Add the names of its arrays to each group. A single column gives its own name, if that is safe for a folder."""
    taken = set()
    for i, group in enumerate(groups):
        name = group["columns"][0]
        is_safe = re.fullmatch(r"[A-Za-z0-9][\w-]{0,99}", name, re.ASCII) and name.lower() not in taken
        taken.add(name.lower())  # Some file systems ignore case.
        group["values"] = name if is_safe and len(group["columns"]) == 1 else f"_values{i}"
        if not isinstance(parse_dtype(group["dtype"]), np.dtype):
            group["missing"] = f"_missing{i}"
        if "categories" in group:
            group["categories"] = f"_categories{i}" if group["categories"] else None


def _encode(columns: pd.DataFrame, dtype_name: str) -> np.ndarray:
    """Return the values to store, as `[row, column]`. In a dtype that NumPy lacks, a missing one becomes 0 or ""."""
    dtype = parse_dtype(dtype_name)
    if isinstance(dtype, np.dtype):
        if dtype.kind in "biu" and not all(np.can_cast(own, dtype) for own in set(columns.dtypes)):
            raise ValueError(f"Column {columns.columns[0]!r} is {dtype} in some partitions only. Give it one dtype.")
        return columns.to_numpy(dtype=dtype)
    columns = columns.astype(dtype)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return np.column_stack([column.dt.tz_convert(None) for _, column in columns.items()])
    stored = np.dtype(getattr(dtype, "numpy_dtype", object))
    if stored.kind == "U":
        stored = np.dtype(object)
    blank = "" if stored.kind == "O" else np.zeros((), stored)[()]
    return np.column_stack([column.to_numpy(dtype=stored, na_value=blank) for _, column in columns.items()])
