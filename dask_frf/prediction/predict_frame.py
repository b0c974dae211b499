"""Return predictions as a frame, in which each row's scores stand beside the columns that identify it."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees
from dask_frf.prediction.batch_limits import BatchLimits
from dask_frf.prediction.collect import needs_shorter_blocks
from dask_frf.prediction.predict import (
    NO_BLOCK,
    Finish,
    check_proba,
    predict,
    predict_block,
    to_predictions,
    unchanged_votes,
)
from dask_frf.runtime.dask_internals import meta_of
from dask_frf.table.containers import is_frame, is_instance, is_lazy
from dask_frf.table.excerpt import Excerpt
from dask_frf.table.frames import TEXT_DTYPE
from dask_frf.table.reader import Reader
from dask_frf.table.schema import Schema, first_few
from dask_frf.table.table import Table

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd

PREDICTION = "prediction"


class FrameColumns(NamedTuple):
    """The columns of a frame of predictions: those kept from X, the prediction, and any probabilities."""

    keep: list[Any]
    classes: Array | None  # those that get a column of probabilities

    @property
    def probability_names(self) -> list[str]:
        return [] if self.classes is None else [f"probability_{label}" for label in self.classes.tolist()]

    @property
    def finish(self) -> Finish:
        return to_predictions if self.classes is None else unchanged_votes

    def scores(self, results: Array, index: pd.Index | None = None) -> pd.DataFrame:
        """Make a frame of the prediction and any probabilities, from the results of `finish`."""
        if self.classes is None:
            scores = pd.DataFrame(index=pd.RangeIndex(len(results)) if index is None else index)
            predicted = results
        else:
            scores = pd.DataFrame(results, index, self.probability_names, copy=False)
            predicted = self.classes[results.argmax(axis=1)]
        scores.insert(0, PREDICTION, pd.array(predicted, TEXT_DTYPE) if predicted.dtype.kind in "OU" else predicted)
        return scores

    def kept_and_scores(self, rows: pd.DataFrame, results: Array) -> pd.DataFrame:
        """Put the scores after the kept columns of `rows`. They are matched by position, since an index may repeat."""
        joined = self.scores(results)
        if self.keep:
            joined = pd.concat([rows[self.keep].reset_index(drop=True), joined], axis=1)
        joined.index = rows.index
        return joined


def check_frame_columns(trees: Trees, X: Any, keep: Any, proba: bool) -> FrameColumns:
    """Return the result's columns. Refuse columns to keep that X lacks, or whose names the scores need."""
    is_list = np.iterable(keep) and not isinstance(keep, str)
    keep = list(dict.fromkeys(keep)) if is_list else [keep]
    check_proba(trees, proba)
    if keep and not is_frame(X):
        raise ValueError(f"keep names the columns {first_few(keep)}, but X is not a frame.")
    if absent := [name for name in keep if name not in X.columns]:
        raise ValueError(f"keep names {first_few(absent)}, but X has only the columns {first_few(list(X.columns))}.")
    columns = FrameColumns(keep, trees.target.classes if proba else None)
    score_names = {PREDICTION, *columns.probability_names}
    if clashing := [name for name in keep if name in score_names]:
        raise ValueError(f"The kept column {first_few(clashing)} has the name of a column of scores. Rename it in X.")
    return columns


def ignored_columns(schema: Schema, X: Any, keep: Sequence[Any]) -> Sequence[Any]:
    """Return the kept columns if features are matched by position and X has too many columns, and else none."""
    if keep and not schema.names and len(X.columns) > schema.n_features:
        return keep
    return ()


def predict_frame(trees: Trees, X: Any, table: Table, columns: FrameColumns, limits: BatchLimits) -> Any:
    """Predict for `table`, which reads X, and return a frame of X's kind."""
    if is_lazy(X) and is_frame(X):
        return _predict_partitions(trees, X, table, columns, limits)
    results = predict(trees, table, columns.finish, limits)
    if is_lazy(X):
        return _lazy_scores(results, columns, meta=columns.scores(_no_results(trees, columns)))
    if isinstance(X, Excerpt):
        return _join_in_own_library(X.source, columns.keep, columns.scores(results))
    return columns.kept_and_scores(X, results) if is_frame(X) else columns.scores(results)


def _no_results(trees: Trees, columns: FrameColumns) -> Array:
    return columns.finish(trees, np.empty((0, trees.vote_width)), NO_BLOCK)


def _predict_partitions(
    trees: Trees, X: "dd.DataFrame", table: Table, columns: FrameColumns, limits: BatchLimits
) -> "dd.DataFrame":
    """Read a partition's features and kept columns in one task, so that they agree in whatever order its rows come."""
    no_results = _no_results(trees, columns)
    needed = dict.fromkeys([*columns.keep, *(table.reader.columns or ())])
    X = X[list(needed)]
    if needs_shorter_blocks(table, no_results, limits.rows):
        X = _split_partitions(X, limits.rows, table.counted().longest_block)
    return X.map_partitions(
        partial(_predict_partition, reader=table.reader, columns=columns, limits=limits, keep_alive=trees.owner),
        table.runner.share("forest", trees),
        meta=columns.kept_and_scores(meta_of(X), no_results),
        enforce_metadata=False,
        token="predict",
    )


def _split_partitions(X: "dd.DataFrame", max_rows: int, longest: int) -> "dd.DataFrame":
    """Split by position, since a run of one value in the index could not be split by its divisions."""
    if longest <= max_rows:
        return X
    return X.clear_divisions().repartition(npartitions=X.npartitions * math.ceil(longest / max_rows))


def _predict_partition(
    rows: pd.DataFrame, trees: Trees, reader: Reader, columns: FrameColumns, limits: BatchLimits, keep_alive: object
) -> pd.DataFrame:
    results = predict_block(reader.read(rows, {}), 0, trees, columns.finish, limits)
    return columns.kept_and_scores(rows, results)


def _lazy_scores(results: "da.Array", columns: FrameColumns, meta: pd.DataFrame) -> "dd.DataFrame":
    """Make a Dask frame of lazy results. Its index numbers the rows, if Dask knows the chunks' sizes."""
    import dask.dataframe as dd

    def score(chunk: pd.DataFrame | pd.Series) -> pd.DataFrame:
        return columns.scores(chunk.to_numpy(), chunk.index)

    return dd.from_dask_array(results).map_partitions(score, meta=meta, enforce_metadata=False)


def _join_in_own_library(source: Any, keep: list[Any], scores: pd.DataFrame) -> Any:
    """Join the scores to a Polars or Arrow table without pandas, so that the kept columns keep their types."""
    import pyarrow as pa

    arrays = {name: pa.array(column) for name, column in scores.items()}
    if is_instance(source, "polars", "DataFrame"):
        import polars

        series = [polars.Series(name, array) for name, array in arrays.items()]
        return polars.DataFrame([*source.select(keep), *series])
    return type(source).from_pydict({name: source[name] for name in keep} | arrays)
