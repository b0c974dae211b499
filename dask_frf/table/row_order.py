"""Tell when Dask has put the rows of X and of a role in different orders, and mend that where it can be done."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dask_frf.runtime.dask_internals import (
    has_concat_step,
    has_persist_step,
    has_sort_step,
    indexes_sorted_by_from_pandas,
    is_array_from_a_frame,
    is_dask_frame_or_series,
    meta_of,
    pandas_indexes_in,
)

if TYPE_CHECKING:
    import pandas as pd


def check_same_shuffles(of_X: frozenset[str], of_column: frozenset[str], role: str) -> None:
    """Refuse X and a column unless their rows went through the very same shuffles."""
    if of_X != of_column:
        raise computed_apart_error("a merge or shuffle", role)


def computed_apart_error(source: str, role: str) -> ValueError:
    return ValueError(
        f"X and {role} come from separate computations of {source}, which order their rows differently. "
        f"Pass the Dask frame itself as X, and {role} as the name of one of its columns."
    )


def match_row_order(X: Any, column: Any, n_rows: int, role: str) -> Any:
    """Return the column with its rows in X's order, where `dask.dataframe.from_pandas` has sorted only one of them.

    That function sorts by the index unless it is told not to. The other one can follow if it has the same index.
    """
    X_indexes = _indexes_before_sorting(X, n_rows)
    column_indexes = _indexes_before_sorting(column, n_rows)
    if _is_pandas(column) and _are_same(X_indexes, [column.index]):
        return column.sort_index()
    if _is_pandas(X) and _are_same(column_indexes, [X.index]):
        return _undo_sort(column.compute(), X.index)
    if X_indexes or column_indexes:
        orders_agree = (
            _are_same(X_indexes, column_indexes)
            or _is_sorted_too(column, X_indexes)
            or _is_sorted_too(X, column_indexes)
        )
    else:
        orders_agree = not (_was_sorted_alone(X, column) or _was_sorted_alone(column, X))
    if not (orders_agree or _is_constant(column)):
        raise ValueError(
            f"The rows of X and {role} may be in different orders, since dask.dataframe.from_pandas sorts a frame by "
            f"its index. Pass sort=False to it, or make {role} a column of X and pass its name."
        )
    return column


def _indexes_before_sorting(value: Any, n_rows: int) -> list["pd.Index"]:
    """Find the indexes of the pandas frames that Dask sorted to make `value`, unless it has had another order since."""
    if not is_dask_frame_or_series(value) or has_sort_step(value):
        return []
    indexes = [index for index in indexes_sorted_by_from_pandas(value) if not index.is_monotonic_increasing]
    # A small one is a lookup table, which does not order the rows, unless it is one of several parts.
    return indexes if sum(map(len, indexes)) >= n_rows or has_concat_step(value) else []


def _undo_sort(column: "pd.Series", index: "pd.Index") -> "pd.Series":
    """Put a column that was sorted by `index` back into the order of that index."""
    import pandas as pd

    original_positions = pd.Series(np.arange(len(index)), index).sort_index().to_numpy()
    return column.iloc[np.argsort(original_positions)]


def _is_sorted_too(value: Any, indexes: list["pd.Index"]) -> bool:
    """Say whether `value` was taken from a frame after Dask had sorted it by one of these indexes."""
    import pandas as pd

    if not indexes:
        return False
    if not _is_pandas(value):
        # An array does not tell whether its frame was sorted, so it gets the benefit of the doubt.
        return is_array_from_a_frame(value) or _looks_sorted_by(value, indexes[0])
    if isinstance(value.index, pd.RangeIndex):
        return False
    return value.index.is_monotonic_increasing and value.index.isin(indexes[0]).all()


def _was_sorted_alone(value: Any, other: Any) -> bool:
    """Say whether `other` is an unsorted pandas object, and `value` looks sorted by its index."""
    return _is_pandas(other) and not other.index.is_monotonic_increasing and _looks_sorted_by(value, other.index)


def _looks_sorted_by(value: Any, index: "pd.Index") -> bool:
    """Say whether `value` looks sorted by an index, once `persist` or `to_dask_array` has hidden what was done to it.

    Sorting never gives a RangeIndex, which only numbers the rows.
    """
    import pandas as pd

    if is_dask_frame_or_series(value):
        if not has_persist_step(value) or isinstance(meta_of(value).index, pd.RangeIndex):
            return False
        own_index = value.index.compute()
        return not isinstance(own_index, pd.RangeIndex) and own_index.equals(index.sort_values())
    if not is_array_from_a_frame(value):
        return False
    parts = [part for part in pandas_indexes_in(value) if not isinstance(part, pd.RangeIndex)]
    return bool(parts) and all(part.is_monotonic_increasing and part.isin(index).all() for part in parts)


def _is_pandas(value: Any) -> bool:
    return hasattr(type(value), "iloc") and not is_dask_frame_or_series(value)


def _is_constant(column: Any) -> bool:
    return isinstance(column, np.ndarray) and bool((column == column[:1]).all())


def _are_same(indexes: list["pd.Index"], others: list["pd.Index"]) -> bool:
    return len(indexes) == len(others) and all(each.equals(other) for each, other in zip(indexes, others, strict=True))
