"""Prune grown trees, for `max_leaf_nodes`, `ccp_alpha` and `prune`."""
