"""The steps that a tree may take before it grows: balance the classes of its bag, and order its categories."""

import numpy as np

from dask_frf.kernels.growing.category_order import empty_category_sums, order_categories, sum_by_category
from dask_frf.kernels.layouts import Array, BinnedChunk
from dask_frf.training.spec import ForestSpec, SetupStep, TreeSetup

_BALANCED_CLASS_WEIGHT = 2.0**44  # what each class of a bag weighs under "balanced_subsample"


def _sum_by_class(spec: ForestSpec, setup: TreeSetup, chunk: BinnedChunk, rows: Array) -> Array:
    totals = np.zeros(spec.tree_params.target.n_statistics, np.int64)
    np.add.at(totals, rows["payload"], rows["weight"].astype(np.int64))
    return totals


def _balance_classes(spec: ForestSpec, setup: TreeSetup, totals: Array) -> TreeSetup:
    return setup._replace(class_factors=_BALANCED_CLASS_WEIGHT / totals.clip(min=1))


def _sum_by_category(spec: ForestSpec, setup: TreeSetup, chunk: BinnedChunk, rows: Array) -> Array:
    sums = empty_category_sums(spec.category_bounds[-1], spec.tree_params.target)
    sum_by_category(chunk.bins, rows, spec.features_of(setup.tree), spec.tree_params.target, sums)
    return sums


def _order_categories(spec: ForestSpec, setup: TreeSetup, sums: Array) -> TreeSetup:
    return setup._replace(category_order=order_categories(sums.copy(), spec.category_bounds, spec.tree_params.target))


BALANCE_CLASSES = SetupStep("class-totals", _sum_by_class, _balance_classes)
ORDER_CATEGORIES = SetupStep("category-sums", _sum_by_category, _order_categories)
