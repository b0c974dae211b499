"""`dask-frf train` fits a forest and saves it."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from dask_frf.cli.data import Data
from dask_frf.cli.model_input import Estimator
from dask_frf.cli.pos_label import POS_LABEL, parse_pos_label
from dask_frf.cli.run_options import RunOptions
from dask_frf.cli.shared_flags import with_shared_flags
from dask_frf.cli.target_column import infer_task, read_classes
from dask_frf.kernels.targets.criterion_names import CLASSIFICATION_CRITERIA, REGRESSION_CRITERIA
from dask_frf.printing import printable, two_columns

if TYPE_CHECKING:
    from dask_frf.training.report import Report

CRITERIA = [*CLASSIFICATION_CRITERIA, *REGRESSION_CRITERIA]
_CATEGORICAL_FEATURES_SHOWN = 30

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "n_estimators": 200,
        "max_bins": "sqrt",
        "redundancy": 1.0,
        "voting": "majority",
        "categorical_split": "one_vs_rest",
    },
    "fastrf": {"max_features": "fastrf", "features_per_tree": "fastrf", "categorical_split": "one_vs_rest"},
}


def _amount(text: str) -> int | float | str:
    """Parse a count, a share or the name of a rule, which the estimator checks."""
    if text == "all":
        return 1.0
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        return text


def _parameter(
    flag: str, kind: list[str] | Callable[[str], object], help: str, name: str | None = None
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Make a flag for the estimator's parameter of the same name, or else of `name`. A list gives its choices."""
    return click.option(
        flag,
        name or flag.removeprefix("--").replace("-", "_"),
        type=click.Choice(kind) if isinstance(kind, list) else kind,
        help=help,
        metavar="N" if kind is _amount else None,
    )


@click.command()
@click.argument("data")
@click.option("--target", required=True, metavar="NAME", help="The column to predict.")
@click.option("--model", required=True, metavar="PATH", help="Where to save the model.")
@click.option("--task", type=click.Choice(["classification", "regression"]), help="[default: from the target]")
@click.option("--drop", multiple=True, metavar="NAME", help="A column that is not a feature.")
@click.option("--weight", metavar="NAME", help="A column of row weights.")
@click.option("--group", metavar="NAME", help="A column of groups, whose rows are drawn together.")
@click.option("--preset", type=click.Choice(list(PRESETS)), help="A source system's settings. Other flags win.")
@_parameter("--trees", int, "[default: 100]", "n_estimators")
@_parameter("--seed", int, "[default: drawn, and shown]", "random_state")
@_parameter("--criterion", CRITERIA, "How splits are scored.")
@_parameter("--max-depth", int, "[default: no limit]")
@_parameter("--max-features", _amount, "Tried at a node: a count, a share, sqrt, log2, fastrf or all.")
@_parameter("--features-per-tree", _amount, "A count, a share, fastrf, dropout or all.")
@_parameter("--min-samples-split", _amount, "Rows, or their share, that a node needs to split.")
@_parameter("--min-samples-leaf", _amount, "Rows, or their share, that a leaf needs.")
@_parameter("--min-weight-fraction-leaf", float, "The share of the weight that a leaf needs.")
@_parameter("--min-impurity-decrease", float, "What a split must gain.")
@_parameter("--max-leaf-nodes", int, "Keep the best splits, up to so many leaves.")
@_parameter("--ccp-alpha", float, "The price of a leaf in cost-complexity pruning.")
@_parameter("--max-samples", _amount, "Draws for each tree: a count or a share.")
@_parameter("--max-bins", _amount, "For each column: a count, auto or sqrt.")
@_parameter("--categorical-split", ["subset", "one_vs_rest"], "How categories split.")
@_parameter("--class-weight", ["balanced", "balanced_subsample"], "Give the classes equal weight.")
@_parameter("--sampling", ["uniform", "balanced"], "balanced: equal draws of each class.")
@_parameter("--redundancy", float, "The signed weight of the paper's redundancy term.")
@_parameter("--voting", ["soft", "majority"], "Average probabilities, or count the trees' favourites.")
@click.option("--bootstrap/--no-bootstrap", default=None, help="Draw rows for each tree. [default: yes]")
@click.option("--oob/--no-oob", "oob_score", default=None, help="Score out of bag. [default: with a bootstrap]")
@POS_LABEL
@click.option("--prune", is_flag=True, help="Prune the trees to the node size that scores best out of bag.")
@click.option("--work-dir", metavar="PATH", help="Scratch space that all workers reach. It makes a run resumable.")
@click.option("--dry-run", is_flag=True, help="Say what the fit would take, and stop.")
@with_shared_flags
def train(
    data: Data,
    run: RunOptions,
    target: str,
    model: str,
    task: str | None,
    drop: tuple[str, ...],
    weight: str | None,
    group: str | None,
    preset: str | None,
    pos_label: str | None,
    prune: bool,
    dry_run: bool,
    **flags: Any,
) -> None:
    """Train a forest on DATA and save it."""
    from dask_frf.model.saved.model_folder import check_replaceable, check_writable
    from dask_frf.storage.folder import Folder

    params = dict(PRESETS[preset]) if preset else {}
    params |= {name: value for name, value in flags.items() if value is not None}
    bootstrap = params.get("bootstrap", True)
    oob_score = params.setdefault("oob_score", bootstrap)
    if prune and (not bootstrap or "max_leaf_nodes" in params or params.get("ccp_alpha")):
        raise click.UsageError("--prune cannot follow --no-bootstrap, --max-leaf-nodes or --ccp-alpha. Leave one out.")
    if pos_label is not None and not oob_score:
        raise click.UsageError("--pos-label is for the out-of-bag scores, which --no-oob and --no-bootstrap leave out.")
    folder = Folder.at(model, data.options.storage_options)
    check_replaceable(folder)  # Refuse it at the start, and not after hours of work.

    names = data.checked_column_names({"--target": [target], "--drop": drop, "--weight": [weight], "--group": [group]})
    roles = {target, weight, group}
    columns = [name for name in names if name in roles or name not in drop]
    table = data.read(columns, as_text=[group] if group else [])
    if task is None:
        task = "classification" if target in data.options.text_columns else infer_task(table, target, run)
    if pos_label is not None:
        pos_label = parse_pos_label(pos_label, read_classes(table, target, run) if task == "classification" else None)
    frame = table.to_frame()

    categorical = [name for name in data.options.text_columns if name not in roles and name not in drop]
    estimator = _make_estimator(task, params).set_params(
        **run.estimator_params,
        categorical_features=categorical or None,
        storage_options=data.options.storage_options if "work_dir" in params else None,
    )
    if dry_run:
        estimate = estimator.plan(frame, target, sample_weight=weight, groups=group)
        click.echo(two_columns([("task", task)]))
        click.echo(estimate)
        return

    check_writable(folder)
    estimator.set_params(oob_score=oob_score and not prune)  # Only the forest that is saved needs its score.
    report = estimator.fit(frame, target, sample_weight=weight, groups=group).report_
    if prune:
        estimator = estimator.set_params(oob_score=oob_score).prune(frame, target)
    if pos_label is not None:
        estimator.oob_evaluation_ = estimator.oob_evaluation_.with_pos_label(pos_label)
    estimator.save(model, data.options.storage_options)
    _print_summary(estimator, report)
    click.echo(f"\nSaved to {folder.path}")


