"""Find the votes on rows whose features are permuted, for permutation importance.

A *variant* of a row has one or two of its features permuted. It follows the row down a tree until a permuted value
first goes the other way. There it *diverges*, and only from there does it need a cursor of its own. Its vote is kept as
a delta from the row's own, so a variant costs nothing in the trees in which it does not diverge.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.evaluating.losses import EvalTargets, LossSums, add_contrasts, find_losses
from dask_frf.kernels.hashing import below, derive
from dask_frf.kernels.jit.compiler import inlined, int64, kernel, uint64
from dask_frf.kernels.jit.lanes import prefetch, select
from dask_frf.kernels.layouts import Array, Key
from dask_frf.kernels.predicting.top_splits import BATCH_ROWS
from dask_frf.kernels.predicting.traverse import (
    RESUME,
    STEPS_AT_ONCE,
    Cursors,
    Window,
    drop_stopped,
    has_category_order,
    has_vote,
    new_cursors,
    record_at,
    start_batch,
    step,
    take_vote,
)

# Both fields are 0 until the variant first diverges.
VARIANT_STATE = np.dtype(
    [
        ("version", "u4"),  # where it is among its row's `VoteDeltas.votes`
        ("last_tree", "u4"),  # 1 + the last tree in which it diverged
    ]
)
VOTE_COMPONENT = np.dtype([("component", "u8"), ("value", "f8")])
DIVERGED_BYTES = 20  # what `Diverged` takes for each cursor


class Variants(NamedTuple):
    """Which features each variant permutes, and the reverse. All the arrays are uint32."""

    features: Array  # [variant, 2], with the same feature twice if it is alone
    bounds: Array  # Feature j is permuted in the variants `by_feature[bounds[j]:bounds[j + 1]]`.
    by_feature: Array  # with one to spare


class Diverged(NamedTuple):
    """The variants that have left their rows in one tree."""

    cursors: Cursors  # Their bins are row-major: the rows, and then the same rows with every feature permuted.
    variants: Array  # [cursor]
    versions: Array  # [cursor]
    scratch: Array  # [3, BATCH_ROWS * STEPS_AT_ONCE]


class VoteDeltas(NamedTuple):
    """The votes on some rows and their variants.

    A variant gets a version of its row's vote only when it first diverges, which keeps this small for a wide table.
    If `votes` is too short for a row's versions, then only `n_deltas` is right.
    """

    votes: Array  # [row, component, version]: the row's own as version 0, and then the variants' deltas from it
    n_deltas: Array  # [row]
    n_voters: Array  # [row]
    states: Array  # VARIANT_STATE [row, variant]
    tree_vote: Array  # VOTE_COMPONENT [row, number]: the current tree's vote on the row itself
    tree_vote_length: Array  # [row]


def new_variants(features: Array, n_features: int) -> Variants:
    """Index the variants, which are given as for `Variants.features`."""
    is_distinct = np.column_stack([np.ones(len(features), bool), features[:, 0] != features[:, 1]])
    variants, _ = np.nonzero(is_distinct)
    permuted = features[is_distinct]
    order = np.argsort(permuted, kind="stable")
    return Variants(
        features=np.ascontiguousarray(features, np.uint32),
        bounds=np.searchsorted(permuted[order], np.arange(n_features + 1)).astype(np.uint32),
        by_feature=np.append(variants[order], 0).astype(np.uint32),
    )


def new_diverged(bins: Array, max_cursors: int) -> Diverged:
    rows, variants, versions = np.empty((3, max_cursors + 2), np.uint32)  # one to overflow, and one to spare
    scratch = np.empty((3, BATCH_ROWS * STEPS_AT_ONCE), np.uint64)
    return Diverged(new_cursors(bins, rows), variants, versions, scratch)


def new_vote_deltas(n_rows: int, n_variants: int, max_deltas: int, vote_width: int) -> VoteDeltas:
    return VoteDeltas(
        votes=np.zeros((n_rows, vote_width, 1 + max_deltas)),
        n_deltas=np.zeros(n_rows, np.int32),
        n_voters=np.zeros(n_rows),
        states=np.zeros((n_rows, n_variants), VARIANT_STATE),
        tree_vote=np.empty((n_rows, vote_width), VOTE_COMPONENT),
        tree_vote_length=np.zeros(n_rows, np.uint32),
    )


@kernel
def permute(replacements: Array, key: Key, first: int, features: Array, out: Array) -> None:
    """Fill some features of `out[row, feature]` from the replacement sample, which is `[feature, sampled row]`.

    A hash of the feature and of the row's number, counted from `first`, picks each value, so chunking does not matter.
    """
    for i in range(len(out)):
        row_key = derive(key, first + i)
        for feature in features:
            sampled_row = uint64(below(derive(row_key, feature), replacements.shape[1]))
            out[i, feature] = replacements[feature, sampled_row]


@inlined
def _is_simple(window: Window) -> bool:
    """Say whether a step needs neither a test for the window's end nor a category order."""
    return window.whole and not has_category_order(window)


