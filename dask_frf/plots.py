"""Plots of a forest and its measures. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from dask_frf.estimators.classifier import RandomForestClassifier
from dask_frf.inspection import error_by_trees as curve
from dask_frf.kernels.layouts import Array
from dask_frf.printing import printable
from dask_frf.targets.classification.evaluation import ClassEvaluation

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator, PercentFormatter
except ImportError as error:
    raise ImportError('dask_frf.plots needs matplotlib. Install it: pip install "dask-frf[plots]"') from error

__all__ = ["confusion", "error_by_trees", "importances", "interactions"]

_Z = 1.96  # standard errors on each side of a 95% interval
_MOST_WRITTEN = 12  # rows of a heat map that has figures in its cells
_NAME_WIDTH = 30


def importances(measured: pd.DataFrame, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """The `top` features of `permutation_importance` or `dropout_importance`, with 95% intervals."""
    _check(measured, "importance", top)
    shown = measured.sort_values("importance", ascending=False, kind="stable").head(top)
    ax, places = _axes(ax, 7, 1.3 + 0.27 * len(shown)), np.arange(len(shown))
    ax.barh(places, shown["importance"], xerr=_Z * shown["std_error"], error_kw={"linewidth": 1, "capsize": 2})
    ax.axvline(0, color="grey", linewidth=0.8)
    _name_ticks(ax.yaxis, shown.index)
    ax.set(ylim=(len(shown) - 0.4, -0.6), xlabel="importance, with 95% interval")
    ax.set_title(_title("Importance", len(shown), len(measured), "top"))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def interactions(measured: pd.DataFrame, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """A heat map of `permutation_interactions` or `dropout_interactions`, for the strongest pairs' `top` features."""
    _check(measured, "interaction", top)
    strongest = measured["interaction"].abs().sort_values(ascending=False, kind="stable").index
    every = list(dict.fromkeys(name for pair in strongest for name in pair))
    places = {name: place for place, name in enumerate(every[:top])}
    values, notes = np.full((len(places),) * 2, np.nan), np.full((len(places),) * 2, "", object)
    reach, written = measured["interaction"].abs().max() or 1.0, len(places) <= _MOST_WRITTEN
    for pair, value, error in measured[["interaction", "std_error"]].itertuples():
        if all(name in places for name in pair):
            cells = [places[name] for name in pair]
            values[cells, cells[::-1]] = value
            notes[cells, cells[::-1]] = (f"{value:.2g}" if written else "") + ("*" if abs(value) > _Z * error else "")
    ax = _heat_map(ax, values, notes, list(places), "RdBu_r", (-reach, reach), label="positive: better together")
    ax.set(title=_title("Interactions", len(places), len(every), "top"), xlabel="* the 95% interval excludes zero")
    return ax


