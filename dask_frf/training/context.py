"""What the phases of a fit have in common once the table is binned."""

from dataclasses import dataclass
from functools import cached_property

from dask_frf.runtime.runner import Dependency, Runner
from dask_frf.table.table import Table
from dask_frf.training.binning.bin_table import Binned
from dask_frf.training.params import ForestParams
from dask_frf.training.planning.plan import Plan
from dask_frf.training.planning.problem_shape import ProblemShape
from dask_frf.training.scratch.work_dir import WorkDir
from dask_frf.training.spec import ForestSpec


@dataclass(frozen=True)
class FitContext:
    # What to grow
    params: ForestParams
    table: Table
    binned: Binned
    spec: ForestSpec

    # Where to grow it
    shape: ProblemShape
    plan: Plan
    runner: Runner
    work_dir: WorkDir

    @cached_property
    def shared_spec(self) -> Dependency:
        return self.runner.share("spec", self.spec)

    @property
    def shared(self) -> tuple[Dependency, Dependency]:
        """The first two arguments of every growing task: the `BinnedTable` and the `ForestSpec`."""
        return self.binned.table, self.shared_spec
