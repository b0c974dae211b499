"""Take rows down trees to their leaves, and add up the leaves' votes.

A row only ever moves to a later record, so a forest can be read one window at a time. A *cursor* follows one row down
one tree. A *position* is the number of a record within the window.

Rows move in batches, and take no branch that could be mispredicted. A whole tree has two shortcuts: `top_splits` takes
a batch through its first splits, and a small tree is copied into a form that needs no test for a leaf.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, int64, kernel, leading_zeros, uint64
from dask_frf.kernels.jit.lanes import prefetch, select
from dask_frf.kernels.layouts import NUMERIC, Array, Record
from dask_frf.kernels.nodes import (
    NODE,
    copy_with_self_loops,
    distance_in_copy,
    distance_to_child,
    is_split,
    leaf_component,
    leaf_has_more,
)
from dask_frf.kernels.predicting.top_splits import (
    BATCH_ROWS,
    NO_TOP_SPLITS,
    TopSplits,
    apply_top_splits,
    choose_top_splits,
    new_top_splits,
)

STEPS_AT_ONCE = 4  # between two looks for the rows that have stopped
_STEPS_AT_ONCE_IN_COPY = 3
_MAX_COPIED_RECORDS = 400_000  # A copy pays if it stays in some cache,
_COPIED_RECORDS_PER_ROW = 6  # and if enough rows traverse it.
_NEAR_CACHE_RECORDS = 50_000  # A copy of this size needs no prefetch.
_TOP_SPLITS_DEPTH = 7  # about how many steps the top splits save
_ROWS_PER_CHOICE = 32 * BATCH_ROWS  # Top splits are chosen anew, since in a sorted table other rows keep others busy.
_NO_TREES = np.empty(0, np.uint32)

COPY_BYTES = _COPIED_RECORDS_PER_ROW * NODE.itemsize  # what a tree's copy may take for each row
DONE = -1  # in place of a cursor's record, once its vote has been taken
RESUME = -1  # in place of a root, for cursors that carry on from where they stopped


class Window(NamedTuple):
    """Consecutive records of a forest, with the trees that they belong to."""

    nodes: Array  # NODE
    first: int  # the forest's number for `nodes[0]`
    roots: Array  # [tree], in the same numbering
    category_order: Array  # [tree, category], with no categories if they split one against the rest
    category_starts: Array  # [feature]: where its categories start in `category_order`, or NUMERIC
    whole: bool  # whether it has every record of its trees


class Cursors(NamedTuple):
    """Rows on their way down a window's trees. They take one tree after another, unless `trees` gives each its own."""

    bins: Array  # flat
    row_stride: int
    column_stride: int
    rows: Array  # uint32 [cursor]
    trees: Array  # uint32 [cursor], rising, or empty
    at: Array  # [cursor]: the forest's number for the record that it has reached, or DONE
    active: Array  # [(cursor, where its bins start, position), BATCH_ROWS]: those of a batch that are still moving
    tree_copy: Array  # scratch for `copy_with_self_loops`
    top_splits: TopSplits  # NO_TOP_SPLITS, unless there is a cursor for each row of column-major bins


def new_cursors(bins: Array, rows: Array, trees: Array = _NO_TREES, may_copy: bool = False) -> Cursors:
    """Make a cursor for each of some rows of `bins[row, feature]`. Without `trees`, the `rows` must rise.

    With `may_copy`, they have scratch to copy a whole tree, of up to COPY_BYTES for each row.
    """
    at = np.empty(len(rows), np.int64)
    active = np.empty((3, BATCH_ROWS), np.uint64)
    n_copied = 0
    if may_copy and bins.size < 2**32:  # A copy holds offsets into the bins as uint32.
        n_copied = min(_COPIED_RECORDS_PER_ROW * len(rows), _MAX_COPIED_RECORDS)
    tree_copy = np.empty(n_copied, NODE)
    if not bins.flags.f_contiguous:
        return Cursors(bins.ravel(), bins.shape[1], 1, rows, trees, at, active, tree_copy, NO_TOP_SPLITS)
    top_splits = NO_TOP_SPLITS
    if len(rows) == len(bins) >= 2 * BATCH_ROWS and not len(trees):
        top_splits = new_top_splits()
    return Cursors(bins.ravel("F"), 1, len(bins), rows, trees, at, active, tree_copy, top_splits)


# One step


@inlined
def has_category_order(window: Window) -> bool:
    return bool(window.category_order.shape[1])