def error_by_trees(forest: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """The out-of-bag loss as trees are added, with a 95% band. X and y must be the training data.

    The options are `sample_weight`, `groups` and `scoring`. See `dask_frf.inspection.error_by_trees.error_by_trees`.
    """
    measured = curve.error_by_trees(forest, X, y, **options)
    ax, loss, margin = _axes(ax, 7, 4), measured.iloc[:, 0], _Z * measured["std_error"]
    (line,) = ax.plot(measured.index, loss, marker="o", markevery=[-1])
    ax.fill_between(measured.index, loss - margin, loss + margin, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(title="Out-of-bag loss by number of trees", xlabel="trees")
    ax.set_ylabel(f"{loss.name}, with 95% interval".replace("_", " "))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def confusion(scored: Any, *, top: int = 40, ax: Axes | None = None) -> Axes:
    """The confusion matrix of a classifier's `evaluate`, or out of bag for the classifier itself.

    Colour is the share of the true class, so that rare classes show. Only the `top` commonest are drawn.
    """
    _check_top(top)
    evaluation = _class_evaluation(scored)
    support = evaluation.per_class["support"]
    shown = np.sort(np.argsort(-support.to_numpy(), kind="stable")[:top])
    support, pairs = support.iloc[shown], evaluation.confusions
    pairs = pairs[np.isin(pairs["true"], shown) & np.isin(pairs["predicted"], shown)]
    counts = np.zeros((len(shown),) * 2)  # the whole matrix may not fit in memory
    counts[shown.searchsorted(pairs["true"]), shown.searchsorted(pairs["predicted"])] = pairs["weight"]
    shares = np.where(counts > 0, counts / support.where(support > 0).to_numpy()[:, None], np.nan)
    notes = np.vectorize(_count)(counts) if len(shown) <= _MOST_WRITTEN else np.full(counts.shape, "")
    scale = {"label": "share of the true class", "format": PercentFormatter(1)}
    ax = _heat_map(ax, shares, notes, support.index, "Blues", (0, 1), **scale)
    title = "Confusion" if scored is evaluation else "Out-of-bag confusion"
    ax.set(title=_title(title, len(shown), len(evaluation.classes), "commonest"), xlabel="predicted", ylabel="true")
    return ax


def _class_evaluation(scored: Any) -> ClassEvaluation:
    evaluation = scored
    if isinstance(scored, RandomForestClassifier):
        if not hasattr(scored, "oob_evaluation_"):
            raise ValueError("This forest has no out-of-bag scores. Fit with oob_score=True, or pass evaluate(X, y).")
        evaluation = scored.oob_evaluation_
    if not isinstance(evaluation, ClassEvaluation):
        raise TypeError(f"Cannot plot a {type(scored).__name__}. Pass a classifier of ours, or its evaluate(X, y).")
    return evaluation


def _check(measured: Any, column: str, top: int) -> None:
    _check_top(top)
    if not (isinstance(measured, pd.DataFrame) and {column, "std_error"} <= set(measured.columns) and len(measured)):
        raise TypeError(
            f"This plot takes a frame with rows of {column!r} and 'std_error'. Pass the result of such a measure "
            "from dask_frf.inspection."
        )


def _check_top(top: int) -> None:
    if top < 1:
        raise ValueError(f"top={top!r} leaves nothing to draw. Give a whole number from 1 up.")


def _axes(given: Axes | None, width: float, height: float) -> Axes:
    return given or plt.subplots(figsize=(width, height), layout="compressed")[1]


def _title(subject: str, shown: int, whole: int, which: str) -> str:
    return subject if shown == whole else f"{subject}: the {which} {shown} of {whole:,}"


def _count(weight: float) -> str:
    return f"{weight:,.0f}" if weight % 1 == 0 or weight >= 100 else f"{weight:.3g}"


def _name_ticks(axis: Any, names: Iterable[Any], **style: Any) -> None:
    texts = [printable(name, _NAME_WIDTH) for name in names]
    axis.set_ticks(range(len(texts)), texts, parse_math=False, usetex=False, **style)


def _heat_map(
    ax: Axes | None, values: Array, notes: Array, names: Any, colours: str, limits: tuple[float, float], **scale: Any
) -> Axes:
    longest = max(len(printable(name, _NAME_WIDTH)) for name in names)
    cell = max(0.2, 0.12 + 0.07 * max(map(len, notes.flat)))
    side = max(3, cell * len(names)) + 0.08 * longest  # inches, for the cells and the names
    ax = _axes(ax, side + 2, side + 1)
    image = ax.imshow(values, cmap=colours, vmin=limits[0], vmax=limits[1])
    ax.figure.colorbar(image, ax=ax, **scale)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if longest > 2 else {}
    _name_ticks(ax.xaxis, names, fontsize=9, **slant)
    _name_ticks(ax.yaxis, names, fontsize=9)
    for row, column in np.argwhere(notes != ""):
        ink = "white" if abs(values[row, column]) > 0.6 * limits[1] else "black"
        ax.text(column, row, notes[row, column], ha="center", va="center", color=ink, fontsize=8)
    return ax
