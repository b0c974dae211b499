"""Report the progress of each phase of the work. `progress_bars.py` draws it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dask_frf.runtime.phase import Phase

if TYPE_CHECKING:
    from dask_frf.runtime.progress_bars import Bar

Advance = Callable[[int], None]  # takes the number of steps that have just finished

_paused = threading.local()  # Its `bar` waits for the next part of a phase.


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
