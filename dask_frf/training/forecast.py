"""What a fit will take, and afterwards what it took."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from dask.utils import format_bytes

from dask_frf.model.pickling import SavedResult, public_in, result_from
from dask_frf.runtime.budget import Resources
from dask_frf.training.job import Job
from dask_frf.training.plan import Plan

# Measured on noisy tables, whose trees are large: records for each in-bag row, and saved bytes for each record.
_LIKELY_RECORDS = {"classes": 0.45, "regression": 2.0}
_SAVED_BYTES = {"classes": 6, "regression": 14}


@public_in("dask_frf")
@dataclass(frozen=True)
class Forecast(SavedResult):
    """Sizes are in bytes. Where the features have not been read, they assume two bytes a bin."""

    n_rows: int
    n_features: int
    cores: int
    in_memory: bool  # whether the binned table is
    source_passes: int
    binned_passes: int  # over the table in Zarr; the trunk's share is an estimate
    branch_tasks: int
    memory_budget: int
    peak_memory: int  # in one process, at most
    scratch_space: int  # at most
    likely_model_size: int  # as saved
    largest_model_size: int  # in memory

    _attributes_by_key: ClassVar[dict[str, str]] = {
        "n_rows": "n_rows",
        "n_features": "n_features",
        "cores": "cores",
        "in_memory": "in_memory",
        "source_passes": "source_passes",
        "binned_passes": "binned_passes",
        "branch_tasks": "branch_tasks",
        "memory_budget": "memory_budget",
        "peak_memory": "peak_memory",
        "scratch_space": "scratch_space",
        "likely_model_size": "likely_model_size",
        "largest_model_size": "largest_model_size",
    }

    def __str__(self) -> str:
        binned = "held in memory" if self.in_memory else f"written to Zarr, and read about {self.binned_passes} times"
        lines = {
            "table": f"{self.n_rows:,} rows of {self.n_features:,} features, read at most {self.source_passes} times",
            "binned table": binned,
            "growing": f"about {self.branch_tasks:,} tasks on {self.cores} cores",
            "peak memory": f"at most {format_bytes(self.peak_memory)} a process, of {format_bytes(self.memory_budget)}",
            "scratch space": f"at most {format_bytes(self.scratch_space)}" if self.scratch_space else "none",
            "saved model": f"about {format_bytes(self.likely_model_size)} if the data is noisy, else less",
            "if loaded whole": f"at most {format_bytes(self.largest_model_size)}",
        }
        return "\n".join(f"{name:<20}{value}" for name, value in lines.items())

    __repr__ = __str__


def passing_bytes(job: Job, plan: Plan) -> int:
    """The binned table and one wave's buckets, where those go to disk."""
    wave = min(plan.wave_trees, job.n_trees) * job.bag_rows * (job.binned_row_bytes + 4)
    return 0 if plan.table_in_memory else job.n_rows * job.binned_row_bytes + wave


def forecast(job: Job, plan: Plan, resources: Resources, peak: int, source_passes: int, out_of_bag: bool) -> Forecast:
    kind = "classes" if job.rules.n_classes else "regression"
    branches = math.ceil(1.5 * job.bag_rows / plan.bucket_rows) if plan.trunk else 1 / plan.task_trees
    # Splits are uneven, so a trunk is about twice as deep as a balanced one; and a pass has room for only so much.
    histograms = job.n_trees * branches * job.rules.max_features * job.histogram_bytes
    trunk_passes = max(2 * math.log2(max(job.bag_rows / plan.bucket_rows, 1)) + 1, histograms / plan.partial_bytes)
    passes = math.ceil(trunk_passes) + math.ceil(job.n_trees / plan.wave_trees) + bool(job.n_ranks) + out_of_bag
    finished = replace(job, cut_as_grown=True).tree_records
    likely_records = min(finished, _LIKELY_RECORDS[kind] * job.bag_rows)
    return Forecast(
        n_rows=job.n_rows,
        n_features=job.n_features,
        cores=resources.cores,
        in_memory=plan.table_in_memory,
        source_passes=source_passes,
        binned_passes=0 if plan.table_in_memory else passes,
        branch_tasks=math.ceil(job.n_trees * branches),
        memory_budget=resources.budget,
        peak_memory=peak,
        scratch_space=passing_bytes(job, plan)
        + (not plan.forest_in_memory) * job.n_trees * job.tree_records * job.record_bytes,
        likely_model_size=int(job.n_trees * likely_records * _SAVED_BYTES[kind]),
        largest_model_size=job.n_trees * finished * job.record_bytes,
    )


@public_in("dask_frf")
@dataclass(frozen=True)
class Report(SavedResult):
    seconds: dict[str, float]  # by phase, in order
    total_seconds: float
    plan: Plan
    resumed_trees: int  # taken from an earlier, unfinished fit

    _attributes_by_key: ClassVar[dict[str, str]] = {
        "seconds": "seconds",
        "total_seconds": "total_seconds",
        "plan": "plan",
        "resumed_trees": "resumed_trees",
    }

    def _to_saved(self) -> dict[str, Any]:
        return super()._to_saved() | {"plan": self.plan.__getstate__()}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved | {"plan": result_from(Plan, saved["plan"])})

    def __str__(self) -> str:
        lines = [f"{name:<20}{value:9.1f} s" for name, value in (self.seconds | {"In all": self.total_seconds}).items()]
        return "\n".join(lines + [f"{self.resumed_trees} trees came from an earlier fit"] * bool(self.resumed_trees))

    __repr__ = __str__
