"""Kernels for permutation importance, dropout importance and SHAP values."""
