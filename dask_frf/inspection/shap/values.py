"""Explain a table's predictions by TreeSHAP: at once if this process holds it, and else as lazy Dask arrays."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_frf.estimators.access import predictor_of
from dask_frf.inspection.shap.explainer import Explainer
from dask_frf.inspection.shap.limits import ShapLimits, baseline_window, shap_limits
from dask_frf.kernels.layouts import MISSING, RARE, Array
from dask_frf.prediction.collect import lazy_array
from dask_frf.runtime.budget import BudgetError
from dask_frf.runtime.tasks import task
from dask_frf.table.block import Block, is_sparse
from dask_frf.table.build import BLOCK_BYTES, as_table
from dask_frf.table.containers import coerce_input, is_lazy
from dask_frf.table.table import GUESSED_PARTITION_BYTES, Table
from dask_frf.versioning.saved_state import public_in

if TYPE_CHECKING:
    import dask.array as da

    from dask_frf.estimators.base import BaseForest


@public_in("dask_frf.inspection")
class Explanation(NamedTuple):
    """The arguments of `shap.Explanation`, by name. A regressor's arrays have no class axis."""

    values: Any  # [row, feature, class]
    base_values: Any  # [row, class]
    data: Any  # [row, feature]: X as floats, with a number for each category
    display_data: Any  # the same with the categories' names, or None if X has none
    feature_names: list[str]
    output_names: list[str] | None


class _BinnedBlock(NamedTuple):
    bins: Array  # [row, feature]
    block: Block


