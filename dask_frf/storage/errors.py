"""Tell storage that refuses us from data that is damaged."""

from collections.abc import Iterator
from contextlib import contextmanager


class RefusedError(PermissionError):
    """The storage does not let us read or write a file, or list a folder."""


@contextmanager
def accessing(path: str) -> Iterator[None]:
    """Name `path` in a refusal. S3's own message can be the one word "Forbidden"."""
    try:
        yield
    except RefusedError:
        raise
    except OSError as error:
        # S3 answers a HEAD request that has an expired token with a bare 400.
        response = getattr(error.__cause__, "response", None)
        s3_code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
        if not (isinstance(error, PermissionError) or s3_code == "400"):
            raise
        raise RefusedError(
            f"Access to {error.filename or path} was refused: {error.strerror or error}. "
            "Check the permissions, and for a URL that the credentials are right and have not expired."
        ) from error


def is_from_storage(error: Exception) -> bool:
    """Say whether the storage raised `error`. Decoders raise a plain OSError, with no number, for damaged data."""
    known = PermissionError | FileNotFoundError | TimeoutError | ConnectionError
    return isinstance(error, known) or bool(getattr(error, "errno", None))
