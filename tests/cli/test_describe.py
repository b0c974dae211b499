import pytest
from click.testing import CliRunner

from dask_frf import RandomForestClassifier
from dask_frf.cli import commands
from tests.forests import mixed_table


@pytest.mark.parametrize("flags", [[], ["--memory-budget", "1GB", "--storage-options", "{}"]])
def test_it_prints_what_python_does(flags, tmp_path):
    X, y, _ = mixed_table(300)
    forest = RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, y)
    forest.save(tmp_path / "model")
    result = CliRunner().invoke(commands, ["describe", str(tmp_path / "model"), *flags])
    assert result.stdout == f"{forest.describe()}\n"


def test_a_folder_that_is_no_model(tmp_path):
    result = CliRunner().invoke(commands, ["describe", str(tmp_path)])
    assert result.exit_code == 1
    assert "is not a saved model" in result.stderr
