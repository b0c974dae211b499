import gc
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from dask_frf import RandomForestClassifier, RandomForestRegressor
from dask_frf.runtime.budget import Resources
from dask_frf.runtime.current_runner import current_runner
from dask_frf.runtime.runner import Runner
from dask_frf.storage.folder import Folder
from dask_frf.storage.scratch import Scratch
from dask_frf.training import fit
from dask_frf.training.pruning.prune_forest import prune_trees, with_min_samples_split
from dask_frf.training.pruning.prune_subtree import PruneParams
from dask_frf.training.scratch.tree_store import TreeStore
from tests.forests import assert_same_forest, mixed_table
from tests.memory import peak_of

CRITERIA = ["gini", "entropy", "squared_error", "poisson"]
LIMITS = [{"max_leaf_nodes": 12}, {"ccp_alpha": 0.004}, {"max_leaf_nodes": 40, "ccp_alpha": 0.004}]
ROOMY = Resources(1 << 30, 1, 1)


def classifies(criterion):
    return criterion in ("gini", "entropy")


def forest_for(criterion, **parameters):
    kind = RandomForestClassifier if classifies(criterion) else RandomForestRegressor
    return kind(**{"criterion": criterion, "n_estimators": 2, "random_state": 0, "n_jobs": 1} | parameters)


def table_for(criterion, n_rows=600):
    X, y, weights = mixed_table(n_rows, n_classes=3 * classifies(criterion))
    return X, np.abs(y), weights


def prune_in_segments(forest, pruning, max_records, scratch=None):
    store = TreeStore(forest.tree_params.target, scratch, max_records)
    return prune_trees(forest, pruning, Runner(1), store, max_records)


def assert_same_records(a, b):
    np.testing.assert_array_equal(a.trees.bounds, b.trees.bounds)
    np.testing.assert_array_equal(a.trees.nodes[:], b.trees.nodes[:])
    np.testing.assert_array_equal(a.details[:], b.details[:])


def splits_of(forest, tree):
    """Each split's place, by its path from the root."""
    links, found, pending = forest.tree(tree).fields().nodes["link"], {}, [("", 0)]
    while pending:
        path, at = pending.pop()
        if links[at] > 0:
            found[path] = at
            pending += [(path + "L", at + 1), (path + "R", at + links[at])]
    return found


def slow_cut(forest, tree, pruning):
    """The paths of the splits that stay: best first, and then the weakest link, one at a time."""
    details, places = forest.tree(tree).fields().details, splits_of(forest, tree)
    gains = {path: float(details["gain"][at]) for path, at in places.items()}
    kept, frontier = set(), {""}
    while frontier and len(kept) != pruning.max_splits:
        best = min(frontier, key=lambda path: (-gains[path], path))
        kept.add(best)
        frontier = (frontier - {best}) | ({best + "L", best + "R"} & gains.keys())
    kept = {path for path in kept if details["rows"][places[path]] >= pruning.min_rows}
    while kept and pruning.alpha:
        below = {path: [each for each in kept if each.startswith(path)] for path in kept}
        strength, weakest = min((sum(map(gains.get, some)) / len(some), path) for path, some in below.items())
        if strength / details["weight"][0] / forest.tree_params.target.gain_scale > pruning.alpha:
            break
        kept -= set(below[weakest])
    return kept


