"""Find a raster's coordinate reference system (CRS), and compare two of them."""

import re
from importlib.util import find_spec
from typing import Any

# "EPSG:4326" and its variants, or the identifier that closes a WKT.
_EPSG = re.compile(r'(?:(?:\+init=|urn:ogc:def:crs:)?epsg:+)?(\d+)|.*\["EPSG", ?"?(\d+)"?\]\s*\]', re.I | re.S)


def grid_mapping_of(raster: Any, variable: Any) -> str | None:
    """Return the name of the raster's CF grid mapping, the variable whose attributes describe its CRS."""
    names = variable.attrs.get("grid_mapping"), variable.encoding.get("grid_mapping"), "spatial_ref", "crs"
    present = getattr(raster, "variables", raster.coords)
    return next((name for name in names if name in present), None)


def check_same_crs(layer: Any, grid: Any, role: str) -> None:
    """Refuse a layer in another CRS than the cube's. One that states none is taken to be in the cube's."""
    theirs, ours = _crs_of(layer), _crs_of(grid)
    if theirs is None or ours is None or _spelling(theirs) == _spelling(ours):
        return
    can_compare = find_spec("pyproj") is not None
    if can_compare and _are_equivalent(theirs, ours):
        return
    raise ValueError(
        f"The {role}s' CRS is {_spelling(theirs)}, but the cube's is {_spelling(ours)}. Reproject the {role}s, as with "
        "rioxarray's `.rio.reproject_match(cube)`."
        + ("" if can_compare else " If these are two spellings of one CRS, install pyproj, which can tell.")
    )


def _crs_of(raster: Any) -> Any:
    """Return the CRS as the raster states it, or None. As in rioxarray, a grid mapping comes before an attribute."""
    name = grid_mapping_of(raster, raster)
    mapping = raster[name].attrs if name else {}
    epsg = raster.coords.get("epsg")  # from stackstac
    stated = (
        mapping.get("crs_wkt"),
        mapping.get("spatial_ref"),
        mapping if "grid_mapping_name" in mapping else None,
        raster.attrs.get("crs"),
        epsg.item() if epsg is not None and epsg.size == 1 else None,
    )
    return next(filter(None, stated), None)


def _spelling(crs: Any) -> str:
    text = str(crs).strip()
    code = _EPSG.fullmatch(text)
    return f"EPSG:{code[1] or code[2]}" if code else text


def _are_equivalent(*stated: Any) -> bool:
    """Heights and the order of the axes make no difference to where a pixel lies."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        parsed = [CRS(CRS.from_cf(each) if isinstance(each, dict) else _spelling(each)) for each in stated]
    except CRSError:
        return False
    first, second = ((crs.source_crs or crs if crs.is_bound else crs).to_2d() for crs in parsed)
    return first.equals(second, ignore_axis_order=True) or first.to_epsg() == (second.to_epsg() or 0)
