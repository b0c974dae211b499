"""SHAP values split each prediction among the features."""
