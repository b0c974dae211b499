"""The same rows, parameters and seed give the same forest, wherever and however it is grown."""

from contextlib import nullcontext

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import zarr
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st

from dask_frf import RandomForestClassifier, RandomForestRegressor
from dask_frf.runtime.cluster import local_cluster
from dask_frf.runtime.runner import Runner
from dask_frf.table.build import as_table
from tests import reference
from tests.forests import assert_same_forest, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")


@st.composite
def problems(draw, n_rows):
    """An estimator, and what to fit it with."""
    n_classes = draw(st.sampled_from([0, 0, 2, 3, 7]))
    X, y, weights = mixed_table(draw(n_rows), draw(st.integers(0, 99)), n_classes)
    choices = {
        "criterion": ["gini", "gini", "entropy"] if n_classes else ["squared_error", "squared_error", "poisson"],
        "max_depth": [None, None, 2, 5],
        "min_samples_split": [2, 2, 9],
        "min_samples_leaf": [1, 1, 4, 0.1],
        "min_weight_fraction_leaf": [0.0, 0.0, 0.03],
        "min_impurity_decrease": [0.0, 0.0, 0.003],
        "max_features": ["sqrt", 1, None],
        "bootstrap": [True, True, False],
        "max_bins": ["auto", "auto", 20, "sqrt"],
        "features_per_tree": [None, None, 5, "dropout"],
        "categorical_split": ["subset", "subset", "one_vs_rest"],
        "random_state": range(100),
    }
    parameters = {name: draw(st.sampled_from(values)) for name, values in choices.items()}
    if parameters["criterion"] == "poisson":
        y = np.floor(y.clip(0))
    forest = (RandomForestClassifier if n_classes else RandomForestRegressor)(2, **parameters)
    extras = {"sample_weight": weights, "groups": np.arange(len(y)) // 3}
    return forest, X, y, {name: column for name, column in extras.items() if draw(st.booleans())}


def refit(forest, *args, **kwargs):
    return type(forest)(**forest.get_params()).fit(*args, **kwargs)


@pytest.mark.quick
@settings(max_examples=60)
@given(problems(st.sampled_from([12, 60, 150, 420])))
def test_the_forest_equals_the_reference(problem):
    estimator, X, y, extras = problem
    forest = estimator.fit(X, y, **extras).forest_
    table = as_table(X, {"y": y, **extras}, Runner(1), read_y=forest.target.read_column)
    chunk = forest.bin_mapper.bin_block(table.block(0), 0)
    one_vs_rest = table.schema.categorical if estimator.categorical_split == "one_vs_rest" else ()

    votes = np.zeros((len(y), forest.trees.vote_width))
    for tree in range(2):
        if not forest.sampler.draw_counts(tree, chunk).any():
            return
        nodes = reference.grow_tree(forest, tree, chunk, one_vs_rest)
        assert reference.nodes_of(forest, tree) == nodes
        everyone = reference.bag(
            chunk,
            np.ones(len(y)),
            forest.trees.category_order[tree],
            forest.bin_mapper.category_starts,
            forest.tree_params,
        )
        for row, row_votes in zip(everyone, votes, strict=True):
            for output, value in reference.predict(nodes, row.bins).items():
                row_votes[output] += value
    predicted = estimator.predict_proba(X) if forest.target.has_classes else estimator.predict(X)[:, None]
    np.testing.assert_array_equal(predicted, votes / 2)


@st.composite
def plans(draw):
    return {
        "table_in_memory": draw(st.booleans()),
        "forest_in_memory": draw(st.booleans()),
        "bucket_rows": draw(st.integers(256, 900)),
        "chunk_rows": draw(st.integers(200, 3000)),
        "shuffle_rows": draw(st.integers(400, 3000)),
        "partial_bytes": draw(st.sampled_from([60_000, 10**7])),
        "wave_trees": draw(st.integers(1, 2)),
    }


@pytest.mark.quick
@settings(max_examples=30)
@given(problem=problems(st.integers(1500, 2500)), plan=plans(), n_partitions=st.integers(1, 6), data=st.data())
def test_plans_and_chunks_do_not_matter(planned, problem, plan, n_partitions, data):
    forest, X, y, extras = problem
    if isinstance(forest, RandomForestClassifier):
        options = [{}, {"class_weight": "balanced"}, {"class_weight": "balanced_subsample"}]
        options += [{"sampling": "balanced"}] * forest.bootstrap + [{"redundancy": 1.0}] * (forest.criterion == "gini")
        forest.set_params(**data.draw(st.sampled_from(options)))
    forest.set_params(oob_score=forest.bootstrap).fit(X, y, **extras)

    chunked = {name: da.from_array(column, data.draw(st.integers(300, 3000))) for name, column in extras.items()}
    with planned(**plan):
        other = refit(forest, dd.from_pandas(X, n_partitions), da.from_array(y, 700), **chunked)
    assert_same_forest(forest, other)
    if forest.bootstrap:
        assert other.oob_score_ == pytest.approx(forest.oob_score_, abs=1e-12)


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_containers_do_not_matter(kind, tmp_path):
    frame, y, weights = mixed_table(3000, n_classes=3 if kind is RandomForestClassifier else 0)
    frame = frame.select_dtypes("number").astype("float32").assign(town=frame["town"].str[5:].astype("float32"))
    X = frame.to_numpy()
    stored = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(700, 2))
    forest = kind(3, categorical_features=[5], random_state=0).fit(X, y, weights)
    unnamed = frame.set_axis(range(6), axis=1)
    for container in X.astype("float64"), np.asfortranarray(X), stored, da.from_array(X, 431), unnamed:
        assert_same_forest(forest, refit(forest, container, y, weights))


