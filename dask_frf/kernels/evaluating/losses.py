"""Find a row's loss under several versions of its vote, and add up contrasts between those losses.

A *version* is the vote of some other forest or row: of fewer trees, of pruned ones, or with a feature permuted. Each
*estimate*, such as one feature's importance, is the weighted mean over the rows of a signed sum of their losses.
The inner loops run along the versions or the estimates, so that they vectorise.
"""

from typing import NamedTuple

import numpy as np

from dask_frf.kernels.jit.compiler import inlined, kernel, uint64
from dask_frf.kernels.layouts import Array

SQUARED_LOSS, BRIER, ERROR = range(3)


class EvalTargets(NamedTuple):
    """All that is needed to score the votes on some rows."""

    loss: int  # SQUARED_LOSS, BRIER or ERROR
    y: Array  # float64 [row]: quantities or class numbers
    weights: Array  # [row]
    folds: Array  # [row]: the fold of the `LossSums` that it adds to
    components: Array  # uint32, rising: those of a vote to score. Wrong classes that have no votes may be left out.


class Contrasts(NamedTuple):
    """What to estimate. A row adds to estimate e the sum over k of `signs[k] * losses[versions[k, e]]`."""

    versions: Array  # uint32 [term, estimate]
    signs: Array  # float64 [term]


class LossSums(NamedTuple):
    """The running sums of some estimates. Rows fall into independent folds, whose spread gives the standard errors."""

    contrasts: Contrasts
    sums: Array  # [fold, (weighted contrast, weight), estimate]


def plain_losses(n_versions: int) -> Contrasts:
    """Return the contrasts that estimate each version's own loss."""
    return Contrasts(np.arange(n_versions, dtype=np.uint32)[None], np.ones(1))


def new_loss_sums(contrasts: Contrasts, n_folds: int) -> LossSums:
    return LossSums(contrasts, np.zeros((n_folds, 2, contrasts.versions.shape[1])))


@inlined
def perfect_vote(targets: EvalTargets, row: int, component: int) -> float:
    """Return one component of the vote that has no loss: the row's y, or else 1 for its class and 0 for any other."""
    y = targets.y[row]
    if targets.loss == SQUARED_LOSS:
        return y
    return 1.0 if component == y else 0.0


@inlined
def _find_errors(targets: EvalTargets, row: int, votes: Array, n_voters: Array, losses: Array, largest: Array) -> None:
    y = targets.y[row]
    n_versions = len(losses)
    for v in range(n_versions):
        largest[v] = -1.0
    for component in targets.components:
        error = 0.0 if component == y else 1.0
        for v in range(n_versions):
            losses[v] = error if votes[component, v] > largest[v] else losses[v]
            largest[v] = max(votes[component, v], largest[v])
    for v in range(n_versions):
        losses[v] = losses[v] * n_voters[v] / n_voters[v]  # This is NaN if no tree voted.


@inlined
def _find_squared_errors(
    targets: EvalTargets, row: int, votes: Array, n_voters: Array, losses: Array, per_voter: Array
) -> None:
    n_versions = len(losses)
    for v in range(n_versions):
        losses[v] = 0.0
        per_voter[v] = 1.0 / n_voters[v]
    scale = 0.5 if len(votes) == 2 else 1.0  # The usual Brier score of two classes looks at one of them.
    for component in targets.components:
        perfect = perfect_vote(targets, row, component)
        for v in range(n_versions):
            residual = votes[component, v] * per_voter[v] - perfect
            losses[v] += scale * residual * residual


@inlined
def find_losses(targets: EvalTargets, row: int, votes: Array, n_voters: Array, losses: Array, scratch: Array) -> None:
    """Fill `losses[version]` from one row's `votes[component, version]`, which may have more versions than that.

    Each version is a sum over `n_voters[version]` trees. One on which no tree voted gets NaN.
    """
    if targets.loss == ERROR:
        _find_errors(targets, row, votes, n_voters, losses, scratch)
    else:
        _find_squared_errors(targets, row, votes, n_voters, losses, scratch)


@inlined
def add_contrasts(loss_sums: LossSums, targets: EvalTargets, row: int, losses: Array, scratch: Array) -> None:
    """Add a row's `losses[version]` to the sums of each estimate for which none of them is NaN."""
    contrasts = loss_sums.contrasts
    sums = loss_sums.sums[uint64(targets.folds[row])]
    weight = targets.weights[row]
    n_estimates = sums.shape[1]
    for e in range(n_estimates):
        scratch[e] = 0.0
    for k in range(len(contrasts.signs)):
        sign, versions = contrasts.signs[k], contrasts.versions[k]
        for e in range(n_estimates):
            scratch[e] += sign * losses[versions[e]]
    for e in range(n_estimates):
        is_scored = scratch[e] == scratch[e]  # not NaN
        sums[0, e] += weight * scratch[e] if is_scored else 0.0
        sums[1, e] += weight if is_scored else 0.0


@kernel
def score_votes(votes: Array, n_voters: Array, targets: EvalTargets, loss_sums: LossSums, scratch: Array) -> None:
    """Add the losses of `votes[row, component, version]`, each a sum over `n_voters[row]` trees, to the sums.

    `scratch` is `[3, version]`.
    """
    voters_by_version, losses, spare = scratch[0], scratch[1], scratch[2]
    for row in range(len(votes)):
        for version in range(len(losses)):
            voters_by_version[version] = n_voters[row]
        find_losses(targets, row, votes[row], voters_by_version, losses, spare)
        add_contrasts(loss_sums, targets, row, losses, spare)
