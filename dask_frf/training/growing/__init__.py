"""Grow the trees: each in one task, or else as a trunk, a shuffle of its rows and subtrees."""
