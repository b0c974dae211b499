"""Compare an evaluation with what `sklearn.metrics` gives on all the predictions at once."""

import numpy as np
import pytest
from sklearn import metrics


def check_classes(found, y, shares, classes, weights):
    predicted, w = classes[shares.argmax(axis=1)], {"sample_weight": weights}
    precision, recall, f1, support = metrics.precision_recall_fscore_support(
        y, predicted, average=None, zero_division=0, **w
    )
    np.testing.assert_allclose(
        found.per_class[["precision", "recall", "f1", "support"]].T, [precision, recall, f1, support]
    )
    np.testing.assert_allclose(found.confusion, metrics.confusion_matrix(y, predicted, **w))
    means = precision.mean(), recall.mean(), f1.mean()
    assert (found.macro_precision, found.macro_recall, found.macro_f1) == pytest.approx(means)
    ranked = range(len(classes)) if len(classes) > 2 else [int(support[1] <= support[0])]
    headlines = precision[ranked].mean(), recall[ranked].mean(), f1[ranked].mean()
    assert (found.precision, found.recall, found.f1) == pytest.approx(headlines)
    constant = np.tile(support / support.sum(), (len(y), 1))
    assert found.log_loss_baseline == pytest.approx(metrics.log_loss(y, constant, **w))
    assert found.accuracy == pytest.approx(metrics.accuracy_score(y, predicted, **w))
    assert found.majority_baseline == pytest.approx(support.max() / support.sum())
    assert found.log_loss == pytest.approx(metrics.log_loss(y, shares, **w))

    for name, metric in {
        "roc_auc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
    }.items():
        expected = np.mean([metric(y == classes[k], shares[:, k], **w) for k in ranked])
        assert getattr(found, name) == pytest.approx(expected, abs=2e-4)
    for (label, threshold), row in found.thresholds.iterrows():
        flagged = shares[:, classes == label][:, 0] >= threshold
        assert row["precision"] == pytest.approx(metrics.precision_score(y == label, flagged, zero_division=0, **w))
        assert row["recall"] == pytest.approx(metrics.recall_score(y == label, flagged, **w))


def check_regression(found, y, predicted, weights):
    scorers = metrics.r2_score, metrics.root_mean_squared_error, metrics.mean_absolute_error
    expected = [scorer(y, predicted, sample_weight=weights) for scorer in scorers]
    assert [found.r2, found.rmse, found.mae] == pytest.approx(expected, rel=1e-6)
