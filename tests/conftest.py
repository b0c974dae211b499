from contextlib import contextmanager
from dataclasses import replace

import pytest
from distributed import Client
from fsspec.implementations.memory import MemoryFile
from hypothesis import HealthCheck, settings

from dask_frf.estimators.base import BaseForest
from dask_frf.kernels.growing.histogram import MAX_CELLS
from dask_frf.runtime.cluster import local_cluster
from dask_frf.training.planning.plan import Planner

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

# memory:// stands in for an object store. Its own way to a file's size would fail another thread's write to that file.
MemoryFile.size = property(lambda file: len(file.getvalue()))


@pytest.fixture(scope="session")
def _cluster():
    with local_cluster(2, threads_per_worker=1, memory_limit="2GiB") as cluster:
        yield cluster


@pytest.fixture
def client(_cluster):
    """The current client, with two worker processes."""
    with Client(_cluster) as client:
        yield client


class ForcedPlanner(Planner):
    """Overrides some fields of every plan, and collects the plans."""

    def __init__(self, fields):
        self.fields, self.plans = fields, []

    def cache_bytes(self, resources):
        return 0  # as for a table that needs such a plan

    def plan(self, shape, resources):
        self.plans.append(replace(super().plan(shape, resources), **self.fields))
        return self.plans[-1]


@pytest.fixture(scope="session")
def planned():
    """`with planned(**fields) as plans:` overrides the plans of fits, and collects them.

    By default a table goes to Zarr, through a trunk and the shuffle, and its trees stay in Zarr.
    """
    out_of_core = {
        "table_in_memory": False,
        "forest_in_memory": False,
        "kept_records": 0,
        "trunk": True,
        "bucket_rows": 300,
    }

    @contextmanager
    def override(**fields):
        assert fields.get("bucket_rows", MAX_CELLS) >= MAX_CELLS, "Only a subtree can search a smaller node."
        usual, BaseForest._planner = BaseForest._planner, ForcedPlanner(out_of_core | fields)
        try:
            yield BaseForest._planner.plans
        finally:
            BaseForest._planner = usual

    return override
