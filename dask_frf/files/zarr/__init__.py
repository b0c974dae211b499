"""Read Zarr stores, and write converted tables."""
