"""How a job reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, float], None]  # what is being done, and the share of the work that is finished


def silent(stage: str, share: float) -> None:
    """Progress that nobody watches."""
