"""What the user asked for, and what that means for a given table."""

import math
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from dask_frf.kernels.cuts import SQUARE_ROOT
from dask_frf.kernels.records import LAST_BIN, Rules

UNLIMITED = 2**31 - 1


@dataclass(frozen=True)
class Settings:
    """The estimators' parameters, already checked, under the same names."""

    seed: int
    n_estimators: int
    max_depth: int | None
    min_samples_split: int | float
    min_samples_leaf: int | float
    max_features: Any
    bootstrap: bool
    max_samples: int | float | None
    oob_score: Any
    max_bins: int | str
    work_dir: Any = field(repr=False)  # a URL may hold credentials
    storage_options: dict[str, Any] | None = field(repr=False)

    @property
    def numeric_bins(self) -> int:
        return {"auto": LAST_BIN, "sqrt": SQUARE_ROOT}.get(str(self.max_bins), self.max_bins)  # type: ignore[return-value]

    def features_per_node(self, n_features: int) -> int:
        match self.max_features:
            case None:
                return n_features
            case "sqrt":
                return math.isqrt(n_features)
            case "log2":
                return max(int(math.log2(n_features)), 1)
            case Integral():
                return min(int(self.max_features), n_features)
            case share:
                return max(int(share * n_features), 1)

    def draws(self, n_rows: int, total_weight: float) -> float:
        """The expected size of a bootstrap sample."""
        if self.max_samples is None:
            return n_rows
        if isinstance(self.max_samples, Integral):
            return int(self.max_samples)
        return max(int(self.max_samples * total_weight), 1)

    def rules(self, n_rows: int, n_features: int, n_classes: int) -> Rules:
        """The rules, as yet without a regression target's fixed point."""

        def rows(amount: int | float) -> int:
            return min(int(amount) if isinstance(amount, Integral) else math.ceil(amount * n_rows), 2**60)

        return Rules(
            n_classes=n_classes,
            max_features=self.features_per_node(n_features),
            max_depth=min(int(self.max_depth or UNLIMITED), UNLIMITED),
            min_samples_split=max(rows(self.min_samples_split), 2),
            min_samples_leaf=rows(self.min_samples_leaf),
            centre=0.0,
            scale=1.0,
        )
