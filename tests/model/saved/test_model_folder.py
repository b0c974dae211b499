import gc
import json
import pickle
import shutil
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pytest
import zarr
from fsspec.implementations.memory import MemoryFileSystem

from dask_frf import RandomForestClassifier, RandomForestRegressor, load
from dask_frf.kernels.nodes import NODE
from dask_frf.model.node_arrays import fields
from dask_frf.model.saved import arrays as pages
from dask_frf.model.saved import model_folder as saved
from dask_frf.model.saved.model_folder import ModelError
from dask_frf.storage.chunked_array import ChunkedArray
from dask_frf.storage.folder import StoreError
from dask_frf.storage.replace import Draft
from tests.forests import assert_same_forest, mixed_table

X, Y, WEIGHTS = mixed_table(2000)


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(30, oob_score=True, class_weight={0: 2}, random_state=0).fit(X, Y, WEIGHTS)


@pytest.fixture
def path(forest, tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE_BYTES", 40_000)  # so that arrays have several chunks
    forest.save(tmp_path / "model.frf")
    return tmp_path / "model.frf"


def chunks(path, array):
    return sorted(path.glob(f"arrays-*/{array}/c.*"))


@pytest.mark.parametrize("budget", [None, "1MB"])
def test_a_model_comes_back_whole(forest, path, budget):
    loaded = load(path, memory_budget=budget)
    assert loaded.forest_.trees.in_memory == (budget is None)
    assert_same_forest(forest, loaded)
    assert loaded.get_params() == forest.get_params() | {"memory_budget": budget}
    assert (loaded.oob_score_, loaded.oob_evaluation_) == (forest.oob_score_, forest.oob_evaluation_)
    assert loaded.feature_names_in_.tolist() == list(X)
    np.testing.assert_array_equal(loaded.predict_proba(X), forest.predict_proba(X))
    np.testing.assert_array_equal(loaded.predict_proba(dd.from_pandas(X, 9)).compute(), forest.predict_proba(X))
    np.testing.assert_array_equal(loaded.feature_importances_, forest.feature_importances_)


@pytest.mark.parametrize(
    "labels", [["é", "b"], [True, False], [-7, 2**62], [1.0, 3.0], np.array(["2020", "2021"], "M8[s]")]
)
def test_labels_keep_their_type(labels, tmp_path):
    y = np.tile(labels, 50)
    RandomForestClassifier(30, oob_score=True, random_state=0).fit(y[:, None] == y[0], y).save(tmp_path / "model")
    predicted = load(tmp_path / "model").predict(y[:, None] == y[0])
    assert predicted.dtype == y.dtype
    np.testing.assert_array_equal(predicted, y)


def test_a_url_and_a_forest_with_no_cuts(tmp_path):
    url = f"memory://{tmp_path.name}/model"
    for value in 1.0, 2.0:
        RandomForestRegressor(2).fit(np.zeros((5, 1)), np.full(5, value)).save(url)
        assert load(url).predict([[3.0]]).tolist() == [value]


def test_zarr_reads_the_arrays(forest, path):
    for name, rows in saved.arrays_of(forest.forest_).items():
        array = zarr.open_array(next(path.glob(f"arrays-*/{name}")), mode="r")
        np.testing.assert_array_equal(array[: len(rows)], rows[:], strict=True)


def test_nothing_of_the_machine_is_saved(tmp_path):
    secret = {"work_dir": tmp_path / "hunter2", "storage_options": {"secret": "hunter2"}}
    RandomForestClassifier(2, **secret).fit(X, Y).save(tmp_path / "model")
    assert "hunter2" not in (tmp_path / "model/model.json").read_text()


def flip_a_byte(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


def swap(first, second):
    data = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(data)


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


DAMAGE = {
    "missing chunk": lambda path: chunks(path, "nodes")[1].unlink(),
    "missing details": lambda path: chunks(path, "details")[-1].unlink(),
    "missing array": lambda path: shutil.rmtree(next(path.glob("arrays-*/ranks"))),
    "short chunk": lambda path: chunks(path, "nodes")[0].write_bytes(chunks(path, "nodes")[0].read_bytes()[:-9]),
    "empty chunk": lambda path: chunks(path, "cuts")[0].write_bytes(b""),
    "altered chunk": lambda path: flip_a_byte(chunks(path, "nodes")[2]),
    "swapped chunks": lambda path: swap(*chunks(path, "details")[:2]),
    "altered array type": lambda path: edit(next(path.glob("arrays-*/cuts/zarr.json")), "float64", "int64"),
    "altered page size": lambda path: edit(next(path.glob("arrays-*/nodes/zarr.json")), "[3333, 3]", "[0, 3]"),
    "altered manifest": lambda path: edit(path / "model.json", '"green"', '"olive"'),
    "short manifest": lambda path: (path / "model.json").write_text((path / "model.json").read_text()[:-40]),
}


@pytest.mark.parametrize("budget", [None, "1MB"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_an_error(path, damage, budget):
    DAMAGE[damage](path)
    with pytest.raises(ModelError, match=r"is damaged .* Copy it again"):
        load(path, memory_budget=budget)


@pytest.mark.parametrize(("word", "value"), [(0, 99), (2, 2**30), (2, 2**32 - 50)])
def test_a_tree_that_points_out_of_bounds_is_refused_despite_good_checksums(word, value, tmp_path):
    forest = RandomForestClassifier(2, random_state=0).fit(X, Y)
    forest.forest_.trees.nodes[0, word] = value
    forest.save(tmp_path / "model")
    with pytest.raises(ModelError, match="points outside"):
        load(tmp_path / "model")


def test_a_leaf_that_runs_into_a_split_is_refused_between_two_tasks(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE_BYTES", 1200)
    small = RandomForestClassifier(8, random_state=0).fit(X, Y)
    nodes = small.forest_.trees.nodes
    links = fields(nodes, NODE)["link"]
    seam = next(run.start for run in pages._runs(nodes, 100)[1:] if links[run.start] > 0)
    links[seam - 1] = -1  # which says that the next record belongs to this leaf
    small.save(tmp_path / "model")
    with pytest.raises(ModelError, match="points outside"):
        load(tmp_path / "model")


@pytest.fixture
def rows_read(monkeypatch):
    """By this process, for each array."""
    reads, read_into = [], ChunkedArray.read_into

    def counting(array, address, out):
        reads.append((array.folder.path.rsplit("/", 1)[-1], len(out)))
        read_into(array, address, out)

    monkeypatch.setattr(ChunkedArray, "read_into", counting)
    return lambda name: sum(length for each, length in reads if each == name)


@pytest.mark.parametrize("budget", [None, "1MB"])
def test_loading_reads_the_trees_once(forest, path, budget, rows_read):
    load(path, memory_budget=budget)
    n_records = len(forest.forest_.details)
    assert rows_read("details") == n_records
    assert n_records <= rows_read("nodes") < 1.001 * n_records


def test_workers_copy_and_check_a_stored_forest(forest, path, client, rows_read):
    load(path, memory_budget="1MB").save(path.with_name("copy"))
    assert rows_read("nodes") == rows_read("details") == 0
    assert_same_forest(forest, load(path.with_name("copy")))
    for damage in "missing chunk", "swapped chunks":
        forest.save(path)
        DAMAGE[damage](path)
        with pytest.raises(ModelError, match="is damaged"):
            load(path, memory_budget="1MB")


def test_a_stored_forest_goes_through_the_client_where_workers_cannot_reach(forest, path, client):
    url = f"memory://{path.parent.name}/model"
    load(path, memory_budget="1MB").save(url)
    load(url, memory_budget="1MB").save(path.with_name("back"))
    assert_same_forest(forest, load(path.with_name("back")))


def test_loading_a_small_model_needs_no_distributed(path):
    script = "import sys, dask_frf; dask_frf.load(sys.argv[1]); print('distributed' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "False\n"


def test_a_newer_format_asks_for_an_upgrade(path):
    manifest = json.loads((path / "model.json").read_text())
    (path / "model.json").write_text(json.dumps(manifest | {"version": saved.VERSION + 1}))
    with pytest.raises(ModelError, match="Upgrade dask-frf"):
        load(path)


def test_a_path_without_a_model(tmp_path):
    with pytest.raises(FileNotFoundError, match="is not a saved model"):
        load(tmp_path)


@pytest.mark.parametrize("name", ["file", "folder/notes.txt", "folder/model.json", "folder/zarr.json"])
def test_only_a_model_is_replaced(forest, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(FileExistsError, match="is not a dask-frf model"):
        forest.save(tmp_path / name.split("/")[0])
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == ["{}"]


def test_a_users_file_inside_a_model_stays(forest, path):
    (path / "notes.txt").write_text("mine")
    forest.save(path)
    assert (path / "notes.txt").read_text() == "mine"
    assert len(list(path.glob("arrays-*"))) == 1


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_save_that_fails_halfway_leaves_the_old_model(forest, path, monkeypatch, error):
    before, write = sorted(path.rglob("*")), ChunkedArray.write

    def fail_on_details(array, *args):
        if array.folder.path.endswith("details"):
            raise error
        write(array, *args)

    other = RandomForestClassifier(2).fit(X, Y)
    monkeypatch.setattr(ChunkedArray, "write", fail_on_details)
    for destination in path, path.with_name("new"):
        with pytest.raises(type(error)):
            other.save(destination)
    assert sorted(path.parent.rglob("*")) == [path, *before]
    assert_same_forest(forest, load(path))


def test_saving_onto_its_own_path_keeps_a_paged_model_usable(forest, path):
    paged = load(path, memory_budget="1MB")
    paged.save(path)
    assert_same_forest(forest, paged)
    assert_same_forest(forest, load(path))


def test_a_paged_model_says_when_it_was_replaced(forest, path):
    paged, in_memory = load(path, memory_budget="1MB"), load(path)
    RandomForestClassifier(2).fit(X, Y).save(path)
    assert_same_forest(forest, in_memory)
    with pytest.raises(StoreError, match="replaced"):
        paged.predict(X)


def test_a_forest_owns_its_temporary_trees_until_its_lazy_results_are_gone(tmp_path):
    forest = RandomForestClassifier(40, memory_budget="2MB", n_jobs=1, work_dir=tmp_path).fit(X, Y)
    assert not forest.forest_.trees.in_memory
    expected, lazy, copy = forest.predict(X), forest.predict(dd.from_pandas(X, 3)), pickle.dumps(forest)
    del forest
    gc.collect()
    np.testing.assert_array_equal(lazy.compute(), expected)
    del lazy
    gc.collect()
    assert list(tmp_path.iterdir()) == []
    np.testing.assert_array_equal(pickle.loads(copy).predict(X), expected)


@pytest.mark.parametrize("spelling", ["link", "model.frf", "./sub/../model.frf/", "file://{}/link"])
def test_a_paged_model_is_saved_onto_its_own_path_by_another_spelling(forest, path, spelling, monkeypatch):
    (path.parent / "link").symlink_to(path)
    (path.parent / "sub").mkdir()
    monkeypatch.chdir(path.parent)
    spelling = spelling.format(path.parent)
    paged = load(spelling, memory_budget="1MB")
    paged.save(path)
    paged.save(spelling)
    monkeypatch.chdir("sub")
    (path.parent / "link").unlink()
    assert_same_forest(forest, paged)


def test_a_paged_model_that_is_saved_over_its_copy_still_reads_the_original(forest, path):
    paged = load(path, memory_budget="1MB")
    paged.save(shutil.copytree(path, path.with_name("copy")))
    shutil.rmtree(path.with_name("copy"))
    assert_same_forest(forest, paged)


def test_a_paged_model_outlives_an_interrupted_save_onto_its_own_path(forest, path, monkeypatch):
    paged, commit = load(path, memory_budget="1MB"), Draft.commit

    def commit_then_stop(*arguments):
        commit(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Draft, "commit", commit_then_stop)
        paged.save(path)
    paged.save(path)
    assert_same_forest(forest, paged)
    assert len(list(path.glob("arrays-*"))) == 1


@pytest.mark.parametrize("file", ["model.json", "nodes/zarr.json", "nodes/c.0.0"])
@pytest.mark.parametrize("error", [PermissionError, TimeoutError, ValueError, RuntimeError])
def test_a_model_that_cannot_be_reached_is_not_called_damaged(forest, tmp_path, monkeypatch, error, file):
    forest.save(url := f"memory://{tmp_path.name}/model")
    cat_file = MemoryFileSystem.cat_file

    def refuse(fs, path, **options):
        if path.endswith(file):
            raise error("The token has expired")
        return cat_file(fs, path, **options)

    monkeypatch.setattr(MemoryFileSystem, "cat_file", refuse)
    with pytest.raises(OSError, match=r"^(A request|Access) to .* (failed|was refused): The token has expired"):
        load(url)