class _BlockPart(NamedTuple):
    """One of the equal parts that a block is divided into. The block's length may be unknown until it is read."""

    block: int
    number: int
    n_parts: int

    def rows(self, block_length: int) -> slice:
        return slice(block_length * self.number // self.n_parts, block_length * (self.number + 1) // self.n_parts)


_Field = Callable[[Explainer, _BinnedBlock, ShapLimits], Array]  # computes one of an explanation's arrays for some rows


def shap_values(forest: "BaseForest", X: Any) -> Explanation:
    """Compute the exact path-dependent TreeSHAP values of `predict_proba`, or of a regressor's `predict`.

    Parameters
    ----------
    forest : fitted RandomForestClassifier or RandomForestRegressor
    X : table of shape (n_rows, n_features)
        Of any kind that `predict` takes.

    Returns
    -------
    explanation : Explanation
        `base_values + values.sum(axis=1)` is the prediction. The arrays are lazy for Dask or Zarr input.
        `shap.Explanation(**explanation._asdict())` is what the shap package plots.
    """
    predictor = predictor_of(forest)
    X = coerce_input(X)
    model = predictor.forest
    schema, classes = model.bin_mapper.schema, model.target.classes
    runner = predictor.runner_for(X, has_lazy_results=True)
    resources = predictor.resources(runner)
    explainer = Explainer.of(model, baseline_window(model, resources))
    kept_rows = 0 if is_lazy(X) or X.ndim != 2 else X.shape[0]
    limits = shap_limits(model, explainer, resources, kept_rows)
    table = as_table(X, {}, runner, schema=schema, block_bytes=min(BLOCK_BYTES, limits.share_bytes // 2))

    fields: dict[str, _Field] = {"values": _values, "base_values": _base_values, "data": _data}
    if schema.categorical:
        fields["display_data"] = _display_data
    make_arrays = _lazy_arrays if table.lazy else _computed_arrays
    arrays = make_arrays(fields, explainer, table, limits)
    return Explanation(
        values=arrays["values"],
        base_values=arrays["base_values"],
        data=arrays["data"],
        display_data=arrays.get("display_data"),
        feature_names=[schema.label(feature) for feature in range(schema.n_features)],
        output_names=None if classes is None else [str(label) for label in classes],
    )


# The tasks


def _block_parts(table: Table, limits: ShapLimits) -> list[_BlockPart]:
    """Divide the blocks into parts that keep to the limits."""
    guessed_length = max(min(GUESSED_PARTITION_BYTES, limits.share_bytes) // table.row_bytes, 1)
    parts = []
    for block, length in enumerate(table.lengths or [guessed_length] * len(table.pieces)):
        n_parts = max(-(-length // limits.rows), 1)
        if not table.lazy:  # A row takes so long that even a small table is spread over the threads.
            n_parts = min(n_parts + -n_parts % table.runner.threads, length)
        parts += [_BlockPart(block, number, n_parts) for number in range(n_parts)]
    return parts


def _lazy_arrays(
    fields: dict[str, _Field], explainer: Explainer, table: Table, limits: ShapLimits
) -> dict[str, "da.Array"]:
    table.check_fixed_order()
    shared_explainer = table.runner.share("forest", explainer)
    blocks = table.map("bin", _bin, shared_explainer)
    parts = _block_parts(table, limits)
    lengths = None
    if table.lengths:
        row_slices = [part.rows(table.lengths[part.block]) for part in parts]
        lengths = [rows.stop - rows.start for rows in row_slices]
    owners = explainer.trees.owner, getattr(explainer.details, "owner", None)

    arrays = {}
    for name, field in fields.items():
        task_name = "shap-" + name.replace("_", "-")
        compute = partial(_compute_part, field=field, limits=limits, owners=owners)
        tasks = [task(task_name, compute, shared_explainer, blocks[part.block], part=part) for part in parts]
        arrays[name] = lazy_array(task_name, tasks, lengths, _meta(field, explainer, limits))
    return arrays


def _computed_arrays(
    fields: dict[str, _Field], explainer: Explainer, table: Table, limits: ShapLimits
) -> dict[str, Array]:
    """Have the threads write straight into the results, since joining their parts would hold them twice."""
    arrays = {}
    for name, field in fields.items():
        meta = _meta(field, explainer, limits)
        arrays[name] = np.empty((table.n_rows, *meta.shape[1:]), meta.dtype)

    def fill(binned: _BinnedBlock, part: _BlockPart) -> None:
        for name, field in fields.items():
            from_block = arrays[name][table.bounds[part.block] :]
            from_block[part.rows(len(binned.bins))] = _compute_part(explainer, binned, field, part, limits)

    blocks = table.map("bin", _bin, explainer=explainer)
    tasks = [task("shap", fill, blocks[part.block], part=part) for part in _block_parts(table, limits)]
    table.runner.compute(tasks, "Explaining")
    return arrays


def _meta(field: _Field, explainer: Explainer, limits: ShapLimits) -> Array:
    """Return a field's array for no rows, which has its dtype and its other dimensions."""
    no_rows = np.empty((0, explainer.n_features))
    return field(explainer, _BinnedBlock(no_rows, Block(no_rows, {})), limits)


def _bin(block: Block, first: int, explainer: Explainer) -> _BinnedBlock:
    return _BinnedBlock(explainer.trees.bin_mapper.bins(block), block)


def _compute_part(
    explainer: Explainer,
    binned: _BinnedBlock,
    field: _Field,
    part: _BlockPart,
    limits: ShapLimits,
    owners: object = None,
) -> Array:
    """Compute a field for one part of a block. A lazy graph passes the `owners` only to hold on to them."""
    bins, block = binned
    max_rows = part.n_parts * limits.rows
    if len(bins) > max_rows:
        raise BudgetError(
            f"A partition of X has {len(bins):,} rows, and the memory budget allows the SHAP values of "
            f"{max_rows:,}. Repartition X into smaller parts."
        )
    rows = part.rows(len(bins))
    return field(explainer, _BinnedBlock(bins[rows], block._replace(values=block.values[rows])), limits)


# The fields


def _drop_axis_unless_classes(explainer: Explainer, by_component: Array) -> Array:
    return by_component if explainer.trees.target.has_classes else by_component[..., 0]


def _values(explainer: Explainer, binned: _BinnedBlock, limits: ShapLimits) -> Array:
    return _drop_axis_unless_classes(explainer, explainer.values(binned.bins, limits.window))


def _base_values(explainer: Explainer, binned: _BinnedBlock, limits: ShapLimits) -> Array:
    return _drop_axis_unless_classes(explainer, np.tile(explainer.baseline, (len(binned.bins), 1)))


def _data(explainer: Explainer, binned: _BinnedBlock, limits: ShapLimits) -> Array:
    """Return X as floats. A block's codes are its own, so a category gets its number in the forest, or -1 if rare."""
    bins, block = binned
    data = np.array(block.values.toarray() if is_sparse(block.values) else block.values, np.float64)
    for column in block.category_names:
        data[:, column] = np.where(bins[:, column] == MISSING, np.nan, bins[:, column] - (RARE + 1.0))
    return data


def _display_data(explainer: Explainer, binned: _BinnedBlock, limits: ShapLimits) -> Array:
    block = binned.block
    shown = block.values.astype(object)
    for column, names in block.category_names.items():
        shown[:, column] = np.array([*names, "missing"], object)[block.codes(column)]
    return shown
