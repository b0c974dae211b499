"""The estimators' docstrings, which are mostly one text."""

_TEMPLATE = """A random forest for {purpose}, on data of any size.

It has the interface of `sklearn.ensemble.{name}`, and also takes Dask and Zarr data that does not
fit in memory. The same rows, parameters and seed give the same forest on any chunking, cluster or memory budget.

Parameters
----------
n_estimators : int, default=100
    How many trees to grow.
{criterion}
max_depth : int, default=None
    The most splits between a root and a leaf. None sets no limit.
min_samples_split : int or float, default=2
    A node with fewer distinct in-bag rows is a leaf. A float is a share of the table's rows.
min_samples_leaf : int or float, default=1
    Each side of a split keeps at least this many distinct in-bag rows. A float is a share of the table's rows.
min_weight_fraction_leaf : float, default=0.0
    Each side of a split keeps at least this share of the bag's weight.
max_features : int, float, {{"sqrt", "log2", "fastrf"}} or None, default={max_features}
    How many features a node tries: a count, a share, a rule, or None for all. Features that are constant in
    the node do not count. "fastrf" is FastRandomForest's rule.
max_leaf_nodes : int, default=None
    Prune each tree to this many leaves, keeping the best splits first.
min_impurity_decrease : float, default=0.0
    A split must lower the impurity by this much, weighted by the node's share of the bag.
bootstrap : bool, default=True
    Whether each tree draws its own bag of rows. If not, every tree has every row.
oob_score : bool or callable, default=False
    Whether to score each row with the trees that did not draw it. The score is {score}, or that of a
    callable `metric(y_true, y_pred)`, which needs all the rows' predictions in memory.
n_jobs : int, default=None
    Threads in this process. None and -1 mean all cores. A Dask client's workers keep their own threads.
random_state : int, RandomState or None, default=None
    The seed of all that is random. Unless it is an int, one is drawn and recorded in `seed_`.
verbose : int, default=0
    Above 0, show a progress bar for each phase.
warm_start : bool, default=False
    Whether `fit` keeps the trees that it has, and adds more up to `n_estimators`. It needs the same rows.
ccp_alpha : float, default=0.0
    Prune subtrees that lower the weighted impurity by no more than this for each leaf that they add.
max_samples : int or float, default=None
    The expected size of a bag: a count, or a share of the rows' total weight. None means the number of rows.
monotonic_cst : None
    Not supported: anything but None raises an error.
{parameters}max_bins : int or {{"auto", "sqrt"}}, default="auto"
    The most bins for a feature. "auto" shares 2 ** 20 among the features, with 255 to 65,535 for each,
    and "sqrt" is the paper's rule: the square root of its distinct values. Up to 255 bins take one byte a value.
features_per_tree : int, float, {{"fastrf", "dropout"}} or None, default=None
    How many features each tree may use: a count, a share, FastRandomForest's rule, or None for all. "dropout"
    gives each tree each feature by the toss of a coin, which suits the dropout measures. `max_features` then
    counts among the tree's own features. Under "dropout", a rule or a share below 1 is taken of half the features.
categorical_features : list of names or positions, or a mask, default=None
    Columns to treat as categories, besides those that hold text or have a categorical dtype.
categorical_split : {{"subset", "one_vs_rest"}}, default="subset"
    Whether a split sends a set of categories to the left, or a single one. "one_vs_rest" keeps a column's 254
    commonest categories.
memory_budget : int or str, default=None
    What each process may use for data, in bytes or as in "2GB". None takes it from the workers' limits, or from
    this machine's free memory.
work_dir : str or path, default=None
    A folder or fsspec URL for scratch files, which all workers must reach. None means a temporary folder.
    Naming one makes a fit resumable.
storage_options : dict, default=None
    Passed to fsspec with `work_dir`. Its values are never printed, pickled or saved. `save` and `load` take
    their own.

Attributes
----------
{attributes}
oob_score_ : float
    The out-of-bag score, if `oob_score` asked for it. Rows that every tree drew are left out.
oob_evaluation_ : Evaluation
    All the usual out-of-bag scores, as `evaluate` gives them, on the rows that some tree left out. Its
    `n_unscored` counts the other rows.
pruning_curve_ : Series
    For a forest that `prune` returned, the out-of-bag loss at each `min_samples_split` that it tried.
estimators_ : sequence of sklearn.tree.{tree}
    Read-only views of the trees, made on demand. Indexing or iterating over the forest gives them too.
estimators_samples_ : sequence of ndarray
    The rows that each tree drew, with repeats, made on demand.
sampling_index_ : Dask array of shape (n_estimators, n_rows)
    How many times each tree drew each row. It is lazy.
feature_importances_ : ndarray of shape (n_features,)
    Each feature's share of the fall in impurity.
n_features_in_ : int
    The number of features.
feature_names_in_ : ndarray of shape (n_features,)
    Their names, if X had text for all its column names.
is_categorical_ : ndarray of shape (n_features,)
    Which features were taken as categories.
n_outputs_ : int
    Always 1.
seed_ : int
    The seed, also if it was drawn. Pass it as `random_state` to grow the same forest again.
report_ : Report
    After `fit`: the seconds of each phase, the plan, and how many trees were resumed.

Notes
-----
For Dask input, the rows' out-of-bag predictions are lazy: they read the data again, and raise an error if it has
changed. A saved model keeps its out-of-bag scores, but nothing that has an entry for each row.

"The paper" is "A Fast Parallel Random Forest Algorithm Based on Spark".

Examples
--------
>>> import numpy as np
>>> from dask_frf import {name}
>>> X = np.arange(100).reshape(-1, 1)
>>> forest = {name}(random_state=0).fit(X, {y})
>>> forest.predict([[10], [90]]).tolist()
{predictions}
"""

