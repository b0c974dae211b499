"""Train on the labelled pixels of an xarray cube, and predict maps. It needs the `raster` extra."""

from dask_frf.raster.labelled_pixels import training_table
from dask_frf.raster.maps import predict_map

__all__ = ["predict_map", "training_table"]
