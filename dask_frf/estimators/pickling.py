"""Convert between an estimator's attributes and its pickled state, which `docs/model-format.md` describes.

The parameters and the user's own attributes stay at the top of the state, where a subclass's `__getstate__` expects
them. All that is private, or of one of our classes, goes into the saved form.
"""

from typing import Any

import numpy as np
import pandas as pd

from dask_frf.estimators.save import curve_from, saved_curve
from dask_frf.model.saved.format import arrays_of, facts_of, forest_of
from dask_frf.targets.evaluation import Evaluation
from dask_frf.training.report import Report
from dask_frf.versioning.migrations import SAVED_FORM, migrate_estimator
from dask_frf.versioning.saved_state import VERSION, check_version, result_from


def state_of(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the state to pickle. It holds all the trees, since a pickle may outlive the files of a stored forest."""
    state = dict(attributes)
    saved: dict[str, Any] = {"version": VERSION, "lost_work_dir": state.pop("_lost_work_dir", False)}
    if "forest_" in state:
        forest = state.pop("forest_")
        saved["forest"] = facts_of(forest)
        saved["arrays"] = {
            name: rows if isinstance(rows, np.ndarray) else rows[:] for name, rows in arrays_of(forest).items()
        }
        saved["out_of_bag_votes"] = state.pop("_votes")
        del state["_training_rows"], state["_views"]
    if isinstance(state.get("oob_evaluation_"), Evaluation):
        saved["out_of_bag_figures"] = state.pop("oob_evaluation_").__getstate__()
    if isinstance(state.get("pruning_curve_"), pd.Series):
        saved["pruning_curve"] = saved_curve(state.pop("pruning_curve_"))
    if isinstance(state.get("report_"), Report):
        saved["report"] = state.pop("report_").__getstate__()
    return state | {SAVED_FORM: saved}


def attributes_from(state: dict[str, Any]) -> dict[str, Any]:
    """Invert `state_of`, for the state of any release so far."""
    attributes = dict(state) if SAVED_FORM in state else migrate_estimator(state)
    saved = attributes.pop(SAVED_FORM)
    check_version(saved)
    if saved["lost_work_dir"]:
        attributes["_lost_work_dir"] = True
    if "forest" in saved:
        attributes["forest_"] = forest_of(saved["forest"], saved["arrays"])
        attributes |= {"_votes": saved["out_of_bag_votes"], "_training_rows": None, "_views": None}
    if figures := saved.get("out_of_bag_figures"):
        attributes["oob_evaluation_"] = result_from(attributes["forest_"].target.evaluation_type(), figures)
    if curve := saved.get("pruning_curve"):
        attributes["pruning_curve_"] = curve_from(curve["sizes"], curve["losses"])
    if report := saved.get("report"):
        attributes["report_"] = result_from(Report, report)
    return attributes
