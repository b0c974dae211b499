"""A progress bar for each phase."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress(phase: str, steps: int, shown: bool) -> Iterator[Callable[[int], Any]]:
    """Yield a function that takes the number of steps just finished."""
    if not (shown and phase):
        yield lambda finished: None
        return
    from tqdm.auto import tqdm

    layout = "{desc:<22}{percentage:3.0f}% {bar:30} {elapsed}, {remaining} left"
    with tqdm(total=steps, desc=phase, bar_format=layout) as bar:
        yield bar.update