CLASSIFIER = _TEMPLATE.format(
    name="RandomForestClassifier",
    tree="DecisionTreeClassifier",
    purpose="classes",
    score="accuracy",
    max_features='"sqrt"',
    y='np.where(X[:, 0] < 50, "low", "high")',
    predictions=["low", "high"],
    criterion="""\
criterion : {"gini", "entropy", "log_loss"}, default="gini"
    The impurity that splits lower. "log_loss" is another name for "entropy".""",
    parameters="""\
class_weight : dict or {"balanced", "balanced_subsample"}, default=None
    Multiplies the weights of each class's rows. "balanced" makes the classes weigh the same in the table, and
    "balanced_subsample" in each bag.
sampling : {"uniform", "balanced"}, default="uniform"
    With "balanced", a bag expects as many draws of each class as the smallest class has rows.
redundancy : float, default=0.0
    The signed weight of the paper's redundancy term. Above 0, splits favour features that others predict well,
    and below 0 they avoid them. It needs "gini".
voting : {"soft", "majority"}, default="soft"
    Whether a tree votes with its leaf's class shares, or for the largest alone, as in the paper.
""",
    attributes="""\
classes_ : ndarray of shape (n_classes,)
    The labels, sorted.
n_classes_ : int
    How many there are.
oob_decision_function_ : array of shape (n_rows, n_classes)
    Each training row's out-of-bag probabilities, or NaN if every tree drew it. Lazy for Dask input.""",
)

REGRESSOR = _TEMPLATE.format(
    name="RandomForestRegressor",
    tree="DecisionTreeRegressor",
    purpose="quantities",
    score="R2",
    max_features=1.0,
    y="np.where(X[:, 0] < 50, 1.5, 4.0)",
    predictions=[1.5, 4.0],
    criterion="""\
criterion : {"squared_error", "poisson"}, default="squared_error"
    The impurity that splits lower. "poisson" suits counts, and needs targets that are not negative.""",
    parameters="",
    attributes="""\
oob_prediction_ : array of shape (n_rows,)
    Each training row's out-of-bag prediction, or NaN if every tree drew it. Lazy for Dask input.""",
)
