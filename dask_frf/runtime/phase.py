"""Name the steps of the work, for its timings and its progress bars."""

from typing import NamedTuple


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
