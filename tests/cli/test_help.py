"""To keep `--help` quick, the flags list their choices without importing them. These tests keep the lists complete."""

import re
import subprocess
import sys

from dask_frf.cli import commands
from dask_frf.files.options import FORMATS
from dask_frf.targets.classification.target import ClassificationTarget
from dask_frf.targets.regression.target import RegressionTarget

TARGETS = ClassificationTarget, RegressionTarget


def flag(command, name):
    return next(parameter for parameter in commands.commands[command].params if parameter.name == name)


def test_help_imports_nothing_heavy():
    script = "import sys, dask_frf.cli; dask_frf.cli.commands(standalone_mode=False); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script, "train", "--help"], text=True)
    assert "--criterion" in printed
    assert not {"dask", "numba", "numpy", "pandas", "sklearn"}.intersection(printed.split())


def test_train_offers_every_criterion():
    assert set(flag("train", "criterion").type.choices) == {name for target in TARGETS for name in target.criteria}


def test_importance_names_every_loss():
    assert set(re.findall(r"\w+", flag("importance", "scoring").help)) >= {
        name for target in TARGETS for name in target.losses
    }


def test_every_format_can_be_chosen():
    assert set(flag("convert", "format").type.choices) == set(FORMATS)
