"""The one kind of error that is the user's to mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in the input. The message names the cause and what would work."""


def unknown_name(kind: str, given: str, known: Iterable[str]) -> UserError:
    names = sorted(known)
    nearest = get_close_matches(given.lower(), names, n=1, cutoff=0.4)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return UserError(f"Unknown {kind} '{given}'.{hint} Choose from: {', '.join(names)}.")
