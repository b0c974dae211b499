from contextlib import contextmanager
from dataclasses import replace

import pytest
from distributed import Client
from hypothesis import HealthCheck, settings

from dask_frf.kernels.growing.histogram import MAX_CELLS
from dask_frf.runtime.cluster import local_cluster
from dask_frf.training import fit

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def _cluster():
    with local_cluster(2, threads_per_worker=1, memory_limit="2GiB") as cluster:
        yield cluster


@pytest.fixture
def client(_cluster):
    """The current client, with two worker processes."""
    with Client(_cluster) as client:
        yield client


@pytest.fixture(scope="session")
def planned():
    """`with planned(**fields):` overrides the plans of fits, and collects them.

    By default a table goes to Zarr, through a trunk and the deal, and its trees stay in Zarr.
    """

    @contextmanager
    def override(**fields):
        out_of_core = {"table_in_memory": False, "forest_in_memory": False, "trunk": True, "bucket_rows": 300}
        out_of_core["kept_records"] = 0
        assert fields.get("bucket_rows", MAX_CELLS) >= MAX_CELLS, "only branches can search a smaller node"
        plans, make_plan = [], fit.make_plan

        def changed(*args):
            plans.append(replace(make_plan(*args), **out_of_core | fields))
            return plans[-1]

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(fit, "make_plan", changed)
            patch.setattr(fit, "room_to_hold", lambda resources: 0)  # as for a table that needs such a plan
            yield plans

    return override
