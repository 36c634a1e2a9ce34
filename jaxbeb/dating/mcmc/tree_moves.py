"""Proposals beside one node: its height, the place where it joins the tree, and the rates of its branches.

All but the last take the node out, with one child, and walk it along what is left, turning at random at each fork.
Every fork offers two ways in either direction, so a walk and its reverse are equally likely.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbeb.dating.mcmc.state import State
from jaxbeb.dating.mcmc.steps import chosen, durations_of, log_logistic, logit, put, until_done
from jaxbeb.dating.model.clocks import pinned_share
from jaxbeb.dating.model.parameters import PLACE
from jaxbeb.runtime.loops import at, take

# A leap goes a random distance in time, a regraft comes down again to its own height, and a slide stays on its branch.
# Under a relaxed clock the rates follow, so as to keep well-measured branches near their lengths in substitutions.
TREE_MOVES = ("leap", "slide", "regraft", "branch rate")
LEAP, SLIDE, REGRAFT, BRANCH_RATE = range(len(TREE_MOVES))
MOST_FORKS = 24  # that one walk may pass; each takes one bit of a draw
N_DRAWS = 7  # for the child, the size, the way up or down, the turns, and three rates
_LOG_SPREAD = 0.6  # of step sizes, since one tree has branches of every length


class Proposal(NamedTuple):
    state: State
    forks: Any  # [MOST_FORKS + 1] that were passed; the rest hold the node that moved
    n_forks: Any
    log_hastings: Any
    is_valid: Any


class _Walk(NamedTuple):
    branch: Any  # named by the node below it
    height: Any
    is_rising: Any
    distance: Any  # that is left
    forks: Any
    n_forks: Any
    is_done: Any


def _replace_child(state: State, parent: Any, old: Any, new: Any) -> State:
    pair = at(state.children, parent)
    children = put(state.children, parent, jnp.where(pair == old, new, pair))
    return state._replace(children=children, parents=put(state.parents, new, parent))


def _walked(pruned: State, start: _Walk, turns: jax.Array, keeps_height: jax.Array) -> _Walk:
    """Where a walk along the tree ends. Each bit of `turns` picks the way at one fork."""

    def step(walk: _Walk) -> _Walk:
        fork = jnp.where(walk.is_rising, at(pruned.parents, walk.branch), walk.branch)
        reach = at(pruned.heights, fork)
        pair = at(pruned.children, fork)
        left = walk.distance - jnp.abs(reach - walk.height)
        turn = (turns >> walk.n_forks) & 1
        stops = ~(left > 0) | (fork < pruned.n_tips) | (walk.n_forks == MOST_FORKS)
        rises = walk.is_rising & (turn == 1)
        sibling = pair.sum(dtype=jnp.int32) - walk.branch
        onward = _Walk(
            branch=jnp.where(walk.is_rising, jnp.where(rises, fork, sibling), at(pair, turn)),
            height=reach,
            is_rising=rises,
            distance=jnp.where(keeps_height & ~rises, reach - start.height, left),
            forks=put(walk.forks, walk.n_forks, fork),
            n_forks=walk.n_forks + 1,
            is_done=walk.is_done,
        )
        return chosen(stops | walk.is_done, walk._replace(is_done=jnp.array(True)), onward)

    return until_done(lambda walk: ~walk.is_done, step, start)


def _redrawn(rates: jax.Array, sigma: Any, share: jax.Array, draws: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The node's three rates, the second given twice, with a share of each one's variance drawn afresh.

    The step keeps a normal distribution like the prior (Cotter et al. 2013), so a loosely held rate is renewed whole.
    Also returns the log Hastings ratio.
    """
    noise = np.sqrt(2) * jax.lax.erf_inv(2 * jnp.stack([draws[0], draws[1], draws[1], draws[2]]) - 1)
    old = rates / sigma + sigma / 2
    share = jnp.minimum(share, 1)
    new = jnp.sqrt(1 - share) * old + jnp.sqrt(share) * noise
    return sigma * (new - sigma / 2), ((new**2 - old**2) * np.array([0.5, 0.25, 0.25, 0.5])).sum()


