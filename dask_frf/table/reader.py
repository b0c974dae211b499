"""Read a piece of the user's array or frame into a `Block`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.table.block import Block, is_plain, is_sparse, kernel_dtype
from dask_frf.table.excerpt import materialize
from dask_frf.table.role_columns import check_chunk_length, read_groups, read_weights
from dask_frf.table.schema import Schema

ReadY = Callable[[Any], tuple[Array, Array | None]]  # gives a block's `y` and `labels` for some of the user's y


class Reader(NamedTuple):
    """What a task needs to make a block out of a piece of the user's array or frame."""

    schema: Schema
    read_y: ReadY | None  # None if the table has no y
    named: dict[str, str]  # the roles that are columns of X, as in {"y": "is_fraud"}
    columns: tuple[Any, ...] | None = None  # the labels of the features, if X is a frame
    guessed: tuple[int, ...] = ()  # features that are categorical only because they hold text

    def read(self, X: Any, roles: dict[str, Any]) -> Block:
        """Check and convert some rows of X, and the same rows of the roles that are apart from X."""
        X = materialize(X)
        roles = roles | {role: X[name] for role, name in self.named.items()}
        for role, column in roles.items():
            check_chunk_length(X.shape[0], len(column), role)
        y = labels = None
        if self.read_y and "y" in roles:
            y, labels = self.read_y(roles["y"])
        weights = roles.get("sample_weight")
        groups = roles.get("groups")
        return self._read_features(X)._replace(
            y=y,
            labels=labels,
            weights=None if weights is None else read_weights(weights),
            groups=None if groups is None else read_groups(groups),
        )

    def _read_features(self, X: Any) -> Block:
        if self.columns is None and X.shape[1:] != (self.schema.n_features,):
            raise ValueError(
                f"A chunk of X has the shape {X.shape}, though X claims {self.schema.n_features} columns. "
                "Correct the chunks or shape that Dask was given."
            )
        if is_sparse(X):
            return Block(_canonical_csr(X, self.schema), {})
        if not is_plain(X) or self.schema.categorical:
            from dask_frf.table.frames import as_frame, read_features

            return read_features(as_frame(X, self.columns), self.schema)
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(np.promote_types(X.dtype, np.float32)), np.nan)
        return Block(np.asarray(X, kernel_dtype(X.dtype)), {})


def _canonical_csr(matrix: Any, schema: Schema) -> Any:
    """Copy a sparse matrix into compressed rows with no repeated entries."""
    if schema.categorical:
        raise ValueError("A sparse matrix cannot have categorical features. Pass a frame, or one-hot encode them.")
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported. Give the two parts as columns of their own.")
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()
    return matrix.astype(kernel_dtype(matrix.dtype), copy=False)
