"""A fit whose folder for compiled kernels is on a real file system that fills up."""

import os
import subprocess
import sys

from dask_frf import RandomForestClassifier, load
from tests.forests import assert_same_forest, mixed_table

ON_A_SMALL_DISK = """
set -e
mount -t tmpfs -o size=64k tmpfs "$NUMBA_CACHE_DIR"
"$@"
find "$NUMBA_CACHE_DIR" -type f -printf 'cached %f\\n'
"""


def test_a_fit_outlasts_its_cache_folder(tmp_path):
    X, y, _ = mixed_table(300)
    X.assign(y=y).to_parquet(tmp_path / "table.parquet")
    (tmp_path / "cache").mkdir()
    flags = ["--target=y", "--task=classification", "--trees=3", "--seed=0", "--no-oob", f"--model={tmp_path}/model"]
    train = [sys.executable, "-m", "dask_frf", "train", tmp_path / "table.parquet", *flags]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    printed = subprocess.check_output(
        ["unshare", "--mount", "sh", "-c", ON_A_SMALL_DISK, "sh", *train], env=environment, text=True
    )
    cached = [line for line in printed.splitlines() if line.startswith("cached ")]
    assert cached and all(line.endswith(".nbc") for line in cached)  # the folder was used, and no scraps are left
    RandomForestClassifier(3, random_state=0).fit(X, y).save(tmp_path / "expected")
    assert_same_forest(load(tmp_path / "expected"), load(tmp_path / "model"))
