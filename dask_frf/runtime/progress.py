"""Report the progress of each phase of the work. `progress_bars.py` draws it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from dask_frf.runtime.progress_bars import Bar

Advance = Callable[[int], None]  # takes the number of steps that have just finished

_paused = threading.local()  # Its `bar` waits for the next part of a phase.


class Phase(NamedTuple):
    """A step of the work, or one part of it, as it is timed and shown."""

    name: str  # The times of all the parts are added up under this.
    part: str = ""
    bar: str = ""  # Consecutive parts with the same name here share a bar.
    goal: float = 1.0  # how full this part leaves its bar
    is_pass: bool = False

    @classmethod
    def in_pass(cls, name: str, number: int) -> Phase:
        """Describe one of an unknown number of passes. Their bar fills once for each."""
        return cls(name, f"pass {number}", bar=name, is_pass=True)

    @classmethod
    def in_wave(cls, name: str, number: int, n_waves: int, share_done: float = 1.0) -> Phase:
        """Describe a step that leaves so much of one wave done. All the waves fill one bar together."""
        return cls(name, f"{number} of {n_waves}", bar="waves", goal=(number - 1 + share_done) / n_waves)

    @property
    def title(self) -> str:
        return f"{self.name}, {self.part}" if self.part else self.name

    @property
    def is_last(self) -> bool:
        return self.goal == 1 and not self.is_pass


@contextmanager
def progress(phase: Phase, steps: int, shown: bool) -> Iterator[Advance]:
    """Show the progress of a phase that takes so many steps, and yield the function that advances it."""
    if not (shown and phase.name):
        yield lambda n_finished: None
        return
    bar = _bar_for(phase)
    try:
        bar.begin(phase, steps)
        yield bar.advance
    except BaseException:
        bar.close()
        raise
    bar.end()
    if phase.is_last:
        bar.close()
    else:
        _paused.bar = bar


def _bar_for(phase: Phase) -> "Bar":
    """Return the bar that an earlier part has left for this one, or else a new bar."""
    from dask_frf.runtime.progress_bars import new_bar  # Only work that is shown should pay for importing tqdm.

    paused: Bar | None = vars(_paused).pop("bar", None)
    if paused is not None:
        if (paused.phase.bar or paused.phase.name) == (phase.bar or phase.name):
            return paused
        paused.close()
    return new_bar(phase)
