"""Recognize the containers that users pass, and coerce them to the few that the rest of this folder reads."""

import math
import sys
import warnings
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.runtime.dask_internals import meta_of
from dask_frf.runtime.runner import Runner
from dask_frf.table.block import Reader, ReadY, is_plain, is_sparse, rows_of
from dask_frf.table.excerpt import Excerpt, materialize
from dask_frf.table.schema import MAX_FEATURES, Kinds, Schema, all_kinds, names_of, some
from dask_frf.table.table import Table

BLOCK_BYTES = 32 << 20
_VALUES_WORTH_A_THREAD = 20_000
_ROWS_WORTH_MEASURING = 256
_ROWS_TYPED_AT_ONCE = 2**14
_FLOAT_BYTES = 8
_BIN_BYTES = 2  # at most
_SPARSE_INDEX_BYTES = 8  # for the one or two indices of an entry


def is_instance(value: Any, module: str, *types: str) -> bool:
    """Do as `isinstance` for types that are given by name, without importing a library that the user has not."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], name) for name in types))


def is_lazy(value: Any) -> bool:
    return is_instance(value, "dask.array", "Array") or is_instance(value, "dask.dataframe", "DataFrame", "Series")


def is_frame(value: Any) -> bool:
    if isinstance(value, Excerpt):
        return value.is_frame
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "dask.dataframe", "DataFrame")


def coerce_input(value: Any) -> Any:
    """Return a NumPy, SciPy, pandas or Dask collection, or an `Excerpt` that reads as a pandas frame."""
    if isinstance(value, np.ndarray):
        return np.asarray(value) if isinstance(value, np.matrix) else value
    if isinstance(value, Excerpt) or is_lazy(value) or is_instance(value, "pandas", "DataFrame", "Series"):
        return value
    if is_instance(value, "zarr", "Array"):
        import dask.array

        return dask.array.from_zarr(value)
    if is_instance(value, "xarray", "DataArray"):
        return value.data
    if is_instance(value, "scipy.sparse", "sparray", "spmatrix"):
        if value.ndim != 2:
            return value.toarray()
        return value if value.format in ("csr", "csc", "coo") else value.tocsr()
    if is_instance(value, "polars", "LazyFrame"):
        raise TypeError("A Polars LazyFrame is not supported. Collect it, or read its files with dask.dataframe.")
    if is_instance(value, "polars", "DataFrame") or is_instance(value, "pyarrow", "Table", "RecordBatch"):
        return Excerpt(value)
    if is_instance(value, "polars", "Series") or is_instance(value, "pyarrow", "Array", "ChunkedArray"):
        return value.to_pandas()
    return _as_array(value)


def _as_array(value: Any) -> Array:
    """Do as `np.asarray`, but keep what is masked missing, and keep numbers among text as numbers."""
    is_list = isinstance(value, list | tuple)
    if is_list and _has_masked(value):
        return _keep_masks(value)
    array = np.asarray(value)
    # Among numbers, NumPy has made NaN of a masked value.
    if is_list and array.dtype.kind in "OUS" and array.ndim == 2 and _has_masked(chain.from_iterable(value)):
        return _keep_masks(value)
    if array.dtype.kind not in "US":
        return array
    objects = np.array(value, dtype=object)  # NumPy has made text of any numbers or NaN among the words.
    return array if all(isinstance(each, str | bytes) for each in objects.flat) else objects


def coerce_y(y: Any) -> Any:
    """Do as `coerce_input` for the argument `y`, which is required and may be the name of a column."""
    if y is None:
        raise ValueError("The forest requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        return y
    y = coerce_input(y)
    if y.ndim == 2 and y.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning  # Workers import this module, and need no scikit-learn.

        message = "A column-vector y was passed when a 1d array was expected. Give y the shape (n_samples,)."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    return y


def _has_masked(items: Iterable[Any]) -> bool:
    return any(issubclass(each, np.ma.MaskedArray) for each in set(map(type, items)))


def _keep_masks(items: list[Any] | tuple[Any, ...]) -> Array:
    """Make an array of lists that hold masked arrays, with a mask or with None for what is masked."""
    if all(isinstance(row, np.ndarray) and row.ndim == 1 for row in items):
        return np.ma.stack(items)

    def with_none(item: Any) -> Any:
        if isinstance(item, np.ma.MaskedArray):
            return item.tolist()  # This gives None for what is masked.
        return list(map(with_none, item)) if isinstance(item, list | tuple) else item

    return np.array(with_none(items), dtype=object)


def as_column(values: Any, role: str) -> Any:
    """Coerce the values of a role to one dimension."""
    if is_sparse(values):
        raise ValueError(f"A sparse {role} is not supported. Pass a dense column.")
    values = materialize(coerce_input(values))
    if values.ndim == 2 and values.shape[1] == 1:
        return values[values.columns[0]] if is_frame(values) else values[:, 0]
    if values.ndim != 1:
        several = " Several outputs are not supported: fit a forest for each." if role == "y" else ""
        raise ValueError(f"{role} should be a 1d array with one value for each row, not {values.ndim}D.{several}")
    return values


def no_rows(schema: Schema) -> ValueError:
    """Make the error for an empty X, in the words that scikit-learn's checks expect."""
    return ValueError(
        f"X has no rows: found 0 sample(s) (shape=(0, {schema.n_features})) while a minimum of 1 is required. "
        "Check the file, or the filter that made it."
    )


