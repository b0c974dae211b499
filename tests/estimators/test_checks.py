from sklearn.utils.estimator_checks import parametrize_with_checks

from dask_frf import RandomForestClassifier, RandomForestRegressor

# scikit-learn excuses its own forests from these too.
EXCUSED = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "A bootstrap draws a row of weight 2 differently from two copies of it.",
)


@parametrize_with_checks(
    [RandomForestClassifier(5), RandomForestRegressor(5)], expected_failed_checks=lambda estimator: EXCUSED
)
def test_estimator_checks(estimator, check):
    check(estimator)
