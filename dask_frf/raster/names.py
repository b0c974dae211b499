"""Name a cube's features after its variables, its coordinates and its bands' descriptions."""

import re
from collections import Counter
from collections.abc import Hashable
from itertools import product
from typing import Any

import numpy as np


def feature_names(cube: Any, variables: dict[Hashable, Any], along: list[str], described: bool) -> list[str]:
    """Return the names in the features' order. A band that has only a number takes its description, if `described`."""
    stems = [str(name) for name in variables]
    if described:
        stems = _where_distinct([_description(name, variable) for name, variable in variables.items()], stems)
    names = []
    for stem, variable in zip(stems, variables.values(), strict=True):
        ticks = {dim: _ticks(cube, dim) for dim in along if dim in variable.dims}
        if described and (bands := _band_dimension(variable, list(ticks))):
            ticks[bands] = _where_distinct(_band_descriptions(variable, bands), ticks[bands])
        names += ["_".join(filter(None, (stem, *each))) for each in product(*ticks.values())]
    return names


def _ticks(cube: Any, dim: Hashable) -> list[str]:
    """Return what each step along a dimension adds to a feature's name."""
    index = cube.get_index(dim)
    return list(index) if index.inferred_type == "string" else [f"{dim}_{tick}" for tick in index.astype(str)]


def _description(name: Hashable, variable: Any) -> Any:
    """With `band_as_variable`, rioxarray gives each band a variable, which is named by its number."""
    return variable.attrs.get("long_name") if re.fullmatch(r"band_\d+", str(name)) else None


def _band_dimension(variable: Any, dims: list[str]) -> str | None:
    """Find the numbered dimension that `long_name` describes. It is "band", unless the user has renamed that."""
    count = np.size(variable.attrs.get("long_name"))
    found = ["band"] if "band" in variable.dims else [dim for dim in dims if variable.sizes[dim] == count > 1]
    is_numbered = len(found) == 1 and found[0] in dims and variable.get_index(found[0]).dtype.kind in "iu"
    return found[0] if is_numbered else None


def _band_descriptions(variable: Any, dim: str) -> list[Any]:
    """Selecting or reordering bands leaves `long_name` as it was in the file, so their numbers say which is whose."""
    descriptions, numbers = np.ravel(variable.attrs.get("long_name")).tolist(), variable.get_index(dim)
    if all(1 <= number <= len(descriptions) for number in numbers):
        return [descriptions[number - 1] for number in numbers]
    return descriptions if len(descriptions) == len(numbers) else [None] * len(numbers)


def _where_distinct(descriptions: list[Any], names: list[str]) -> list[str]:
    """Replace each name by its description, if it has one that no other has."""
    texts = [each if isinstance(each, str) else "" for each in descriptions]
    times = Counter(texts)
    chosen = [text if text and times[text] == 1 else name for text, name in zip(texts, names, strict=True)]
    return chosen if len(set(chosen)) == len(chosen) else names
