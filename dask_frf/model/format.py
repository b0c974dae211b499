"""What a saved model holds: a forest as arrays and plain values. `docs/model-format.md` describes them.

Every key is spelled out here, so that no name in the code decides what is stored.
"""

from typing import Any

import numpy as np

from dask_frf.kernels.records import Array, Rules
from dask_frf.kernels.sampling import Sampling
from dask_frf.model.draws import Draws
from dask_frf.model.encoding import Encoding
from dask_frf.model.forest import Forest, Trees
from dask_frf.runtime.paged import Rows
from dask_frf.table.schema import Schema

VERSION = 2
NODE_ARRAYS = "nodes", "details"  # the arrays with a row for each record, which may be too large for memory
_ADDED_IN_2: dict[str, Any] = {
    "nearest": [],
    "text_dates": [],
    "weight_exponent": 0,
    "fallbacks": [],
    "subsamples": False,
}  # as a model of version 1 behaves


def arrays_of(forest: Forest) -> dict[str, Rows]:
    """Return the forest's arrays, by their saved names."""
    return {
        "nodes": forest.trees.nodes,
        "details": forest.details,
        "tree_bounds": forest.trees.bounds,
        "ranks": forest.trees.ranks.reshape(-1),
        "cuts": forest.encoding.cuts,
        "cut_bounds": forest.encoding.cut_bounds,
    }


def facts_of(forest: Forest) -> dict[str, Any]:
    """Return the rest of the forest as plain values. Only `classes` is an array, which `facts_to_json` converts."""
    encoding, sampling = forest.encoding, forest.draws.sampling
    return {
        "feature_names": encoding.schema.names,
        "levels": [[column, names] for column, names in encoding.levels.items()],
        "kinds": [[column, sorted(kinds)] for column, kinds in encoding.kinds.items()],
        "nearest": sorted(encoding.nearest),
        "text_dates": encoding.schema.text_dates,
        "classes": encoding.classes,
        "majority": forest.trees.majority,
        "seed": forest.draws.seed,
        "bootstrap": sampling.bootstrap,
        "rates": sampling.rates.tolist(),
        "factors": sampling.factors.tolist(),
        "features_per_tree": forest.draws.features_per_tree,
        "weight_exponent": forest.draws.weight_exponent,
        "fallbacks": sorted(forest.draws.fallbacks.items()),
        "subsamples": forest.draws.subsamples,
        "rules": _saved_rules(forest.rules),
        "n_rows": forest.n_rows,
        "fingerprint": forest.fingerprint,
        "extras": forest.extras,
        "target": forest.target,
    }


def forest_of(facts: dict[str, Any], arrays: dict[str, Any]) -> Forest:
    """Invert `facts_of` and `arrays_of`, for any version of the format."""
    facts = _ADDED_IN_2 | facts
    bounds = arrays["tree_bounds"]
    trees = Trees(
        encoding=_encoding_from(facts, arrays),
        nodes=arrays["nodes"],
        bounds=bounds,
        ranks=arrays["ranks"].reshape(len(bounds) - 1, -1),
        majority=facts["majority"],
    )
    return Forest(
        trees=trees,
        details=arrays["details"],
        draws=_draws_from(facts),
        rules=_rules_from(facts["rules"]),
        n_rows=facts["n_rows"],
        fingerprint=facts["fingerprint"],
        extras=facts["extras"],
        target=facts["target"],
    )


def _encoding_from(facts: dict[str, Any], arrays: dict[str, Any]) -> Encoding:
    levels, names = dict(facts["levels"]), facts["feature_names"]
    schema = Schema(
        n_features=len(arrays["cut_bounds"]) - 1,
        names=names and tuple(names),
        categorical=tuple(sorted(levels)),
        text_dates=tuple(facts["text_dates"]),
    )
    return Encoding(
        schema=schema,
        cuts=arrays["cuts"],
        cut_bounds=arrays["cut_bounds"],
        levels=levels,
        classes=facts["classes"],
        kinds={column: frozenset(held) for column, held in facts["kinds"]},
        nearest=frozenset(facts["nearest"]),
    )


def _draws_from(facts: dict[str, Any]) -> Draws:
    sampling = Sampling(
        bootstrap=facts["bootstrap"],
        rates=np.array(facts["rates"], np.float64),
        factors=np.array(facts["factors"], np.float64),
    )
    return Draws(
        seed=facts["seed"],
        sampling=sampling,
        features_per_tree=facts["features_per_tree"],
        weight_exponent=facts["weight_exponent"],
        fallbacks=dict(facts["fallbacks"]),
        subsamples=facts["subsamples"],
    )


def _saved_rules(rules: Rules) -> dict[str, Any]:
    return {
        "n_classes": rules.n_classes,
        "criterion": rules.criterion,
        "max_features": rules.max_features,
        "max_depth": rules.max_depth,
        "min_samples_split": rules.min_samples_split,
        "min_samples_leaf": rules.min_samples_leaf,
        "min_leaf_share": rules.min_leaf_share,
        "min_gain": rules.min_gain,
        "has_bonus": rules.has_bonus,
        "centre": rules.centre,
        "scale": rules.scale,
        "reach": rules.reach,
    }


def _rules_from(saved: dict[str, Any]) -> Rules:
    return Rules(
        n_classes=saved["n_classes"],
        criterion=saved["criterion"],
        max_features=saved["max_features"],
        max_depth=saved["max_depth"],
        min_samples_split=saved["min_samples_split"],
        min_samples_leaf=saved["min_samples_leaf"],
        min_leaf_share=saved["min_leaf_share"],
        min_gain=saved["min_gain"],
        has_bonus=saved["has_bonus"],
        centre=saved["centre"],
        scale=saved["scale"],
        reach=saved["reach"],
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
    plain = values.astype({"M": np.int64, "m": np.int64, "S": str}.get(values.dtype.kind, values.dtype))
    return {"dtype": values.dtype.str, "values": plain.tolist()}


def array_from_json(entry: dict[str, Any]) -> Array:
    return np.array(entry["values"], entry["dtype"])