def check_length(n_rows: int, length: int, role: str) -> None:
    if length != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows and {role} has {length}. "
            f"Give {role} one value for each row."
        )


def as_table(
    X: Any,
    roles: dict[str, Any],
    runner: Runner,
    *,
    read_y: ReadY | None = None,
    schema: Schema | None = None,
    categorical: Any = None,
    ignored: Collection[Any] = (),
    block_bytes: int = BLOCK_BYTES,
) -> Table:
    """Check X and divide it into blocks. Each of the `roles` is None, a column, or the name of a column of X.

    With a `schema`, X must have its features. Without one, every other column of X is a feature, but for the `ignored`
    ones, and `categorical` is the user's `categorical_features`. A lazy X keeps its chunks, whatever `block_bytes` is.
    """
    X = coerce_input(X)
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2D array or a frame for X, got {X.ndim}D. Reshape your data: X.reshape(-1, 1) for a "
            "single feature, or X.reshape(1, -1) for a single row."
        )
    named = {role: name for role, name in roles.items() if isinstance(name, str)}
    apart = {role: as_column(given, role) for role, given in roles.items() if given is not None and role not in named}
    _check_named_columns(X, named)

    non_features = {*named.values(), *ignored}
    labels = tuple(label for label in X.columns if label not in non_features) if is_frame(X) else None
    guessed: tuple[int, ...] = ()
    if schema is None:
        schema, guessed = _infer_schema(X, list(non_features), categorical, runner)
    elif labels is None:
        schema.check_width(X.shape[1])
    else:
        if schema.names and names_of(labels):
            labels = tuple(X.columns)  # A feature that is found by name may serve as the weights or the groups too.
        labels = tuple(labels[position] for position in schema.find(labels))
    reader = Reader(schema, read_y, named=named, columns=labels, guessed=guessed)

    if is_lazy(X):
        from dask_frf.table.lazy import lazy_table

        return lazy_table(X, apart, reader, _row_bytes(X, schema), runner)
    return _table_in_memory(X, apart, reader, block_bytes, runner)


def _check_named_columns(X: Any, named: dict[str, str]) -> None:
    for role, name in named.items():
        if not is_frame(X):
            raise ValueError(f"{role}={name!r} names a column, but X is not a frame. Pass the values.")
        if name not in X.columns:
            raise ValueError(f"{role}={name!r} is not a column of X. It has {some(list(X.columns))}.")


def _table_in_memory(X: Any, apart: dict[str, Any], reader: Reader, block_bytes: int, runner: Runner) -> Table:
    """Slice an X that this process holds, and the roles that are `apart` from it, into blocks of equal length."""
    n_rows = X.shape[0]
    if any(map(is_lazy, apart.values())):
        from dask_frf.table.lazy import compute_column

        apart = {role: compute_column(X, column, role) if is_lazy(column) else column for role, column in apart.items()}
    for role, column in apart.items():
        check_length(n_rows, len(column), role)
    if n_rows == 0:
        raise no_rows(reader.schema)

    row_bytes = _row_bytes(X, reader.schema)
    text_bytes = _text_bytes(X, reader, apart.get("groups"))
    n_blocks = max(math.ceil((n_rows * row_bytes + text_bytes) / block_bytes), 1)
    if n_rows * reader.schema.n_features >= _VALUES_WORTH_A_THREAD * runner.threads:
        n_blocks = math.ceil(n_blocks / runner.threads) * runner.threads
    block_rows = math.ceil(n_rows / n_blocks)
    sources = {"X": X, **apart}
    pieces = [
        {role: rows_of(source, start, start + block_rows) for role, source in sources.items()}
        for start in range(0, n_rows, block_rows)
    ]
    return Table(
        reader,
        pieces,
        lengths=[each["X"].shape[0] for each in pieces],
        lazy=False,
        row_bytes=row_bytes,
        runner=runner.local,
        text_row_bytes=text_bytes // n_rows,
    )


