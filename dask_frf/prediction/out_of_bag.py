"""Score each training row with the trees that did not draw it."""

from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from dask_frf.kernels.records import Array, Binned
from dask_frf.model.binned import BinnedTable, spans
from dask_frf.model.draws import Draws
from dask_frf.model.forest import Forest, Trees
from dask_frf.prediction.chunks import binned_packs, end_to_end
from dask_frf.prediction.metrics import Tally, total
from dask_frf.prediction.scoring import tally_block
from dask_frf.prediction.study import Study
from dask_frf.prediction.votes import allowance, mean_votes
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import reduction, task
from dask_frf.table.block import Block, Coded

_TALLIED_AT_ONCE = 16_384  # rows; a tally takes several times their votes' memory


class OutOfBag(NamedTuple):
    tally: Tally  # of the rows that were out of some tree's bag
    votes: Array | None = None  # for every row, with NaN for the others
    outcomes: Array | None = None  # their class numbers or targets


def out_of_bag_votes(trees: Trees, draws: Draws, chunk: Binned, window: int) -> Array:
    return mean_votes(trees, chunk.bins, window, lambda tree: draws.out_of_bag(tree, chunk))


def score_out_of_bag(forest: Forest, binned: Any, runner: Runner, resources: Resources, keep_votes: bool) -> OutOfBag:
    """`binned` is a dependency that gives the `BinnedTable`."""
    allowed, model = allowance(forest.trees, resources), runner.share("forest", forest.trees)
    rounds = -(-forest.n_rows // (allowed.rows * resources.cores))
    size = max(-(-forest.n_rows // (rounds * resources.cores)), min(allowed.rows, 1000))
    call = {"draws": forest.draws, "window": allowed.window, "keep_votes": keep_votes}
    parts = [
        task("out-of-bag", _score_rows, binned, model, rows=rows, **call) for rows in spans(range(forest.n_rows), size)
    ]
    return _gather(parts, runner, keep_votes)


def rescore_out_of_bag(study: Study, keep_votes: bool) -> OutOfBag:
    """The same, once the fit's binned table is gone."""
    forest, runner = study.forest, study.table.runner
    allowed, model = allowance(forest.trees, study.resources), runner.share("forest", forest.trees)
    call = {"draws": forest.draws, "window": allowed.window, "keep_votes": keep_votes}
    parts = [task("out-of-bag", _score_chunks, model, *pack, **call) for pack in binned_packs(study, allowed.rows)]
    return _gather(parts, runner, keep_votes)


def _gather(parts: list[Delayed], runner: Runner, keep_votes: bool) -> OutOfBag:
    if keep_votes:  # straight to this process, so that no worker holds them all
        return _merge(*runner.compute(parts, "Scoring out of bag"))
    result: OutOfBag = runner.compute([reduction("merge-scores", _merge, parts)], "Scoring out of bag", parts)[0]
    return result


def _score_rows(table: BinnedTable, trees: Trees, draws: Draws, rows: range, window: int, keep_votes: bool) -> OutOfBag:
    return _score_chunks(trees, table.chunk(rows), draws=draws, window=window, keep_votes=keep_votes)


def _score_chunks(trees: Trees, *chunks: Binned, draws: Draws, window: int, keep_votes: bool) -> OutOfBag:
    chunk, classes, tallies = end_to_end(chunks), trees.encoding.classes, []
    votes = out_of_bag_votes(trees, draws, chunk, window)
    for some in spans(range(len(votes)), _TALLIED_AT_ONCE) or [range(0)]:
        scored = some.start + np.flatnonzero(~np.isnan(votes[some.start : some.stop, 0]))
        outcomes = (
            {"targets": chunk.targets[scored]} if classes is None else {"labels": Coded(chunk.labels[scored], classes)}
        )
        tallies.append(tally_block(trees, votes[scored], Block(None, {}, **outcomes)))
    if not keep_votes:
        return OutOfBag(total(*tallies))
    return OutOfBag(total(*tallies), votes, chunk.targets if classes is None else chunk.labels)


def _merge(*parts: OutOfBag) -> OutOfBag:
    tallies, *by_row = zip(*parts, strict=True)
    return OutOfBag(total(*tallies), *(np.concatenate(each) for each in by_row if each[0] is not None))
