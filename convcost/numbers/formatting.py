"""Numbers, shapes and ratios as people read them."""

from collections.abc import Iterable
from fractions import Fraction

from convcost.numbers.exact import Lifted, Number

_SMALL_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def exact(value: Number) -> str:
    if isinstance(value, Lifted):
        return str(value)
    return f"{int(value):,}" if value == int(value) else f"{float(value):,.6g}"


def plain(value: Number) -> str:
    """Digits with no separators, as they would be typed in a spec."""
    if isinstance(value, Lifted):
        return str(value)
    return str(int(value)) if value == int(value) else f"{float(value):.12g}"


def _scaled(value: Number, base: int, units: Iterable[str]) -> str:
    amount = float(min(value, 10**30))
    for unit in units:
        amount /= base
        if abs(amount) < 999.95:
            return f"{amount:.{2 if abs(amount) < 9.995 else 1}f}{unit}"
    from decimal import Decimal

    return f"{Decimal(int(value)):.2e}"


def short(value: Number) -> str:
    """9.63M, 173.4M: powers of 1000."""
    if isinstance(value, Lifted) or abs(value) < 1000:
        return exact(value)
    return _scaled(value, 1000, "KMGTPEZ")


def byte_size(value: Number) -> str:
    if isinstance(value, Lifted) or abs(value) < 1024:
        return f"{exact(value)} B"
    return _scaled(value, 1024, (" KiB", " MiB", " GiB", " TiB", " PiB"))


def duration(milliseconds: float) -> str:
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:,.2f} s"
    if milliseconds >= 1 or milliseconds == 0:
        return f"{milliseconds:.{2 if milliseconds < 10 else 1}f} ms"
    if milliseconds >= 0.1:
        return f"{milliseconds * 1000:.0f} us"
    return f"{milliseconds * 1000:.{2 if milliseconds < 0.01 else 1}f} us"


def hours(value: float) -> str:
    if value < 1:
        return f"{60 * value:.{1 if value < 0.1 else 0}f} minutes"
    return f"{value:,.1f} hours" + (f" ({value / 24:,.1f} days)" if value >= 48 else "")


def shape(sizes: Iterable[Number]) -> str:
    sizes = list(sizes)
    if not any(isinstance(size, Lifted) for size in sizes):
        return "x".join(map(plain, sizes)) or "scalar"
    words = map(plain, sizes)
    return " x ".join(f"({word})" if " " in word and word[-1] not in "⌋⌉)" else word for word in words)


def share(part: Number, whole: Number) -> str:
    """A percentage that reads 0% or 100% only when it is."""
    if not part:
        return "0%"
    if 100 * part < whole:
        return "<1%"
    if 99 * whole < 100 * part < 100 * whole:
        return ">99%"
    return f"{int((200 * part + whole) // (2 * whole))}%"


def share_in_words(part: Number, whole: Number) -> str:
    return share(part, whole).replace("<", "under ").replace(">", "over ") if part else "none"


def percent(ratio: Number) -> str:
    """0.3%, 12.9% or 250%."""
    if ratio < 0.001:
        return "<0.1%"
    return f"{float(100 * ratio):,.{0 if ratio > 1 else 1}f}%"


def times(ratio: Number) -> str:
    if ratio >= 1000:
        return f"{round(ratio):,}x"
    return f"{float(ratio):.{2 if ratio < 9.995 else 1}f}x"


def change(before: Number, after: Number, less: str = "fewer", more: str = "more") -> str:
    """A ratio of at least 1, with the direction in words."""
    if before == after:
        return "same"
    if not before or not after:
        return "new" if after else "none"
    ratio = Fraction(max(before, after)) / Fraction(min(before, after))
    return f"{'<1%' if ratio < 1.005 else times(ratio)} {more if after > before else less}"


def counted(count: int, noun: str, plural: str = "") -> str:
    word = _SMALL_NUMBERS[count] if count < len(_SMALL_NUMBERS) else f"{count:,}"
    return f"{word} {noun if count == 1 else plural or noun + 's'}"


def listed(words: Iterable[str], most: int = 12) -> str:
    words = list(words)
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


def in_a_sentence(words: Iterable[str], conjunction: str = "and") -> str:
    """As in "a, b and c"."""
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def printable(text: str) -> str:
    """The user's text with control characters spelled out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character.isspace() else ascii(character)[1:-1]
