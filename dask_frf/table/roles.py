"""Find the columns of X that are really its labels or its groups, so that they do not become features."""

from typing import Any

import numpy as np

from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import task
from dask_frf.table.block import Reader
from dask_frf.table.containers import as_column, is_frame, is_instance, is_lazy
from dask_frf.table.excerpt import Excerpt
from dask_frf.table.schema import Schema
from dask_frf.table.table import BESIDE

GROUPS_ATTRIBUTE = "dask_frf_groups"  # in a frame's `attrs`, it names the column that holds the groups


def find_roles(X: Any, parts: dict[str, Any], runner: Runner) -> tuple[dict[str, Any], list[Any]]:
    """Return the parts, with a column's name in place of its values, and other columns that are not features.

    Weights are left alone, since an amount may well be both a weight and a feature.
    """
    if not is_frame(X):
        return parts, []
    parts, ignored = dict(parts), []
    for role in "y", "groups":
        if parts[role] is None or isinstance(parts[role], str):
            continue
        name = _name_in(X, as_column(parts[role], role), role, runner)
        if isinstance(name, str):
            parts[role] = name
        elif name is not None:
            ignored.append(name)
    marked = getattr(X._meta if is_lazy(X) else X, "attrs", {}).get(GROUPS_ATTRIBUTE)
    if marked in X.columns and not any(isinstance(part, str) and part == marked for part in parts.values()):
        if parts["groups"] is None:
            parts["groups"] = marked
        else:
            ignored.append(marked)
    return parts, ignored


def _name_in(X: Any, column: Any, role: str, runner: Runner) -> Any:
    """Return the name of the column of X that `column` was taken from, or None.

    Only the values tell `X["a"]` from `X["a"] > 0`, which has its name. A lone column can only be meant as a feature.
    """
    if len(X.columns) < 2 or not X.columns.is_unique:
        return None
    if isinstance(column, np.ndarray):
        return _viewed_by(column, X) if is_instance(X, "pandas", "DataFrame") else None
    name = getattr(column, "name", None)
    if name is None or name not in X.columns:
        return None
    if is_lazy(X):
        return name if _are_equal_lazily(X[[name]], column, role, runner) else None
    own = as_column(X.source[name], role) if isinstance(X, Excerpt) else X[name]
    return name if _are_equal(own, column.compute() if is_lazy(column) else column) else None


def _viewed_by(values: np.ndarray, frame: Any) -> Any:
    """Find the column that `to_numpy` made `values` of. An equal column that is not their source is a feature."""
    if values.base is None or len(values) != len(frame):
        return None
    alike = (name for name, dtype in frame.dtypes.items() if dtype == values.dtype)
    return next((name for name in alike if _start(frame[name].to_numpy()) == _start(values)), None)


def _start(values: np.ndarray) -> tuple[int, tuple[int, ...]]:
    return values.ctypes.data, values.strides


def _are_equal(own: Any, column: Any) -> bool:
    """Compare by position, so that a change of dtype or index makes no difference."""
    import pandas as pd

    first, second = (pd.Series(each).reset_index(drop=True) for each in (own, column))
    if len(first) != len(second) or first.isna().any() or second.isna().any():
        return False
    return first.equals(second) or bool(np.all(np.asarray(first) == np.asarray(second)))


def _are_equal_lazily(own: Any, column: Any, role: str, runner: Runner) -> bool:
    from dask_frf.table.lazy import lazy_table

    reader = Reader(Schema(1, None, ()), False, {}, tuple(own.columns))
    pieces = lazy_table(own, {role: column}, reader, 8, runner).pieces
    tasks = [task(f"compare-{role}", _block_is_equal, *each.values(), role=role) for each in pieces]
    return all(runner.compute(tasks, "Comparing columns"))


def _block_is_equal(frame: Any, *apart: Any, role: str) -> bool:
    column = apart[0] if apart else frame[BESIDE.format(role)]
    return _are_equal(frame.iloc[:, 0], column)
