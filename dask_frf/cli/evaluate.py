"""`dask-frf evaluate` scores a saved model on labelled data."""

import json

import click

from dask_frf.cli.data import Data
from dask_frf.cli.model_input import load_estimator, read_with_target, target_name
from dask_frf.cli.pos_label import POS_LABEL, parse_pos_label
from dask_frf.cli.run_options import RunOptions
from dask_frf.cli.shared_flags import TARGET, with_shared_flags


@click.command()
@click.argument("model")
@click.argument("data")
@TARGET
@click.option("--weight", metavar="NAME", help="A column of row weights.")
@POS_LABEL
@click.option("--json", "as_json", is_flag=True, help="Print every figure, as JSON.")
@with_shared_flags
def evaluate(
    model: str,
    data: Data,
    run: RunOptions,
    target: str | None,
    weight: str | None,
    pos_label: str | None,
    as_json: bool,
) -> None:
    """Score MODEL on DATA."""
    estimator = load_estimator(model, data, run)
    forest = estimator.forest_
    target = target_name(forest, target)
    if pos_label is not None:
        classes = forest.target.classes
        pos_label = parse_pos_label(pos_label, None if classes is None else classes.tolist())
    frame = read_with_target(forest, data, target, {"--weight": [weight]})
    evaluation = estimator.evaluate(frame, target, sample_weight=weight, pos_label=pos_label)
    click.echo(json.dumps(evaluation.to_dict(), indent=2) if as_json else evaluation)
