"""The secrets that the guide has users make stay out of git, the image's build context and the source archive."""

import shutil
import subprocess
import sys
import tarfile

import pytest
import yaml
from docker.utils.build import exclude_paths

from tests.deploy.hosts import ROOT

SECRETS = ["storage.env", "storage.env.bak", "deploy/kubernetes/storage.env", "dask_frf/storage.env", "cluster.key"]


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], text=True).splitlines()


@pytest.fixture(scope="module")
def sources():
    return set(git(ROOT, "ls-files"))


@pytest.fixture(scope="module")
def clone(sources, tmp_path_factory):
    """A copy of the project, in which a user has made secrets."""
    folder = tmp_path_factory.mktemp("clone")
    for name in sources:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    for name in SECRETS:
        (folder / name).write_text("AWS_SECRET_ACCESS_KEY=dummy\n")
    subprocess.run(["deploy/make-tls.sh", "forest-tls"], cwd=folder, check=True)
    return folder


def test_git_adds_no_secret(clone, sources):
    git(clone, "init")
    assert set(git(clone, "ls-files", "--others", "--exclude-standard")) == sources


def test_the_build_context_is_the_package_alone(clone, sources):
    patterns = [line for line in (clone / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    context = {name for name in exclude_paths(str(clone), patterns) if (clone / name).is_file()}
    context.discard(".dockerignore")  # which Docker always sends
    assert context == {name for name in sources if name.startswith("dask_frf/")} | {"pyproject.toml", "README.md"}


def test_the_source_archive_has_the_package_and_no_secret(clone, sources, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path], cwd=clone, check=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert names - sources == {"PKG-INFO"}
    assert names > {name for name in sources if name.startswith("dask_frf/")} | {"pyproject.toml", "README.md"}


def test_a_tls_key_is_private_and_found_in_a_folder_of_any_name(tmp_path):
    folder = tmp_path / 'Ann\'s "new" \\tls'
    subprocess.run([ROOT / "deploy/make-tls.sh", folder], check=True)
    settings = yaml.safe_load((folder / "dask.yaml").read_text())["distributed"]["comm"]["tls"]
    assert settings["worker"]["key"] == str(folder / "cluster.key")
    assert (folder / "cluster.key").stat().st_mode & 0o077 == 0