@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_cuts_as_scikit_learn_does(criterion, weighted, limits):
    random = np.random.default_rng(1)
    X = random.integers(0, 12, (1500, 4)).astype(float)  # few values, so that both see every cut
    y = np.exp((X @ [0.1, 0.07, -0.05, 0.03] + 0.3 * random.normal(size=len(X))) / 1.5)
    y = np.digitize(y, np.quantile(y, [0.3, 0.7])) if classifies(criterion) else y
    weights = random.uniform(0.2, 3, len(X)) if weighted else None
    shared = {"min_samples_leaf": 8, **limits}
    ours = forest_for(criterion, n_estimators=1, bootstrap=False, max_features=None, **shared).fit(X, y, weights)
    kind = DecisionTreeClassifier if classifies(criterion) else DecisionTreeRegressor
    theirs = kind(criterion=criterion, random_state=0, **shared).fit(X, y, weights)

    assert len(splits_of(ours.forest_, 0)) + 1 == theirs.get_n_leaves() > 2
    method = "predict_proba" if classifies(criterion) else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-6)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_cuts_as_the_slow_version_does_in_segments_of_any_size(criterion):
    X, y, _ = table_for(criterion, 160)  # without weights, many gains tie
    full = forest_for(criterion, n_estimators=1).fit(X, y).forest_
    rules = [PruneParams(max_splits) for max_splits in (*range(1, len(splits_of(full, 0)), 4), 1000)]
    rules += [PruneParams(alpha=alpha) for alpha in (0.0031, 0.0123, 10.0)] + [
        PruneParams(min_rows=9),
        PruneParams(25, 5, 0.0071),
    ]
    for pruning in rules:
        whole = prune_in_segments(full, pruning, max_records=10_000)
        assert set(splits_of(whole, 0)) == slow_cut(full, 0, pruning)
        for max_records in 1, 25:
            assert_same_records(prune_in_segments(full, pruning, max_records), whole)


@pytest.mark.quick
@pytest.mark.parametrize("criterion", ["entropy", "squared_error"])
@pytest.mark.parametrize(
    "limits", [{"max_leaf_nodes": 5}, {"ccp_alpha": 0.002}, {"max_leaf_nodes": 90, "ccp_alpha": 0.002}], ids=str
)
def test_every_plan_gives_the_same_cut_forest(planned, criterion, limits):
    table, estimator = table_for(criterion), forest_for(criterion, **limits)
    expected = clone(estimator).fit(*table)
    in_memory = {"table_in_memory": True, "forest_in_memory": True, "bucket_rows": 256}
    for fields in {"bucket_rows": 256}, in_memory, {"table_in_memory": True, "trunk": False}:
        with planned(**fields):
            assert_same_forest(clone(estimator).fit(*table), expected)


def test_a_limit_that_is_never_reached_changes_nothing(planned):
    table = table_for("squared_error")
    with planned(table_in_memory=True, forest_in_memory=True):
        limited = forest_for("squared_error", max_leaf_nodes=10**30).fit(*table)
    assert_same_forest(limited, forest_for("squared_error").fit(*table))


def test_workers_prune_stored_trees(planned, client):
    table, estimator = table_for("squared_error"), forest_for("squared_error", max_leaf_nodes=200, ccp_alpha=1e-4)
    expected = clone(estimator).fit(*table)
    with planned():
        assert_same_forest(estimator.fit(*table), expected)
    done = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert "prune" in done

    stored = with_min_samples_split(expected.forest_, 2, Runner(1), Resources(1000, 1, 1))
    assert_same_records(
        with_min_samples_split(stored, 10, current_runner(), Resources(1000, 1, 2)),
        with_min_samples_split(expected.forest_, 10, Runner(1), ROOMY),
    )


@pytest.mark.parametrize("limits", LIMITS, ids=str)
def test_warm_start_equals_one_larger_fit(limits):
    table = table_for("gini")
    grown = forest_for("gini", warm_start=True, **limits).fit(*table).set_params(n_estimators=4).fit(*table)
    assert_same_forest(grown, forest_for("gini", n_estimators=4, **limits).fit(*table))


def test_the_out_of_bag_score_is_the_pruned_forests(planned):
    X, y, _ = table_for("squared_error")
    stumps = forest_for("squared_error", n_estimators=25, oob_score=True, max_depth=1).fit(X, y)
    with planned(table_in_memory=True, forest_in_memory=True):
        pruned = clone(stumps).set_params(max_depth=3, ccp_alpha=100).fit(X, y)
    assert pruned.oob_score_ < 0.01 < stumps.oob_score_
    assert clone(stumps).set_params(max_depth=None, max_leaf_nodes=2).fit(X, y).oob_score_ == stumps.oob_score_


def test_few_leaves_need_no_scratch_space():
    forests = (forest_for("gini", n_estimators=60, memory_budget="4MB", max_leaf_nodes=most) for most in (None, 20))
    plans = [forest.fit(*table_for("gini", 1000)).report_.plan for forest in forests]
    assert [plan.needs_scratch for plan in plans] == [True, False]


