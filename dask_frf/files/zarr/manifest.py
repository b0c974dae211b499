"""The manifest describes a converted table, a public format that docs/files.md specifies.

A *column group* is one column, or many of one dtype, with the arrays that hold them. The manifest lists the column
groups under the key "blocks".
"""

import json
from typing import Any

import numpy as np
import pandas as pd
from fsspec import AbstractFileSystem
from pandas.api.extensions import ExtensionDtype

from dask_frf.storage.chunked_array import METADATA
from dask_frf.storage.errors import accessing
from dask_frf.storage.folder import Folder
from dask_frf.storage.replace import Generations
from dask_frf.table.frames import TEXT_DTYPE

MANIFEST_KEY = "dask_frf_table"  # The Zarr group has the manifest under this attribute.
ARRAY_KEY = "dask_frf_array"  # An array has its own name under this attribute, which tells it from a user's.
VERSION = 1
ARRAY_ROLES = ("values", "missing", "categories")  # Under these keys, a column group has the paths of its arrays.

Manifest = dict[str, Any]
ColumnGroup = dict[str, Any]


def parse_dtype(name: str) -> np.dtype[Any] | ExtensionDtype:
    """Return the dtype that a manifest calls `name`."""
    return TEXT_DTYPE if name == "str" else pd.api.types.pandas_dtype(name)


def table_generations(root: Folder) -> Generations:
    """Return the generations of a converted table, of which the manifest names the current one."""
    return Generations(root, METADATA, ("attributes", MANIFEST_KEY, "folder"))


def read_manifest(fs: AbstractFileSystem, root: str) -> Manifest | None:
    """Read and check the manifest, or return None if this is not a converted table."""
    with accessing(root):
        metadata = table_generations(Folder(fs, root)).current()
    if metadata is None:
        return None
    try:
        manifest = json.loads(metadata).get("attributes", {}).get(MANIFEST_KEY)
    except ValueError as error:
        raise ValueError(f"{root}/zarr.json is damaged: {error}") from error
    if manifest is None:
        return None
    if manifest.get("version") != VERSION:
        raise ValueError(
            f"{root} is a converted table of version {manifest.get('version')}, and this dask-frf reads "
            f"version {VERSION}. Upgrade dask-frf."
        )
    if not manifest.keys() >= {"rows", "chunk_rows", "columns", "blocks"}:
        raise ValueError(f"The manifest of {root} is damaged. Convert the data again.")
    return manifest
