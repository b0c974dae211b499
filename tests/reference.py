"""A slow, obvious forest. The fast one must equal it node for node.

It takes the binned rows, each tree's counts and its category order as given: those have tests of
their own. Sums are Python integers, and every threshold is tried by sorting the rows into two lists.
"""

import math
from collections import namedtuple
from itertools import pairwise

import numpy as np

from dask_frf.kernels.targets.criterion_names import ENTROPY, POISSON

Row = namedtuple("Row", "bins weight outcome sums")
Split = namedtuple("Split", "feature first last right weight rows")  # bins from `first` to `last` go left
Leaf = namedtuple("Leaf", "values weight rows")
WORD = 2**64


def derive(key, counter):
    z = (key + (counter + 1) * 0x9E3779B97F4A7C15 + 0x632BE59BD9B4E019) % WORD
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % WORD
    z = (z ^ z >> 27) * 0x94D049BB133111EB % WORD
    return z ^ z >> 31


def n_classes(tree_params):
    """Return 0 for regression."""
    return getattr(tree_params.target, "n_classes", 0)


def shuffled(features, key):
    features = list(features)
    for k in range(len(features)):
        other = k + ((derive(key, k) >> 32) * (len(features) - k) >> 32)
        features[k], features[other] = features[other], features[k]
    return features


def cells_of(bins, one_vs_rest):
    """The cell of each bin. Missing values, bin 0, have cell 0."""
    present = [b for b in bins if b]
    if len(bins) <= 32 or one_vs_rest or not present:
        return {b: b for b in bins}
    most, shift = min(2 ** math.ceil(math.log2(len(bins))), 256), 0
    while ((max(present) - 1) >> shift) - ((min(present) - 1) >> shift) >= most:
        shift += 1
    return {b: ((b - 1) >> shift) + 1 for b in bins}


