"""What the phases after binning have in common."""

from typing import Any, NamedTuple

from dask_frf.runtime.runner import Runner
from dask_frf.training.planning.plan import Plan
from dask_frf.training.planning.problem_shape import ProblemShape
from dask_frf.training.spec import ForestSpec


class FitContext(NamedTuple):
    runner: Runner
    shape: ProblemShape
    plan: Plan
    spec: ForestSpec
    shared: tuple[Any, Any]  # the `BinnedTable` and the recipe, as dependencies for tasks
