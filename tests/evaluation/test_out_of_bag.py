"""Each training row is scored by the trees that did not draw it."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest

from dask_frf import RandomForestClassifier, RandomForestRegressor
from tests.evaluation.sklearn_metrics import check_classes, check_regression
from tests.forests import mixed_table


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("lazy", [False, True])
def test_out_of_bag_uses_exactly_the_trees_that_did_not_draw_a_row(n_classes, lazy):
    X, y, _ = mixed_table(1500, 0, n_classes)
    kind = RandomForestClassifier if n_classes else RandomForestRegressor
    with pytest.warns(UserWarning, match="were in every tree's bag"):
        forest = kind(4, oob_score=True, random_state=0).fit(dd.from_pandas(X, 4) if lazy else X, y)

    def summed_votes(n):
        some = kind(n, random_state=0).fit(X, y)
        return n * (some.predict_proba(X) if n_classes else some.predict(X)[:, None])

    by_tree = np.diff([summed_votes(n) for n in range(1, 5)], axis=0, prepend=0)
    out = forest.sampling_index_.compute() == 0
    scored = out.any(axis=0)
    votes = forest.oob_decision_function_ if n_classes else forest.oob_prediction_[:, None]
    assert isinstance(votes, da.Array) == lazy
    votes = np.asarray(votes)
    assert np.isnan(votes[~scored]).all()
    expected = (by_tree * out[..., None]).sum(axis=0)[scored] / out.sum(axis=0)[scored, None]
    np.testing.assert_allclose(votes[scored], expected, atol=1e-12)

    found = forest.oob_evaluation_
    assert (found.n_rows, found.n_unscored, found.score) == (scored.sum(), (~scored).sum(), forest.oob_score_)
    if n_classes:
        check_classes(found, y[scored], votes[scored], forest.classes_, None)
    else:
        check_regression(found, y[scored], votes[scored, 0], None)


def test_lazy_out_of_bag_votes_refuse_rows_that_have_changed(tmp_path):
    X = np.random.default_rng(0).normal(size=(500, 2))
    da.from_array(X, 200).to_zarr(tmp_path / "X.zarr")
    forest = RandomForestRegressor(30, oob_score=True).fit(da.from_zarr(tmp_path / "X.zarr"), X[:, 0])
    da.from_array(X[::-1], 200).to_zarr(tmp_path / "X.zarr", mode="w")
    with pytest.raises(ValueError, match="have changed since the fit"):
        forest.oob_prediction_.compute()