def test_unpruned_trees_leave_no_files(planned, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "loaded_if_small", lambda forest, _: forest)
    with planned():
        estimator = forest_for("gini", ccp_alpha=0.001, work_dir=tmp_path).fit(*table_for("gini"))
    assert {path.name for path in tmp_path.glob("*/*") if path.is_dir()} == {"trees"}
    assert_same_forest(estimator, forest_for("gini", ccp_alpha=0.001).fit(*table_for("gini")))


def test_a_tree_thousands_of_levels_deep():
    X, y = np.eye(2100, dtype=np.uint8), np.random.default_rng(0).random(2100)  # a split can only peel off one row
    estimator = forest_for("squared_error", n_estimators=1, bootstrap=False, max_features=3)
    full = clone(estimator).fit(X, y).forest_
    assert max(map(len, splits_of(full, 0))) > 2000
    refit = clone(estimator).set_params(min_samples_split=300).fit(X, y).forest_
    np.testing.assert_array_equal(
        prune_in_segments(full, PruneParams(min_rows=300), max_records=100).trees.nodes, refit.trees.nodes
    )
    limited = estimator.set_params(max_leaf_nodes=2000).fit(X, y).forest_
    assert len(splits_of(limited, 0)) == 1999
    np.testing.assert_array_equal(
        prune_in_segments(full, PruneParams(1999), max_records=100).trees.nodes, limited.trees.nodes
    )


@pytest.mark.parametrize("pruning", [PruneParams(40_000, alpha=1e-16), PruneParams(min_rows=3)], ids=str)
def test_a_large_tree_is_never_held_whole(tmp_path, pruning):
    X, y = np.random.default_rng(0).random((2, 100_000))
    full = forest_for("squared_error", n_estimators=1, bootstrap=False).fit(X[:, None], X + y / 1000).forest_
    expected = prune_in_segments(full, pruning, max_records=len(full.details))
    stored, peak = peak_of(lambda: prune_in_segments(full, pruning, 8000, Scratch(Folder.at(tmp_path))))
    assert peak < expected.nbytes
    assert_same_records(stored, expected)


@pytest.mark.parametrize("size", [2, 7, 64, 10_000])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_minimum_size_equals_a_refit(criterion, size):
    table = table_for(criterion)
    full = forest_for(criterion).fit(*table).forest_
    before = full.trees.nodes.copy()
    pruning = with_min_samples_split(full, size, Runner(1), ROOMY)
    refit = forest_for(criterion, min_samples_split=size).fit(*table).forest_

    assert pruning.tree_params == refit.tree_params
    np.testing.assert_array_equal(full.trees.nodes, before)
    np.testing.assert_array_equal(pruning.trees.bounds, refit.trees.bounds)
    np.testing.assert_array_equal(pruning.trees.nodes, refit.trees.nodes)
    for tree in range(2):
        ours, grown = pruning.tree(tree).fields().details, refit.tree(tree).fields().details
        for name in {"weight", "amount", "rows"} & {*ours.dtype.names}:
            np.testing.assert_array_equal(ours[name], grown[name])
        np.testing.assert_allclose(ours["gain"], grown["gain"], rtol=1e-4, atol=1e-9 * grown["gain"].max())


def test_a_forest_that_does_not_fit_owns_its_files(tmp_path):
    full, tight = forest_for("gini").fit(*table_for("gini")).forest_, Resources(10_000, 1, 1)
    first = with_min_samples_split(full, 3, Runner(1), tight, Folder.at(tmp_path))
    second = with_min_samples_split(first, 6, Runner(1), tight, Folder.at(tmp_path))
    del first
    gc.collect()
    assert list(tmp_path.iterdir()) == [Path(second.trees.owner.folder.path)]
    assert_same_records(second, with_min_samples_split(full, 6, Runner(1), ROOMY))
    del second
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_a_minimum_size_cannot_be_lowered():
    forest = forest_for("gini", min_samples_split=10).fit(*table_for("gini")).forest_
    with pytest.raises(ValueError, match=r"min_samples_split=10.*fit again"):
        with_min_samples_split(forest, 4, Runner(1), ROOMY)
