"""Predictions as a frame, in which each row's scores stand beside the columns that identify it."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees
from dask_frf.prediction.predict import (
    NO_BLOCK,
    Finish,
    best,
    check_proba,
    has_wide_results,
    predict,
    predict_block,
    shares,
)
from dask_frf.prediction.votes import BatchLimits
from dask_frf.runtime.dask_internals import meta_of
from dask_frf.table.containers import is_frame, is_instance, is_lazy
from dask_frf.table.excerpt import Excerpt
from dask_frf.table.frames import TEXT_DTYPE
from dask_frf.table.reader import Reader
from dask_frf.table.schema import Schema, some
from dask_frf.table.table import Table

PREDICTION = "prediction"


class Layout(NamedTuple):
    """The columns of a frame of predictions."""

    keep: list[Any]
    classes: Array | None  # those that get a column of probabilities

    @property
    def probability_names(self) -> list[str]:
        return [] if self.classes is None else [f"probability_{label}" for label in self.classes.tolist()]

    @property
    def finish(self) -> Finish:
        return best if self.classes is None else shares

    def scores(self, predicted: Array, index: Any = None) -> pd.DataFrame:
        """Make a frame of what `finish` returns."""
        if self.classes is None:
            scores = pd.DataFrame(index=pd.RangeIndex(len(predicted)) if index is None else index)
        else:
            scores = pd.DataFrame(predicted, index, self.probability_names, copy=False)
            predicted = self.classes[predicted.argmax(axis=1)]
        scores.insert(0, PREDICTION, pd.array(predicted, TEXT_DTYPE) if predicted.dtype.kind in "OU" else predicted)
        return scores

    def beside(self, rows: pd.DataFrame, predicted: Array) -> pd.DataFrame:
        """Put the scores after the kept columns of `rows`, by position, since an index may repeat."""
        joined = self.scores(predicted)
        if self.keep:
            joined = pd.concat([rows[self.keep].reset_index(drop=True), joined], axis=1)
        joined.index = rows.index
        return joined


def checked_layout(trees: Trees, X: Any, keep: Any, proba: bool) -> Layout:
    """Refuse columns to keep that X lacks, or whose names the scores need."""
    keep = list(dict.fromkeys(keep)) if np.iterable(keep) and not isinstance(keep, str) else [keep]
    check_proba(trees, proba)
    if keep and not is_frame(X):
        raise ValueError(f"keep names the columns {some(keep)}, but X is not a frame.")
    if absent := [name for name in keep if name not in X.columns]:
        raise ValueError(f"keep names {some(absent)}, but X has only the columns {some(list(X.columns))}.")
    layout = Layout(keep, trees.target.classes if proba else None)
    taken = {PREDICTION, *layout.probability_names}
    if clashing := [name for name in keep if name in taken]:
        raise ValueError(f"The kept column {some(clashing)} has the name of a column of scores. Rename it in X.")
    return layout


def non_features(schema: Schema, X: Any, keep: Sequence[Any]) -> Sequence[Any]:
    """Say which kept columns must not be counted when features are matched by position."""
    return keep if keep and not schema.names and len(X.columns) > schema.n_features else ()


def predict_frame(trees: Trees, X: Any, table: Table, layout: Layout, limits: BatchLimits) -> Any:
    """Predict for `table`, which reads X, and return a frame of X's kind."""
    if not is_lazy(X):
        predicted = predict(trees, table, layout.finish, limits)
        if isinstance(X, Excerpt):
            return _beside_columns(X.source, layout.keep, layout.scores(predicted))
        return layout.beside(X, predicted) if is_frame(X) else layout.scores(predicted)
    nothing = layout.finish(trees, np.empty((0, trees.vote_width)), NO_BLOCK)
    if not is_frame(X):
        return _from_chunks(predict(trees, table, layout.finish, limits), layout, layout.scores(nothing))

    # One task takes a partition's features and its kept columns, so they agree in whatever order its rows come.
    X = X[list(dict.fromkeys([*layout.keep, *(table.reader.columns or ())]))]
    if has_wide_results(table, nothing, limits):
        X = _in_partitions_of(X, limits.rows, table.counted().longest_block)
    score = partial(_score_partition, reader=table.reader, layout=layout, limits=limits, owner=trees.owner)
    model, meta = table.runner.share("forest", trees), layout.beside(meta_of(X), nothing)
    return X.map_partitions(score, model, meta=meta, enforce_metadata=False, token="predict")


def _in_partitions_of(X: Any, most_rows: int, longest: int) -> Any:
    """Split by position, since a run of one value in the index could not be split by its divisions."""
    if longest <= most_rows:
        return X
    return X.clear_divisions().repartition(npartitions=X.npartitions * math.ceil(longest / most_rows))


def _score_partition(
    rows: pd.DataFrame, trees: Trees, reader: Reader, layout: Layout, limits: BatchLimits, owner: Any
) -> pd.DataFrame:
    return layout.beside(rows, predict_block(reader.read(rows, {}), 0, trees, finish=layout.finish, limits=limits))


def _from_chunks(predicted: Any, layout: Layout, meta: pd.DataFrame) -> Any:
    """Make a Dask frame of a lazy array. Its index numbers the rows, if Dask knows the chunks' sizes."""
    import dask.dataframe as dd

    def score(chunk: pd.DataFrame | pd.Series) -> pd.DataFrame:
        return layout.scores(chunk.to_numpy(), chunk.index)

    return dd.from_dask_array(predicted).map_partitions(score, meta=meta, enforce_metadata=False)


def _beside_columns(source: Any, keep: list[Any], scores: pd.DataFrame) -> Any:
    """Join the scores to a Polars or Arrow table in its own library, so that the kept columns keep their types."""
    import pyarrow as pa

    columns = {name: pa.array(column) for name, column in scores.items()}
    if is_instance(source, "polars", "DataFrame"):
        import polars

        return polars.DataFrame([*source.select(keep), *(polars.Series(name, each) for name, each in columns.items())])
    return type(source).from_pydict({name: source[name] for name in keep} | columns)