def propose(
    state: State, node: Any, corner: Any, move: Any, step: Any, sigma: Any, sites: Any, draws: jax.Array
) -> Proposal:
    """Propose one of `TREE_MOVES` at a coalescence.

    `corner` picks the child that goes with the node (1 is either). `sites` is how many the target's likelihood is
    worth, or 0 under a strict clock.
    """
    pair = at(state.children, node)
    parent = at(state.parents, node)
    height = at(state.heights, node)
    side = jnp.where(corner == 1, draws[0] < 0.5, corner == 2).astype(jnp.int32)
    carried, sibling = at(pair, side), at(pair, 1 - side)
    floor = at(state.heights, carried)
    jitter = logit(draws[1])
    rises = draws[2] < 0.5
    size = step * jnp.exp(_LOG_SPREAD * jitter)

    def leap_unit(tree: State) -> jax.Array:
        """The geometric mean of the carried branch's duration and the root's height."""
        return jnp.sqrt((at(tree.heights, node) - floor) * at(tree.heights, tree.root))

    lowest = jnp.maximum(floor, at(state.heights, sibling))
    slide = lowest + draws[1] * (at(state.heights, parent) - lowest) - height
    leaps, slides, regrafts = move == LEAP, move == SLIDE, move == REGRAFT
    distance = jnp.where(slides, jnp.abs(slide), jnp.where(regrafts, jnp.inf, 0))
    start = _Walk(
        branch=sibling,
        height=height,
        is_rising=jnp.where(slides, slide > 0, rises | regrafts),
        distance=jnp.where(leaps, size * leap_unit(state), distance),
        forks=jnp.full(MOST_FORKS + 1, node),
        n_forks=jnp.int32(0),
        is_done=jnp.array(False),
    )
    pruned = _replace_child(state, parent, node, sibling)
    walk = _walked(pruned, start, (draws[3] * 2**MOST_FORKS).astype(jnp.int32), regrafts)
    target = walk.branch
    new_height = walk.height + jnp.where(walk.is_rising, walk.distance, -walk.distance)
    top = at(pruned.parents, target)
    moved = _replace_child(_replace_child(pruned, top, target, node), node, sibling, target)
    moved = moved._replace(heights=put(state.heights, node, new_height))
    is_valid = (new_height > jnp.maximum(floor, at(state.heights, target))) & (new_height < at(state.heights, top))

    # Going straight past one fork swaps the short branch and the long one, so their rates are swapped too.
    passed = jnp.where((walk.n_forks == 1) & (walk.is_rising == start.is_rising), walk.forks[0], node)
    touched = jnp.stack([carried, sibling, target, node])
    sources = jnp.where(touched == node, passed, jnp.where(touched == passed, node, touched))
    before, after = durations_of(state, sources), durations_of(moved, touched)
    pinned = pinned_share(sigma, sites * jnp.exp(state.scalars[PLACE["clock_rate"]]) * jnp.sqrt(before * after))
    rates = take(state.log_rates, sources) + jnp.where(pinned > 0, pinned * jnp.log(before / after), 0.0)
    redrawn, log_rate_hastings = _redrawn(rates, sigma, size**2 * (1 - pinned), draws[4:])
    rates = jnp.where(move == BRANCH_RATE, redrawn, rates)
    log_rates = state.log_rates
    for branch, rate in zip(touched, rates, strict=True):
        log_rates = put(log_rates, branch, rate)

    back = jitter + jnp.log(leap_unit(state) / leap_unit(moved)) / _LOG_SPREAD
    log_hastings = jnp.where(
        leaps, log_logistic(back) - log_logistic(jitter), jnp.where(move == BRANCH_RATE, log_rate_hastings, 0.0)
    )
    return Proposal(moved._replace(log_rates=log_rates), walk.forks, walk.n_forks, log_hastings, is_valid)
