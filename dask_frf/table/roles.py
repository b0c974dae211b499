"""Find the columns of X that are really its labels or its groups, so that they do not become features."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_frf.runtime.dask_internals import meta_of
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import task
from dask_frf.table.block import Reader
from dask_frf.table.containers import as_column, is_frame, is_instance, is_lazy
from dask_frf.table.excerpt import Excerpt
from dask_frf.table.row_order import comes_from_a_frame
from dask_frf.table.schema import Schema
from dask_frf.table.table import BESIDE

GROUPS_ATTRIBUTE = "dask_frf_groups"  # in a frame's `attrs`, it names the column that holds the groups
_FIRST_ROWS = 1000


class _Comparison(NamedTuple):
    """How some rows of a column of X relate to those of the column that was given."""

    are_equal: bool
    pairs: Any  # a frame of their distinct pairs of values, or None if those are not one to one


def find_roles(
    X: Any, parts: dict[str, Any], runner: Runner, y_may_be_recoded: bool
) -> tuple[dict[str, Any], list[Any]]:
    """Return the parts, with a column's name in place of its values, and other columns that are not features.

    Weights are left alone, since an amount may well be both a weight and a feature.
    """
    if not is_frame(X):
        return parts, []
    parts, ignored = dict(parts), []
    for role in "y", "groups":
        if parts[role] is None or isinstance(parts[role], str):
            continue
        column = as_column(parts[role], role)
        name = _likely_source(X, column)
        if name is None:
            continue
        compare = partial(_compare, recoding=y_may_be_recoded and role == "y")
        blocks = _compare_blocks(X, name, column, role, compare, runner)
        are_equal = all(block.are_equal for block in blocks)
        if are_equal and isinstance(name, str):
            parts[role] = name
        elif are_equal or _is_recoded(blocks):
            ignored.append(name)
    marked = getattr(meta_of(X) if is_lazy(X) else X, "attrs", {}).get(GROUPS_ATTRIBUTE)
    if marked in X.columns and not any(isinstance(part, str) and part == marked for part in parts.values()):
        if parts["groups"] is None:
            parts["groups"] = marked
        else:
            ignored.append(marked)
    return parts, ignored


def _likely_source(X: Any, column: Any) -> Any:
    """Return the name of the column of X that `column` may have been taken from, or None.

    Only the values tell `X["a"]` from `X["a"] > 0`, which has its name. A lone column can only be meant as a feature.
    """
    if len(X.columns) < 2 or not X.columns.is_unique:
        return None
    if isinstance(column, np.ndarray):
        return _source_of_array(X, column) if is_instance(X, "pandas", "DataFrame") else None
    if not is_instance(column, "dask.array", "Array"):
        return column.name if column.name in X.columns else None
    if not (is_lazy(X) and comes_from_a_frame(column) and X.npartitions == column.npartitions):
        return None
    return _first_equal(X.partitions[0].compute(), column.blocks[0].compute())


def _source_of_array(frame: Any, values: np.ndarray) -> Any:
    """Numbers must view their column, since an equal one is a feature. Text is copied, so it need only be equal."""
    if values.dtype.kind in "OU":
        return _first_equal(frame.iloc[:_FIRST_ROWS], values[:_FIRST_ROWS])
    if values.base is None or len(values) != len(frame):
        return None
    alike = (name for name, dtype in frame.dtypes.items() if dtype == values.dtype)
    return next((name for name in alike if _start(frame[name].to_numpy()) == _start(values)), None)


def _start(values: np.ndarray) -> tuple[int, tuple[int, ...]]:
    return values.ctypes.data, values.strides


def _first_equal(frame: Any, values: Any) -> Any:
    is_text = values.dtype.kind in "OU"
    alike = (name for name, dtype in frame.dtypes.items() if (dtype.kind in "OU" if is_text else dtype == values.dtype))
    return next((name for name in alike if _compare(frame[name], values).are_equal), None)


def _compare_blocks(X: Any, name: Any, column: Any, role: str, compare: Any, runner: Runner) -> list[_Comparison]:
    if not is_lazy(X):
        own = as_column(X.source[name], role) if isinstance(X, Excerpt) else X[name]
        return [compare(own, column.compute() if is_lazy(column) else column)]
    from dask_frf.table.lazy import lazy_table

    reader = Reader(Schema(1, None, ()), None, {}, (name,))
    pieces = lazy_table(X[[name]], {role: column}, reader, 8, runner).pieces
    tasks = [task(f"compare-{role}", _compare_block, *each.values(), role=role, compare=compare) for each in pieces]
    return runner.compute(tasks, "Comparing columns")


def _compare_block(frame: Any, *apart: Any, role: str, compare: Any) -> Any:
    return compare(frame.iloc[:, 0], apart[0] if apart else frame[BESIDE.format(role)])


def _compare(own: Any, column: Any, recoding: bool = False) -> _Comparison:
    """Compare by position, so that a change of dtype or index makes no difference."""
    import pandas as pd

    first, second = (pd.Series(each).reset_index(drop=True) for each in (own, column))
    if len(first) != len(second) or first.isna().any() or second.isna().any():
        return _Comparison(False, None)
    are_equal = first.equals(second) or bool(np.all(np.asarray(first) == np.asarray(second)))
    return _Comparison(are_equal, _one_to_one(pd.DataFrame({"own": first, "given": second})) if recoding else None)


def _one_to_one(pairs: Any) -> Any:
    """Return the distinct pairs if each value is in only one of them, and else None."""
    pairs = pairs.drop_duplicates()
    return pairs if pairs["own"].is_unique and pairs["given"].is_unique else None


def _is_recoded(blocks: list[_Comparison]) -> bool:
    """Say whether the labels only rename the column's values, as `X["y"] == "yes"` does if it has two."""
    import pandas as pd

    pairs = [block.pairs for block in blocks]
    return all(each is not None for each in pairs) and _one_to_one(pd.concat(pairs)) is not None
