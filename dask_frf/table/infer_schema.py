"""Find out which features a training table has, and which of them are categorical."""

import math
from typing import Any

import numpy as np

from dask_frf.runtime.dask_internals import meta_of
from dask_frf.runtime.runner import Runner
from dask_frf.table.block import is_plain, is_sparse
from dask_frf.table.containers import is_frame, is_lazy, rows_of
from dask_frf.table.excerpt import Excerpt, materialize
from dask_frf.table.schema import MAX_FEATURES, Kinds, Schema, all_kinds, names_of

_ROWS_TYPED_AT_ONCE = 2**14


def infer_schema(X: Any, non_features: list[Any], categorical: Any, runner: Runner) -> tuple[Schema, tuple[int, ...]]:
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
