"""Bring the partitions of a lazy frame to this process, in order and in bounded memory."""

import tempfile
from collections import deque
from collections.abc import Generator
from pathlib import Path

import dask
import dask.dataframe as dd
import pandas as pd
from dask.base import get_scheduler

WINDOW = 4


def few_at_a_time(frame: dd.DataFrame) -> Generator[pd.DataFrame, None, None]:
    """For a large frame of independent partitions: needs no scratch space, but repeats tasks that they share."""
    parts = frame.to_delayed()
    for start in range(0, len(parts), WINDOW):
        yield from dask.compute(*parts[start : start + WINDOW])


def all_at_once(frame: dd.DataFrame) -> Generator[pd.DataFrame, None, None]:
    """Runs every task once. Results wait on a cluster's workers, which spill, or else in a temporary folder."""
    parts = frame.to_delayed()
    client = getattr(get_scheduler(), "__self__", None)
    if client is not None and hasattr(client, "gather"):
        futures = deque(client.compute(parts))
        while futures:
            yield futures.popleft().result()
        return
    with tempfile.TemporaryDirectory(prefix="dask-frf-", dir=dask.config.get("temporary-directory", None)) as folder:
        paths = [Path(folder, str(i)) for i in range(len(parts))]
        dask.compute(*map(dask.delayed(pd.to_pickle), parts, paths))
        for path in paths:
            yield pd.read_pickle(path)
            path.unlink()
