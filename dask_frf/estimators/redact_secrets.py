"""Keep the secrets in `storage_options` and `work_dir` out of printed estimators and pickles."""

import re
import warnings
from typing import Any

from sklearn.base import BaseEstimator

_MASK = "***"
# A URL's user and password, and its query. A "?" before an "@" may be in either, so then all of it is secret.
_SECRETS = re.compile(r"(?<=://).*\?.*@.*|(?<=://).*(?=@)|(?<=\?).+")


class _HiddenOptions(dict[str, Any]):
    def __repr__(self) -> str:
        return repr(dict.fromkeys(self, _MASK))


class _HiddenUrl(str):
    def __repr__(self) -> str:
        return repr(_SECRETS.sub(_MASK, self))


def _has_secrets(work_dir: Any) -> bool:
    return "://" in str(work_dir) and bool(_SECRETS.search(str(work_dir)))


class RedactSecretsMixin(BaseEstimator):
    work_dir: Any
    storage_options: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name. Credentials have their real values, and a `repr` that masks them."""
        # A Pipeline prints its steps from these values, and never calls their `__repr__`.
        # Each is wrapped only once, because `clone` checks that it gets back the object that it gave.
        parameters: dict[str, Any] = super().get_params(deep)
        if isinstance(self.storage_options, dict) and not isinstance(self.storage_options, _HiddenOptions):
            parameters["storage_options"] = _HiddenOptions(self.storage_options)
        if _has_secrets(self.work_dir) and not isinstance(self.work_dir, _HiddenUrl):
            parameters["work_dir"] = _HiddenUrl(self.work_dir)
        return parameters

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self.storage_options or _has_secrets(self.work_dir):
            # Both go: without its options, the same URL may lead to another server.
            state |= {"work_dir": None, "storage_options": None, "_lost_work_dir": self.work_dir is not None}
        elif isinstance(self.storage_options, _HiddenOptions):  # A clone has this class even for empty options.
            state["storage_options"] = {}
        return state

    def _warn_of_unused_storage(self) -> None:
        if self.work_dir is None and getattr(self, "_lost_work_dir", False):
            warnings.warn(
                "This forest was pickled or copied, which drops a work_dir that has credentials, so any scratch files "
                "go to a temporary folder. Set work_dir again, or keep the credentials in fsspec's configuration.",
                stacklevel=3,
            )
        elif self.work_dir is None and self.storage_options:
            warnings.warn("storage_options has no effect without work_dir. Set both, or neither.", stacklevel=3)
