"""The docs' examples run, and their links lead somewhere."""

import re
from pathlib import Path

import matplotlib
import pytest
from click.testing import CliRunner

from dask_frf.cli import commands
from tests.forests import mixed_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page):
    names = {"__name__": "example"}
    for example in examples(page, "python"):
        exec(compile(example, page.name, "exec"), names)


@pytest.mark.parametrize("page", ["README.md", "docs/command-line.md", "docs/files.md"])
def test_commands_run(page, tmp_path):
    X, y, _ = mixed_table(400, n_classes=2)
    sales = X.assign(churned=y == 1, customer_id=range(len(X)))
    (tmp_path / "sales").mkdir()
    for name in "sales.csv", "new.csv", "sales/2026.csv.gz":
        sales.to_csv(name, index=False)
    sales.to_parquet("held_out.parquet")
    lines = re.findall(r"^dask-frf (.*)", "".join(examples(ROOT / page, "sh")), re.MULTILINE)
    assert lines
    for line in lines:
        result = CliRunner().invoke(commands, line, catch_exceptions=False)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if section:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert section in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_named_source_files_exist(page):
    for path in re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text()):
        assert (ROOT / path).exists() or (ROOT / "dask_frf" / path).exists()
