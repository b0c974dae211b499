"""Plot a forest's measures. Each function draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dask_frf.estimators.classifier import RandomForestClassifier
from dask_frf.inspection.curve import error_by_trees as measure_error_by_trees
from dask_frf.kernels.layouts import Array
from dask_frf.printing import printable
from dask_frf.targets.classification.evaluation import ClassEvaluation

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.ticker import MaxNLocator, PercentFormatter
except ImportError as error:
    raise ImportError('dask_frf.plots needs matplotlib. Install it: pip install "dask-frf[plots]"') from error

if TYPE_CHECKING:
    from dask_frf.estimators.base import BaseForest

__all__ = ["confusion", "error_by_trees", "importances", "interactions"]

_Z = 1.96  # standard errors on each side of a 95% interval
_MAX_ANNOTATED = 12  # rows of a heat map that has figures in its cells
_NAME_WIDTH = 30  # characters


def importances(measured: pd.DataFrame, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Plot the `top` features of `permutation_importance` or `dropout_importance` as bars, with 95% intervals."""
    _check_top(top)
    _check_measured(measured, "importance")
    shown = measured.sort_values("importance", ascending=False, kind="stable").head(top)
    ax = _axes(ax, width=7, height=1.3 + 0.27 * len(shown))
    margins = _Z * shown["std_error"]
    ax.barh(np.arange(len(shown)), shown["importance"], xerr=margins, error_kw={"linewidth": 1, "capsize": 2})
    ax.axvline(0, color="grey", linewidth=0.8)
    _name_ticks(ax.yaxis, shown.index)
    ax.set(ylim=(len(shown) - 0.4, -0.6), xlabel="importance, with 95% interval")
    ax.set_title(_title("Importance", len(shown), len(measured), "top"))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def interactions(measured: pd.DataFrame, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Plot `permutation_interactions` or `dropout_interactions` as a heat map.

    It shows the `top` features, taken from the strongest pairs.
    """
    _check_top(top)
    _check_measured(measured, "interaction")
    strengths = measured["interaction"].abs().sort_values(ascending=False, kind="stable")
    names = list(dict.fromkeys(name for pair in strengths.index for name in pair))
    shown = names[:top]
    positions = {name: position for position, name in enumerate(shown)}

    values = np.full((len(shown), len(shown)), np.nan)
    notes = np.full(values.shape, "", object)
    for (first, second), value, error in measured[["interaction", "std_error"]].itertuples():
        if first in positions and second in positions:
            i, j = positions[first], positions[second]
            figure = f"{value:.2g}" if len(shown) <= _MAX_ANNOTATED else ""
            star = "*" if abs(value) > _Z * error else ""
            values[i, j] = values[j, i] = value
            notes[i, j] = notes[j, i] = figure + star
    limit = strengths.max() or 1.0
    ax = _heat_map(ax, values, notes, shown, "RdBu_r", (-limit, limit), label="positive: better together")
    ax.set(title=_title("Interactions", len(shown), len(names), "top"), xlabel="* the 95% interval excludes zero")
    return ax


def error_by_trees(forest: "BaseForest", X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Plot the out-of-bag loss as trees are added, with a 95% band. X and y must be the training data.

    The options are `sample_weight`, `groups` and `scoring`. See `dask_frf.inspection.curve.error_by_trees`.
    """
    measured = measure_error_by_trees(forest, X, y, **options)
    loss = measured.iloc[:, 0]
    margin = _Z * measured["std_error"]
    ax = _axes(ax, width=7, height=4)
    (line,) = ax.plot(measured.index, loss, marker="o", markevery=[-1])
    ax.fill_between(measured.index, loss - margin, loss + margin, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(title="Out-of-bag loss by number of trees", xlabel="trees")
    ax.set_ylabel(f"{loss.name}, with 95% interval".replace("_", " "))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def confusion(scored: ClassEvaluation | RandomForestClassifier, *, top: int = 40, ax: Axes | None = None) -> Axes:
    """Plot the confusion matrix of a classifier's `evaluate`, or the out-of-bag one of the classifier itself.

    Colour is the share of the true class, so that rare classes show. Only the `top` commonest are drawn.
    """
    _check_top(top)
    evaluation = _class_evaluation(scored)
    support = evaluation.per_class["support"]
    shown = np.sort(np.argsort(-support.to_numpy(), kind="stable")[:top])
    support = support.iloc[shown]

    # Only the part that is shown is made dense, since the whole matrix may not fit in memory.
    cells = evaluation.confusions
    cells = cells[np.isin(cells["true"], shown) & np.isin(cells["predicted"], shown)]
    counts = np.zeros((len(shown), len(shown)))
    counts[shown.searchsorted(cells["true"]), shown.searchsorted(cells["predicted"])] = cells["weight"]
    shares = np.where(counts > 0, counts / support.where(support > 0).to_numpy()[:, None], np.nan)
    notes = np.vectorize(_format_count)(counts) if len(shown) <= _MAX_ANNOTATED else np.full(counts.shape, "")

    ax = _heat_map(
        ax,
        shares,
        notes,
        list(support.index),
        "Blues",
        (0, 1),
        label="share of the true class",
        format=PercentFormatter(1),
    )
    subject = "Confusion" if scored is evaluation else "Out-of-bag confusion"
    ax.set(title=_title(subject, len(shown), len(evaluation.classes), "commonest"), xlabel="predicted", ylabel="true")
    return ax


def _class_evaluation(scored: object) -> ClassEvaluation:
    evaluation = scored
    if isinstance(scored, RandomForestClassifier):
        if not hasattr(scored, "oob_evaluation_"):
            raise ValueError("This forest has no out-of-bag scores. Fit with oob_score=True, or pass evaluate(X, y).")
        evaluation = scored.oob_evaluation_
    if not isinstance(evaluation, ClassEvaluation):
        raise TypeError(f"Cannot plot a {type(scored).__name__}. Pass a classifier of ours, or its evaluate(X, y).")
    return evaluation


def _check_measured(measured: object, column: str) -> None:
    if not (isinstance(measured, pd.DataFrame) and {column, "std_error"} <= set(measured.columns) and len(measured)):
        raise TypeError(
            f"This plot takes a frame with rows of {column!r} and 'std_error'. Pass the result of such a measure "
            "from dask_frf.inspection."
        )


def _check_top(top: int) -> None:
    if top < 1:
        raise ValueError(f"top={top!r} leaves nothing to draw. Give a whole number from 1 up.")


def _axes(given: Axes | None, width: float, height: float) -> Axes:
    """Return the user's axes, or else those of a new figure of so many inches."""
    return given or plt.subplots(figsize=(width, height), layout="compressed")[1]


def _title(subject: str, n_shown: int, n_all: int, adjective: str) -> str:
    return subject if n_shown == n_all else f"{subject}: the {adjective} {n_shown} of {n_all:,}"


def _format_count(weight: float) -> str:
    return f"{weight:,.0f}" if weight % 1 == 0 or weight >= 100 else f"{weight:.3g}"


def _name_ticks(axis: Axis, names: Iterable[object], **style: Any) -> None:
    """Put a tick at each name, which is drawn as it is and never read as mathematics."""
    texts = [printable(name, _NAME_WIDTH) for name in names]
    axis.set_ticks(range(len(texts)), texts, parse_math=False, usetex=False, **style)


def _heat_map(
    ax: Axes | None,
    values: Array,
    notes: Array,
    names: Sequence[object],
    colour_map: str,
    limits: tuple[float, float],
    **colour_bar: Any,
) -> Axes:
    """Draw a square matrix with the `names` on both axes, and with the text of `notes` in its cells."""
    longest_name = max(len(printable(name, _NAME_WIDTH)) for name in names)
    longest_note = max(map(len, notes.flat))
    cell_inches = max(0.2, 0.12 + 0.07 * longest_note)
    side_inches = max(3, cell_inches * len(names)) + 0.08 * longest_name
    ax = _axes(ax, width=side_inches + 2, height=side_inches + 1)

    low, high = limits
    image = ax.imshow(values, cmap=colour_map, vmin=low, vmax=high)
    ax.figure.colorbar(image, ax=ax, **colour_bar)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if longest_name > 2 else {}
    _name_ticks(ax.xaxis, names, fontsize=9, **slant)
    _name_ticks(ax.yaxis, names, fontsize=9)
    for row, column in np.argwhere(notes != ""):
        is_dark = abs(values[row, column]) > 0.6 * high
        colour = "white" if is_dark else "black"
        ax.text(column, row, notes[row, column], ha="center", va="center", color=colour, fontsize=8)
    return ax
