"""The first release gave its "dropout" trees a fixed half of the features, and such a forest is still read so."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from dask_frf import inspection
from dask_frf.files import read_table
from dask_frf.inspection.dropout.tree_features import check_tree_features
from dask_frf.kernels.nodes import is_split

SAVED = Path(__file__).parents[1] / "model" / "format_1"


@pytest.fixture
def forest():
    return pickle.loads((SAVED / "dropout.pickle").read_bytes())[0]


@pytest.fixture(scope="module")
def table():
    return read_table(SAVED / "table.zarr").compute()


@pytest.mark.parametrize("adjusted", [False, True])
def test_its_trees_are_known_by_the_features_that_they_have(forest, adjusted):
    model = forest.forest_
    has = check_tree_features(model, np.array([[0]]), adjusted).has
    assert np.ptp(has.sum(axis=1)) <= 1
    for tree, own in enumerate(has):
        nodes = model.tree(tree).fields().nodes
        assert own[nodes["feature"][is_split(nodes)]].all()


def test_only_its_useful_feature_is_important(forest, table):
    found = inspection.dropout_importance(forest, table, table["smooth"] > 0)
    assert list(found.index[found["importance"] > 3 * found["std_error"]]) == ["smooth"]


def test_it_gets_no_trees_that_are_drawn_the_new_way(forest, table):
    forest.set_params(warm_start=True, n_estimators=forest.n_estimators + 2)
    with pytest.raises(ValueError, match="Set warm_start=False"):
        forest.fit(table[forest.feature_names_in_], table["smooth"] > 0)
