"""Panels of trees differ in their other features too, and no number of rows averages that out.

By chance one panel holds a strong feature more often. And every feature takes the place of another, so
a useless one looks harmful. Both show in the trees' influences: to first order, a panel's loss is the
forest's, less its trees' mean influence times the number of trees.
"""

import math

import numpy as np

from dask_frf.inspection.panels import Panels
from dask_frf.inspection.report import Estimates
from dask_frf.kernels.records import Array

_DRAWS_FOR_A_FEATURE = 5  # independent draws of features, for each effect that is fitted


def imbalance(panels: Panels, signs: Array, influences: Array, adjusted: bool) -> Estimates:
    """What the strong features put into each measure's sum (0 unless `adjusted`), and the error from the rest."""
    seats, (sums, squares) = panels.seats, influences.T
    effects = _strong_effects(panels, sums) if adjusted else np.zeros(panels.has.shape[1])
    explained = np.einsum("tj,j->t", panels.has, effects)
    sizes = seats[:, 0].sum(axis=0)
    own = sum(
        effects[column] * (signs @ (np.arange(len(signs)) >> bit & 1)) for bit, column in enumerate(panels.features.T)
    )
    shifts = len(seats) * (own - signs @ _panel_means(seats, explained))

    rest = sums - explained
    means, spread = _panel_means(seats, rest), np.zeros(len(sizes))
    for first in range(0, len(seats), panels.together):
        draw = slice(first, first + panels.together)
        spread += np.einsum("k,tkm->m", signs, seats[draw] * (rest[draw, None, None] - means)) ** 2
    spread *= sizes / (sizes - 1) / (1 - np.count_nonzero(effects) * panels.together / len(seats))
    by_chance = np.einsum("t,tkm->m", squares, seats)  # from row to row, which the rows' own variance has
    return Estimates(shifts, len(seats) / sizes * np.sqrt((spread - by_chance).clip(min=0)))


def _panel_means(seats: Array, by_tree: Array) -> Array:
    return np.asarray(np.einsum("t,tkm->km", by_tree, seats) / seats[:, 0].sum(axis=0))


def _strong_effects(panels: Panels, influences: Array) -> Array:
    """What each feature adds to a tree's influence, by forward selection. It is 0 for those within chance."""
    x, y = panels.has.astype(np.float32), influences
    if panels.together == 2:  # the halves of one shuffle are one observation
        x, y = (each[: len(each) - 1 : 2] - each[1::2] for each in (x, y))
    x, y = x - x.mean(axis=0), y - y.mean()
    n_draws, n_features = x.shape
    lengths, beyond_chance = np.linalg.norm(x, axis=0).clip(min=1e-9), max(math.sqrt(2 * math.log(n_features)), 2)
    effects, rest = np.zeros(n_features), y
    strong: list[int] = []
    # Trees hold a fixed number of features, so an effect is measured against those that are left out here.
    while len(strong) < min(n_features - 1, n_draws // _DRAWS_FOR_A_FEATURE):
        scores = np.einsum("t,tj->j", rest, x) / lengths
        if scores.max() <= beyond_chance * rest.std():
            break
        strong.append(int(scores.argmax()))
        effects[strong] = np.linalg.lstsq(x[:, strong], y)[0]
        rest = y - x[:, strong] @ effects[strong]
    return effects
