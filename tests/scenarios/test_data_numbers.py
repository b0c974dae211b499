"""Round decimals, fill values, tiny weights and masks."""

import numpy as np
import pytest

from dask_frf import RandomForestClassifier, RandomForestRegressor, inspection, load
from tests.forests import assert_same_forest

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 3))


def regressor(**parameters):
    return RandomForestRegressor(5, random_state=0, **parameters)


@pytest.mark.parametrize(
    ("low", "high", "digits"), [(0, 30, 1), (-1, 1, 3), (1000, 1010, 2), (0, 1e-5, 8), (0, 900, 0)]
)
def test_float32_copies_of_round_decimals_predict_the_same(low, high, digits):
    random = np.random.default_rng(0)
    rows, new = random.uniform(low, high, (200, 2)).round(digits), random.uniform(low, high, (4000, 2))
    new = np.vstack([new.round(digits), new.round(digits + 1)])
    expected = regressor().fit(rows, X[:200, 0]).predict(new)
    for dtype in "f4", "f8":
        forest = regressor().fit(rows.astype(dtype), X[:200, 0])
        np.testing.assert_array_equal(forest.predict(new.astype("f4")), forest.predict(new))
        np.testing.assert_array_equal(forest.predict(new[:4000]), expected[:4000])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_filled", [1, 10, 400])
@pytest.mark.parametrize("fill", [1e20, -3.4028235e38, 9.96921e36, 2.0**63])
def test_a_fill_value_among_the_targets_is_named(fill, n_filled, weighted):
    y, groups = np.where(np.arange(600) < n_filled, fill, X[:, 0]), np.arange(600) if weighted else None
    with pytest.raises(ValueError, match=f"y has the value {fill:g}".replace("+", r"\+")):
        regressor().fit(X, y, np.full(600, 3.0) if weighted else None, groups)
    assert regressor().fit(X, y, y != fill).score(X[n_filled:], y[n_filled:]) > 0.95


def test_a_fill_value_beside_zeros_and_ones_is_named():
    with pytest.raises(ValueError, match=r"1e\+20.*from 0 to 1"):
        regressor().fit(X, np.r_[1e20, X[1:, 0] > 0])


@pytest.mark.parametrize(
    "y",
    [
        np.exp(-30 * X[:, 0] ** 2),
        np.exp(8 * X[:, 0]),
        np.select([X[:, 0] > 1, X[:, 0] > 0], [1, 5e-17]),
        1e20 * (X[:, 0] > 1),
    ],
)
def test_targets_of_many_magnitudes_are_not_taken_for_fill_values(y):
    assert regressor(bootstrap=False).fit(X, y).score(X, y) > 0.999


def test_targets_too_close_to_square_are_refused():
    with pytest.raises(ValueError, match="Rescale"):
        regressor().fit(X, 1e-200 * X[:, 0])


@pytest.mark.parametrize("exponent", [-400, -700, -1060])
@pytest.mark.parametrize("parameters", [{}, {"bootstrap": False}, {"max_samples": 0.5}], ids=str)
@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_the_scale_of_small_weights_makes_no_difference(kind, parameters, exponent):
    y, weights = (X[:, 0] + X[:, 1]).round(), np.arange(600) % 5 / 8
    forests = [kind(3, random_state=0, **parameters).fit(X, y, np.ldexp(weights, each)) for each in (0, exponent)]
    np.testing.assert_array_equal(*(forest.predict(X) for forest in forests))
    np.testing.assert_array_equal(*(forest.sampling_index_ for forest in forests))


def test_a_saved_forest_of_tiny_weights_knows_its_bags(tmp_path):
    weights = np.full(600, 1e-300)
    regressor().fit(X, X[:, 0], weights).save(tmp_path / "model")
    found = inspection.permutation_importance(load(tmp_path / "model"), X, X[:, 0], sample_weight=weights)
    assert found["importance"]["x0"] == pytest.approx(2, rel=0.2)


def test_tiny_class_weights():
    y = X[:, 0] + X[:, 1] > 0
    forests = [RandomForestClassifier(3, class_weight={0: w, 1: w / 4}, random_state=0) for w in (1, 2.0**-1040)]
    assert_same_forest(*(forest.fit(X, y) for forest in forests))


@pytest.mark.parametrize("groups", [None, np.arange(600)])
@pytest.mark.parametrize(("weight", "draws"), [(1 / 600, 300), (0.5, 300), (1, 300), (1.5, 450)])
def test_max_samples_is_a_share_of_the_rows_or_of_their_repeats(weight, draws, groups):
    forest = RandomForestRegressor(40, max_depth=1, max_samples=0.5, random_state=0)
    index = forest.fit(X, X[:, 0], np.full(600, weight), groups).sampling_index_
    assert index.sum(axis=1).mean().compute() == pytest.approx(draws, rel=0.03)


@pytest.mark.filterwarnings("ignore:.*converting a masked element")
@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize(
    "listed",
    [
        list,
        tuple,
        lambda rows: [list(row) for row in rows],
        lambda rows: [row if row.mask.any() else row.data.tolist() for row in rows],
    ],
)
def test_lists_keep_their_masks(listed, dtype):
    masked = np.ma.masked_equal(np.where(X > 1, -9999, 100 * X).astype(dtype), -9999)
    forest = regressor().fit(masked, X[:, 0])
    np.testing.assert_array_equal(forest.predict(listed(masked)), forest.predict(masked))
    np.testing.assert_array_equal(regressor().fit(listed(masked), X[:, 0]).predict(masked), forest.predict(masked))
    with pytest.raises(ValueError, match="y contains NaN or another missing value"):
        regressor().fit(X, list(masked[:, 0]))


def test_a_smaller_fill_value_does_not_hide_a_larger_one():
    with pytest.raises(ValueError, match=r"y has the value 1e\+18"):
        regressor().fit(X, np.r_[1e18, -9999, X[2:, 0]])


def test_huge_class_weights_on_huge_weights():
    forest = RandomForestClassifier(3, class_weight={0: 1e300, 1: 2e300}, random_state=0)
    assert forest.fit(X, X[:, 0] > 0, np.full(600, 1e90)).score(X, X[:, 0] > 0) > 0.99


def test_large_labels_match_whether_they_are_signed_or_not():
    y = 2**60 + (X[:, 0] > 0)
    assert RandomForestClassifier(3, bootstrap=False).fit(X, y).score(X, y.astype("u8")) == 1


def test_labels_as_bytes_are_not_scored_against_text():
    y = np.where(X[:, 0] > 0, "a", "b")
    with pytest.raises(ValueError, match="y mixes text and bytes"):
        RandomForestClassifier(1).fit(X, y.astype("S")).score(X, y)


def test_a_masked_value_among_text_is_missing():
    def rows(missing):
        return [["a", 1], [missing, 2], ["b", missing]] * 5

    assert_same_forest(*(regressor().fit(rows(each), range(15)) for each in (np.ma.masked, None)))
