"""Choose the positive class, which a classifier's headline figures describe."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from dask_frf.table.schema import first_few

# A file's labels may be read as text, which must not change the class that is described.
_NO_AND_YES = (0, 1), (-1, 1), ("0", "1"), ("-1", "1"), ("false", "true")


def plain_label(label: Any) -> Any:
    """Return a label in a form that JSON can hold."""
    if isinstance(label, np.generic):
        label = label.item()
    return label if isinstance(label, str | int | float) else str(label)


def default_pos_label(support: dict[Any, float]) -> Any:
    """Of two classes, choose 1 or True if the labels are such, and otherwise the rarer. Of more, choose none.

    `support` has the rows, or their weight, of each of the forest's classes in order.
    """
    if len(support) != 2:
        return None
    first, second = support
    folded = tuple(label.lower() if isinstance(label, str) else label for label in support)
    if folded in _NO_AND_YES or math.isclose(support[first], support[second]):
        return second
    return first if support[first] < support[second] else second


def checked_pos_label(pos_label: Any, classes: Iterable[Any] | None) -> Any:
    """Return the class that equals `pos_label`, or None if no label is given. A regressor's `classes` are None."""
    if pos_label is None:
        return None
    if classes is None:
        raise ValueError(f"pos_label={pos_label!r} names a class, and a regressor has no classes. Leave it out.")
    labels = [plain_label(label) for label in classes]
    if plain_label(pos_label) not in labels:
        raise ValueError(f"pos_label={pos_label!r} is not one of the forest's classes, which are {first_few(labels)}.")
    return labels[labels.index(plain_label(pos_label))]