@inlined
def record_at(window: Window, position: int, whole: bool) -> Record:
    """Return the record at a position, or the window's last if the position is beyond it."""
    return window.nodes[position if whole else min(position, uint64(len(window.nodes) - 1))]


@inlined
def step(
    window: Window, tree: int, bins: Array, start: int, stride: int, position: int, whole: bool, ordered: bool
) -> int:
    """Return the position of the child that a row goes to. At a leaf, or beyond the window, the row stays put.

    The row's bins lie `stride` apart from `start`. `whole` is the window's, and `ordered` is `has_category_order`.
    Callers pass those three as constants where they can, so that the compiler drops what is not needed.
    """
    node = record_at(window, position, whole)
    last_feature = np.uint32(len(window.category_starts) - 1)
    feature = uint64(min(node["feature"], last_feature))  # A leaf can have anything in this field.
    bin_ = int64(bins[start + feature * uint64(stride)])
    if ordered:
        first_category = int64(window.category_starts[feature])
        category = uint64(select(first_category == NUMERIC, 0, first_category + bin_))
        bin_ = select(first_category == NUMERIC, bin_, int64(window.category_order[uint64(tree), category]))
    return position + uint64(distance_to_child(bin_, node, whole or position < uint64(len(window.nodes))))


# One batch


@inlined
def start_batch(window: Window, root: int, cursors: Cursors, start: int, stop: int) -> None:
    """Make the cursors from `start` to `stop` active, at the position `root`. If it is negative, they resume."""
    active, bin_starts, positions = cursors.active[0], cursors.active[1], cursors.active[2]
    for j in range(stop - start):
        i = uint64(start + j)
        active[j] = i
        bin_starts[j] = cursors.rows[i] * cursors.row_stride
        positions[j] = root if root >= 0 else cursors.at[i] - window.first
    if len(cursors.trees):
        for j in range(stop - start):
            positions[j] = window.roots[cursors.trees[active[j]]] - window.first


@inlined
def drop_stopped(window: Window, cursors: Cursors, n_active: int, whole: bool) -> int:
    """Note where the active cursors are, and drop those at a leaf or beyond the window. Return how many are left."""
    active, bin_starts, positions = cursors.active[0], cursors.active[1], cursors.active[2]
    n_left = uint64(0)
    for j in range(n_active):
        i, position = active[j], positions[j]
        cursors.at[i] = int64(position) + window.first
        # To avoid a branch, every cursor is copied, and the next one overwrites it if it has stopped.
        active[n_left], bin_starts[n_left], positions[n_left] = i, bin_starts[j], position
        is_inside = whole or position < uint64(len(window.nodes))
        n_left += uint64(is_inside & is_split(record_at(window, position, whole)))
    return int64(n_left)


@inlined
def _descend_in_place(window: Window, tree: int, cursors: Cursors, n_active: int, whole: bool, ordered: bool) -> None:
    active, bin_starts, positions = cursors.active[0], cursors.active[1], cursors.active[2]
    bins, stride = cursors.bins, cursors.column_stride
    while n_active:
        for _ in range(STEPS_AT_ONCE):
            for j in range(n_active):
                own_tree = int64(cursors.trees[active[j]]) if ordered and len(cursors.trees) else tree
                positions[j] = step(window, own_tree, bins, bin_starts[j], stride, positions[j], whole, ordered)
                prefetch(window.nodes, positions[j])
        n_active = drop_stopped(window, cursors, n_active, whole)


@inlined
def _whole_window(window: Window, nodes: Array, first: int) -> Window:
    """Return a window of other records, which are all those of one tree."""
    return Window(nodes, first, window.roots, window.category_order, window.category_starts, True)


@inlined
def _step_in_copy(cursors: Cursors, n_active: int, n_steps: int, prefetches: bool) -> None:
    bin_starts, positions = cursors.active[1], cursors.active[2]
    for _ in range(n_steps):
        for j in range(n_active):
            node = cursors.tree_copy[positions[j]]
            positions[j] += distance_in_copy(cursors.bins[bin_starts[j] + node["feature"]], node)
            if prefetches:
                prefetch(cursors.tree_copy, positions[j])


@inlined
def _descend_in_copy(tree: Window, cursors: Cursors, n_active: int) -> None:
    copy = _whole_window(tree, cursors.tree_copy, tree.first)
    # Few rows stop above the depth of a balanced tree, which is log2 of its size.
    n_steps = 63 - leading_zeros(len(tree.nodes))
    if len(cursors.top_splits.parts):
        n_steps -= _TOP_SPLITS_DEPTH
    while n_active:
        if len(tree.nodes) > _NEAR_CACHE_RECORDS:
            _step_in_copy(cursors, n_active, n_steps, True)
        else:
            _step_in_copy(cursors, n_active, n_steps, False)
        n_active = drop_stopped(copy, cursors, n_active, True)
        n_steps = _STEPS_AT_ONCE_IN_COPY


