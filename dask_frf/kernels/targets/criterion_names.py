"""Name and number the split criteria. `criteria.py` has their formulas. This imports nothing, so `--help` is quick."""

# Saved models hold these numbers. Gini impurity is the squared error of the classes' indicators.
SQUARED_ERROR, ENTROPY, POISSON = range(3)

# The values of the estimators' `criterion`.
CLASSIFICATION_CRITERIA = {"gini": SQUARED_ERROR, "entropy": ENTROPY, "log_loss": ENTROPY}
REGRESSION_CRITERIA = {"squared_error": SQUARED_ERROR, "poisson": POISSON}
