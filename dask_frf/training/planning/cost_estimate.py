"""What a fit will take, and afterwards what it took."""

import math
from dataclasses import dataclass, replace
from typing import Any

from dask.utils import format_bytes

from dask_frf.printing import two_columns
from dask_frf.runtime.budget import Resources
from dask_frf.training.params import ForestParams
from dask_frf.training.planning.plan import Plan
from dask_frf.training.planning.problem_shape import ProblemShape
from dask_frf.versioning.pickling import SavedResult, public_in, result_from

# Measured on noisy tables, whose trees are large: records for each in-bag row, and saved bytes for each record.
_LIKELY_RECORDS = {"classification": 0.45, "regression": 2.0}
_SAVED_BYTES = {"classification": 6, "regression": 14}


@public_in("dask_frf")
@dataclass(frozen=True)
class CostEstimate(SavedResult):
    """Sizes are in bytes. Where the features have not been read, they assume two bytes a bin."""

    n_rows: int
    n_features: int
    cores: int
    in_memory: bool  # whether the binned table is
    source_passes: int
    binned_passes: int  # over the table in Zarr; the trunk's share is an estimate
    subtree_tasks: int
    memory_budget: int
    peak_memory: int  # in one process, at most
    scratch_space: int  # at most
    likely_model_size: int  # as saved
    largest_model_size: int  # in memory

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


def passing_bytes(shape: ProblemShape, plan: Plan) -> int:
    """The binned table and one wave's buckets, where those go to disk."""
    wave = min(plan.wave_trees, shape.n_trees) * shape.bag_rows * (shape.binned_row_bytes + 4)
    return 0 if plan.table_in_memory else shape.n_rows * shape.binned_row_bytes + wave


def forecast(
    shape: ProblemShape, plan: Plan, resources: Resources, peak: int, source_passes: int, params: ForestParams
) -> CostEstimate:
    kind = params.target_type.task
    branches = math.ceil(1.5 * shape.bag_rows / plan.bucket_rows) if plan.trunk else 1 / plan.task_trees
    # Splits are uneven, so a trunk is about twice as deep as a balanced one; and a pass has room for only so much.
    histograms = shape.n_trees * branches * shape.tree_params.max_features * shape.histogram_bytes
    trunk_passes = max(2 * math.log2(max(shape.bag_rows / plan.bucket_rows, 1)) + 1, histograms / plan.partial_bytes)
    passes = (
        math.ceil(trunk_passes)
        + math.ceil(shape.n_trees / plan.wave_trees)
        + bool(shape.n_category_bins)
        + bool(params.oob_score)
    )
    finished = replace(shape, pruned_as_grown=True).tree_records
    likely_records = min(finished, _LIKELY_RECORDS[kind] * shape.bag_rows)
    return CostEstimate(
        n_rows=shape.n_rows,
        n_features=shape.n_features,
        cores=resources.cores,
        in_memory=plan.table_in_memory,
        source_passes=source_passes,
        binned_passes=0 if plan.table_in_memory else passes,
        subtree_tasks=math.ceil(shape.n_trees * branches),
        memory_budget=resources.budget,
        peak_memory=peak,
        scratch_space=passing_bytes(shape, plan)
        + (not plan.forest_in_memory) * shape.n_trees * shape.tree_records * shape.record_bytes,
        likely_model_size=int(shape.n_trees * likely_records * _SAVED_BYTES[kind]),
        largest_model_size=shape.n_trees * finished * shape.record_bytes,
    )


@public_in("dask_frf")
@dataclass(frozen=True)
class Report(SavedResult):
    seconds: dict[str, float]  # by phase, in order
    total_seconds: float
    plan: Plan
    resumed_trees: int  # taken from an earlier, unfinished fit

    def _to_saved(self) -> dict[str, Any]:
        return super()._to_saved() | {"plan": self.plan.__getstate__()}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved | {"plan": result_from(Plan, saved["plan"])})

    def __str__(self) -> str:
        seconds = self.seconds | {"In all": self.total_seconds}
        table = two_columns((name, f"{value:9.1f} s") for name, value in seconds.items())
        return f"{table}\n{self.resumed_trees} trees came from an earlier fit" if self.resumed_trees else table

    __repr__ = __str__