def _make_estimator(task: str, params: dict[str, Any]) -> Estimator:
    from dask_frf import RandomForestClassifier, RandomForestRegressor

    estimator = RandomForestClassifier() if task == "classification" else RandomForestRegressor()
    if unknown := [f"--{name.replace('_', '-')}" for name in params if name not in estimator.get_params()]:
        raise click.UsageError(f"{', '.join(unknown)} (given directly or by --preset) cannot be used for {task}.")
    return estimator.set_params(**params)


def _print_summary(estimator: Estimator, report: "Report") -> None:
    """Print what `describe` does, with the facts that only this fit knows, and with every out-of-bag score."""
    summary = estimator.describe()
    sections = {heading: facts for heading, facts in summary.sections.items() if heading != "Out of bag"}
    schema = estimator.forest_.bin_mapper.schema
    # Show more of these, since a column of numbers that was read as text would be among them.
    if categorical := [schema.label(j) for j in schema.categorical]:
        shown = ", ".join(map(printable, categorical[:_CATEGORICAL_FEATURES_SHOWN]))
        more = ", ..." if len(categorical) > _CATEGORICAL_FEATURES_SHOWN else ""
        sections["Trained on"]["categorical features"] = f"{len(categorical):,} ({shown}{more})"
    sections["This fit"] = _fit_facts(estimator, report)
    click.echo(replace(summary, sections=sections))
    if estimator.oob_score:
        click.echo(f"\nOut of bag:\n{estimator.oob_evaluation_}")


def _fit_facts(estimator: Estimator, report: "Report") -> dict[str, str]:
    facts = {"time": f"{report.total_seconds:.1f} s"}
    if report.resumed_trees:
        facts["resumed"] = f"{report.resumed_trees:,} trees from an earlier run"
    if hasattr(estimator, "pruning_curve_"):
        losses, size = estimator.pruning_curve_, estimator.min_samples_split
        facts["pruned"] = f"to --min-samples-split {size}: a loss of {losses[size]:.4g}, from {losses.iloc[0]:.4g}"
    return facts
