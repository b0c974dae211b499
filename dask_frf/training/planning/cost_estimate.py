"""Say what a fit would take, without running it. This is the estimators' `plan` method."""

import math
from dataclasses import dataclass, replace

import numpy as np
from dask.utils import format_bytes

from dask_frf.printing import two_columns
from dask_frf.runtime.budget import Resources
from dask_frf.table.block import Block
from dask_frf.table.containers import no_rows
from dask_frf.table.table import Table
from dask_frf.targets.classification.labels import check_class_count
from dask_frf.targets.classification.target import ClassificationTarget
from dask_frf.targets.target import Target
from dask_frf.training.binning.choose_bins import summarize_and_choose_bins
from dask_frf.training.params import ForestParams
from dask_frf.training.planning.peak_memory import peak_bytes
from dask_frf.training.planning.plan import Plan, Planner, temporary_file_bytes
from dask_frf.training.planning.problem_shape import ProblemShape, problem_shape
from dask_frf.versioning.saved_state import SavedResult, public_in

_BUCKET_FILL = 2 / 3  # of `Plan.bucket_rows`, on average


@public_in("dask_frf")
@dataclass(frozen=True)
class CostEstimate(SavedResult):
    """What a fit would take. Sizes are in bytes. Where the features have not been read, they assume two bytes a bin.

    Attributes
    ----------
    n_rows, n_features : int
        The shape of the table.
    cores : int
        The tasks that may run at once.
    in_memory : bool
        Whether the binned table is held in memory.
    source_passes : int
        The most times that the data is read.
    binned_passes : int
        About how many times the binned table is read from Zarr.
    subtree_tasks : int
        About how many tasks grow the trees.
    memory_budget : int
        What each process may use.
    peak_memory : int
        The most that one process will use.
    scratch_space : int
        The most that the fit will write to its `work_dir`.
    likely_model_size : int
        About how large the saved model will be if the data is noisy.
    largest_model_size : int
        The most that the model can take in memory.
    """

    n_rows: int
    n_features: int
    cores: int
    in_memory: bool
    source_passes: int
    binned_passes: int
    subtree_tasks: int
    memory_budget: int
    peak_memory: int
    scratch_space: int
    likely_model_size: int
    largest_model_size: int

    def __str__(self) -> str:
        binned = "held in memory" if self.in_memory else f"written to Zarr, and read about {self.binned_passes} times"
        lines = {
            "table": f"{self.n_rows:,} rows of {self.n_features:,} features, read at most {self.source_passes} times",
            "binned table": binned,
            "growing": f"about {self.subtree_tasks:,} tasks on {self.cores} cores",
            "peak memory": f"at most {format_bytes(self.peak_memory)} a process, of {format_bytes(self.memory_budget)}",
            "scratch space": f"at most {format_bytes(self.scratch_space)}" if self.scratch_space else "none",
            "saved model": f"about {format_bytes(self.likely_model_size)} if the data is noisy, else less",
            "if loaded whole": f"at most {format_bytes(self.largest_model_size)}",
        }
        return two_columns(lines.items())

    __repr__ = __str__


def estimate_cost(table: Table, params: ForestParams, resources: Resources, planner: Planner) -> CostEstimate:
    source_passes = 3 if table.lengths is None else 2  # Counting the rows takes one more.
    table, shape = _measure(table, params, resources)
    plan = planner.plan(shape, resources)

    tasks_per_tree = math.ceil(shape.bag_rows / _BUCKET_FILL / plan.bucket_rows) if plan.trunk else 1 / plan.task_trees
    stored_trees = 0 if plan.forest_in_memory else shape.n_trees * shape.tree_records * shape.record_bytes
    most_records = replace(shape, pruned_as_grown=True).tree_records
    likely_records = min(most_records, params.target_type.records_per_row * shape.bag_rows)
    return CostEstimate(
        n_rows=shape.n_rows,
        n_features=shape.n_features,
        cores=resources.cores,
        in_memory=plan.table_in_memory,
        source_passes=source_passes,
        binned_passes=_binned_passes(shape, plan, params, tasks_per_tree),
        subtree_tasks=math.ceil(shape.n_trees * tasks_per_tree),
        memory_budget=resources.budget,
        peak_memory=peak_bytes(shape, plan, resources, table, params.oob_score, planner.cache_bytes(resources)),
        scratch_space=temporary_file_bytes(shape, plan) + stored_trees,
        likely_model_size=int(shape.n_trees * likely_records * params.target_type.saved_record_bytes),
        largest_model_size=shape.n_trees * most_records * shape.record_bytes,
    )


def _measure(table: Table, params: ForestParams, resources: Resources) -> tuple[Table, ProblemShape]:
    """Read as little as tells the shape: the labels, and for a table with categories the whole first pass."""
    target = params.target_type.smallest()
    if target.has_classes and not table.schema.categorical:
        table, target = _count_classes(table)
    table = table.counted()
    if table.n_rows == 0:
        raise no_rows(table.schema)
    if not table.schema.categorical:
        return table, problem_shape(table, params, target)
    table, bin_mapper, stats = summarize_and_choose_bins(table, params, table.runner, resources.budget)
    return table, problem_shape(table, params, bin_mapper.target, bin_mapper, stats)


def _count_classes(table: Table) -> tuple[Table, Target]:
    """Return the table with its rows counted, and a target of as many classes. X is read only to count its rows."""
    source = table.without_features() if table.lengths is not None and not table.reader.named else table
    blocks = table.runner.compute(source.map("count-classes", _length_and_labels), "Counting classes")
    lengths, labels = zip(*blocks, strict=True)
    n_classes = len(set().union(*labels))
    check_class_count(n_classes)
    return replace(table, lengths=list(lengths)), ClassificationTarget(np.arange(n_classes))


def _length_and_labels(block: Block, first: int) -> tuple[int, list[object]]:
    return block.values.shape[0], [] if block.labels is None else block.labels.tolist()


def _binned_passes(shape: ProblemShape, plan: Plan, params: ForestParams, n_subtrees: float) -> int:
    if plan.table_in_memory:
        return 0
    # Splits are uneven, so a trunk is about twice as deep as a balanced one. A pass also has a limit on its histograms.
    by_depth = 2 * math.log2(max(shape.bag_rows / plan.bucket_rows, 1)) + 1
    by_size = shape.n_trees * n_subtrees * shape.tree_params.max_features * shape.histogram_bytes / plan.partial_bytes
    passes = math.ceil(max(by_depth, by_size)) + math.ceil(shape.n_trees / plan.wave_trees)
    if shape.n_category_bins:
        passes += 1
    if params.oob_score:
        passes += 1
    return passes
