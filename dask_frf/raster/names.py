"""Name a cube's features after its variables, its coordinates and its bands' descriptions."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xarray as xr


def feature_names(
    cube: "xr.DataArray | xr.Dataset",
    variables: dict[Hashable, "xr.DataArray"],
    feature_dims: list[str],
    described: bool,
) -> list[str]:
    """Return the names in the features' order. A band that has only a number takes its description, if `described`."""
    stems = [str(name) for name in variables]
    if described:
        stems = _prefer_descriptions([_description(name, variable) for name, variable in variables.items()], stems)
    names = []
    for stem, variable in zip(stems, variables.values(), strict=True):
        suffixes = {dim: _name_suffixes(cube, dim) for dim in feature_dims if dim in variable.dims}
        if described and (band_dim := _band_dimension(variable, list(suffixes))):
            suffixes[band_dim] = _prefer_descriptions(_band_descriptions(variable, band_dim), suffixes[band_dim])
        for combination in product(*suffixes.values()):
            names.append("_".join(piece for piece in (stem, *combination) if piece))
    return names


def _name_suffixes(cube: "xr.DataArray | xr.Dataset", dim: Hashable) -> list[str]:
    """Return what each step along a dimension adds to a feature's name."""
    index = cube.get_index(dim)
    return list(index) if index.inferred_type == "string" else [f"{dim}_{label}" for label in index.astype(str)]


def _description(name: Hashable, variable: "xr.DataArray") -> object:
    """Return the description of a variable that is one band, which rioxarray's `band_as_variable` names by number."""
    return variable.attrs.get("long_name") if re.fullmatch(r"band_\d+", str(name)) else None


def _band_dimension(variable: "xr.DataArray", dims: list[str]) -> str | None:
    """Find the numbered dimension that `long_name` describes. It is "band", unless the user has renamed that."""
    if "band" in variable.dims:
        matches = [dim for dim in dims if dim == "band"]
    else:
        n_descriptions = np.size(variable.attrs.get("long_name", ""))
        matches = [dim for dim in dims if n_descriptions > 1 and variable.sizes[dim] == n_descriptions]
    is_numbered = len(matches) == 1 and variable.get_index(matches[0]).dtype.kind in "iu"
    return matches[0] if is_numbered else None


def _band_descriptions(variable: "xr.DataArray", dim: str) -> Sequence[object]:
    """Return each band's description, by its number. Selecting bands leaves `long_name` as it was in the file."""
    descriptions = np.ravel(variable.attrs.get("long_name", "")).tolist()
    numbers = variable.get_index(dim)
    if all(1 <= number <= len(descriptions) for number in numbers):
        return [descriptions[number - 1] for number in numbers]
    return descriptions if len(descriptions) == len(numbers) else [None] * len(numbers)


def _prefer_descriptions(descriptions: Sequence[object], names: list[str]) -> list[str]:
    """Replace each name by its description, if it has one that no other has."""
    texts = [each if isinstance(each, str) else "" for each in descriptions]
    counts = Counter(texts)
    chosen = [text if text and counts[text] == 1 else name for text, name in zip(texts, names, strict=True)]
    return chosen if len(set(chosen)) == len(chosen) else names
