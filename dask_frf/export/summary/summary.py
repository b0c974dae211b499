"""What a forest was trained on, how good and how large it is, and what it relies on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.utils import format_bytes

from dask_frf.export.summary.render import Ranking, Sections, as_html, as_text
from dask_frf.model.forest import Forest
from dask_frf.printing import printable
from dask_frf.targets.evaluation import Evaluation
from dask_frf.versioning.pickling import SavedResult, public_in

MOST_READ = 1 << 21  # records of a stored forest
_TOP, _LISTED, _LISTED_WIDTH = 10, 6, 24
_FIGURE_WIDTH = 48  # of a figure's name, which may hold a label


@public_in("dask_frf")
@dataclass(frozen=True, repr=False)
class Summary(SavedResult):
    """Print it, or let a notebook display it."""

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
    sections = {"Trained on": _data(forest), "Out of bag": _quality(out_of_bag, forest), "Size": _size(forest)}
    return Summary(title, sections, _top_features(forest, read_all))


def _data(forest: Forest) -> dict[str, str]:
    bin_mapper, schema = forest.bin_mapper, forest.bin_mapper.schema
    numeric = [schema.label(j) for j in range(schema.n_features) if j not in bin_mapper.category_names]
    task = forest.target.task
    facts = {
        "task": task + (f" of {printable(forest.target_name)}" if forest.target_name else ""),
        "rows": f"{forest.n_rows:,}",
        "classes": "" if bin_mapper.target.classes is None else _listed(list(bin_mapper.target.classes)),
        "numeric features": _listed(numeric),
        "categorical features": _listed([schema.label(j) for j in schema.categorical]),
        **{role.replace("_", " "): printable(name or "given") for role, name in forest.extras.items()},
    }
    return {name: fact for name, fact in facts.items() if fact}


def _listed(names: Sequence[Any]) -> str:
    shown = ", ".join(printable(name, _LISTED_WIDTH) for name in names[:_LISTED])
    return f"{len(names):,} ({shown}{', ...' if len(names) > _LISTED else ''})" if names else ""


def _quality(scores: Evaluation | None, forest: Forest) -> dict[str, str]:
    if scores is None:
        return {"not measured": "fit with oob_score=True"}
    facts = {printable(name, _FIGURE_WIDTH): printable(text) for name, text in scores.headlines().items()}
    if scores.n_unscored:
        facts["rows left out"] = f"{scores.n_unscored:,}"
    if "sample_weight" in forest.extras:
        facts["rows"] = "unweighted: these figures do not use the sample weights"
    return facts


def _size(forest: Forest) -> dict[str, str]:
    trees = forest.trees
    return {
        "trees": f"{trees.n_trees:,}, from seed {forest.sampler.seed}",
        "node records": f"{len(trees.nodes):,}",
        "memory": format_bytes(forest.nbytes) + ("" if trees.in_memory else " if loaded; read from storage"),
    }


def _top_features(forest: Forest, read_all: bool) -> Ranking:
    """Whole trees are a fair sample of a forest. The start of one tree is not."""
    trees, heading = forest.trees, "Top features, by share of the fall in impurity"
    if not (read_all or trees.in_memory) and len(trees.nodes) > MOST_READ:
        bounds = trees.bounds[trees.bounds <= MOST_READ]
        if len(bounds) == 1:
            return Ranking("Top features need a pass over the stored trees: call describe(read_all=True)", [])
        forest = replace(forest, trees=trees._replace(bounds=bounds))
        heading += f" in the first {len(bounds) - 1:,} of {trees.n_trees:,} trees"
    shares, label = forest.impurity_importances, forest.bin_mapper.schema.label
    top = [(printable(label(j)), float(shares[j])) for j in np.argsort(-shares, kind="stable")[:_TOP] if shares[j] > 0]
    return Ranking(heading if top else "No tree has a split", top)
