"""Turn whatever the user passed into a `Table`."""

import sys
import warnings
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

import numpy as np

from dask_frf.runtime.dask_internals import meta_of
from dask_frf.runtime.runner import Runner
from dask_frf.table.block import Reader, ReadY, is_plain, is_sparse, rows_of
from dask_frf.table.excerpt import Excerpt, read_out
from dask_frf.table.schema import MAX_FEATURES, Schema, all_kinds, names_of, some
from dask_frf.table.table import Table

BLOCK_BYTES = 32 << 20
_WORTH_A_THREAD = 20_000  # values
_FEW_ROWS = 256  # too few to be worth measuring
_TYPED_AT_ONCE = 2**14  # rows


def is_instance(value: Any, module: str, *types: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], name) for name in types))


def is_lazy(value: Any) -> bool:
    return is_instance(value, "dask.array", "Array") or is_instance(value, "dask.dataframe", "DataFrame", "Series")


def is_frame(value: Any) -> bool:
    if isinstance(value, Excerpt):
        return value.is_frame
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "dask.dataframe", "DataFrame")


def coerce_input(value: Any) -> Any:
    """A NumPy, SciPy, pandas or Dask collection, or an `Excerpt` that reads as a pandas frame."""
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
    is_list = isinstance(value, list | tuple)
    if is_list and _has_masked(value):
        return _with_masks(value)
    array = np.asarray(value)
    # Among numbers, NumPy has made NaN of a masked value.
    if is_list and array.dtype.kind in "OUS" and array.ndim == 2 and _has_masked(chain.from_iterable(value)):
        return _with_masks(value)
    if array.dtype.kind not in "US":
        return array
    objects = np.array(value, dtype=object)  # NumPy has made text of any numbers or NaN among the words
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


def _with_masks(items: list[Any] | tuple[Any, ...]) -> Any:
    if all(isinstance(row, np.ndarray) and row.ndim == 1 for row in items):
        return np.ma.stack(items)

    def with_none(item: Any) -> Any:
        if isinstance(item, np.ma.MaskedArray):
            return item.tolist()  # which gives None for what is masked
        return list(map(with_none, item)) if isinstance(item, list | tuple) else item

    return np.array(with_none(items), dtype=object)


