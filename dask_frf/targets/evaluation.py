"""What the metrics of all targets share. The figures are defined as in `sklearn.metrics`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any, Protocol, Self

from dask_frf.printing import two_columns
from dask_frf.versioning.saved_state import SavedResult


class MetricState(Protocol):
    """Sums over some scored rows, in bounded memory. The states of two sets of rows add up to that of both."""

    @property
    def n_rows(self) -> int: ...

    @property
    def score(self) -> float:
        """The figure that the estimator's `score` returns."""

    def __add__(self, other: Any) -> Self: ...


def add_states(*states: MetricState) -> MetricState:
    return reduce(add, states)


@dataclass(frozen=True, eq=False)
class Evaluation(SavedResult):
    """The scores of a forest on some rows. Print it, or read its attributes."""

    n_rows: int  # that were scored
    n_unscored: int  # Out of bag, these are the rows that every tree drew.
    weighted: bool | None = field(default=None, kw_only=True)  # The first release's pickles do not say.

    @property
    def score(self) -> float:
        """The figure that the estimator's `score` returns."""
        raise NotImplementedError

    def headlines(self) -> dict[str, str]:
        """Return the main figures as text, under names that say which class or mean each is."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return plain data that is valid JSON, with None for a figure that is undefined."""
        return dict(_replace_values(self._data(), lambda value: value != value, None))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Invert `to_dict`."""
        return cls(**figures_from_dict(data))

    def _data(self) -> dict[str, Any]:
        return self._to_saved()

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        rows = f"{self.n_rows:,}" + {True: ", weighted", False: ", unweighted", None: ""}[self.weighted]
        if self.n_unscored:
            rows += f" ({self.n_unscored:,} more were never out of bag)"
        lines = {"rows": rows} | self.headlines()
        return two_columns(lines.items())


def figures_from_dict(data: dict[str, Any]) -> dict[str, Any]:
    """Put NaN back for the None of `to_dict`. The first release saved only out-of-bag figures, which are unweighted."""
    return dict(_replace_values(data, lambda value: value is None, math.nan)) | {
        "weighted": data.get("weighted", False)
    }


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def format_figure(figure: float) -> str:
    return "undefined" if math.isnan(figure) else f"{figure:.4f}"


def _replace_values(data: Any, matches: Callable[[Any], bool], replacement: Any) -> Any:
    if isinstance(data, dict):
        return {key: _replace_values(value, matches, replacement) for key, value in data.items()}
    if isinstance(data, list):
        return [_replace_values(value, matches, replacement) for value in data]
    return replacement if matches(data) else data
