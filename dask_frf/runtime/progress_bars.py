"""Draw progress with tqdm: as a bar in a terminal or a notebook, and as plain lines in a batch log."""

import shutil
import sys
import threading
from typing import Any, ClassVar
from weakref import WeakSet

from tqdm import tqdm

from dask_frf.runtime.phase import Phase

_THIN_CELLS = " ╸━"  # Full blocks would run into the lines above and below.
_ASCII_CELLS = " -="
_WIDE = 200  # columns, so that no line is trimmed


def new_bar(phase: Phase) -> Bar:
    """Start the kind of bar that suits where this process runs. With `gui`, tqdm leaves all output to `display`."""
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return _NotebookBar(phase, gui=True, mininterval=0.2, ascii=_THIN_CELLS, ncols=_WIDE)
    if not sys.stderr.isatty():
        return _LogLines(phase, gui=True, mininterval=30, ncols=_WIDE)
    cells = _THIN_CELLS if "utf" in (sys.stderr.encoding or "").lower() else _ASCII_CELLS
    size = shutil.get_terminal_size()  # tqdm would draw nothing in a terminal that reports no size.
    return Bar(phase, mininterval=0.2, ascii=cells, ncols=size.columns - 1, nrows=size.lines)


class Bar(tqdm):
    """A bar whose count `n` goes from 0 to 1 over the parts of a phase."""

    n: float
    layout = "{desc:<24}{percentage:3.0f}% |{bar:12}| {elapsed}"
    time_left = ", {remaining} left"

    # Stay apart from the user's own bars, and start neither tqdm's monitor thread nor its lock between processes.
    monitor_interval = 0
    _instances: ClassVar[WeakSet[Bar]] = WeakSet()
    _lock = threading.RLock()

    def __init__(self, phase: Phase, **options: Any) -> None:
        options |= {"file": sys.stderr, "miniters": 0, "smoothing": 0, "disable": False}
        super().__init__(desc=phase.title, total=1, bar_format=self.layout, **options)

    def begin(self, phase: Phase, steps: int) -> None:
        if self.n >= phase.goal:  # Start again from empty. A lower `initial` keeps the earlier passes in the rate.
            self.initial -= self.n
            self.n = self.last_print_n = 0.0
        self.phase = phase
        self.step = (phase.goal - self.n) / max(steps, 1)
        self.desc = phase.title
        self.bar_format = self.layout + self.time_left + (" in this pass" if phase.is_pass else "")
        self.show_change()

    def advance(self, n_finished: int) -> None:
        if n_finished:
            self.update(min(n_finished * self.step, self.phase.goal - self.n))

    def end(self) -> None:
        self.n = self.phase.goal
        if self.n == 1:
            self.bar_format = self.layout
        self.show_change()

    def show_change(self) -> None:
        self.refresh()

    def refresh(self, *_: Any, **__: Any) -> None:
        """Draw without tqdm's lock. Ctrl-C could leave that held, and the next thread to draw would wait for ever."""
        super().refresh(nolock=True)


class _LogLines(Bar):
    layout = "{desc}: {percentage:.0f}%"
    time_left = ", about {remaining} left"

    def display(self) -> None:
        print(self, file=sys.stderr, flush=True)

    def show_change(self) -> None:
        self.changed_at = self.format_dict["elapsed"]

    def end(self) -> None:
        seconds = self.format_dict["elapsed"] - self.changed_at
        print(f"{self.desc}: done in {seconds:.1f} s", file=sys.stderr, flush=True)
        super().end()


class _NotebookBar(Bar):
    """An output that is replaced in place. Unlike `tqdm.notebook` it needs no widgets, and it shows once saved."""

    output: Any = None

    def display(self) -> None:
        content = {"text/plain": str(self)}
        if self.output is None:
            self.output = sys.modules["IPython"].display.display(content, raw=True, display_id=True)
        else:
            self.output.update(content, raw=True)
