"""Build a `Table` from whatever the user passed. This is the way into this folder."""

import math
from collections.abc import Collection
from typing import Any

from dask_frf.runtime.dask_internals import meta_of
from dask_frf.runtime.runner import Runner
from dask_frf.table.block import is_sparse
from dask_frf.table.containers import coerce_input, is_frame, is_instance, is_lazy, no_rows, rows_of
from dask_frf.table.excerpt import Excerpt
from dask_frf.table.infer_schema import infer_schema
from dask_frf.table.reader import Reader, ReadY
from dask_frf.table.role_columns import as_column, check_length
from dask_frf.table.schema import Schema, first_few, names_of
from dask_frf.table.table import Table

BLOCK_BYTES = 32 << 20
_VALUES_WORTH_A_THREAD = 20_000
_ROWS_WORTH_MEASURING = 256
_FLOAT_BYTES = 8
_BIN_BYTES = 2  # at most
_SPARSE_INDEX_BYTES = 8  # for the one or two indices of an entry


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
        schema, guessed = infer_schema(X, list(non_features), categorical, runner)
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
            raise ValueError(f"{role}={name!r} is not a column of X. It has {first_few(list(X.columns))}.")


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
