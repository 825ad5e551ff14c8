"""The one error type, and helpers for the words in it."""

from collections.abc import Iterable
from importlib.util import find_spec


class ConvcostError(Exception):
    """Bad input, or a job that cannot be done. The message names the cause."""


def suggestion(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """ " Did you mean ...?" for the nearest known word, or else `otherwise`."""
    from difflib import get_close_matches

    by_folded = {name.lower(): name for name in known}
    folded = word.lower()[:80]
    close = get_close_matches(folded, by_folded, n=1, cutoff=0.6) or [
        name for name in by_folded if name.startswith(folded) or (len(name) > 2 and name in folded)
    ]
    if close:
        return f" Did you mean '{by_folded[close[0]]}'?"
    return f" {otherwise}" if otherwise else ""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise ConvcostError(
                f"{purpose} needs {module}, which is not installed. "
                f'In a clone of convcost, run: pip install ".[{extra}]"  (the extra is convcost[{extra}])'
            )
