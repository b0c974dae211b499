"""The site that `make docs` builds.

Its source folder is the repository's root, so a relative link leads to the same page here and on a code host.
"""

import inspect
import re
import shutil
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.util import logging

import dask_frf

# The classes that the API reference shows after `load`, by their names in `dask_frf`.
RESULT_CLASSES = [
    "ClassEvaluation",
    "RegressionEvaluation",
    "CostEstimate",
    "Report",
    "Plan",
    "Summary",
    "ClassifierTree",
    "RegressorTree",
    "LevelSplit",
]

project = "dask-frf"
release = dask_frf.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/api/*.rst", "notebooks/*.ipynb"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 4
nb_execution_mode = "off"
highlight_language = "none"
smartquotes_action = "D"  # Dashes alone, since text in quotes is often a value to copy.

default_role = "literal"  # Docstrings put code between single backticks.
autodoc_typehints = "none"  # They would show the private modules that define each type.
autodoc_preserve_defaults = True
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False  # Types are prose, such as "array of shape (n_rows,)", and not links.
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"
python_maximum_signature_line_length = 100

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False
html_domain_indices = False

_RESULT_CLASS = "\n.. autoclass:: dask_frf.{}()\n   :members:\n   :inherited-members: tuple\n"
_LOADS_FROM_OUTSIDE = re.compile(r"""(?:\bsrc=|<link\b[^>]*\bhref=|url\(|@import )["']?(?:https?:)?//[^"')\s]+""")


def add_navigation(app: Sphinx, name: str, source: list[str]) -> None:
    """The README is the first page. It holds no directives itself, since a code host would print them."""
    if name == root_doc:
        source[0] += "\n" + Path(app.confdir, "navigation.md").read_text()


def add_result_classes(app: Sphinx, name: str, source: list[str]) -> None:
    if name == "docs/api/results":
        source[0] += "".join(map(_RESULT_CLASS.format, RESULT_CLASSES))


def skip_scikit_learns(app: Sphinx, kind: str, name: str, member: object, skip: bool, options: object) -> bool:
    """Leave out what a class inherits from scikit-learn, whose docstrings refer to its own site."""
    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return skip or home.startswith("sklearn.")


def keep_prose(app: Sphinx, kind: str, name: str, member: object, options: object, lines: list[str]) -> None:
    """Restore a property's docstring, in which Napoleon takes all before a colon for a type."""
    if kind == "property":
        lines[:] = [*(inspect.getdoc(member) or "").splitlines(), ""]


def finish(app: Sphinx, error: Exception | None) -> None:
    """Give the site its index page, and warn of anything that a browser would fetch from another host."""
    if error:
        return
    site = Path(app.outdir)
    shutil.copyfile(site / f"{root_doc}.html", site / "index.html")
    for file in [*site.rglob("*.html"), *site.rglob("*.css")]:
        for found in _LOADS_FROM_OUTSIDE.findall(file.read_text(encoding="utf-8")):
            logging.getLogger(__name__).warning("%s loads from another host: %s", file, found)


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("source-read", add_result_classes)
    app.connect("autodoc-skip-member", skip_scikit_learns)
    app.connect("autodoc-process-docstring", keep_prose, priority=900)
    app.connect("build-finished", finish)
