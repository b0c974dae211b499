"""dask-frf train"""

from decimal import Decimal
from typing import TYPE_CHECKING, Any

import click

from dask_frf.cli.options import Data, Machine, with_data_and_machine
from dask_frf.cli.pos_label import POS_LABEL, class_named
from dask_frf.printing import two_columns

if TYPE_CHECKING:
    from dask_frf.files.frames import Parts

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
    """A count, a share or the name of a rule, which the estimator checks."""
    if text == "all":
        return 1.0
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        return text


def _parameter(flag: str, kind: Any, help: str, name: str | None = None) -> Any:
    kind = click.Choice(kind) if isinstance(kind, list) else kind
    return click.option(flag, *([name] if name else []), type=kind, help=help, metavar="N" if kind is _amount else None)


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
@_parameter("--criterion", ["gini", "entropy", "log_loss", "squared_error", "poisson"], "How splits are scored.")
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
@click.option("--prune", is_flag=True, help="Cut the trees back to the node size that scores best out of bag.")
@click.option("--work-dir", metavar="PATH", help="Scratch space that all workers reach. It makes a run resumable.")
@click.option("--dry-run", is_flag=True, help="Say what the fit would take, and stop.")
@with_data_and_machine
def train(
    data: Data,
    machine: Machine,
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

    given = PRESETS.get(preset or "", {}) | {name: value for name, value in flags.items() if value is not None}
    if prune and (not given.get("bootstrap", True) or "max_leaf_nodes" in given or given.get("ccp_alpha")):
        raise click.UsageError("--prune cannot follow --no-bootstrap, --max-leaf-nodes or --ccp-alpha. Leave one out.")
    scored = given.get("oob_score", given.get("bootstrap", True))
    if pos_label is not None and not scored:
        raise click.UsageError("--pos-label is for the out-of-bag scores, which --no-oob and --no-bootstrap leave out.")
    folder = Folder.at(model, data.options.storage_options)
    check_replaceable(folder)  # now, and not after hours of work
    names = data.check_has({"--target": [target], "--drop": drop, "--weight": [weight], "--group": [group]})
    roles = {target, weight, group}
    table = data.read([name for name in names if name in roles or name not in drop], [group] if group else [])
    task = task or ("classification" if target in data.options.text_columns else _task_of(table, target, machine))
    if pos_label is not None:  # also checked before the work
        pos_label = class_named(pos_label, _classes_of(table, target, machine) if task == "classification" else None)
    frame = table.to_frame()

    forest = _estimator(task, given | {"oob_score": scored}).set_params(
        **machine.parameters,
        categorical_features=[name for name in data.options.text_columns if name not in {*roles, *drop}] or None,
        storage_options=data.options.storage_options if "work_dir" in given else None,
    )
    if dry_run:
        estimate = forest.plan(frame, target, sample_weight=weight, groups=group)
        click.echo(two_columns([("task", task)]))
        click.echo(estimate)
        return
    check_writable(folder)
    # Only the forest that is saved needs its score.
    forest.set_params(oob_score=scored and not prune).fit(frame, target, sample_weight=weight, groups=group)
    report = forest.report_
    if prune:
        forest = forest.set_params(oob_score=scored).prune(frame, target)
    if pos_label is not None:
        forest.oob_evaluation_ = forest.oob_evaluation_.with_pos_label(pos_label)
    forest.save(model, data.options.storage_options)
    click.echo(_summary(forest, report, task, target))
    click.echo(f"\nSaved to {folder.path}")


def _task_of(table: "Parts", target: str, machine: Machine) -> str:
    """Only whole numbers leave a doubt, and only if there are more than two."""
    import numpy as np

    from dask_frf.runtime.tasks import task

    kind = "i" if table.meta[target].dtype.type is Decimal else table.meta[target].dtype.kind  # beyond 64 bits
    if kind not in "iuf":
        return "regression" if kind in "Mm" else "classification"
    tasks = [task("read-target", _telling_values, part, target=target) for part in table.to_delayed()]
    found = np.empty(0)
    for some in tasks[:1], tasks[1:]:  # a fraction in the first part saves a pass
        found = np.unique(np.concatenate([found, *machine.runner.compute(some)]))
        if (found % 1).any():
            return "regression"
    if len(found) > 2:
        raise click.UsageError(
            f"The target {target!r} holds whole numbers ({', '.join(f'{value:g}' for value in found[:3])}, ...), "
            "which may be classes or a quantity. Pass --task classification or --task regression."
        )
    return "classification"


def _telling_values(part: Any, target: str) -> Any:
    values = part[target].dropna().drop_duplicates().astype("f8")
    fractions = values[values % 1 > 0]
    return (fractions if len(fractions) else values).to_numpy()[:3]


def _classes_of(table: "Parts", target: str, machine: Machine) -> list[Any]:
    from dask_frf.runtime.tasks import task

    tasks = [task("read-target", _distinct_values, part, target=target) for part in table.to_delayed()]
    return sorted(set().union(*machine.runner.compute(tasks)))


def _distinct_values(part: Any, target: str) -> Any:
    return part[target].dropna().drop_duplicates().tolist()


def _estimator(task: str, parameters: dict[str, Any]) -> Any:
    from dask_frf import RandomForestClassifier, RandomForestRegressor

    forest = RandomForestClassifier() if task == "classification" else RandomForestRegressor()
    if foreign := [f"--{name.replace('_', '-')}" for name in parameters if name not in forest.get_params()]:
        raise click.UsageError(f"{', '.join(foreign)} (given directly or by --preset) cannot be used for {task}.")
    return forest.set_params(**parameters)


def _summary(forest: Any, report: Any, task: str, target: str) -> str:
    from dask.utils import format_bytes

    from dask_frf.table.schema import some

    model, schema = forest.forest_, forest.forest_.bin_mapper.schema
    classes = f", {forest.n_classes_} classes: {some(forest.classes_.tolist())}" if task == "classification" else ""
    categorical = [schema.label(j) for j in schema.categorical]
    numeric = [schema.label(j) for j in sorted(set(range(schema.n_features)) - set(schema.categorical))]
    resumed = f" ({report.resumed_trees} from an earlier run)" if report.resumed_trees else ""
    lines = {
        "task": f"{task} of {target!r}{classes}",
        "trained on": f"{model.n_rows:,} rows in {report.total_seconds:.1f} s, with seed {forest.seed_}",
        "numeric": f"{len(numeric):,} features: {some(numeric)}" if numeric else "none",
        "categorical": f"{len(categorical):,} features: {some(categorical, 30)}" if categorical else "none",
        "forest": f"{model.trees.n_trees} trees{resumed}, {format_bytes(model.nbytes)} in memory",
    }
    if hasattr(forest, "pruning_curve_"):
        losses, size = forest.pruning_curve_, forest.min_samples_split
        lines["pruned"] = f"to --min-samples-split {size}: a loss of {losses[size]:.4g}, from {losses.iloc[0]:.4g}"
    text = two_columns(lines.items())
    return f"{text}\n\nOut of bag:\n{forest.oob_evaluation_}" if forest.oob_score else text
