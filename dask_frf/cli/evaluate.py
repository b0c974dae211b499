"""dask-frf evaluate"""

import json

import click

from dask_frf.cli.model import open_model, read_for, target_of, text_labels
from dask_frf.cli.options import TARGET, Data, Machine, with_data_and_machine
from dask_frf.cli.pos_label import POS_LABEL, class_named


@click.command()
@click.argument("model")
@click.argument("data")
@TARGET
@click.option("--weight", metavar="NAME", help="A column of row weights.")
@POS_LABEL
@click.option("--json", "as_json", is_flag=True, help="Print every figure, as JSON.")
@with_data_and_machine
def evaluate(
    model: str,
    data: Data,
    machine: Machine,
    target: str | None,
    weight: str | None,
    pos_label: str | None,
    as_json: bool,
) -> None:
    """Score MODEL on DATA."""
    forest = open_model(model, data, machine)
    target = target_of(forest, target)
    if pos_label is not None:
        pos_label = class_named(pos_label, forest.classes_.tolist() if hasattr(forest, "classes_") else None)
    frame = read_for(forest, data, {"--target": [target], "--weight": [weight]}, text_labels(forest, target))
    evaluation = forest.evaluate(frame, target, sample_weight=weight, pos_label=pos_label)
    click.echo(json.dumps(evaluation.to_dict(), indent=2) if as_json else evaluation)
