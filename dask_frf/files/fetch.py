"""Bring the partitions of a table to this process, in order and in bounded memory."""

from collections import deque
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import dask
import pandas as pd
from dask.delayed import Delayed

from dask_frf.runtime.phase import Phase
from dask_frf.runtime.progress import progress
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import batches, task
from dask_frf.storage.folder import Folder
from dask_frf.storage.scratch import Scratch

if TYPE_CHECKING:  # Only a command that runs on a cluster should pay for importing distributed.
    from dask_frf.runtime.cluster import Cluster

_PARTITIONS_PER_BATCH = 4


def compute_in_batches(parts: Sequence[Delayed], runner: Runner) -> Generator[pd.DataFrame]:
    """Yield the partitions, computing a few at a time. This needs no scratch space, but repeats tasks they share."""
    with progress(Phase("Converting"), len(parts), runner.verbose) as advance:
        for batch in batches(parts, _PARTITIONS_PER_BATCH):
            yield from runner.compute(batch)
            advance(len(batch))


def compute_together(parts: Sequence[Delayed], runner: Runner) -> Generator[pd.DataFrame]:
    """Yield the partitions, running every task once.

    The results wait on a cluster's workers, which spill, or else in a temporary folder.
    """
    if runner.remote:
        futures = deque(cast("Cluster", runner).client.compute(parts))
        with progress(Phase("Computing"), len(parts), runner.verbose) as advance:
            while futures:
                yield futures.popleft().result()
                advance(1)
        return
    temporary = dask.config.get("temporary-directory", None)
    scratch = Scratch(Folder.at(temporary) if temporary else None, private=True)
    try:
        paths = [Path(scratch.folder.path, str(i)) for i in range(len(parts))]
        spills = [task("spill-partition", pd.to_pickle, part, path) for part, path in zip(parts, paths, strict=True)]
        runner.compute(spills, "Computing")
        for path in paths:
            yield pd.read_pickle(path)
            path.unlink()
    finally:
        scratch.remove()
