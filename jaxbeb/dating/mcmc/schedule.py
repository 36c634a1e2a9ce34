"""Which moves a sweep makes under a model, and the tuning of their sizes."""

from typing import Any, NamedTuple

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.mcmc.scalar_moves import ScalarMove
from jaxbeb.dating.mcmc.state import (
    ALPHA,
    ANCESTRAL,
    GROWTH,
    GTR,
    INVARIANT,
    LATER_SIZES,
    POP_SIZE,
    RATE,
    SPREAD,
    T50,
    stacked,
)
from jaxbeb.dating.mcmc.tree_moves import TREE_MOVES
from jaxbeb.dating.model.problem import Problem

_TREE_WEIGHTS = {"strict": (6, 2, 2, 0), "relaxed": (5, 1.5, 1, 3.5)}  # in the order of TREE_MOVES
_ACCEPTANCE = 0.3
_CHEAP_REPEATS = 4  # of the demographic moves, which need no likelihood


class Schedule(NamedTuple):
    moves: ScalarMove  # each [rows]
    bounds: Integers
    tree_moves: Floats
    tuned_as: Integers  # [kinds + rows]: which of a chain's step sizes each takes


def _scalar_moves(problem: Problem) -> list[ScalarMove]:
    """Each distinct move once, after one that goes nowhere."""
    is_free = problem.model.is_free
    sizes = dict.fromkeys([POP_SIZE, *range(LATER_SIZES, len(is_free))], 1.0)
    with_time = sizes | {GROWTH: -1.0, T50: 1.0}
    moves: list[ScalarMove] = []

    def add(changes: dict[int, float], stretch: float = 0.0, regroups: bool = False) -> None:
        direction = np.array([changes.get(place, 0.0) for place in range(len(is_free))]) * is_free
        move = ScalarMove(direction, stretch, regroups, bool(stretch or direction[:POP_SIZE].any()))
        if not any(all(map(np.array_equal, move, other)) for other in moves):
            moves.append(move)

    add({})
    add(with_time | {RATE: -1.0}, 1.0)
    add(with_time, 1.0)
    for place in range(POP_SIZE):
        add({place: 1.0})
    add(dict.fromkeys(range(GTR, GTR + 5), 1.0))
    add({ALPHA: 1.0, INVARIANT: 1.0})
    for place in range(POP_SIZE, len(is_free)):
        add({place: 1.0})
    add(sizes)
    add({POP_SIZE: 1.0, GROWTH: 0.5, ANCESTRAL: -1.0, T50: -1.0})
    add({}, regroups=problem.kind.coalescent == "skyline" and problem.n_groups > 1)
    return moves


def _skyline_repeats(problem: Problem) -> int:
    """A group's end moves by a random walk, and has further to go on a larger tree."""
    return min(2 + len(problem.tip_heights) // 6, 32)


def _rows(problem: Problem, moves: list[ScalarMove]) -> list[int]:
    cheap = [index for index, move in enumerate(moves) if index and not move.needs_likelihood]
    costly = [index for index, move in enumerate(moves) if move.needs_likelihood]
    if moves[-1].regroups:
        cheap += cheap[-1:] * (problem.n_groups // 2)
    # The slowest directions are the spread of the rates, and the first move's: the ridge of rate against time.
    again = [costly[0], *(index for index in costly if moves[index].direction[SPREAD]), costly[0]]
    return [*costly, *cheap * (_skyline_repeats(problem) if moves[-1].regroups else _CHEAP_REPEATS), *again]


def schedule(problem: Problem, direction: int) -> Schedule:
    """A sweep forwards (1), its exact reverse (-1), or only an evaluation (0)."""
    moves = _scalar_moves(problem)
    rows, renewal = _rows(problem, moves), len(moves)
    moves.append(moves[0]._replace(needs_likelihood=True))
    before, after = ([0, *rows, renewal], []) if direction > 0 else ([renewal], rows[::-1] * abs(direction))
    table = before + after + [0] * (_capacity(problem) - len(before + after))
    weights = np.array(_TREE_WEIGHTS["strict" if problem.kind.clock == "strict" else "relaxed"], float)
    return Schedule(
        stacked([moves[index] for index in table]),
        np.array([0, len(before), len(before + after)], np.int32),
        np.cumsum(weights) / weights.sum(),
        np.append(np.arange(len(TREE_MOVES)), len(TREE_MOVES) + np.array(table)),
    )


def _capacity(problem: Problem) -> int:
    """Enough rows for any model, so that all share one program."""
    return 40 + _skyline_repeats(problem) * (3 * problem.n_groups // 2 + 3)


def first_steps(problem: Problem) -> Floats:
    steps = np.full(len(TREE_MOVES) + len(_scalar_moves(problem)) + 1, 0.15)
    steps[TREE_MOVES.index("branch rate")] = 1.0
    return steps


def tuned(steps: Floats, counts: Any, gain: float) -> Floats:
    """One Robbins-Monro step towards the best share of acceptances. `counts` is [..., moves, tried and accepted]."""
    tried, accepted = counts[..., 0], counts[..., 1]
    return np.clip(steps * np.exp(gain * (accepted - _ACCEPTANCE * tried) / (tried + 2)), 1e-5, 10.0)
