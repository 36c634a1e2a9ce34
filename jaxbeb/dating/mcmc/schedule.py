"""Which moves a sweep makes under a model, and the tuning of their sizes.

The scalar moves follow from the table of parameters. A chain holds a step size for every move of `move_names`,
whether or not its model makes that move.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from jaxbeb.core.arrays import Flags, Floats, Integers
from jaxbeb.dating.mcmc.scalar_moves import ScalarMove
from jaxbeb.dating.mcmc.state import stacked
from jaxbeb.dating.mcmc.tree_moves import TREE_MOVES
from jaxbeb.dating.model.parameters import ScalarLayout
from jaxbeb.dating.model.problem import Problem

FORWARD, BACKWARD, EVALUATE = 1, -1, 0  # a sweep, its exact reverse, or only the densities of a state

_STRICT_WEIGHTS = {"leap": 6, "slide": 2, "regraft": 2, "branch rate": 0}
_RELAXED_WEIGHTS = {"leap": 5, "slide": 1.5, "regraft": 1, "branch rate": 3.5}
_CHEAP_REPEATS = 4  # of the demographic moves, which need no likelihood
_MOST_SKYLINE_REPEATS = 32
_TIPS_PER_SKYLINE_REPEAT = 6
_FIRST_STEP = 0.15
_FIRST_BRANCH_RATE_STEP = 1.0  # which draws a loosely held rate afresh
_STEP_RANGE = 1e-5, 10.0
_TARGET_ACCEPTANCE = 0.3

_STAY = "stay"
_RATE_AGAINST_TIME = "rate against time"
_REGROUP = "group ends"


class Schedule(NamedTuple):
    moves: ScalarMove  # each [rows]
    bounds: Integers  # [3]: where the rows before the tour start and end, and where those after it end
    tree_moves: Floats  # [tree moves]: their cumulative chances
    tuned_as: Integers  # [tree moves + rows]: which of a chain's step sizes each takes


class _Walk(NamedTuple):
    """A scalar move, before a model has fixed any parameter."""

    direction: Floats  # [scalars]
    stretch: float = 0.0


@cache
def _walks(layout: ScalarLayout) -> dict[str, _Walk]:
    """Every scalar move that any model may make, under the name by which checkpoints store its step size."""
    nowhere = np.zeros(len(layout.rows))
    time_powers = np.array([row.time_power for row in layout.rows], float)
    walks = {
        _STAY: _Walk(nowhere),
        # Only a change of the unit of time, but for the tips' dates: the ridge along which the data say least.
        _RATE_AGAINST_TIME: _Walk(time_powers, stretch=1.0),
        "time": _Walk(np.where(layout.affecting("coalescent"), time_powers, 0.0), stretch=1.0),
    }
    for name, alone in zip(layout.names, np.eye(len(layout.rows)), strict=True):
        walks[name] = _Walk(alone)
    for name in dict.fromkeys(name for row in layout.rows for name in row.joint_moves):
        walks[name] = _Walk(np.array([row.joint_moves.get(name, 0.0) for row in layout.rows]))
    walks[_REGROUP] = _Walk(nowhere)
    return walks


def move_names(layout: ScalarLayout) -> tuple[str, ...]:
    """The moves, in the order of a chain's step sizes."""
    return (*TREE_MOVES, *_walks(layout))


def first_steps(layout: ScalarLayout) -> Floats:
    """[moves]: the step sizes before any tuning."""
    return np.array([_FIRST_BRANCH_RATE_STEP if name == "branch rate" else _FIRST_STEP for name in move_names(layout)])


