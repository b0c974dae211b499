"""What a saved model holds: a forest as arrays and plain values. `docs/model-format.md` describes them."""

from operator import itemgetter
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

VERSION = 2
_ADDED_IN_2: dict[str, Any] = {
    "nearest": [],
    "text_dates": [],
    "weight_exponent": 0,
    "fallbacks": [],
    "subsamples": False,
}  # as a model of version 1 behaves


def arrays_of(forest: Forest) -> dict[str, Rows]:
    return {
        "nodes": forest.trees.nodes,
        "details": forest.details,
        "tree_bounds": forest.trees.bounds,
        "ranks": forest.trees.category_order.reshape(-1),
        "cuts": forest.bin_mapper.edges,
        "cut_bounds": forest.bin_mapper.edge_bounds,
    }


def facts_of(forest: Forest) -> dict[str, Any]:
    bin_mapper, sampling = forest.bin_mapper, forest.sampler.sampling
    return {
        "feature_names": bin_mapper.schema.names,
        "levels": [[column, names] for column, names in bin_mapper.category_names.items()],
        "kinds": [[column, sorted(kinds)] for column, kinds in bin_mapper.kinds.items()],
        "nearest": sorted(bin_mapper.nearest),
        "text_dates": bin_mapper.schema.text_dates,
        "classes": None if bin_mapper.target.classes is None else array_to_json(bin_mapper.target.classes),
        "majority": forest.trees.majority,
        "seed": forest.sampler.seed,
        "bootstrap": sampling.bootstrap,
        "rates": sampling.rates.tolist(),
        "factors": sampling.factors.tolist(),
        "features_per_tree": forest.sampler.features_per_tree,
        "weight_exponent": forest.sampler.weight_exponent,
        "fallbacks": sorted(forest.sampler.fallbacks.items()),
        "subsamples": forest.sampler.subsamples,
        "rules": forest.tree_params._asdict(),
        "n_rows": forest.n_rows,
        "fingerprint": forest.fingerprint,
        "extras": forest.extras,
        "target": forest.target,
    }


def forest_of(facts: dict[str, Any], arrays: dict[str, Any]) -> Forest:
    facts = _ADDED_IN_2 | facts
    category_names, names = dict(facts["levels"]), facts["feature_names"]
    schema = Schema(
        len(arrays["cut_bounds"]) - 1, names and tuple(names), tuple(sorted(category_names)), tuple(facts["text_dates"])
    )
    classes = facts["classes"] and array_from_json(facts["classes"])
    kinds = {column: frozenset(held) for column, held in facts["kinds"]}
    bin_mapper = BinMapper(
        schema, arrays["cuts"], arrays["cut_bounds"], category_names, classes, kinds, frozenset(facts["nearest"])
    )
    bounds = arrays["tree_bounds"]
    trees = Trees(bin_mapper, arrays["nodes"], bounds, arrays["ranks"].reshape(len(bounds) - 1, -1), facts["majority"])
    sampling = Sampling(facts["bootstrap"], *(np.array(facts[name], np.float64) for name in ("rates", "factors")))
    sampler = Sampler(
        facts["seed"],
        sampling,
        facts["features_per_tree"],
        facts["weight_exponent"],
        dict(facts["fallbacks"]),
        facts["subsamples"],
    )
    return Forest(
        trees,
        arrays["details"],
        sampler,
        TreeParams(**facts["rules"]),
        *itemgetter("n_rows", "fingerprint", "extras", "target")(facts),
    )


def array_to_json(values: Array) -> dict[str, Any]:
    plain = values.astype({"M": np.int64, "m": np.int64, "S": str}.get(values.dtype.kind, values.dtype))
    return {"dtype": values.dtype.str, "values": plain.tolist()}


def array_from_json(entry: dict[str, Any]) -> Array:
    return np.array(entry["values"], entry["dtype"])