def _row_bytes(X: Any, schema: Schema) -> int:
    """Estimate the memory that one row's features take in a block."""
    lazy = is_lazy(X)
    if is_sparse(meta_of(X) if lazy else X):
        binned_bytes = _BIN_BYTES * schema.n_features  # A sparse row becomes dense only when it is binned.
        if lazy:
            return binned_bytes
        entry_bytes = X.dtype.itemsize + _SPARSE_INDEX_BYTES
        return max(binned_bytes, X.nnz * entry_bytes // X.shape[0])
    if is_frame(X) or schema.categorical:
        return schema.n_features * _FLOAT_BYTES
    return schema.n_features * X.dtype.itemsize


def _text_bytes(X: Any, reader: Reader, groups: Any) -> int:
    """Measure the text that reading the categories and groups would copy. Python's own strings are not copied."""
    if X.shape[0] < _ROWS_WORTH_MEASURING:
        return 0
    columns = [] if groups is None else [groups]
    if reader.columns is not None:
        source = X.source if isinstance(X, Excerpt) else X
        columns += [source[reader.columns[j]] for j in reader.schema.categorical]
        if "groups" in reader.named:
            columns.append(source[reader.named["groups"]])
    elif not is_sparse(X) and X.dtype.kind in "US":
        columns.append(X)
    return sum(each.estimated_size() if is_instance(each, "polars", "Series") else each.nbytes for each in columns)


def _infer_schema(X: Any, non_features: list[Any], categorical: Any, runner: Runner) -> tuple[Schema, tuple[int, ...]]:
    """Return the schema of X, and the features that are categorical only because they hold text."""
    if is_lazy(X):
        example = meta_of(X)
    elif is_frame(X) or isinstance(X, Excerpt):
        example = rows_of(X, 0, 0)
    else:
        example = X
    example = _features_in(example, non_features)
    n_features = example.shape[1] if is_frame(X) else X.shape[1]
    _check_feature_count(X, n_features)

    schema = Schema(n_features, names=names_of(example.columns) if is_frame(X) else None, categorical=())
    declared = set() if categorical is None else set(schema.positions(categorical, "categorical_features"))
    text: set[int] = set()
    if not (is_plain(example) or is_sparse(example)):
        from dask_frf.table.frames import as_frame, find_categorical

        frame = as_frame(example if is_frame(X) else np.empty((0, n_features), X.dtype))
        with_category_dtype, text = find_categorical(frame, _find_object_kinds(X, frame, non_features, runner))
        declared |= with_category_dtype
    return schema._replace(categorical=tuple(sorted(declared | text))), tuple(sorted(text - declared))


def _features_in(rows: Any, non_features: list[Any]) -> Any:
    rows = materialize(rows)
    return rows.drop(columns=non_features) if non_features else rows


def _check_feature_count(X: Any, n_features: float) -> None:
    if math.isnan(n_features):
        raise ValueError("Dask does not know how many columns X has. Call X.compute_chunk_sizes() first.")
    if n_features == 0:
        rows = "n" if is_lazy(X) else X.shape[0]
        raise ValueError(f"X has 0 feature(s) (shape=({rows}, 0)) while a minimum of 1 is required.")
    if n_features > MAX_FEATURES:
        raise ValueError(f"X has {n_features:,} features, and the limit is {MAX_FEATURES:,}. Is it transposed?")


def _find_object_kinds(X: Any, example: Any, non_features: list[Any], runner: Runner) -> Kinds:
    """Pass over the features that hold Python objects, if the `example` frame has any, to see what kinds they are."""
    from dask_frf.table.frames import object_kinds

    no_values = example.iloc[:0] if is_lazy(X) or is_frame(X) else X[:0]
    positions = list(object_kinds(no_values))
    if not positions:
        return {}
    if is_lazy(X):
        from dask_frf.table.lazy import compute_kinds

        return compute_kinds(_features_in(X, non_features), positions, runner)
    starts = range(0, X.shape[0], _ROWS_TYPED_AT_ONCE)
    runs = (rows_of(X, start, start + _ROWS_TYPED_AT_ONCE) for start in starts)
    return all_kinds(object_kinds(_features_in(run, non_features)) for run in runs)