def _scalar_moves(layout: ScalarLayout, is_free: Flags, has_groups: bool) -> dict[str, ScalarMove]:
    """The distinct moves of a model. Where fixed parameters make two moves the same, the first is kept."""
    moves: dict[str, ScalarMove] = {}
    for name, walk in _walks(layout).items():
        direction = np.where(is_free, walk.direction, 0.0)
        move = ScalarMove(
            direction=direction,
            stretch=walk.stretch,
            regroups=has_groups and name == _REGROUP,
            changes_rates=bool(walk.stretch or direction[layout.affecting("clock")].any()),
            needs_likelihood=bool(walk.stretch or direction[~layout.affecting("coalescent")].any()),
        )
        if not any(all(map(np.array_equal, move, other)) for other in moves.values()):
            moves[name] = move
    return moves


def _sweep_order(layout: ScalarLayout, moves: dict[str, ScalarMove], cheap_repeats: int) -> list[str]:
    """The moves that need the likelihood, then the cheap ones several times, then the slowest directions again."""
    costly = [name for name, move in moves.items() if move.needs_likelihood]
    cheap = [name for name in moves if name not in (_STAY, *costly)]
    if _REGROUP in moves:
        cheap += [_REGROUP] * (layout.n_groups // 2)
    is_slow = np.array([row.mixes_slowly for row in layout.rows])
    slow = [name for name in costly if moves[name].direction[is_slow].any()]
    return [*costly, *cheap * cheap_repeats, _RATE_AGAINST_TIME, *slow, _RATE_AGAINST_TIME]


def _skyline_repeats(problem: Problem) -> int:
    """How often a skyline's moves are tried. A group's end has further to walk on a larger tree."""
    return min(2 + len(problem.tip_heights) // _TIPS_PER_SKYLINE_REPEAT, _MOST_SKYLINE_REPEATS)


@cache
def _capacity(layout: ScalarLayout, skyline_repeats: int) -> int:
    """Enough rows for any model, so that all share one program: those of a model in which everything is free."""
    moves = _scalar_moves(layout, np.ones(len(layout.rows), bool), has_groups=True)
    return len(_sweep_order(layout, moves, max(skyline_repeats, _CHEAP_REPEATS))) + 2


def schedule(problem: Problem, direction: int) -> Schedule:
    """The table of moves for a sweep that goes FORWARD or BACKWARD, or that is only to EVALUATE."""
    layout = problem.layout
    has_groups = problem.kind.coalescent == "skyline" and layout.n_groups > 1
    moves = _scalar_moves(layout, problem.model.is_free, has_groups)
    order = _sweep_order(layout, moves, _skyline_repeats(problem) if has_groups else _CHEAP_REPEATS)
    if direction == FORWARD:
        before_tour, after_tour = [_STAY, *order, _STAY], []
    elif direction == BACKWARD:
        before_tour, after_tour = [_STAY], order[::-1]
    else:
        before_tour, after_tour = [_STAY], []
    used = before_tour + after_tour
    names = used + [_STAY] * (_capacity(layout, _skyline_repeats(problem)) - len(used))
    table = stacked([moves[name] for name in names])
    table.needs_likelihood[len(before_tour) - 1] = True  # this row renews the partial likelihoods for the tour

    by_name = _STRICT_WEIGHTS if problem.kind.clock == "strict" else _RELAXED_WEIGHTS
    weights = np.array([by_name[name] for name in TREE_MOVES], float)
    step_places = {name: place for place, name in enumerate(move_names(layout))}
    return Schedule(
        moves=table,
        bounds=np.array([0, len(before_tour), len(used)], np.int32),
        tree_moves=np.cumsum(weights) / weights.sum(),
        tuned_as=np.array([step_places[name] for name in (*TREE_MOVES, *names)]),
    )


def tuned(steps: Floats, counts: Any, gain: float) -> Floats:
    """One Robbins-Monro step towards the best share of acceptances. `counts` is [..., moves, tried and accepted]."""
    tried, accepted = counts[..., 0], counts[..., 1]
    return np.clip(steps * np.exp(gain * (accepted - _TARGET_ACCEPTANCE * tried) / (tried + 2)), *_STEP_RANGE)
