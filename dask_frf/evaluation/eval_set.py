"""What every measure starts from: a forest, and a table that has been checked against it."""

from typing import Any, NamedTuple

import numpy as np

from dask_frf.evaluation.eval_summary import EvalSummary, summarize_eval_set
from dask_frf.evaluation.scorer import Scorer, loss_for
from dask_frf.model.binned_table import combined
from dask_frf.model.forest import Forest
from dask_frf.prediction.predictor import Predictor
from dask_frf.runtime.budget import Resources
from dask_frf.table.containers import coerce_input, coerce_y, is_frame, no_rows
from dask_frf.table.table import Table

_OTHER_BYTES = 24  # a target, a weight and a group


class EvalOptions(NamedTuple):
    """What a measure asks of its study."""

    scoring: str | None
    otherwise: str  # what to do with data that cannot be scored out of bag
    held_out: bool = False
    seed: int | None = None
    n_replacements: int = 0


class EvalSet(NamedTuple):
    forest: Forest
    table: Table
    resources: Resources
    scorer: Scorer
    summary: EvalSummary


def open_eval_set(predictor: Predictor, X: Any, y: Any, sample_weight: Any, groups: Any, terms: EvalOptions) -> EvalSet:
    """Read the user's data once, and refuse it before any tree is traversed."""
    X = coerce_input(X)
    extras = _extras_for(predictor.forest, X, {"sample_weight": sample_weight, "groups": groups}, terms)
    table, _ = predictor.read(X, extras | {"y": coerce_y(y)})
    return _checked(predictor.forest, table, predictor.resources(table.runner), terms)


def _extras_for(forest: Forest, X: Any, extras: dict[str, Any], terms: EvalOptions) -> dict[str, Any]:
    """Return the sample_weight and groups to read with X."""
    if terms.held_out:
        return extras
    if not forest.sampler.sampling.bootstrap:
        raise ValueError(f"With bootstrap=False no row is out of bag. Refit with bootstrap=True. {terms.otherwise}")
    return {role: _as_in_training(forest, X, role, given, terms) for role, given in extras.items()}


def _checked(forest: Forest, table: Table, resources: Resources, terms: EvalOptions) -> EvalSet:
    scorer = Scorer(
        forest.target,
        loss_for(terms.scoring, forest.target),
        None if terms.held_out else forest.sampler,
        forest.sampler.seed if terms.seed is None else terms.seed,
    )
    table = table.counted()
    if table.n_rows == 0:
        raise no_rows(table.schema)
    if not terms.held_out and table.n_rows != forest.n_rows:
        raise ValueError(
            f"X has {table.n_rows:,} rows and the forest was trained on {forest.n_rows:,}. Out-of-bag measures need "
            f"the training data. {terms.otherwise}"
        )
    binned_bytes = table.n_rows * (table.schema.n_features * forest.bin_mapper.dtype.itemsize + _OTHER_BYTES)
    keep = not table.lazy and binned_bytes <= resources.budget // 16  # so little that later passes need not count it
    summary = summarize_eval_set(table, forest.bin_mapper, scorer, terms.n_replacements, keep)
    if not terms.held_out and combined(summary.fingerprints) != forest.fingerprint:
        raise ValueError(
            "This is not the data that the forest was trained on: its values, labels, weights, groups or row order "
            f"differ. Out-of-bag measures need the same rows in the same order. {terms.otherwise}"
        )
    if not summary.class_weights.any():
        raise ValueError("Every weight is zero. sample_weight must contain at least one non-zero number.")
    weights = summary.class_weights
    divisors = (
        np.where(weights > 0, weights, 1.0)
        if terms.scoring == "balanced_error"
        else np.full(len(weights), weights.sum())
    )
    return EvalSet(forest, table, resources, scorer._replace(divisors=divisors), summary)


def _as_in_training(forest: Forest, X: Any, role: str, given: Any, terms: EvalOptions) -> Any:
    """Weights and groups decide which rows a tree drew, so they must be those of the fit."""
    if role not in forest.extras:
        if given is not None:
            raise ValueError(f"The forest was trained without {role}, so leave it out here too. {terms.otherwise}")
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
