"""Every use of Dask's private API. A new release of Dask that breaks one needs changes in this file alone."""

from typing import Any


def meta_of(collection: Any) -> Any:
    """Return an empty array or frame with the types of a Dask collection."""
    return collection._meta
