"""A time budget."""

from time import monotonic

from edgenas.errors import UserError


class Clock:
    def __init__(self, seconds: float, spent_s: float = 0) -> None:
        self.seconds = seconds
        self._start = monotonic() - spent_s

    @classmethod
    def from_minutes(cls, minutes: float, spent_s: float = 0) -> Clock:
        if not 0 < minutes < float("inf"):
            raise UserError(f"--minutes must be above 0, not {minutes:g}.")
        return cls(60 * minutes, spent_s)

    @property
    def spent_s(self) -> float:
        return monotonic() - self._start

    @property
    def left_s(self) -> float:
        return max(0.0, self.seconds - self.spent_s)

    def at_most(self, seconds: float) -> Clock:
        return Clock(min(seconds, self.left_s))

    def part(self, share: float) -> Clock:
        """A share of what is left."""
        return Clock(share * self.left_s)