class Tree:
    def __init__(self, tree_params, bag, features, one_vs_rest, redundancy, rival):
        self.tree_params, self.features, self.one_vs_rest, self.redundancy = (
            tree_params,
            features,
            one_vs_rest,
            redundancy,
        )
        self.bag_weight, self.grown = sum(row.weight for row in bag), 0
        self.rival, self.slack = rival, 1e-12 * sum(abs(amount) for row in bag for amount in row.sums)

    def score(self, left, right):
        """The fall in weighted impurity times the node's weight, or None if the split is not allowed."""
        tree_params = self.tree_params
        wl, wr = (sum(row.weight for row in side) for side in (left, right))
        if (
            min(len(left), len(right)) < tree_params.min_samples_leaf
            or min(wl, wr) < tree_params.min_leaf_share * self.bag_weight
        ):
            return None
        sums = zip(*(map(sum, zip(*(row.sums for row in side), strict=True)) for side in (left, right)), strict=True)
        sums = [(sl, sr) for sl, sr in sums if sl or sr or not n_classes(tree_params)]
        if tree_params.target.criterion == POISSON and not all(sums[0]):
            return None
        if tree_params.target.criterion in (ENTROPY, POISSON):
            terms = [
                s * math.log(s / w / ((sl + sr) / (wl + wr))) for sl, sr in sums for s, w in ((sl, wl), (sr, wr)) if s
            ]
            return max(sum(terms), 0) * (wl + wr) / (math.log(2) if tree_params.target.criterion == ENTROPY else 1)
        gaps = [float(sl) * float(wr) - float(sr) * float(wl) for sl, sr in sums]
        squares = 0.0
        for gap in gaps:
            squares += gap * gap
        return squares / (float(wl) * float(wr))

    def candidates(self, rows, feature):
        """(first, last) for each way to split, in the order that settles ties."""
        cells = cells_of([row.bins[feature] for row in rows], feature in self.one_vs_rest)
        bins = sorted(cells)
        if feature in self.one_vs_rest:
            return [(b, b) for b in bins]
        gaps = [(a, b) for a, b in pairwise(bins) if cells[a] != cells[b]]
        thresholds = [(a + b - 1) // 2 if a else 0 for a, b in gaps]
        if bins[0] == 0:
            return [(0, last) for last in thresholds] + [(1, last) for last in thresholds if last]
        weight = sum(row.weight for row in rows)  # a missing value will go with the heavier side
        return [
            (int(2 * sum(row.weight for row in rows if row.bins[feature] <= last) <= weight), last)
            for last in thresholds
        ]

    def options(self, rows, key):
        """Every allowed split that the node looks at, as (penalized gain, gain, feature, first, last)."""
        found, tried, weight = [], 0, float(sum(row.weight for row in rows))
        for feature in shuffled(self.features, key):
            if tried >= self.tree_params.max_features and found:
                break
            if len({row.bins[feature] for row in rows}) == 1:
                continue
            tried += 1
            for first, last in self.candidates(rows, feature):
                score = self.score(*self.sides(rows, feature, first, last))
                if score is not None:
                    found.append(
                        (score + self.redundancy[feature] * weight * weight, score / weight, feature, first, last)
                    )
        return found

    @staticmethod
    def sides(rows, feature, first, last):
        left = [row for row in rows if first <= row.bins[feature] <= last]
        return left, [row for row in rows if not first <= row.bins[feature] <= last]

    def best(self, options):
        """The first with the best penalized gain, unless the `rival` chose one that ties up to rounding."""
        best, rival = max(options, key=lambda option: option[0]), self.rival[self.grown : self.grown + 1]
        tied = [each for each in options if rival and each[2:] == rival[0][:3] and each[1] >= best[1] - self.slack]
        return tied[0] if tied else best

    def grow(self, rows, key, depth):
        tree_params, weight = self.tree_params, sum(row.weight for row in rows)
        pure = len({row.outcome for row in rows}) == 1
        may_split = not pure and depth < tree_params.max_depth and len(rows) >= tree_params.min_samples_split
        options = self.options(rows, key) if may_split else []
        _, gain, *split = self.best(options) if options else (0, -1)
        self.grown += 1
        if gain < tree_params.min_gain * self.bag_weight:
            return [Leaf(self.leaf_values(rows, weight, pure), weight, len(rows))]
        left, right = self.sides(rows, *split)
        left, right = self.grow(left, derive(key, -1), depth + 1), self.grow(right, derive(key, -2), depth + 1)
        return [Split(*split, 1 + len(left), weight, len(rows)), *left, *right]

    def leaf_values(self, rows, weight, pure):
        totals = [sum(column) for column in zip(*(row.sums for row in rows), strict=True)]
        if n_classes(self.tree_params):
            return {label: float(total) / float(weight) for label, total in enumerate(totals) if total}
        return {
            0: rows[0].outcome
            if pure
            else self.tree_params.target.centre + float(totals[0]) / float(weight) / self.tree_params.target.scale
        }


def bag(chunk, counts, category_order, category_starts, tree_params):
    rows = []
    for i in np.flatnonzero(counts):
        bins = [
            int(category_order[start + b]) if start >= 0 and len(category_order) else b
            for b, start in zip(chunk.bins[i].tolist(), category_starts.tolist(), strict=True)
        ]
        weight = int(counts[i])
        if n_classes(tree_params):
            label = int(chunk.y[i])
            rows.append(Row(bins, weight, label, [weight * (label == k) for k in range(n_classes(tree_params))]))
        else:
            target = float(chunk.y[i])
            rows.append(
                Row(
                    bins,
                    weight,
                    target,
                    [round((target - tree_params.target.centre) * tree_params.target.scale * weight)],
                )
            )
    return rows


def grow_tree(forest, tree, chunk, one_vs_rest=(), redundancy=None):
    """The tree's nodes, depth first."""
    n_features, tree_params = chunk.bins.shape[1], forest.tree_params
    feature_subsets = forest.sampler.tree_features(tree + 1, n_features)
    counts = forest.sampler.draw_counts(tree, chunk)
    rows = bag(chunk, counts, forest.trees.category_order[tree], forest.bin_mapper.category_starts, tree_params)
    # Logarithms round differently here and in the kernels, so under those criteria a tie may fall either way.
    rival = nodes_of(forest, tree) if tree_params.target.criterion in (ENTROPY, POISSON) else []
    features = feature_subsets[tree].tolist() if feature_subsets else range(n_features)
    grower = Tree(tree_params, rows, features, one_vs_rest, redundancy or [0.0] * n_features, rival)
    return grower.grow(rows, int(forest.sampler.root_key(tree)), 0)


def nodes_of(forest, tree):
    """The fast forest's records in the same form."""
    nodes, details = forest.tree(tree).fields()
    starts = [at for at in range(len(nodes)) if at == 0 or nodes["link"][at - 1] > 0 or nodes["link"][at - 1] % 2 == 0]
    number = {at: k for k, at in enumerate(starts)}
    found = []
    for at, end in zip(starts, [*starts[1:], len(nodes)], strict=True):
        node, sizes = nodes[at], (int(details["weight"][at:end].sum()), int(details["rows"][at]))
        if node["link"] > 0:
            first, right = int(node["offset"]), number[at + int(node["link"])] - number[at]
            found.append(Split(int(node["feature"]), first, first + int(node["span"]), right, *sizes))
        else:
            found.append(Leaf({-int(each["link"]) // 2: float(each["value"]) for each in nodes[at:end]}, *sizes))
    return found


def predict(nodes, bins):
    at = 0
    while isinstance(nodes[at], Split):
        at += 1 if nodes[at].first <= bins[nodes[at].feature] <= nodes[at].last else nodes[at].right
    return nodes[at].values
