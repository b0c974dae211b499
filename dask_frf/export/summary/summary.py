"""Say what a forest was trained on, how good and how large it is, and what it relies on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.utils import format_bytes

from dask_frf.export.summary.render import Ranking, Sections, as_html, as_text
from dask_frf.model.forest import Forest
from dask_frf.printing import printable
from dask_frf.targets.evaluation import Evaluation
from dask_frf.versioning.saved_state import SavedResult, public_in

MAX_RECORDS_READ = 1 << 21  # of a stored forest, unless the user asks for all
_N_TOP_FEATURES = 10
_N_LISTED_NAMES = 6
_NAME_WIDTH = 24  # of each name in a list
_FIGURE_WIDTH = 48  # of a figure's name, which may hold a label


@public_in("dask_frf")
@dataclass(frozen=True, repr=False)
class Summary(SavedResult):
    """The main facts about a fitted forest. Print it, or let a notebook display it."""

    title: str
    sections: Sections
    top_features: Ranking

    def _to_saved(self) -> dict[str, Any]:
        return super()._to_saved() | {"top_features": self.top_features._asdict()}

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved | {"top_features": Ranking(**saved["top_features"])})

    def __repr__(self) -> str:
        return as_text(self.title, self.sections, self.top_features)

    def _repr_html_(self) -> str:
        return as_html(self.title, self.sections, self.top_features)


def summary_of(forest: Forest, title: str, out_of_bag: Evaluation | None, read_all: bool) -> Summary:
    """Describe a forest. Without `read_all`, only the first trees of a large stored one are read."""
    sections = {
        "Trained on": _data_facts(forest),
        "Out of bag": _quality_facts(forest, out_of_bag),
        "Size": _size_facts(forest),
    }
    return Summary(title, sections, _top_features(forest, read_all))


def _data_facts(forest: Forest) -> dict[str, str]:
    target, schema = forest.target, forest.bin_mapper.schema
    numeric = [j for j in range(schema.n_features) if j not in forest.bin_mapper.category_names]
    facts = {
        "task": f"{target.task} of {printable(forest.target_name)}" if forest.target_name else target.task,
        "rows": f"{forest.n_rows:,}",
        "classes": "" if target.classes is None else _count_and_list(list(target.classes)),
        "numeric features": _count_and_list([schema.label(j) for j in numeric]),
        "categorical features": _count_and_list([schema.label(j) for j in schema.categorical]),
    }
    for role, column_name in forest.extras.items():
        facts[role.replace("_", " ")] = printable(column_name or "given")
    return {name: fact for name, fact in facts.items() if fact}


def _count_and_list(names: Sequence[object]) -> str:
    """Give the number of names and the first few, as in "2 (colour, town)". No names give no text."""
    if not names:
        return ""
    shown = [printable(name, _NAME_WIDTH) for name in names[:_N_LISTED_NAMES]]
    if len(names) > _N_LISTED_NAMES:
        shown.append("...")
    return f"{len(names):,} ({', '.join(shown)})"


def _quality_facts(forest: Forest, out_of_bag: Evaluation | None) -> dict[str, str]:
    if out_of_bag is None:
        return {"not measured": "fit with oob_score=True"}
    facts = {printable(name, _FIGURE_WIDTH): printable(text) for name, text in out_of_bag.headlines().items()}
    if out_of_bag.n_unscored:
        facts["rows left out"] = f"{out_of_bag.n_unscored:,}"
    if "sample_weight" in forest.extras:
        facts["rows"] = "unweighted: these figures do not use the sample weights"
    return facts


def _size_facts(forest: Forest) -> dict[str, str]:
    trees = forest.trees
    return {
        "trees": f"{trees.n_trees:,}, from seed {forest.sampler.seed}",
        "node records": f"{len(trees.nodes):,}",
        "memory": format_bytes(forest.nbytes) + ("" if trees.in_memory else " if loaded; read from storage"),
    }


def _top_features(forest: Forest, read_all: bool) -> Ranking:
    """List the features that have the largest impurity importance."""
    trees = forest.trees
    heading = "Top features, by share of the fall in impurity"
    if not (read_all or trees.in_memory) and len(trees.nodes) > MAX_RECORDS_READ:
        # Whole trees are a fair sample of a forest. The start of one tree is not.
        bounds = trees.bounds[trees.bounds <= MAX_RECORDS_READ]
        n_trees_read = len(bounds) - 1
        if n_trees_read == 0:
            return Ranking("Top features need a pass over the stored trees: call describe(read_all=True)", [])
        forest = replace(forest, trees=trees._replace(bounds=bounds))
        heading += f" in the first {n_trees_read:,} of {trees.n_trees:,} trees"
    shares = forest.impurity_importances
    largest = np.argsort(-shares, kind="stable")[:_N_TOP_FEATURES]
    top = [(printable(forest.bin_mapper.schema.label(j)), float(shares[j])) for j in largest if shares[j] > 0]
    return Ranking(heading if top else "No tree has a split", top)
