"""What a Parquet file's values say about its types. They are read only where its statistics do not tell."""

from collections.abc import Callable, Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dask_frf.files.frames import rows_per_partition


def with_gaps(file: pq.ParquetFile, schema: pa.Schema) -> set[str]:
    """The integer and boolean columns that have a missing value. Nullable dtypes make every later step slower."""
    exact = {column.name for column in schema if pa.types.is_integer(column.type) or column.type == pa.bool_()}
    optional = exact.intersection(leaf.path for leaf in _leaves(file) if leaf.max_definition_level)
    gaps = _columns_where(file, optional, lambda summary: summary.null_count, lambda values: values.null_count)
    return gaps | {column.name for column in schema if pa.types.is_null(column.type)}


def too_long(file: pq.ParquetFile, schema: pa.Schema) -> set[str]:
    """The columns of whole decimals that do not fit in 64 bits. Warehouses export every integer as a decimal."""
    whole = {column.name for column in schema if column.type == pa.int64()}
    decimals = whole.intersection(leaf.path for leaf in _leaves(file) if leaf.precision > 18)
    return _columns_where(
        file,
        decimals,
        lambda summary: _exceed(2**63, summary.min, summary.max) if summary.has_min_max else None,
        lambda values: _exceed(2**63, *_extremes(values)),
    )


def int96_columns(file: pq.ParquetFile) -> set[str]:
    return {leaf.path for leaf in _leaves(file) if leaf.physical_type == "INT96"}


def fit_in_nanoseconds(file: pq.ParquetFile, columns: Collection[str]) -> bool:
    """Whether columns of times, which the file gives in microseconds, lie in the range of 64-bit nanoseconds."""
    return not _scan(file, columns, lambda values: _exceed(2**63 // 1000, *_extremes(values.cast(pa.int64()))))


def _leaves(file: pq.ParquetFile) -> list[pq.ColumnSchema]:
    return list(map(file.schema.column, range(file.metadata.num_columns)))


def _extremes(values: pa.Array) -> list[Any]:
    return list(pc.min_max(values).as_py().values())


def _exceed(limit: int, least: Any, most: Any) -> bool:
    return least is not None and (least < -limit or most >= limit)


def _columns_where(
    file: pq.ParquetFile, columns: set[str], by_statistics: Callable[[Any], Any], by_values: Callable[[pa.Array], Any]
) -> set[str]:
    """The `columns` for which a test holds in some row group. `by_statistics` gives None if it cannot tell."""
    if not columns:
        return set()
    groups = [group for group in map(file.metadata.row_group, range(file.num_row_groups)) if group.num_rows]
    found, unknown = set(), []
    for i, leaf in enumerate(_leaves(file)):
        if leaf.path in columns:
            summaries = [group.column(i).statistics for group in groups]
            answers = [None if summary is None else by_statistics(summary) for summary in summaries]
            if any(answers):
                found.add(leaf.path)
            elif None in answers:
                unknown.append(leaf.path)
    return found | _scan(file, unknown, by_values)


def _scan(file: pq.ParquetFile, columns: Collection[str], test: Callable[[pa.Array], Any]) -> set[str]:
    if not columns:
        return set()
    batches = file.iter_batches(rows_per_partition(16 * len(columns)), columns=list(columns), use_threads=False)
    return {name for batch in batches for name in batch.schema.names if test(batch[name])}
