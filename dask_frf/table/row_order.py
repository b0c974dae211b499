"""Tell when Dask has put the rows of X and of a column in different orders.

All that depends on the names of Dask's tasks is here. `tests/table/test_row_order.py` fails if they change.
"""

import re
from typing import Any

import numpy as np

from dask_frf.runtime.dask_internals import meta_of

# The first tasks of shuffles, whose rows come in a new order each time. A persisted result has none of them.
_SHUFFLE = re.compile(r"zpartd|shuffle-transfer|hash-join-transfer")
_FRAME_TO_ARRAY = re.compile(r"(^|-)values-")
_FROM_PANDAS = re.compile(r"^frompandas-")


def shuffles_in(graph: Any) -> frozenset[str]:
    return _names_in(graph, _SHUFFLE)


def comes_from_a_frame(collection: Any) -> bool:
    """Say whether this is a Dask frame or series, or an array that was made of one."""
    return _is_expression(collection) or bool(_names_in(collection.dask.layers, _FRAME_TO_ARRAY))


def _names_in(keys: Any, pattern: re.Pattern[str]) -> frozenset[str]:
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return frozenset(filter(pattern.search, names))


def check_same_shuffles(shuffles: frozenset[str], others: frozenset[str], role: str) -> None:
    if shuffles != others:
        raise computed_apart("a merge or shuffle", role)


def computed_apart(source: str, role: str) -> ValueError:
    return ValueError(
        f"X and {role} come from separate computations of {source}, which order their rows differently. "
        f"Pass the Dask frame itself as X, and {role} as the name of one of its columns."
    )


def in_the_order_of(X: Any, column: Any, n_rows: int, role: str) -> Any:
    """Return the column with its rows in X's order, where `dask.dataframe.from_pandas` has sorted only one of them.

    That function sorts by the index unless it is told not to. The other one can follow if it has the same index.
    """
    of_X, of_column = _indexes_before_sorting(X, n_rows), _indexes_before_sorting(column, n_rows)
    if _is_pandas(column) and _are_same(of_X, [column.index]):
        return column.sort_index()
    if _is_pandas(X) and _are_same(of_column, [X.index]):
        return _unsorted(column.compute(), X.index)
    if of_X or of_column:
        agree = _are_same(of_X, of_column) or _is_sorted_too(column, of_X) or _is_sorted_too(X, of_column)
    else:
        agree = not (_was_sorted_without(X, column) or _was_sorted_without(column, X))
    if not (agree or _is_constant(column)):
        raise ValueError(
            f"The rows of X and {role} may be in different orders, since dask.dataframe.from_pandas sorts a frame by "
            f"its index. Pass sort=False to it, or make {role} a column of X and pass its name."
        )
    return column


def _was_sorted_without(value: Any, other: Any) -> bool:
    return _is_pandas(other) and not other.index.is_monotonic_increasing and _looks_sorted_by(value, other.index)


def _is_constant(column: Any) -> bool:
    return isinstance(column, np.ndarray) and bool((column == column[:1]).all())


def _unsorted(column: Any, index: Any) -> Any:
    import pandas as pd

    places = pd.Series(np.arange(len(index)), index).sort_index().to_numpy()
    return column.iloc[np.argsort(places)]


def _is_sorted_too(value: Any, indexes: list[Any]) -> bool:
    """Say whether `value` was taken from a frame after Dask had sorted it by one of these indexes."""
    import pandas as pd

    if not indexes:
        return False
    if not _is_pandas(value):
        return _hides_its_source(value) or _looks_sorted_by(value, indexes[0])
    only_numbers_rows = isinstance(value.index, pd.RangeIndex)
    return not only_numbers_rows and value.index.is_monotonic_increasing and value.index.isin(indexes[0]).all()


def _is_pandas(value: Any) -> bool:
    return hasattr(type(value), "iloc") and not _is_expression(value)


def _is_expression(value: Any) -> bool:
    return hasattr(type(value), "expr")


def _hides_its_source(value: Any) -> bool:
    """An array that was made of a frame does not tell whether that frame was sorted."""
    return hasattr(type(value), "numblocks") and bool(comes_from_a_frame(value) or _names_in(value.dask, _FROM_PANDAS))


def _are_same(indexes: list[Any], others: list[Any]) -> bool:
    return len(indexes) == len(others) and all(each.equals(other) for each, other in zip(indexes, others, strict=True))


def _indexes_before_sorting(value: Any, n_rows: int) -> list[Any]:
    """Find the pandas frames that Dask sorted to make `value`, unless it has been given another order since."""
    if not _is_expression(value):
        return []
    from dask.dataframe.dask_expr._concat import Concat
    from dask.dataframe.dask_expr._shuffle import BaseSetIndexSortValues
    from dask.dataframe.dask_expr.io import FromPandas

    if _steps(value, BaseSetIndexSortValues):
        return []
    indexes = [source.operand("frame")._data.index for source in _steps(value, FromPandas) if source.sort]
    indexes = [index for index in indexes if not index.is_monotonic_increasing]
    # A small one is a lookup table, which does not order the rows, unless it is one of several parts.
    return indexes if sum(map(len, indexes)) >= n_rows or _steps(value, Concat) else []


def _steps(collection: Any, kind: type) -> list[Any]:
    return list(collection.expr.find_operations(kind))


def _looks_sorted_by(value: Any, index: Any) -> bool:
    """Say whether it looks sorted by this index, once `persist` or `to_dask_array` has hidden what was done to it.

    Sorting never gives a RangeIndex, which only numbers the rows.
    """
    import pandas as pd

    if _is_expression(value):
        from dask.dataframe.dask_expr.io import FromGraph

        if not _steps(value, FromGraph) or isinstance(meta_of(value).index, pd.RangeIndex):
            return False
        own = value.index.compute()
        return not isinstance(own, pd.RangeIndex) and own.equals(index.sort_values())
    if not _hides_its_source(value):
        return False
    parts = [value.dask[key].value.index for key in value.dask if _names_in([key], _FROM_PANDAS)]
    parts = [part for part in parts if not isinstance(part, pd.RangeIndex)]
    return bool(parts) and all(part.is_monotonic_increasing and part.isin(index).all() for part in parts)
