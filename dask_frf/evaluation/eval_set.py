"""Check the user's data against a forest, and return the `EvalSet` that every measure starts from."""

from typing import Any, NamedTuple

import numpy as np

from dask_frf.evaluation.eval_summary import EvalSummary, summarize_eval_set
from dask_frf.evaluation.scorer import Scorer, loss_for
from dask_frf.kernels.layouts import Array
from dask_frf.model.binned_table import combined
from dask_frf.model.forest import Forest
from dask_frf.prediction.predictor import Predictor
from dask_frf.runtime.budget import Resources
from dask_frf.table.containers import coerce_input, coerce_y, is_frame, no_rows
from dask_frf.table.table import Table

_USE_HELD_OUT = "For other data, use a permutation measure with held_out=True."
_NON_FEATURE_BYTES = 24  # a row's y, weight and group
_KEPT_PART_OF_BUDGET = 16  # Later passes need not count binned rows that are within this part of the budget.


class EvalOptions(NamedTuple):
    """How the rows of an `EvalSet` are to be scored."""

    scoring: str | None  # the name of a loss, or None for the target's default
    remedy: str = _USE_HELD_OUT  # what an error advises, for data that cannot be scored out of bag
    held_out: bool = False  # whether every tree votes on every row. If not, they must be the training rows.
    seed: int | None = None  # by default, the forest's
    n_replacements: int = 0  # rows in the replacement sample


class EvalSet(NamedTuple):
    """A forest, with a table that has been checked against it and summarized."""

    forest: Forest
    table: Table
    resources: Resources
    scorer: Scorer
    summary: EvalSummary


def open_eval_set(
    predictor: Predictor, X: Any, y: Any, sample_weight: Any, groups: Any, options: EvalOptions
) -> EvalSet:
    """Read the user's data once, and refuse what cannot be scored before any tree is traversed."""
    forest = predictor.forest
    X = coerce_input(X)
    if not options.held_out:
        _check_bootstrap(forest, options.remedy)
        sample_weight = _column_as_in_fit(forest, X, "sample_weight", sample_weight, options.remedy)
        groups = _column_as_in_fit(forest, X, "groups", groups, options.remedy)
    table, _ = predictor.read(X, {"sample_weight": sample_weight, "groups": groups, "y": coerce_y(y)})
    resources = predictor.resources(table.runner)
    scorer = Scorer(
        target=forest.target,
        loss=loss_for(options.scoring, forest.target),
        sampler=None if options.held_out else forest.sampler,
        seed=forest.sampler.seed if options.seed is None else options.seed,
    )

    table = table.counted()
    if table.n_rows == 0:
        raise no_rows(table.schema)
    if not options.held_out:
        _check_row_count(forest, table, options.remedy)

    keep_chunks = _can_keep_chunks(forest, table, resources)
    summary = summarize_eval_set(table, forest.bin_mapper, scorer, options.n_replacements, keep_chunks)
    if not options.held_out:
        _check_fingerprint(forest, summary, options.remedy)
    if not summary.class_weights.any():
        raise ValueError("Every weight is zero. sample_weight must contain at least one non-zero number.")
    scorer = scorer._replace(divisors=_weight_divisors(summary.class_weights, options.scoring))
    return EvalSet(forest, table, resources, scorer, summary)


def _can_keep_chunks(forest: Forest, table: Table, resources: Resources) -> bool:
    row_bytes = table.schema.n_features * forest.bin_mapper.dtype.itemsize + _NON_FEATURE_BYTES
    return not table.lazy and table.n_rows * row_bytes <= resources.budget // _KEPT_PART_OF_BUDGET


def _weight_divisors(class_weights: Array, scoring: str | None) -> Array:
    """Return what to divide each class's weights by. For a balanced loss, every class then weighs the same."""
    if scoring == "balanced_error":
        return np.where(class_weights > 0, class_weights, 1.0)
    return np.full(len(class_weights), class_weights.sum())


# Scoring out of bag needs the very rows of the fit


def _check_bootstrap(forest: Forest, remedy: str) -> None:
    if not forest.sampler.sampling.bootstrap:
        raise ValueError(f"With bootstrap=False no row is out of bag. Refit with bootstrap=True. {remedy}")


def _column_as_in_fit(forest: Forest, X: Any, role: str, given: Any, remedy: str) -> Any:
    """Return the weights or groups to read. If the fit took them from a column of X, that is the default."""
    if role not in forest.extras:
        if given is not None:
            raise ValueError(f"The forest was trained without {role}, so leave it out here too. {remedy}")
        return None
    if given is not None:
        return given
    name = forest.extras[role]
    if name is None or not is_frame(X) or name not in X.columns:
        raise ValueError(
            f"The forest was trained with {role}, which decides the rows that are out of bag. "
            f"Pass the same {role}= as to fit."
        )
    return name


def _check_row_count(forest: Forest, table: Table, remedy: str) -> None:
    if table.n_rows != forest.n_rows:
        raise ValueError(
            f"X has {table.n_rows:,} rows and the forest was trained on {forest.n_rows:,}. Out-of-bag measures need "
            f"the training data. {remedy}"
        )


def _check_fingerprint(forest: Forest, summary: EvalSummary, remedy: str) -> None:
    if combined(summary.fingerprints) != forest.fingerprint:
        raise ValueError(
            "This is not the data that the forest was trained on: its values, labels, weights, groups or row order "
            f"differ. Out-of-bag measures need the same rows in the same order. {remedy}"
        )