@inlined
def _pass_top_splits(window: Window, root: int, cursors: Cursors, start: int, stop: int) -> None:
    top = cursors.top_splits
    first_row = stop - BATCH_ROWS  # A short last batch overlaps the one before.
    bins = cursors.bins[first_row:]
    if start % _ROWS_PER_CHOICE == 0:
        choose_top_splits(top, window.nodes, root, window.category_starts, bins, cursors.column_stride)
    else:
        apply_top_splits(top, bins)
    parts = top.parts[start - first_row :]
    positions = cursors.active[2]
    for j in range(stop - start):
        positions[j] = top.positions[uint64(parts[j])]


@inlined
def descend_batch(window: Window, tree: int, cursors: Cursors, start: int, stop: int) -> None:
    """Move a batch of cursors on until each is at a leaf or beyond the window. A tree's batches must come in order."""
    root = window.roots[tree] - window.first
    end = window.roots[tree + 1] - window.first if tree + 1 < len(window.roots) else len(window.nodes)
    uses_copy = window.whole and not has_category_order(window) and end - root <= len(cursors.tree_copy)
    if uses_copy:
        window = _whole_window(window, window.nodes[root:end], window.roots[tree])
        root = 0
    if uses_copy and start == 0:
        copy_with_self_loops(window.nodes, cursors.column_stride, cursors.tree_copy)

    start_batch(window, root, cursors, start, stop)
    if window.whole and len(cursors.top_splits.parts):
        _pass_top_splits(window, root, cursors, start, stop)

    # Each case passes constants, so that it gets a loop of its own.
    if uses_copy:
        _descend_in_copy(window, cursors, stop - start)
    elif not window.whole:
        _descend_in_place(window, tree, cursors, stop - start, False, has_category_order(window))
    elif has_category_order(window):
        _descend_in_place(window, tree, cursors, stop - start, True, True)
    else:
        _descend_in_place(window, tree, cursors, stop - start, True, False)


# Votes


@inlined
def has_vote(window: Window, cursors: Cursors, i: int) -> bool:
    """Say whether cursor `i`, which has stopped, is at a leaf's record in this window."""
    return uint64(cursors.at[i] - window.first) < uint64(len(window.nodes))


@inlined
def take_vote(window: Window, cursors: Cursors, i: int, majority: bool) -> tuple[int, float]:
    """Return the component and value of cursor `i`'s record, and move it to the leaf's next record or to DONE.

    Under `majority` voting only a leaf's first record counts, with a value of 1.
    """
    leaf = window.nodes[uint64(cursors.at[i] - window.first)]
    cursors.at[i] = cursors.at[i] + 1 if leaf_has_more(leaf) and not majority else DONE
    return uint64(leaf_component(leaf)), 1.0 if majority else leaf["value"]


@kernel
def descend(window: Window, cursors: Cursors) -> None:
    """Move the cursors through a window of one tree. After its last window, `cursors.at` has their leaves."""
    for start in range(0, len(cursors.rows), BATCH_ROWS):
        descend_batch(window, 0, cursors, start, min(start + BATCH_ROWS, len(cursors.rows)))


@kernel
def add_window_votes(window: Window, cursors: Cursors, majority: bool, votes: Array) -> None:
    """Move the cursors through a window, and add their leaves' votes to `votes[row, component]` in tree order."""
    n_passes = 1 if len(cursors.trees) else len(window.roots)
    for tree in range(n_passes):
        for start in range(0, len(cursors.rows), BATCH_ROWS):
            stop = min(start + BATCH_ROWS, len(cursors.rows))
            descend_batch(window, tree, cursors, start, stop)
            # With a constant, the test leaves the loop over the rows. That saves a tenth of a prediction's time.
            if majority:
                _add_batch_votes(window, cursors, start, stop, True, votes)
            else:
                _add_batch_votes(window, cursors, start, stop, False, votes)


@inlined
def _add_batch_votes(window: Window, cursors: Cursors, start: int, stop: int, majority: bool, votes: Array) -> None:
    for i in range(uint64(start), uint64(stop)):
        while has_vote(window, cursors, i):
            component, value = take_vote(window, cursors, i, majority)
            votes[cursors.rows[i], component] += value
