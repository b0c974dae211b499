"""Dask still gives its tasks the names by which we tell what was done to a collection."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dask_frf.runtime.dask_internals import comes_from_a_frame, shuffles_in
from dask_frf.runtime.tasks import graph_of

SIGNS = np.random.default_rng(0).choice([-2.0, -1.0, 1.0, 2.0], 600)
FRAME = pd.DataFrame({"x": SIGNS, "y": SIGNS > 0, "id": np.arange(600)}, dtype=float)


@pytest.mark.parametrize("method", ["disk", "p2p"])
@pytest.mark.parametrize(
    "reorder",
    [
        lambda frame: frame.shuffle("id"),
        lambda frame: frame.merge(frame[["id"]].repartition(npartitions=3), on="id", broadcast=False),
        lambda frame: frame.set_index("y"),
        lambda frame: frame.sort_values("x"),
        lambda frame: frame.groupby("id").mean(split_out=2),
    ],
)
def test_dask_still_names_its_shuffles_as_we_expect(reorder, method, request):
    if method == "p2p":
        request.getfixturevalue("client")
    with dask.config.set({"dataframe.shuffle.method": method}):
        frame = reorder(dd.from_pandas(FRAME, 4))
        assert shuffles_in(graph_of(frame.to_delayed()))
        assert shuffles_in(frame.values.dask)


def test_dask_still_names_arrays_of_frames_as_we_expect():
    frame = dd.from_pandas(FRAME, 2)
    assert comes_from_a_frame(frame.values)
    assert comes_from_a_frame(frame["x"].to_dask_array(lengths=True) + 1)
    assert not comes_from_a_frame(da.from_array(SIGNS) + 1)
