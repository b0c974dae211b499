"""Find what a Parquet file's values say about its types. They are read only where its statistics do not tell."""

from collections.abc import Callable, Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dask_frf.files.arrow.types import is_integer_or_boolean
from dask_frf.files.parts import rows_per_partition

_INT64_LIMIT = 2**63
_INT64_DIGITS = 18  # So many decimal digits always fit in 64 bits.
_DECIMAL_BYTES = 16


def nullable_columns(file: pq.ParquetFile, schema: pa.Schema) -> set[str]:
    """Name the integer and boolean columns that have a missing value. Nullable dtypes make every later step slower."""
    exact = {column.name for column in schema if is_integer_or_boolean(column.type)}
    optional = exact.intersection(leaf.path for leaf in _leaf_columns(file) if leaf.max_definition_level)
    with_missing = _columns_where(
        file,
        optional,
        by_statistics=lambda stats: stats.null_count,
        by_values=lambda values: values.null_count,
    )
    return with_missing | {column.name for column in schema if pa.types.is_null(column.type)}


def long_integer_columns(file: pq.ParquetFile, schema: pa.Schema) -> set[str]:
    """Name the columns of whole decimals that do not fit in 64 bits. Warehouses export every integer as a decimal."""
    whole = {column.name for column in schema if column.type == pa.int64()}
    decimals = whole.intersection(leaf.path for leaf in _leaf_columns(file) if leaf.precision > _INT64_DIGITS)
    return _columns_where(
        file,
        decimals,
        by_statistics=lambda stats: _range_exceeds(stats.min, stats.max, _INT64_LIMIT) if stats.has_min_max else None,
        by_values=lambda values: _values_exceed(values, _INT64_LIMIT),
    )


def int96_columns(file: pq.ParquetFile) -> set[str]:
    return {leaf.path for leaf in _leaf_columns(file) if leaf.physical_type == "INT96"}


def fit_in_nanoseconds(file: pq.ParquetFile, columns: Collection[str]) -> bool:
    """Say whether columns of times, which the file gives in microseconds, lie in the range of 64-bit nanoseconds."""
    return not _test_values(file, columns, lambda values: _values_exceed(values.cast(pa.int64()), _INT64_LIMIT // 1000))


def _leaf_columns(file: pq.ParquetFile) -> list[pq.ColumnSchema]:
    return list(map(file.schema.column, range(file.metadata.num_columns)))


def _values_exceed(values: pa.Array, limit: int) -> bool:
    extremes = pc.min_max(values).as_py()
    return _range_exceeds(extremes["min"], extremes["max"], limit)


def _range_exceeds(least: Any, most: Any, limit: int) -> bool:
    return least is not None and (least < -limit or most >= limit)


def _columns_where(
    file: pq.ParquetFile,
    columns: set[str],
    by_statistics: Callable[[pq.Statistics], object],
    by_values: Callable[[pa.Array], object],
) -> set[str]:
    """Name the `columns` for which a test holds in some row group. `by_statistics` gives None if it cannot tell."""
    if not columns:
        return set()
    groups = [group for group in map(file.metadata.row_group, range(file.num_row_groups)) if group.num_rows]
    found = set()
    unknown = []
    for i, leaf in enumerate(_leaf_columns(file)):
        if leaf.path in columns:
            statistics = [group.column(i).statistics for group in groups]
            answers = [None if stats is None else by_statistics(stats) for stats in statistics]
            if any(answers):
                found.add(leaf.path)
            elif None in answers:
                unknown.append(leaf.path)
    return found | _test_values(file, unknown, by_values)


def _test_values(file: pq.ParquetFile, columns: Collection[str], test: Callable[[pa.Array], object]) -> set[str]:
    """Read the `columns`, and name those for which the test holds in some batch of rows."""
    if not columns:
        return set()
    batch_rows = rows_per_partition(_DECIMAL_BYTES * len(columns))
    batches = file.iter_batches(batch_rows, columns=list(columns), use_threads=False)
    return {name for batch in batches for name in batch.schema.names if test(batch[name])}
