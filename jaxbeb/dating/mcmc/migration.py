"""Give names to the scalars and step sizes in a checkpoint of release 0.4.0, which stored them by position.

This is a record of that release. It must not follow changes to the table of parameters or to the schedule.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxbeb.core.arrays import Flags, Floats

_GTR_RATES = ("rate_ac", "rate_ag", "rate_at", "rate_cg", "rate_gt")
_OF_LIKELIHOOD = (
    "clock_rate",
    "ucld_sigma",
    "kappa",
    *_GTR_RATES,
    "alpha",
    "p_invariant",
    "a_to_t",
    "c_to_t",
    "g_to_t",
)
_OF_COALESCENT = ("pop_size", "growth_rate", "ancestral_proportion", "t50")
_TREE_MOVES = ("leap", "slide", "regraft", "branch rate")


def moved_in(scalars: Floats) -> Flags:
    """[scalars]: which of [runs, samples, scalars] changed within any run."""
    return np.ptp(scalars, axis=1).any(0)


def with_names(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The same checkpoint in today's format."""
    n_groups = arrays["chains.group_ends"].shape[-1]
    later_sizes = [f"pop_size_{group}" for group in range(2, n_groups + 1)]
    scalar_names = [*_OF_LIKELIHOOD, *_OF_COALESCENT, *later_sizes]

    # The moves depended on which scalars were free. That was not stored, but the samples show it.
    has_moved = moved_in(arrays["samples.scalars"])
    free = {name for name, is_free in zip(scalar_names, has_moved, strict=True) if is_free}
    move_names = _move_names(free, later_sizes)
    if len(move_names) != arrays["chains.steps"].shape[-1]:
        # A prior was so narrow that a free scalar never moved. Any step sizes are valid, so the rest start afresh.
        move_names = list(_TREE_MOVES)

    named = {"scalar_names": np.array(scalar_names), "move_names": np.array(move_names)}
    for key, array in arrays.items():
        if key.endswith(".scalars"):
            named[f"{key}_by_name"] = array
        elif key.endswith(".steps"):
            named[f"{key}_by_name"] = array[:, : len(move_names)]
        else:
            named[key] = array
    return named


def _move_names(free: set[str], later_sizes: list[str]) -> list[str]:
    """A model's moves in their order. A joint move of one free scalar was left out, as the same as that one's own."""

    def each_alone(*scalars: str) -> list[str]:
        return [name for name in scalars if name in free]

    def together(move: str, *scalars: str) -> list[str]:
        return [move] if len(free.intersection(scalars)) > 1 else []

    names = [*_TREE_MOVES, "stay", "rate against time"]
    if "clock_rate" in free:
        names.append("time")
    names += each_alone(*_OF_LIKELIHOOD)
    names += together("gtr rates", *_GTR_RATES)
    names += together("site rates", "alpha", "p_invariant")
    names += each_alone(*_OF_COALESCENT, *later_sizes)
    names += together("population sizes", "pop_size", *later_sizes)
    # This move went a whole step only in pop_size, so it differed from the own move of any other scalar.
    if each_alone("growth_rate", "ancestral_proportion", "t50"):
        names.append("growth curve")
    if each_alone(*later_sizes):
        names.append("group ends")
    return [*names, "renew partials"]
