"""A sequence with an item for each tree, for items that would not all fit in memory."""

from collections.abc import Callable, Sequence
from typing import Any


class PerTree(Sequence[Any]):
    """A sequence that makes each item when it is asked for."""

    def __init__(self, make: Callable[[int], Any], trees: range) -> None:
        self._make, self._trees = make, trees
        self._latest: tuple[int, Any] | None = None  # kept, since loops often ask for one item again and again

    def __len__(self) -> int:
        return len(self._trees)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return PerTree(self._make, self._trees[index])
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no tree {index}: there are {len(self)}, counted from 0.")
        latest, tree = self._latest, self._trees[index]
        if latest is None or latest[0] != tree:
            latest = self._latest = tree, self._make(tree)
        return latest[1]

    def copy(self) -> list[Any]:
        """Make all the items at once, as the list that scikit-learn would have."""
        return list(self)

    def __repr__(self) -> str:
        return f"<{len(self)} items, one for each tree, made on demand>"

    def __reduce__(self) -> Any:
        return list, (self.copy(),)  # `_make` may hold the training rows or credentials.