def test_a_sampled_table_gives_the_same_bins_on_any_chunking():
    X = np.random.default_rng(0).normal(size=(230_000, 2)).astype("float32")
    forest = RandomForestRegressor(1, max_depth=6, random_state=0).fit(X, X[:, 0] ** 2)
    chunked = da.from_array(X, 37_000)
    assert_same_forest(forest, refit(forest, chunked, chunked[:, 0] ** 2))


def test_a_tree_does_not_depend_on_how_many_there_are():
    X, y, _ = mixed_table(500)
    few, many = (RandomForestClassifier(n, features_per_tree=3, random_state=0).fit(X, y).forest_ for n in (3, 8))
    np.testing.assert_array_equal(few.trees.nodes, many.trees.nodes[: few.trees.bounds[-1]])


def test_a_drawn_seed_is_recorded():
    X, y, _ = mixed_table(300)
    forest = RandomForestClassifier(3).fit(X, y)
    assert_same_forest(forest, RandomForestClassifier(3, random_state=forest.seed_).fit(X, y))


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_workers_and_budgets_do_not_matter(kind, _cluster, planned):
    X, y, weights = mixed_table(30_000, n_classes=3 if kind is RandomForestClassifier else 0)
    frame = X.assign(y=y, w=weights)
    forest = kind(3, oob_score=True, random_state=0, n_jobs=1).fit(frame, "y", "w")
    predicted, lazy = forest.predict(X), dd.from_pandas(frame, 20)
    assert_same_forest(forest, refit(forest.set_params(n_jobs=3), frame, "y", "w"))
    with Client(_cluster):
        for data, budget, on_disk in (
            (frame, None, False),
            (lazy, "9MB", False),
            (lazy, None, True),
            (frame, None, True),
        ):
            with planned(bucket_rows=4000, chunk_rows=5000) if on_disk else nullcontext():
                other = refit(forest.set_params(memory_budget=budget), data, "y", "w")
            assert_same_forest(forest, other)
            assert other.oob_score_ == pytest.approx(forest.oob_score_, abs=1e-12)
            np.testing.assert_array_equal(other.predict(lazy).compute(), predicted)


def test_one_worker_with_two_threads_by_its_address(planned):
    X, y, _ = mixed_table(3000)
    forest = RandomForestClassifier(2, random_state=0).fit(X, y)
    with local_cluster(1, threads_per_worker=2) as cluster, Client(cluster.scheduler_address), planned():
        assert_same_forest(forest, refit(forest, dd.from_pandas(X, 3), y))
