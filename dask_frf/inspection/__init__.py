"""Find which features matter to a forest, alone and in pairs, and to each of its predictions.

Workers import this folder, so nothing in it imports scikit-learn or pandas until it is called.
"""

from dask_frf.inspection.dropout.importance import dropout_importance, dropout_interactions
from dask_frf.inspection.permutation import permutation_importance, permutation_interactions
from dask_frf.inspection.shap.values import Explanation, shap_values

__all__ = [
    "Explanation",
    "dropout_importance",
    "dropout_interactions",
    "permutation_importance",
    "permutation_interactions",
    "shap_values",
]
