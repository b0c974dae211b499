"""Bring the partitions of a lazy frame to this process, in order and in bounded memory."""

import tempfile
from collections import deque
from collections.abc import Generator
from pathlib import Path

import dask
import dask.dataframe as dd
import pandas as pd

from dask_frf.runtime.cluster import Cluster
from dask_frf.runtime.progress import progress
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import batches, task

WINDOW = 4


def few_at_a_time(frame: dd.DataFrame, runner: Runner) -> Generator[pd.DataFrame, None, None]:
    """For a large frame of independent partitions: needs no scratch space, but repeats tasks that they share."""
    parts = frame.to_delayed()
    with progress("Converting", len(parts), runner.verbose) as advance:
        for some in batches(parts, WINDOW):
            yield from dask.compute(*some)
            advance(len(some))


def all_at_once(frame: dd.DataFrame, runner: Runner) -> Generator[pd.DataFrame, None, None]:
    """Runs every task once. Results wait on a cluster's workers, which spill, or else in a temporary folder."""
    parts = frame.to_delayed()
    if isinstance(runner, Cluster):
        futures = deque(runner.client.compute(parts))
        with progress("Computing", len(parts), runner.verbose) as advance:
            while futures:
                yield futures.popleft().result()
                advance(1)
        return
    with tempfile.TemporaryDirectory(prefix="dask-frf-", dir=dask.config.get("temporary-directory", None)) as folder:
        paths = [Path(folder, str(i)) for i in range(len(parts))]
        runner.compute([task("set-aside", pd.to_pickle, *pair) for pair in zip(parts, paths, strict=True)], "Computing")
        for path in paths:
            yield pd.read_pickle(path)
            path.unlink()
