"""Find a raster's coordinate reference system (CRS), and compare two of them."""

import re
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr

# "EPSG:4326" and its variants, or the identifier that closes a WKT.
_EPSG = re.compile(r'(?:(?:\+init=|urn:ogc:def:crs:)?epsg:+)?(\d+)|.*\["EPSG", ?"?(\d+)"?\]\s*\]', re.I | re.S)


def grid_mapping_of(raster: "xr.DataArray | xr.Dataset", variable: "xr.DataArray") -> str | None:
    """Return the name of the raster's CF grid mapping, the variable whose attributes describe its CRS."""
    names = variable.attrs.get("grid_mapping"), variable.encoding.get("grid_mapping"), "spatial_ref", "crs"
    present = getattr(raster, "variables", raster.coords)
    return next((name for name in names if name in present), None)


def check_same_crs(layer: "xr.DataArray", grid: "xr.DataArray", role: str) -> None:
    """Refuse a layer in another CRS than the cube's. One that states none is taken to be in the cube's."""
    layer_crs, cube_crs = _crs_of(layer), _crs_of(grid)
    if layer_crs is None or cube_crs is None or _crs_name(layer_crs) == _crs_name(cube_crs):
        return
    can_compare = find_spec("pyproj") is not None
    if can_compare and _are_equivalent(layer_crs, cube_crs):
        return
    hint = "" if can_compare else " If these are two spellings of one CRS, install pyproj, which can tell."
    raise ValueError(
        f"The {role}s' CRS is {_crs_name(layer_crs)}, but the cube's is {_crs_name(cube_crs)}. "
        f"Reproject the {role}s, as with rioxarray's `.rio.reproject_match(cube)`.{hint}"
    )


def _crs_of(raster: "xr.DataArray") -> Any:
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


def _crs_name(crs: object) -> str:
    """Return a CRS as text, which is "EPSG:<code>" if it has such a code."""
    text = str(crs).strip()
    code = _EPSG.fullmatch(text)
    return f"EPSG:{code[1] or code[2]}" if code else text


def _are_equivalent(*stated: object) -> bool:
    """Compare two CRSs with pyproj. Heights and the order of the axes make no difference to where a pixel lies."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        parsed = [CRS(CRS.from_cf(each) if isinstance(each, dict) else _crs_name(each)) for each in stated]
    except CRSError:
        return False
    unbound = [crs.source_crs if crs.is_bound and crs.source_crs else crs for crs in parsed]
    first, second = (crs.to_2d() for crs in unbound)
    if first.equals(second, ignore_axis_order=True):
        return True
    code = first.to_epsg()
    return code is not None and code == second.to_epsg()
