"""SHAP values, which are each feature's part in each prediction."""
