import io
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from dask_frf import RandomForestClassifier
from dask_frf.runtime import progress as progress_module
from dask_frf.runtime import progress_bars
from dask_frf.runtime.phase import Phase
from dask_frf.runtime.progress import progress
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import task


class Screen(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True

    @property
    def lines(self):
        """What a terminal would show."""
        lines = []
        for written in self.getvalue().split("\n"):
            line = ""
            for text in written.split("\r"):
                line = text + line[len(text) :]
            lines.append(line.rstrip())
        return lines


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("tqdm.std.time", lambda: clock.now)
    monkeypatch.setattr(progress_module, "_paused", threading.local())
    monkeypatch.setenv("COLUMNS", "80")
    return clock


@pytest.fixture
def screen(monkeypatch):
    screen = Screen()
    monkeypatch.setattr(progress_bars, "sys", SimpleNamespace(stderr=screen, modules={}))
    return screen


@pytest.fixture
def work(clock):
    def work(title, steps=4, seconds_each=10):
        with progress(Phase(title) if isinstance(title, str) else title, steps, True) as advance:
            for _ in range(steps):
                clock.now += seconds_each
                advance(1)

    return work


def test_a_bar_shows_the_time_left_until_it_is_full(screen, clock):
    with progress(Phase("Binning"), 4, True) as advance:
        advance(0)
        assert screen.lines == ["Binning                   0% |            | 00:00, ? left"]
        clock.now += 10
        advance(1)
        assert screen.lines == ["Binning                  25% |━━━         | 00:10, 00:30 left"]
    assert screen.lines == ["Binning                 100% |━━━━━━━━━━━━| 00:10", ""]


def test_passes_share_a_line(screen, work):
    for number in range(1, 13):
        work(Phase.in_pass("Trunk", number))
    work("Scoring")
    assert [line[:14] for line in screen.lines] == ["Trunk, pass 12", "Scoring       ", ""]
    assert screen.lines[0].endswith("08:00")
    for elapsed in "00:10", "07:30":
        assert f"{elapsed}, 00:30 left in this pass" in screen.getvalue()


@pytest.mark.parametrize("shuffled", [True, False])
def test_the_time_left_covers_all_the_waves(screen, work, shuffled):
    for number in range(1, 6):
        if shuffled:
            work(Phase.in_wave("Shuffling", number, 5, 0.25), steps=1)
        work(Phase.in_wave("Subtrees", number, 5), steps=3 if shuffled else 4)
        if number == 2:
            assert screen.lines[0].endswith("01:20, 02:00 left")
    assert screen.lines == ["Subtrees, 5 of 5        100% |━━━━━━━━━━━━| 03:20", ""]


def test_a_repeated_phase_gets_a_new_line(screen, work):
    work("Predicting")
    work("Predicting", steps=0)
    assert [line[24:28] for line in screen.lines] == ["100%", "100%", ""]


def test_a_failure_ends_the_line_where_it_was(screen, work):
    work(Phase.in_wave("Subtrees", 1, 2))
    with pytest.raises(KeyboardInterrupt), progress(Phase.in_wave("Subtrees", 2, 2), 4, True):
        raise KeyboardInterrupt
    work(Phase.in_wave("Subtrees", 1, 1))
    assert [line[24:28] for line in screen.lines] == [" 50%", "100%", ""]


def test_quick_steps_are_not_each_drawn(screen, work):
    work("Binning", steps=1000, seconds_each=0.001)
    assert screen.getvalue().count("\r") < 10


def test_rounding_never_overfills_a_bar(screen, work, recwarn):
    for steps in range(1, 50):
        work("Binning", steps)
    assert not recwarn


def test_a_bar_that_was_interrupted_while_drawing_holds_up_no_other_thread(screen, work):
    def interrupt_once(text):
        if "25%" in text and not interrupted:
            interrupted.append(text)
            raise KeyboardInterrupt
        return Screen.write(screen, text)

    interrupted = []
    screen.write = interrupt_once
    with pytest.raises(KeyboardInterrupt):
        work("Binning")
    thread = threading.Thread(target=work, args=["Scoring"], daemon=True)
    thread.start()
    thread.join(10)
    assert screen.lines[-2].startswith("Scoring                 100%")


def test_a_narrow_plain_terminal(screen, work, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    screen.encoding = "ascii"
    work("Binning")
    assert screen.getvalue().isascii()
    assert max(map(len, screen.getvalue().splitlines())) == 39


def test_a_log_gets_plain_lines_and_few(capsys, work):
    work(Phase.in_wave("Subtrees", 1, 2), steps=2)
    work(Phase.in_wave("Subtrees", 2, 2), steps=2)
    assert capsys.readouterr().err.splitlines() == [
        "Subtrees, 1 of 2: done in 20.0 s",
        "Subtrees, 2 of 2: 75%, about 00:10 left",
        "Subtrees, 2 of 2: done in 20.0 s",
    ]


def test_a_notebook_gets_one_output_for_each_phase(capsys, work, monkeypatch):
    outputs = []

    def display(content, raw, display_id):
        outputs.append(content)
        return SimpleNamespace(update=lambda new, raw: content.update(new))

    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1), display=SimpleNamespace(display=display))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    for title in (
        "Binning",
        Phase.in_pass("Trunk", 1),
        Phase.in_pass("Trunk", 2),
        Phase.in_wave("Shuffling", 1, 1, 0.25),
        Phase.in_wave("Subtrees", 1, 1),
    ):
        work(title)
    assert [each["text/plain"][:24].strip() for each in outputs] == ["Binning", "Trunk, pass 2", "Subtrees, 1 of 1"]
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("title", "shown"), [("Binning", False), ("", True)])
def test_nothing_is_shown_unless_asked_for_and_named(screen, title, shown):
    with progress(Phase(title), 1, shown) as advance:
        advance(1)
    assert not screen.getvalue()


def test_a_fit_out_of_core_takes_one_line_for_each_phase(screen):
    X = np.random.default_rng(0).normal(size=(800_000, 4)).astype(np.float32)
    forest = RandomForestClassifier(12, max_depth=4, memory_budget="14MB", n_jobs=1, random_state=0, verbose=1)
    assert not forest.fit(X, X[:, 0] > X[:, 1]).report_.plan.table_in_memory
    assert [line[:24].split(",")[0].strip() for line in screen.lines] == [
        "Summarizing",
        "Binning",
        "Trunk",
        "Subtrees",
        "",
    ]


def test_a_runner_reports_its_phases(capsys):
    Runner(2, verbose=True).compute([task("part", abs, k) for k in range(5)], "Counting")
    assert capsys.readouterr().err.startswith("Counting: done in ")
