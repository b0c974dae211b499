"""The --pos-label flag of `train` and `evaluate`."""

from decimal import Decimal, InvalidOperation
from typing import Any

import click

POS_LABEL = click.option(
    "--pos-label",
    metavar="CLASS",
    help="The class that precision, recall and the like describe. [default: of two classes, 1, true or the rarer]",
)


def class_named(text: str, classes: list[Any] | None) -> Any:
    """Return the class that the flag's text stands for. A regressor's `classes` are None."""
    from dask_frf.table.schema import some

    if classes is None:
        raise click.UsageError("--pos-label names a class, and cannot be used for regression. Leave it out.")
    for label in classes:
        if str(label) == text or label == _number(text):
            return label
    raise click.UsageError(f"--pos-label {text!r} is not one of the classes, which are {some(classes)}.")


def _number(text: str) -> Decimal | None:
    try:
        return Decimal({"true": "1", "false": "0"}.get(text.lower(), text))
    except InvalidOperation:
        return None
