"""Progress by phase: one bar each in a terminal or notebook, and plain lines in a batch log.

Some phases come in parts, which a `Phase` describes.
"""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple

_paused = threading.local()  # its `meter` waits for the next part of a phase


class Phase(NamedTuple):
    """A step of the work, or one part of it, as it is timed and shown."""

    name: str  # The times of all the parts are added up under this.
    part: str = ""
    bar: str = ""  # Consecutive parts with the same name here share a bar.
    goal: float = 1.0  # how full this part leaves its bar
    is_pass: bool = False

    @classmethod
    def in_pass(cls, name: str, number: int) -> "Phase":
        """Describe one of an unknown number of passes. Their bar fills once for each."""
        return cls(name, f"pass {number}", bar=name, is_pass=True)

    @classmethod
    def in_wave(cls, name: str, number: int, n_waves: int, share_done: float = 1.0) -> "Phase":
        """Describe a step that leaves so much of one wave done. All the waves fill one bar together."""
        return cls(name, f"{number} of {n_waves}", bar="waves", goal=(number - 1 + share_done) / n_waves)

    @property
    def title(self) -> str:
        return f"{self.name}, {self.part}" if self.part else self.name

    @property
    def is_last(self) -> bool:
        return self.goal == 1 and not self.is_pass


@contextmanager
def progress(phase: Phase, steps: int, shown: bool) -> Iterator[Callable[[int], Any]]:
    """Yield a function that takes the number of steps just finished."""
    if not (shown and phase.name):
        yield lambda finished: None
        return
    meter = _meter_for(phase.bar or phase.name)
    try:
        meter.begin(phase, steps)
        yield meter.advance
    except BaseException:
        meter.close()
        raise
    meter.end()
    if phase.is_last:
        meter.close()
    else:
        _paused.meter = meter


def _meter_for(series: str) -> "_Meter":
    meter: _Meter | None = vars(_paused).pop("meter", None)
    if meter and meter.series == series:
        return meter
    if meter:
        meter.close()
    return (_Notebook if _in_a_notebook() else _Terminal if sys.stderr.isatty() else _Log)(series)


def _in_a_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _Meter:
    """How far a phase has come. Subclasses show it."""

    seconds_between_updates = 0.2

    def __init__(self, series: str) -> None:
        self.series, self.share = series, 0.0
        self.started = self.empty_at = self.shown_at = time.monotonic()

    def begin(self, phase: Phase, steps: int) -> None:
        goal, self.is_pass = phase.goal, phase.is_pass
        self.title, self.goal, self.part_started = phase.title, goal, time.monotonic()
        if self.share >= goal:
            self.share, self.empty_at = 0.0, self.part_started
        self.steps_left, self.step = steps, (goal - self.share) / max(steps, 1)

    def advance(self, finished: int) -> None:
        if not finished:
            return
        self.steps_left -= finished
        self.share = self.goal - self.step * max(self.steps_left, 0)
        if time.monotonic() - self.shown_at >= self.seconds_between_updates:
            self.shown_at = time.monotonic()
            self.show()

    def end(self) -> None:
        self.share = self.goal

    def time_left(self) -> str:
        seconds = (time.monotonic() - self.empty_at) * (1 / self.share - 1)
        return f"{timedelta(seconds=round(seconds))} left" + " in this pass" * self.is_pass

    def show(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass


class _Log(_Meter):
    seconds_between_updates = 30

    def show(self) -> None:
        print(f"{self.title}: {self.share:.0%}, about {self.time_left()}", file=sys.stderr, flush=True)

    def end(self) -> None:
        super().end()
        print(f"{self.title}: done in {time.monotonic() - self.part_started:.1f} s", file=sys.stderr, flush=True)


class _Bar(_Meter):
    def begin(self, phase: Phase, steps: int) -> None:
        super().begin(phase, steps)
        self.show()

    def end(self) -> None:
        super().end()
        self.show()

    def text(self, unicode: bool = True) -> str:
        from tqdm import tqdm

        layout = "{desc:<24}{percentage:3.0f}% |{bar:12}|"
        cells = " ╸━" if unicode else " -="  # full blocks would run into the lines above and below
        bar = tqdm.format_meter(self.share, 1, 0, prefix=self.title, ascii=cells, bar_format=layout)
        elapsed = timedelta(seconds=round(time.monotonic() - self.started))
        return f"{bar} {elapsed}" + (f", {self.time_left()}" if 0 < self.share < 1 else "")


class _Terminal(_Bar):
    drawn = 0  # characters

    def show(self) -> None:
        text = self.text(unicode="utf" in (sys.stderr.encoding or "").lower())
        room = shutil.get_terminal_size().columns - 1  # a line that wraps cannot be drawn over
        print("\r" + text.ljust(self.drawn)[:room], end="", file=sys.stderr, flush=True)
        self.drawn = len(text)

    def close(self) -> None:
        print(file=sys.stderr, flush=True)


class _Notebook(_Bar):
    """An output that is replaced in place. It needs no widgets, and a saved notebook keeps only its last state."""

    output: Any = None

    def show(self) -> None:
        content = {"text/plain": self.text()}
        if self.output is None:
            self.output = sys.modules["IPython"].display.display(content, raw=True, display_id=True)
        else:
            self.output.update(content, raw=True)
