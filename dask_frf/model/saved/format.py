"""What a saved model holds: a forest as arrays and plain values. `docs/model-format.md` describes them.

Every key is spelled out here or by the target, so that no name in the code decides what is stored.
"""

from typing import Any

import numpy as np

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.sampling import Sampling
from dask_frf.kernels.tree_params import TreeParams
from dask_frf.model.bin_mapper import BinMapper
from dask_frf.model.forest import Forest, Trees
from dask_frf.model.sampler import Sampler
from dask_frf.storage.chunked_array import Rows
from dask_frf.table.schema import Schema
from dask_frf.targets.classification.target import ClassificationTarget
from dask_frf.targets.regression.target import RegressionTarget
from dask_frf.targets.target import Target

NODE_ARRAYS = "nodes", "details"  # These have a row for each record, and may be too large for memory.

# The keys that version 1 lacks, with the values that make a forest behave as it did then.
_ADDED_IN_2: dict[str, Any] = {
    "nearest": [],
    "text_dates": [],
    "weight_exponent": 0,
    "fallbacks": [],
    "subsamples": False,
}


def arrays_of(forest: Forest) -> dict[str, Rows]:
    """Return the forest's arrays, by their saved names."""
    return {
        "nodes": forest.trees.nodes,
        "details": forest.details,
        "tree_bounds": forest.trees.bounds,
        "ranks": forest.trees.category_order.reshape(-1),
        "cuts": forest.bin_mapper.edges,
        "cut_bounds": forest.bin_mapper.edge_bounds,
    }


def facts_of(forest: Forest) -> dict[str, Any]:
    """Return the rest of the forest as plain values. Only `classes` is an array, which `facts_to_json` converts."""
    bin_mapper, sampler = forest.bin_mapper, forest.sampler
    return {
        "feature_names": bin_mapper.schema.names,
        "levels": [[column, names] for column, names in bin_mapper.category_names.items()],
        "kinds": [[column, sorted(kinds)] for column, kinds in bin_mapper.kinds.items()],
        "nearest": sorted(bin_mapper.nearest),
        "text_dates": bin_mapper.schema.text_dates,
        "classes": forest.target.classes,
        "majority": forest.trees.majority,
        "seed": sampler.seed,
        "bootstrap": sampler.sampling.bootstrap,
        "rates": sampler.sampling.rates.tolist(),
        "factors": sampler.sampling.factors.tolist(),
        "features_per_tree": sampler.features_per_tree,
        "weight_exponent": sampler.weight_exponent,
        "fallbacks": sorted(sampler.fallbacks.items()),
        "subsamples": sampler.subsamples,
        "rules": _saved_tree_params(forest.tree_params, forest.target),
        "n_rows": forest.n_rows,
        "fingerprint": forest.fingerprint,
        "extras": forest.extras,
        "target": forest.target_name,
    }


def forest_of(facts: dict[str, Any], arrays: dict[str, Any]) -> Forest:
    """Invert `facts_of` and `arrays_of`, for any version of the format."""
    facts = _ADDED_IN_2 | facts
    target = RegressionTarget() if facts["classes"] is None else ClassificationTarget(facts["classes"])
    bounds = arrays["tree_bounds"]
    trees = Trees(
        bin_mapper=_bin_mapper_from(facts, arrays, target),
        nodes=arrays["nodes"],
        bounds=bounds,
        category_order=arrays["ranks"].reshape(len(bounds) - 1, -1),
        majority=facts["majority"],
    )
    return Forest(
        trees=trees,
        details=arrays["details"],
        sampler=_sampler_from(facts),
        tree_params=_tree_params_from(facts["rules"], target),
        n_rows=facts["n_rows"],
        fingerprint=facts["fingerprint"],
        extras=facts["extras"],
        target_name=facts["target"],
    )


def _bin_mapper_from(facts: dict[str, Any], arrays: dict[str, Any], target: Target) -> BinMapper:
    category_names, names = dict(facts["levels"]), facts["feature_names"]
    schema = Schema(
        n_features=len(arrays["cut_bounds"]) - 1,
        names=names and tuple(names),
        categorical=tuple(sorted(category_names)),
        text_dates=tuple(facts["text_dates"]),
    )
    return BinMapper(
        schema=schema,
        edges=arrays["cuts"],
        edge_bounds=arrays["cut_bounds"],
        category_names=category_names,
        target=target,
        kinds={column: frozenset(held) for column, held in facts["kinds"]},
        nearest=frozenset(facts["nearest"]),
    )


def _sampler_from(facts: dict[str, Any]) -> Sampler:
    sampling = Sampling(
        bootstrap=facts["bootstrap"],
        rates=np.array(facts["rates"], np.float64),
        factors=np.array(facts["factors"], np.float64),
    )
    return Sampler(
        seed=facts["seed"],
        sampling=sampling,
        features_per_tree=facts["features_per_tree"],
        weight_exponent=facts["weight_exponent"],
        fallbacks=dict(facts["fallbacks"]),
        subsamples=facts["subsamples"],
    )


def _saved_tree_params(params: TreeParams, target: Target) -> dict[str, Any]:
    return target.compiled_to_dict(params.target) | {
        "max_features": params.max_features,
        "max_depth": params.max_depth,
        "min_samples_split": params.min_samples_split,
        "min_samples_leaf": params.min_samples_leaf,
        "min_leaf_share": params.min_leaf_share,
        "min_gain": params.min_gain,
        "has_bonus": params.has_redundancy,
    }


def _tree_params_from(saved: dict[str, Any], target: Target) -> TreeParams:
    return TreeParams(
        target=target.compiled_from_dict(saved),
        max_features=saved["max_features"],
        max_depth=saved["max_depth"],
        min_samples_split=saved["min_samples_split"],
        min_samples_leaf=saved["min_samples_leaf"],
        min_leaf_share=saved["min_leaf_share"],
        min_gain=saved["min_gain"],
        has_redundancy=saved["has_bonus"],
    )


def facts_to_json(facts: dict[str, Any]) -> dict[str, Any]:
    """Return the facts as the manifest holds them, with the classes as a type and a list."""
    classes = facts["classes"]
    return facts | {"classes": None if classes is None else array_to_json(classes)}


def facts_from_json(facts: dict[str, Any]) -> dict[str, Any]:
    """Invert `facts_to_json`."""
    classes = facts["classes"]
    return facts | {"classes": None if classes is None else array_from_json(classes)}


def array_to_json(values: Array) -> dict[str, Any]:
    """Return an array's type and its values. Times become integers, and bytes become text."""
    json_types = {"M": np.int64, "m": np.int64, "S": str}
    plain = values.astype(json_types.get(values.dtype.kind, values.dtype))
    return {"dtype": values.dtype.str, "values": plain.tolist()}


def array_from_json(entry: dict[str, Any]) -> Array:
    return np.array(entry["values"], entry["dtype"])
