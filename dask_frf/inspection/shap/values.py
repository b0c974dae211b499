"""Each feature's part in each prediction."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dask_frf.estimators.access import predictor_of
from dask_frf.inspection.shap.explainer import Explainer
from dask_frf.inspection.shap.limits import Plan, plan_for, window_for
from dask_frf.kernels.layouts import MISSING, RARE, Array
from dask_frf.prediction.predict import lazy_array
from dask_frf.runtime.budget import BudgetError
from dask_frf.runtime.tasks import task
from dask_frf.table.block import Block, is_sparse
from dask_frf.table.build import BLOCK_BYTES, as_table
from dask_frf.table.containers import coerce_input, is_lazy
from dask_frf.table.table import PARTITION_BYTES, Table
from dask_frf.versioning.pickling import public_in

if TYPE_CHECKING:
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


class _Rows(NamedTuple):
    bins: Array
    block: Block


class _Run(NamedTuple):
    """One of the equal runs that a block is cut into."""

    block: int
    number: int
    among: int

    def within(self, length: int) -> slice:
        return slice(length * self.number // self.among, length * (self.number + 1) // self.among)


Field = Callable[[Explainer, _Rows, Plan], Array]  # makes one of an explanation's arrays for some rows


def shap_values(forest: "BaseForest", X: Any) -> Explanation:
    """Exact path-dependent TreeSHAP values of `predict_proba`, or of a regressor's `predict`.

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
    predictor, X = predictor_of(forest), coerce_input(X)
    model = predictor.forest
    schema, classes = model.bin_mapper.schema, model.target.classes
    runner = predictor.runner_for(X)
    resources = predictor.resources(runner)
    explainer = Explainer.of(model, window_for(model, resources))
    plan = plan_for(model, explainer, resources, kept_rows=0 if is_lazy(X) or X.ndim != 2 else X.shape[0])
    table = as_table(X, {}, runner, schema=schema, block_bytes=min(BLOCK_BYTES, plan.share // 2))

    fields: list[Field] = [_values, _base_values, _data, *([_display_data] if schema.categorical else [])]
    values, base_values, data, *named = (_lazily if table.lazy else _at_once)(fields, explainer, table, plan)
    return Explanation(
        values,
        base_values,
        data,
        named[0] if named else None,
        [schema.label(feature) for feature in range(schema.n_features)],
        None if classes is None else [str(label) for label in classes],
    )


def _runs(table: Table, plan: Plan) -> list[_Run]:
    """A row takes far longer than in prediction, so even a small table in memory is spread over the threads."""
    lengths = table.lengths or [max(min(PARTITION_BYTES, plan.share) // table.row_bytes, 1)] * len(table.pieces)
    counts = [max(-(-length // plan.rows), 1) for length in lengths]
    if not table.lazy:
        counts = [min(n + -n % table.runner.threads, length) for n, length in zip(counts, lengths, strict=True)]
    return [_Run(block, number, among) for block, among in enumerate(counts) for number in range(among)]


def _lazily(fields: list[Field], explainer: Explainer, table: Table, plan: Plan) -> list[Any]:
    table.check_fixed_order()
    shared, runs = table.runner.share("forest", explainer), _runs(table, plan)
    blocks, lengths = table.map("bin", _bin, shared), None
    if table.lengths:
        lengths = [each.stop - each.start for each in (run.within(table.lengths[run.block]) for run in runs)]
    owner = explainer.trees.owner, getattr(explainer.details, "owner", None)
    arrays = []
    for field in fields:
        name = "shap" + field.__name__.replace("_", "-")
        call = {"field": field, "plan": plan, "owner": owner}
        tasks = [task(name, _field_of, shared, blocks[run.block], run=run, **call) for run in runs]
        arrays.append(lazy_array(name, tasks, lengths, _like(field, explainer, plan)))
    return arrays


def _at_once(fields: list[Field], explainer: Explainer, table: Table, plan: Plan) -> list[Array]:
    """Threads write into the results, which joining their parts would hold twice."""
    likes = [_like(field, explainer, plan) for field in fields]
    arrays = [np.empty((table.n_rows, *like.shape[1:]), like.dtype) for like in likes]
    blocks, bounds = table.map("bin", _bin, explainer=explainer), table.bounds

    def fill(rows: _Rows, run: _Run) -> None:
        for field, array in zip(fields, arrays, strict=True):
            array[bounds[run.block] :][run.within(len(rows.bins))] = _field_of(explainer, rows, field, run, plan)

    table.runner.compute([task("shap", fill, blocks[run.block], run=run) for run in _runs(table, plan)], "Explaining")
    return arrays


def _like(field: Field, explainer: Explainer, plan: Plan) -> Array:
    nothing = np.empty((0, explainer.trees.bin_mapper.schema.n_features))
    return field(explainer, _Rows(nothing, Block(nothing, {})), plan)


def _bin(block: Block, first: int, explainer: Explainer) -> _Rows:
    return _Rows(explainer.trees.bin_mapper.bins(block), block)


def _field_of(explainer: Explainer, rows: _Rows, field: Field, run: _Run, plan: Plan, owner: Any = None) -> Array:
    if len(rows.bins) > run.among * plan.rows:
        raise BudgetError(
            f"A partition of X has {len(rows.bins):,} rows, and the memory budget allows the SHAP values of "
            f"{run.among * plan.rows:,}. Repartition X into smaller parts."
        )
    taken = run.within(len(rows.bins))
    return field(explainer, _Rows(rows.bins[taken], rows.block._replace(values=rows.block.values[taken])), plan)


def _by_class(explainer: Explainer, array: Array) -> Array:
    return array if explainer.trees.target.has_classes else array[..., 0]


def _values(explainer: Explainer, rows: _Rows, plan: Plan) -> Array:
    return _by_class(explainer, explainer.values(rows.bins, plan.window))


def _base_values(explainer: Explainer, rows: _Rows, plan: Plan) -> Array:
    return _by_class(explainer, np.tile(explainer.expected, (len(rows.bins), 1)))


def _data(explainer: Explainer, rows: _Rows, plan: Plan) -> Array:
    """A block's codes are its own, so a category gets its place among the forest's levels, or -1."""
    values = rows.block.values
    data = np.array(values.toarray() if is_sparse(values) else values, np.float64)
    for column in rows.block.category_names:
        data[:, column] = np.where(rows.bins[:, column] == MISSING, np.nan, rows.bins[:, column] - (RARE + 1.0))
    return data


def _display_data(explainer: Explainer, rows: _Rows, plan: Plan) -> Array:
    shown = rows.block.values.astype(object)
    for column, names in rows.block.category_names.items():
        shown[:, column] = np.array([*names, "missing"], object)[rows.block.codes(column)]
    return shown
