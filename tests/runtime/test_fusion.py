import dask
import dask.array as da
import numpy as np
import zarr

from dask_frf.runtime.fusion import fused_graph_of
from dask_frf.runtime.tasks import task


def test_a_task_reads_its_own_chunks_but_not_those_that_others_need():
    chunks = da.from_zarr(zarr.create_array({}, data=np.arange(3), chunks=(1,))).to_delayed()
    tasks = [task("part", np.add, chunks[0], chunks[1]), task("part", np.add, chunks[1], chunks[2])]
    graph = fused_graph_of(tasks)
    assert [chunk.key in graph for chunk in chunks] == [False, True, False]
    assert np.ravel(dask.get(graph, [each.key for each in tasks])).tolist() == [1, 3]
