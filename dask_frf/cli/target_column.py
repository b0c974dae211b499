"""Look at the target's column before a fit, to infer the task and to list the classes."""

from decimal import Decimal
from typing import TYPE_CHECKING, Any

import click

from dask_frf.cli.run_options import RunOptions

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from dask_frf.files.parts import Parts

_N_EXAMPLES = 3  # So many values show that there are more than two.


def infer_task(table: "Parts", target: str, run: RunOptions) -> str:
    """Return "classification" or "regression". More than two whole numbers could be either, and are refused."""
    import numpy as np

    from dask_frf.runtime.tasks import task

    dtype = table.meta[target].dtype
    if dtype.kind in "Mm":
        return "regression"
    if dtype.kind not in "iuf" and dtype.type is not Decimal:  # Whole numbers beyond 64 bits are decimals.
        return "classification"
    tasks = [task("read-target", _example_values, part, target=target) for part in table.to_delayed()]
    values = np.empty(0)
    for batch in tasks[:1], tasks[1:]:  # A fraction in the first part saves a pass.
        values = np.unique(np.concatenate([values, *run.runner.compute(batch)]))
        if (values % 1).any():
            return "regression"
    if len(values) > 2:
        examples = ", ".join(f"{value:g}" for value in values[:_N_EXAMPLES])
        raise click.UsageError(
            f"The target {target!r} holds whole numbers ({examples}, ...), "
            "which may be classes or a quantity. Pass --task classification or --task regression."
        )
    return "classification"


def read_classes(table: "Parts", target: str, run: RunOptions) -> list[Any]:
    """Return the target's distinct values, sorted."""
    from dask_frf.runtime.tasks import task

    tasks = [task("read-target", _distinct_values, part, target=target) for part in table.to_delayed()]
    return sorted(set().union(*run.runner.compute(tasks)))


def _example_values(part: "pd.DataFrame", target: str) -> "np.ndarray":
    """Return a few of a part's distinct targets. They are fractions if it has any."""
    values = part[target].dropna().drop_duplicates().astype("f8")
    fractions = values[values % 1 > 0]
    examples = fractions if len(fractions) else values
    return examples.to_numpy()[:_N_EXAMPLES]


def _distinct_values(part: "pd.DataFrame", target: str) -> list[Any]:
    return part[target].dropna().drop_duplicates().tolist()
