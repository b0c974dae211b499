"""What a fit took."""

from dataclasses import dataclass
from typing import Any

from dask_frf.printing import two_columns
from dask_frf.training.planning.plan import Plan
from dask_frf.versioning.saved_state import SavedResult, public_in, result_from


@public_in("dask_frf")
@dataclass(frozen=True)
class Report(SavedResult):
    """How long a fit took, and where its work ran. A fitted forest has one as `report_`.

    Attributes
    ----------
    seconds : dict
        The time of each phase, in order.
    total_seconds : float
        The time of the whole fit.
    plan : Plan
        Where the work ran.
    resumed_trees : int
        The number of trees that came from an earlier, unfinished fit.
    """

    seconds: dict[str, float]
    total_seconds: float
    plan: Plan
    resumed_trees: int

    def _to_saved(self) -> dict[str, Any]:
        return super()._to_saved() | {"plan": self.plan.__getstate__()}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved | {"plan": result_from(Plan, saved["plan"])})

    def __str__(self) -> str:
        seconds = self.seconds | {"In all": self.total_seconds}
        table = two_columns((name, f"{value:9.1f} s") for name, value in seconds.items())
        return f"{table}\n{self.resumed_trees} trees came from an earlier fit" if self.resumed_trees else table

    __repr__ = __str__