def as_table(
    X: Any,
    parts: dict[str, Any],
    runner: Runner,
    *,
    read_y: ReadY | None = None,
    schema: Schema | None = None,
    categorical: Any = None,
    ignored: Collection[Any] = (),
    block_bytes: int = BLOCK_BYTES,
) -> Table:
    """`parts` holds y, sample_weight and groups, each None, a column or its name in X.

    With a `schema`, X must have its features. Without, every other column of X is a feature, but for the
    `ignored` ones.
    """
    X = coerce_input(X)
    if X.ndim != 2:
        raise ValueError(
            f"Expected a 2D array or a frame for X, got {X.ndim}D. Reshape your data: X.reshape(-1, 1) for a "
            "single feature, or X.reshape(1, -1) for a single row."
        )
    named = {role: name for role, name in parts.items() if isinstance(name, str)}
    columns = {role: as_column(part, role) for role, part in parts.items() if part is not None and role not in named}
    _check_named(X, named)
    others = {*named.values(), *ignored}
    labels = [label for label in X.columns if label not in others] if is_frame(X) else None
    guessed: tuple[int, ...] = ()
    if schema is None:
        schema, guessed = _schema_of(X, list(others), categorical, runner)
    elif labels is None:
        schema.check_width(X.shape[1])
    else:  # a feature may serve as the weights or the groups too
        labels = list(X.columns) if schema.names and names_of(labels) else labels
        labels = [labels[place] for place in schema.find(labels)]
    reader = Reader(schema, read_y, named, None if labels is None else tuple(labels), guessed)
    row_bytes = schema.n_features * (X.dtype.itemsize if not is_frame(X) and not schema.categorical else 8)
    if is_sparse(getattr(X, "_meta", X)):
        row_bytes = 2 * schema.n_features  # it grows only when it is binned
        if not is_lazy(X):  # an entry has a value and one or two indices
            row_bytes = max(row_bytes, X.nnz * (X.dtype.itemsize + 8) // max(X.shape[0], 1))
    if is_lazy(X):
        from dask_frf.table.lazy import lazy_table

        return lazy_table(X, columns, reader, row_bytes, runner)

    n_rows = X.shape[0]
    if any(map(is_lazy, columns.values())):
        from dask_frf.table.lazy import fetched

        columns = {role: fetched(X, column, role) if is_lazy(column) else column for role, column in columns.items()}
    for role, column in columns.items():
        check_lengths(n_rows, len(column), role)
    if n_rows == 0:
        raise no_rows(schema)
    text_bytes = _text_bytes(X, reader, columns.get("groups"))
    n_blocks = max(-(-(n_rows * row_bytes + text_bytes) // block_bytes), 1)
    if n_rows * schema.n_features >= _WORTH_A_THREAD * runner.threads:
        n_blocks += -n_blocks % runner.threads
    step = -(-n_rows // n_blocks)
    everything = {"X": X, **columns}
    pieces = [
        {role: rows_of(each, start, start + step) for role, each in everything.items()}
        for start in range(0, n_rows, step)
    ]
    lengths = [each["X"].shape[0] for each in pieces]
    return Table(reader, pieces, lengths, False, row_bytes, runner.local, text_row_bytes=text_bytes // n_rows)


def _text_bytes(X: Any, reader: Reader, groups: Any) -> int:
    """Measure the text that reading the categories and groups would copy. Python's own strings are not copied."""
    if X.shape[0] < _FEW_ROWS:
        return 0
    columns = [] if groups is None else [groups]
    if reader.columns is not None:
        source = X.source if isinstance(X, Excerpt) else X
        columns += [source[reader.columns[j]] for j in reader.schema.categorical]
        columns += [source[reader.named["groups"]]] if "groups" in reader.named else []
    elif not is_sparse(X) and X.dtype.kind in "US":
        columns.append(X)
    return sum(each.estimated_size() if is_instance(each, "polars", "Series") else each.nbytes for each in columns)


def no_rows(schema: Schema) -> ValueError:
    return ValueError(
        f"X has no rows: found 0 sample(s) (shape=(0, {schema.n_features})) while a minimum of 1 is required. "
        "Check the file, or the filter that made it."
    )


def check_lengths(n_rows: int, length: int, role: str) -> None:
    if length != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows and {role} has {length}. "
            f"Give {role} one value for each row."
        )


def as_column(values: Any, role: str) -> Any:
    if is_sparse(values):
        raise ValueError(f"A sparse {role} is not supported. Pass a dense column.")
    values = read_out(coerce_input(values))
    if values.ndim == 2 and values.shape[1] == 1:
        return values[values.columns[0]] if is_frame(values) else values[:, 0]
    if values.ndim != 1:
        several = " Several outputs are not supported: fit a forest for each." if role == "y" else ""
        raise ValueError(f"{role} should be a 1d array with one value for each row, not {values.ndim}D.{several}")
    return values


def _check_named(X: Any, named: dict[str, str]) -> None:
    for role, name in named.items():
        if not is_frame(X):
            raise ValueError(f"{role}={name!r} names a column, but X is not a frame. Pass the values.")
        if name not in X.columns:
            raise ValueError(f"{role}={name!r} is not a column of X. It has {some(list(X.columns))}.")


def _schema_of(X: Any, others: list[str], categorical: Any, runner: Runner) -> tuple[Schema, tuple[int, ...]]:
    """The `others` are not features. Also return the features that are categorical only because they hold text."""

    def features(rows: Any) -> Any:
        return read_out(rows).drop(columns=others) if others else read_out(rows)

    example = features(meta_of(X) if is_lazy(X) else rows_of(X, 0, 0) if is_frame(X) or isinstance(X, Excerpt) else X)
    n_features = (example if is_frame(X) else X).shape[1]
    if n_features != n_features:
        raise ValueError("Dask does not know how many columns X has. Call X.compute_chunk_sizes() first.")
    if n_features == 0:
        rows = X.shape[0] if not is_lazy(X) else "n"
        raise ValueError(f"X has 0 feature(s) (shape=({rows}, 0)) while a minimum of 1 is required.")
    if n_features > MAX_FEATURES:
        raise ValueError(f"X has {n_features:,} features, and the limit is {MAX_FEATURES:,}. Is it transposed?")
    schema = Schema(n_features, names_of(example.columns) if is_frame(X) else None, ())
    declared = set() if categorical is None else set(schema.positions(categorical, "categorical_features"))
    text: set[int] = set()
    if not (is_plain(example) or is_sparse(example)):
        from dask_frf.table.frames import as_frame, category_columns, object_kinds

        frame = as_frame(example if is_frame(X) else np.empty((0, n_features), X.dtype))
        objects = object_kinds(frame.iloc[:0] if is_lazy(X) or is_frame(X) else X[:0])
        if objects and is_lazy(X):
            from dask_frf.table.lazy import kinds_at

            objects = kinds_at(features(X), list(objects), runner)
        elif objects:
            runs = (rows_of(X, start, start + _TYPED_AT_ONCE) for start in range(0, X.shape[0], _TYPED_AT_ONCE))
            objects = all_kinds(object_kinds(features(run)) for run in runs)
        categories, text = category_columns(frame, objects)
        declared |= categories
    return schema._replace(categorical=tuple(sorted(declared | text))), tuple(sorted(text - declared))
