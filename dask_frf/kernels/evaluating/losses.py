"""A row's loss under several versions of its vote, and the sums of their differences."""

from typing import NamedTuple

from dask_frf.kernels.jit.compiler import inlined, kernel, uint64
from dask_frf.kernels.layouts import Array

SQUARED_ERROR, BRIER, ERROR = range(3)


class EvalTargets(NamedTuple):
    """How to score some rows."""

    loss: int
    outcomes: Array  # float64 targets, or class numbers
    weights: Array
    pools: Array  # which of the `LossSums`'s independent pools each row adds to
    outputs: Array  # uint32, rising. Wrong classes that have no votes may be left out


class LossSums(NamedTuple):
    """Sums for the measures. A row's measure m is the sum over k of `signs[k] x losses[terms[k, m]]`."""

    terms: Array  # uint32
    signs: Array
    sums: Array  # [pool, (weighted measure, weight), measure]


@inlined
def wanted_vote(truth: EvalTargets, row: int, output: int) -> float:
    """Return the perfect vote for one output: the row's target, or else 1 for its class and 0 for any other."""
    outcome = truth.outcomes[row]
    return outcome if truth.loss == SQUARED_ERROR else 1.0 if output == outcome else 0.0


@inlined
def find_losses(truth: EvalTargets, row: int, votes: Array, voters: Array, losses: Array, spare: Array) -> None:
    """Score the first `len(losses)` versions of `votes[output, version]`, each a sum over `voters[version]` trees.

    A version without voters gets NaN. Loops run along the versions, so that they vectorise.
    """
    outcome, n_versions = truth.outcomes[row], len(losses)
    if truth.loss == ERROR:
        for v in range(n_versions):
            spare[v] = -1.0
        for output in truth.outputs:
            wrong = 0.0 if output == outcome else 1.0
            for v in range(n_versions):
                losses[v] = wrong if votes[output, v] > spare[v] else losses[v]
                spare[v] = max(votes[output, v], spare[v])
        for v in range(n_versions):
            losses[v] = losses[v] * voters[v] / voters[v]
        return
    for v in range(n_versions):
        losses[v], spare[v] = 0.0, 1.0 / voters[v]
    scale = 0.5 if len(votes) == 2 else 1.0  # the usual Brier score of two classes looks at one of them
    for output in truth.outputs:
        wanted = wanted_vote(truth, row, output)
        for v in range(n_versions):
            miss = votes[output, v] * spare[v] - wanted
            losses[v] += scale * miss * miss


@inlined
def enter(loss_sums: LossSums, truth: EvalTargets, row: int, losses: Array, spare: Array) -> None:
    """Add a row to each measure for which it has all the losses."""
    sums, weight = loss_sums.sums[uint64(truth.pools[row])], truth.weights[row]
    n_measures = sums.shape[1]
    for m in range(n_measures):
        spare[m] = 0.0
    for k in range(len(loss_sums.signs)):
        sign, terms = loss_sums.signs[k], loss_sums.terms[k]
        for m in range(n_measures):
            spare[m] += sign * losses[terms[m]]
    for m in range(n_measures):
        scored = spare[m] == spare[m]
        sums[0, m] += weight * spare[m] if scored else 0.0
        sums[1, m] += weight if scored else 0.0


@kernel
def enter_rows(
    votes: Array, voters: Array, truth: EvalTargets, loss_sums: LossSums, losses: Array, spare: Array
) -> None:
    for row in range(len(votes)):
        find_losses(truth, row, votes[row], voters[row], losses, spare)
        enter(loss_sums, truth, row, losses, spare)
