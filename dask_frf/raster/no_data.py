"""Find the values that stand for no data.

xarray hands attributes on to whatever is computed from a cube. A layer of labels may therefore carry the cube's
no-data value although, in the layer, that value is a class.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr


_ATTRIBUTES = "nodata", "_FillValue", "missing_value", "nodatavals"
_MASK_VALUES = (0, 1), (0, 255), (-1, 1)  # the usual ways to write no and yes


def markers_in(attrs: Mapping[Any, Any]) -> list[Any]:
    """Return the no-data values as Python's numbers, which have no precision of their own."""
    return list(dict.fromkeys(marker for name in _ATTRIBUTES for marker in np.ravel(attrs.get(name, [])).tolist()))


def has_data[Values: ("xr.DataArray", "xr.Variable")](values: Values, markers: list[Any]) -> Values:
    """Say where the values are neither null nor one of the markers."""
    present = values.notnull()
    if values.dtype == bool:  # False and True are both data.
        return present
    if values.dtype == object:
        markers = [*markers, None]  # In a Dask array, `notnull` finds only NaN.
    for marker in markers:
        if values.dtype.kind == "f" and isinstance(marker, float):
            marker = values.dtype.type(marker)  # A float32 cube holds its marker rounded.
        present = present & (values != marker)
    return present


def group_markers(layer: "xr.DataArray", variables: list["xr.DataArray"]) -> list[Any]:
    """Return the no-data values of a layer of groups. An inherited 0 is a group, since each label must have one."""
    inherited = _inherited_markers(layer, variables)
    return [marker for marker in markers_in(layer.attrs) if marker != 0 or marker not in inherited]


def label_markers(layer: "xr.DataArray", aligned: "xr.Variable", variables: list["xr.DataArray"]) -> list[Any]:
    """Return the no-data values of a layer of labels, without any that is a class.

    `aligned` has the layer's values on the grid of the cube, whose variables are `variables`.
    """
    markers = markers_in(layer.attrs)
    inherited = _inherited_markers(layer, variables)
    if layer.dtype.kind not in "iuf":
        return markers
    stated = [marker for marker in np.ravel(layer.attrs.get("nodata", [])).tolist() if marker not in inherited]
    for marker in [marker for marker in markers if marker not in stated]:
        # The whole layer may be far larger than the cube, so it is read only if the cube's part leaves a doubt.
        if _is_mask(aligned, marker) and _is_mask(layer, marker):
            if marker not in inherited:
                raise _ambiguous_marker_error(marker, "which would leave them a single class")
            markers.remove(marker)
        elif marker == 0 and marker in inherited and (aligned == marker).any():
            raise _ambiguous_marker_error(marker, "but may have inherited that attribute from the cube")
    return markers


def _inherited_markers(layer: "xr.DataArray", variables: list["xr.DataArray"]) -> list[Any]:
    """Return those of the layer's no-data values that may have come from the cube, with its other attributes."""
    attrs = layer.attrs
    source = layer.encoding.get("source")
    if source and all(source != variable.encoding.get("source") for variable in variables):
        return []  # It comes straight from a file of its own.
    n_descriptions = np.size(attrs.get("long_name", ""))
    parents = [
        each.attrs for each in variables if any(_share_attribute(attrs, each.attrs, name) for name in _ATTRIBUTES)
    ]
    if not parents:
        # One layer with the descriptions of several bands was made from some cube, if not from this one as it is now.
        return markers_in(attrs | {"nodata": []}) if n_descriptions > 1 else []
    # Arithmetic keeps the attributes on which its operands agree, so a result has at least those.
    common = [name for name in parents[0] if all(_share_attribute(parents[0], other, name) for other in parents)]
    if n_descriptions == 1 and not all(_share_attribute(attrs, parents[0], name) for name in common):
        return []
    own = markers_in({name: value for name, value in attrs.items() if not _share_attribute(attrs, parents[0], name)})
    return [marker for marker in markers_in(attrs) if marker not in own]


def _share_attribute(first: Mapping[Any, Any], second: Mapping[Any, Any], name: Any) -> bool:
    """Say whether both have an attribute, with one `repr`. That tells a uint8 0 from a uint16 0, and matches NaN."""
    return name in first and name in second and repr(first[name]) == repr(second[name])


def _is_mask[Values: ("xr.DataArray", "xr.Variable")](values: Values, marker: Any) -> bool:
    """Say whether the marker occurs, as one of the two values of a mask."""
    is_pair = any(not has_data(values, list(pair)).any() for pair in _MASK_VALUES if marker in pair)
    return is_pair and bool((values == marker).any())


def _ambiguous_marker_error(marker: Any, reason: str) -> ValueError:
    return ValueError(
        f"Cannot tell whether {marker} is a label. The labels name it as their no-data value (_FillValue or the like), "
        f"{reason}. If it is a label, pass `labels.drop_attrs(deep=False)`. If it means no label, pass "
        f"`labels.where(labels != {marker})`."
    )
