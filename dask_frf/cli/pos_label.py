"""Parse the --pos-label flag of `train` and `evaluate`."""

from decimal import Decimal, InvalidOperation
from typing import Any

import click

POS_LABEL = click.option(
    "--pos-label",
    metavar="CLASS",
    help="The class that precision, recall and the like describe. [default: of two classes, 1, true or the rarer]",
)


def parse_pos_label(text: str, classes: list[Any] | None) -> Any:
    """Return the class that the flag's text stands for. A regressor's `classes` are None."""
    from dask_frf.table.schema import first_few

    if classes is None:
        raise click.UsageError("--pos-label names a class, and cannot be used for regression. Leave it out.")
    for label in classes:
        if str(label) == text or label == _parse_number(text):
            return label
    raise click.UsageError(f"--pos-label {text!r} is not one of the classes, which are {first_few(classes)}.")


def _parse_number(text: str) -> Decimal | None:
    """Parse a number, with true as 1 and false as 0, or return None."""
    try:
        return Decimal({"true": "1", "false": "0"}.get(text.lower(), text))
    except InvalidOperation:
        return None