@inlined
def _step(window: Window, cursors: Cursors, bin_start: int, position: int, simple: bool) -> int:
    return step(window, 0, cursors.bins, bin_start, 1, position, simple, not simple and has_category_order(window))


@inlined
def _step_rows(window: Window, cursors: Cursors, n_active: int, found: Array, simple: bool) -> int:
    """Take the active rows a few steps down, and return how often a permuted value would go the other way.

    Those splits are noted in `found[(cursor, feature, position of the other child), number]`.
    """
    active, bin_starts, positions = cursors.active[0], cursors.active[1], cursors.active[2]
    to_permuted = uint64(len(cursors.bins) // 2)
    n_found = uint64(0)
    for _ in range(STEPS_AT_ONCE):
        for j in range(n_active):
            i, bin_start, position = active[j], bin_starts[j], positions[j]
            own_child = _step(window, cursors, bin_start, position, simple)
            other_child = _step(window, cursors, bin_start + to_permuted, position, simple)
            feature = record_at(window, position, simple)["feature"]
            # To avoid a branch, every split is noted, and the next one overwrites it if the two agree.
            found[0, n_found], found[1, n_found], found[2, n_found] = i, feature, other_child
            n_found += uint64(own_child != other_child)
            positions[j] = own_child
            prefetch(window.nodes, own_child)
    return int64(n_found)


@inlined
def _diverge(
    rows: Array,
    n_found: int,
    first: int,
    tree: int,
    variants: Variants,
    diverged: Diverged,
    deltas: VoteDeltas,
    n_diverged: int,
) -> int:
    """Give a cursor to each variant that first leaves its row at a split that `_step_rows` found. Return the total."""
    found = diverged.scratch
    for t in range(n_found):
        prefetch(deltas.states[rows[found[0, t]]], variants.by_feature[variants.bounds[found[1, t]]])
    for t in range(n_found):
        row, feature, at = rows[found[0, t]], found[1, t], int64(found[2, t]) + first
        for k in range(variants.bounds[feature], variants.bounds[feature + uint64(1)]):
            variant = variants.by_feature[k]
            state = deltas.states[row, variant]
            needs_version = state["version"] == 0
            deltas.n_deltas[row] += needs_version
            state["version"] = select(needs_version, int64(deltas.n_deltas[row]), int64(state["version"]))

            # The next cursor overwrites this one if the variant has diverged higher up in this tree.
            i = uint64(n_diverged)
            diverged.cursors.rows[i] = row
            diverged.cursors.at[i] = at
            diverged.variants[i] = variant
            diverged.versions[i] = min(state["version"], deltas.votes.shape[2] - 1)
            is_new = state["last_tree"] != tree + 1
            n_diverged = min(n_diverged + is_new, len(diverged.variants) - 1)
            state["last_tree"] = tree + 1
    return n_diverged


@inlined
def _step_variants(window: Window, n_active: int, variants: Variants, diverged: Diverged, simple: bool) -> None:
    """Take the active variants a few steps down."""
    cursors = diverged.cursors
    active, bin_starts, positions = cursors.active[0], cursors.active[1], cursors.active[2]
    permuted = diverged.scratch
    for j in range(n_active):
        variant = diverged.variants[active[j]]
        permuted[0, j], permuted[1, j] = variants.features[variant, 0], variants.features[variant, 1]
    for _ in range(STEPS_AT_ONCE):
        for j in range(n_active):
            feature = record_at(window, positions[j], simple)["feature"]
            is_permuted = (feature == permuted[0, j]) | (feature == permuted[1, j])
            offset = select(is_permuted, len(cursors.bins) // 2, 0)
            positions[j] = _step(window, cursors, bin_starts[j] + uint64(offset), positions[j], simple)
            prefetch(window.nodes, positions[j])


@inlined
def _traverse_variants(
    window: Window, majority: bool, variants: Variants, diverged: Diverged, deltas: VoteDeltas, n_diverged: int
) -> None:
    """Take the diverged variants through the window, and add their leaves' votes to their deltas."""
    cursors = diverged.cursors
    for start in range(0, n_diverged, BATCH_ROWS):
        stop = min(start + BATCH_ROWS, n_diverged)
        for i in range(uint64(start), uint64(stop)):  # The deltas arrive in the cache during the traversal.
            for component in int64(0), deltas.votes.shape[1] - 1:
                prefetch(deltas.votes[cursors.rows[i], component], diverged.versions[i])
        start_batch(window, RESUME, cursors, start, stop)
        n_active = stop - start
        while n_active:
            if _is_simple(window):
                _step_variants(window, n_active, variants, diverged, True)
            else:
                _step_variants(window, n_active, variants, diverged, False)
            n_active = drop_stopped(window, cursors, n_active, False)
        for i in range(uint64(start), uint64(stop)):
            while has_vote(window, cursors, i):
                component, value = take_vote(window, cursors, i, majority)
                deltas.votes[cursors.rows[i], component, diverged.versions[i]] += value


@kernel
def traverse_with_variants(
    window: Window,
    tree: int,
    cursors: Cursors,
    majority: bool,
    variants: Variants,
    diverged: Diverged,
    deltas: VoteDeltas,
    n_diverged: int,
) -> int:
    """Take rows and their variants through a window of one tree. Return how many have diverged in the tree so far.

    The count stops one short of the length of `diverged`. By then some row has more versions than `deltas` can hold.
    """
    for start in range(0, len(cursors.rows), BATCH_ROWS):
        stop = min(start + BATCH_ROWS, len(cursors.rows))
        start_batch(window, window.roots[0] - window.first, cursors, start, stop)
        n_active = stop - start
        while n_active:
            if _is_simple(window):
                n_found = _step_rows(window, cursors, n_active, diverged.scratch, True)
            else:
                n_found = _step_rows(window, cursors, n_active, diverged.scratch, False)
            n_diverged = _diverge(cursors.rows, n_found, window.first, tree, variants, diverged, deltas, n_diverged)
            n_active = drop_stopped(window, cursors, n_active, False)
        for i in range(uint64(start), uint64(stop)):
            while has_vote(window, cursors, i):
                row = cursors.rows[i]
                vote = deltas.tree_vote[row, deltas.tree_vote_length[row]]
                vote["component"], vote["value"] = take_vote(window, cursors, i, majority)
                deltas.tree_vote_length[row] += 1
    _traverse_variants(window, majority, variants, diverged, deltas, n_diverged)
    return n_diverged


@inlined
def _add_tree_vote(deltas: VoteDeltas, row: int, version: int, sign: float) -> None:
    for k in range(deltas.tree_vote_length[row]):
        vote = deltas.tree_vote[row, k]
        deltas.votes[row, vote["component"], version] += sign * vote["value"]


@kernel
def finish_tree(rows: Array, diverged: Diverged, n_diverged: int, deltas: VoteDeltas) -> None:
    """After a tree's last window, add its votes to the rows' own, and subtract them from the diverged variants'."""
    for i in range(n_diverged):
        _add_tree_vote(deltas, diverged.cursors.rows[i], diverged.versions[i], -1.0)
    for row in rows:
        _add_tree_vote(deltas, row, 0, 1.0)
        deltas.n_voters[row] += 1
        deltas.tree_vote_length[row] = 0


@kernel
def score_variants(deltas: VoteDeltas, targets: EvalTargets, loss_sums: LossSums, scratch: Array) -> None:
    """Add to the sums how far each variant's loss is above its row's own. `scratch` is `[4, 1 + variant]`."""
    n_voters, losses, rises, spare = scratch[0], scratch[1], scratch[2], scratch[3]
    for row in range(len(deltas.votes)):
        if not deltas.n_voters[row]:
            continue
        votes = deltas.votes[row]
        n_versions = deltas.n_deltas[row] + 1
        for version in range(n_versions):
            n_voters[version] = deltas.n_voters[row]
        for component in range(len(votes)):  # Turn the deltas into whole votes.
            own, others = votes[component, 0], votes[component, 1:]
            if own:
                for k in range(n_versions - 1):
                    others[k] += own
        find_losses(targets, row, votes, n_voters, losses[:n_versions], spare)
        for variant in range(deltas.states.shape[1]):
            rises[variant] = losses[deltas.states[row, variant]["version"]] - losses[0]
        add_contrasts(loss_sums, targets, row, rises, spare)
