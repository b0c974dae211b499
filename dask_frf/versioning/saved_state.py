"""What lets the pickle of a public object outlive renames: a public path, and a state with keys of its own."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from dask_frf.versioning.migrations import migrate_result

VERSION = 2  # Saved models and pickles share it.


def public_in[Class: type](module: str) -> Callable[[Class], Class]:
    """Return a class decorator that makes pickles name the class in a public module, which must export it."""

    def set_module(cls: Class) -> Class:
        cls.__module__ = module
        return cls

    return set_module


def check_version(saved: dict[str, Any]) -> None:
    """Refuse a saved form that a later release has pickled."""
    if saved["version"] > VERSION:
        raise ValueError(
            f"This pickle has format version {saved['version']}, and this release reads up to {VERSION}. "
            "Upgrade dask-frf."
        )


@dataclass(frozen=True, eq=False, repr=False)
class SavedResult:
    """A public result, whose pickled state is a versioned dict of plain values.

    The keys are the names of its fields. These are public, so a renamed field needs a step in `migrate_result`.
    """

    def _to_saved(self) -> dict[str, Any]:
        """Return the values by key. A subclass converts those that are not plain."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _restore(self, saved: dict[str, Any]) -> None:
        """Invert `_to_saved`."""
        vars(self).update({field.name: saved[field.name] for field in fields(self)})

    def __getstate__(self) -> dict[str, Any]:
        return {"version": VERSION} | self._to_saved()

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = state if "version" in state else migrate_result(state)
        check_version(saved)
        self._restore(saved)


def result_from[Result: SavedResult](cls: type[Result], state: dict[str, Any]) -> Result:
    """Make a result from its state, as pickle would."""
    result = cls.__new__(cls)
    result.__setstate__(state)
    return result
