"""Find the columns of X that are really its labels or its groups, so that they do not become features."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.runtime.dask_internals import comes_from_a_frame, meta_of
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import task
from dask_frf.table.containers import is_frame, is_instance, is_lazy
from dask_frf.table.excerpt import Excerpt
from dask_frf.table.reader import Reader
from dask_frf.table.role_columns import as_column
from dask_frf.table.schema import Schema
from dask_frf.table.table import attached_name

if TYPE_CHECKING:
    import pandas as pd

GROUPS_ATTRIBUTE = "dask_frf_groups"  # In a frame's `attrs`, this names the column that holds the groups.
_FIRST_ROWS = 1000  # that are compared to pick the likely columns, before all of their rows are


class _Comparison(NamedTuple):
    """How some rows of a column of X relate to those of the column that was given."""

    are_equal: bool
    pairs: "pd.DataFrame | None"  # their distinct pairs of values, or None if those are not one to one


def find_roles(
    X: Any, roles: dict[str, Any], runner: Runner, y_may_be_recoded: bool
) -> tuple[dict[str, Any], list[Hashable]]:
    """Return the roles, with a column's name in place of its values, and the other columns that are not features.

    Weights are left alone, since an amount may well be both a weight and a feature.
    """
    if not is_frame(X):
        return roles, []
    roles = dict(roles)
    ignored = []
    for role in "y", "groups":
        if roles[role] is None or isinstance(roles[role], str):
            continue
        column = as_column(roles[role], role)
        names = _likely_sources(X, column)
        if not names:
            continue
        by_name = _compare_blocks(X, names, column, role, runner, find_pairs=y_may_be_recoded and role == "y")
        equal = [name for name, blocks in by_name.items() if all(each.are_equal for each in blocks)]
        if equal and isinstance(equal[0], str):
            roles[role] = equal[0]
        elif sources := equal or [name for name, blocks in by_name.items() if _is_recoded(blocks)]:
            ignored.append(sources[0])

    attrs = getattr(meta_of(X) if is_lazy(X) else X, "attrs", {})
    marked_groups = attrs.get(GROUPS_ATTRIBUTE)
    names_in_use = [name for name in roles.values() if isinstance(name, str)]
    if marked_groups in X.columns and marked_groups not in names_in_use:
        if roles["groups"] is None:
            roles["groups"] = marked_groups
        else:
            ignored.append(marked_groups)
    return roles, ignored


def _likely_sources(X: Any, column: Any) -> list[Hashable]:
    """Return the names of the columns of X that `column` may have been taken from.

    Only the values tell `X["a"]` from `X["a"] > 0`, which has its name. A lone column can only be meant as a feature.
    """
    if len(X.columns) < 2 or not X.columns.is_unique:
        return []
    if isinstance(column, np.ndarray):
        return _sources_of_array(X, column) if is_instance(X, "pandas", "DataFrame") else []
    if not is_instance(column, "dask.array", "Array"):
        return [column.name] if column.name in X.columns else []
    if not (is_lazy(X) and comes_from_a_frame(column) and X.npartitions == column.npartitions):
        return []
    return _equal_columns(X.partitions[0].compute(), column.blocks[0].compute())


def _sources_of_array(frame: "pd.DataFrame", values: Array) -> list[Hashable]:
    """Find the columns that an array may have been taken from.

    Numbers must be a view of one, since a column that is merely equal is a feature. Text is copied, so it need only be
    equal.
    """
    if _may_be_text(values.dtype):
        return _equal_columns(frame.iloc[:_FIRST_ROWS], values[:_FIRST_ROWS])
    if values.base is None or len(values) != len(frame):
        return []
    for name, dtype in frame.dtypes.items():
        if dtype == values.dtype and _is_same_view(frame[name].to_numpy(), values):
            return [name]
    return []


def _equal_columns(frame: "pd.DataFrame", values: Array) -> list[Hashable]:
    def is_comparable(dtype: Any) -> bool:
        return _may_be_text(dtype) if _may_be_text(values.dtype) else bool(dtype == values.dtype)

    names = (name for name, dtype in frame.dtypes.items() if is_comparable(dtype))
    return [name for name in names if _compare(frame[name], values).are_equal]


def _may_be_text(dtype: Any) -> bool:
    return dtype.kind in "OU"


def _is_same_view(first: Array, second: Array) -> bool:
    return first.ctypes.data == second.ctypes.data and first.strides == second.strides


def _compare_blocks(
    X: Any, names: list[Any], column: Any, role: str, runner: Runner, find_pairs: bool
) -> dict[Hashable, list[_Comparison]]:
    """Compare all of some columns of X with the column that was given, in one pass over the blocks if X is lazy."""
    if not is_lazy(X):
        given = column.compute() if is_lazy(column) else column
        columns = (as_column(X.source[name], role) if isinstance(X, Excerpt) else X[name] for name in names)
        return {name: [_compare(own, given, find_pairs)] for name, own in zip(names, columns, strict=True)}
    from dask_frf.table.lazy import lazy_table

    # This table only lines the chunks up. Nothing reads its blocks, or asks their size.
    reader = Reader(Schema(len(names), names=None, categorical=()), read_y=None, named={}, columns=tuple(names))
    table = lazy_table(X[names], {role: column}, reader, row_bytes=1, runner=runner)
    tasks = [
        task(f"compare-{role}", _compare_block, *pieces.values(), names=names, role=role, find_pairs=find_pairs)
        for pieces in table.pieces
    ]
    by_block = runner.compute(tasks, "Comparing columns")
    return {name: [comparisons[k] for comparisons in by_block] for k, name in enumerate(names)}


def _compare_block(
    frame: "pd.DataFrame", given: Any = None, *, names: list[Any], role: str, find_pairs: bool
) -> list[_Comparison]:
    if given is None:
        given = frame[attached_name(role)]
    return [_compare(frame.iloc[:, k], given, find_pairs) for k in range(len(names))]


def _compare(own: Any, given: Any, find_pairs: bool = False) -> _Comparison:
    """Compare two columns by position, so that a change of dtype or index makes no difference."""
    import pandas as pd

    own = pd.Series(own).reset_index(drop=True)
    given = pd.Series(given).reset_index(drop=True)
    if len(own) != len(given) or own.isna().any() or given.isna().any():
        return _Comparison(are_equal=False, pairs=None)
    are_equal = own.equals(given) or bool(np.all(np.asarray(own) == np.asarray(given)))
    pairs = _one_to_one_pairs(pd.DataFrame({"own": own, "given": given})) if find_pairs else None
    return _Comparison(are_equal, pairs)


def _one_to_one_pairs(pairs: "pd.DataFrame") -> "pd.DataFrame | None":
    """Return the distinct pairs if each value is in only one of them, and else None."""
    pairs = pairs.drop_duplicates()
    return pairs if pairs["own"].is_unique and pairs["given"].is_unique else None


def _is_recoded(comparisons: list[_Comparison]) -> bool:
    """Say whether the labels only rename the column's values, as `X["y"] == "yes"` does if it has two."""
    import pandas as pd

    pairs = [each.pairs for each in comparisons]
    return all(each is not None for each in pairs) and _one_to_one_pairs(pd.concat(pairs)) is not None
