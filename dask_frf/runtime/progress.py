"""Progress by phase: a bar in a terminal or notebook, and plain lines in a batch log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(phase: str, steps: int, shown: bool) -> Iterator[Callable[[int], Any]]:
    """Yield a function that takes the number of steps just finished."""
    if not (shown and phase):
        yield lambda finished: None
    elif sys.stderr.isatty() or "ipykernel" in sys.modules:
        from tqdm import tqdm

        layout = "{desc:<22}{percentage:3.0f}% {bar:30} {elapsed}, {remaining} left"
        with tqdm(total=steps, desc=phase, bar_format=layout, file=None if sys.stderr.isatty() else sys.stdout) as bar:
            yield bar.update
    else:
        log = _Log(phase, steps)
        yield log.advance
        print(f"{phase}: done in {time.monotonic() - log.start:.1f} s", file=sys.stderr, flush=True)


class _Log:
    def __init__(self, phase: str, steps: int) -> None:
        self.phase, self.steps, self.done = phase, steps, 0
        self.start = self.last_line = time.monotonic()

    def advance(self, finished: int) -> None:
        self.done, now = self.done + finished, time.monotonic()
        if finished and now - self.last_line >= _SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=round((now - self.start) * (self.steps / self.done - 1)))
            print(f"{self.phase}: {self.done / self.steps:.0%}, about {left} left", file=sys.stderr, flush=True)
            self.last_line = now
