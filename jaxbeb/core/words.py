"""Lists and counts as a message gives them."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str], most: int = 5) -> str:
    """The first few names, quoted, for a message."""
    shown = ", ".join(repr(name[:120]) for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
