"""Each move leaves its target as it is: exact draws go in, and draws of the same distribution must come out."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from jaxbeb.dating.evidence.estimators import bridge
from jaxbeb.dating.evidence.reference_fit import fit_reference
from jaxbeb.dating.mcmc.clades import sampled_clades
from jaxbeb.dating.mcmc.sampler import POSTERIOR, Chains
from jaxbeb.dating.mcmc.schedule import BACKWARD, FORWARD, first_steps
from jaxbeb.dating.mcmc.state import durations, flattened, picked
from jaxbeb.dating.mcmc.tree_moves import TREE_MOVES
from jaxbeb.dating.model.parameters import CLOCKS, COALESCENTS, PLACE
from tests.dating.helpers import alignment, prior_draws, sampler_for

COUNT = 300
GREATEST_Z = 4.2


def features(problem, states):
    """Ranked heights, clades, rates and parameters."""
    heights, clades = np.sort(states.heights[:, 6:-1]), sampled_clades(states)
    found = [*np.log(heights).T, *states.scalars[:, problem.model.is_free].T, *states.group_ends.T]
    found += [states.parents[:, a] == states.parents[:, b] for a, b in ((0, 1), (1, 2), (3, 4), (0, 5))]
    found += [(clades.sizes == 2).sum(1), (clades.sizes == 5).sum(1), *np.log(durations(states)[:, [0, 5]]).T]
    rates = states.log_rates[:, :-1]
    return np.array(
        [*found, rates.mean(1), np.log(rates.var(1) + 1e-9), (rates * np.log(durations(states) + 0.1)).sum(1)], float
    )


def drift(sampler, starts, powers, rng, sweeps=6, reference=None, direction=FORWARD):
    """How many SEs each feature that changed at all has moved."""
    steps = np.tile(np.maximum(first_steps(sampler.problem.layout), 0.5), (COUNT, 1))
    chains = Chains(sampler.evaluate(starts).states, steps)
    ends = sampler.run(chains, np.tile(powers, (COUNT, 1, 1)), sweeps, rng, reference, direction)[0].states
    changes = features(sampler.problem, ends) - features(sampler.problem, starts)
    changes = changes[changes.std(1) > 1e-9]
    assert len(changes)
    return np.abs(changes.mean(1) / stats.sem(changes, axis=1))


@pytest.mark.parametrize(("clock", "kind"), list(product(CLOCKS, COALESCENTS)))
def test_a_sweep_keeps_the_prior(clock, kind):
    sampler, rng = sampler_for(alignment(), clock, kind), np.random.default_rng(1)
    direction = BACKWARD if len(kind) % 2 else FORWARD
    found = drift(sampler, prior_draws(sampler.problem, COUNT, rng), POSTERIOR, rng, direction=direction)
    assert len(found) > 18 and found.max() < GREATEST_Z


def only(sampler, tree_move, row=None):
    """A sweep of one kind of move. With `row`, the tour changes rates alone."""
    whole = sampler._schedules[FORWARD]
    rows = [0, *([row] * 3 if row else []), whole.bounds[1] - 1]
    moves = picked(whole.moves, np.array(rows + [0] * (len(whole.moves.stretch) - len(rows))))
    chances = 1.0 * (np.arange(len(TREE_MOVES)) >= TREE_MOVES.index(tree_move))
    return whole._replace(moves=moves, bounds=np.int32([0, len(rows), len(rows)]), tree_moves=chances)


@pytest.mark.parametrize(("clock", "kind"), [("ucld", "logistic"), ("uced", "skyline")])
def test_each_move_alone_keeps_the_prior(clock, kind):
    sampler, rng = sampler_for(alignment(), clock, kind), np.random.default_rng(2)
    starts = prior_draws(sampler.problem, COUNT, rng)
    rows = sampler._schedules[FORWARD].tuned_as[len(TREE_MOVES) :]
    scalar_rows = np.unique(rows, return_index=True)[1][1:]  # each move once, but for the one that stays
    alone = [only(sampler, move) for move in TREE_MOVES] + [only(sampler, "branch rate", row) for row in scalar_rows]
    assert len(alone) > 15
    for sampler._schedules[FORWARD] in alone:
        assert drift(sampler, starts, POSTERIOR, rng).max() < GREATEST_Z


def test_the_check_sees_a_slightly_wrong_prior():
    sampler, rng = sampler_for(alignment(), "ucld", "exponential"), np.random.default_rng(3)
    starts = prior_draws(sampler.problem, COUNT, rng)
    starts.scalars[:, PLACE["pop_size"]] += 0.3
    assert drift(sampler, starts, POSTERIOR, rng).max() > GREATEST_Z


@pytest.mark.parametrize(("clock", "kind"), [("strict", "skyline"), ("uced", "expansion"), ("ucld", "constant")])
def test_the_reference_distribution_has_the_density_that_it_draws_from(clock, kind):
    sampler, rng = sampler_for(alignment(), clock, kind), np.random.default_rng(4)
    fitted = fit_reference(sampler.problem, prior_draws(sampler.problem, 150, rng))
    there, back = (
        sampler.evaluate(states, fitted.distribution).log_ratio[None]
        for states in (fitted.draw(3000, rng), prior_draws(sampler.problem, 500, rng))
    )
    mass = bridge([there], [back])
    assert abs(mass.value) < 3.5 * mass.se < 0.45


def test_moves_keep_the_reference_distribution_and_its_backbone():
    rng = np.random.default_rng(5)
    sampler = sampler_for(alignment(), "ucld", priors={"pop_size": "lognormal(1.5, 0.5)"})
    pool = prior_draws(sampler.problem, 600, rng)
    fitted = fit_reference(sampler.problem, picked(pool, pool.parents[:, 0] == pool.parents[:, 1]))
    assert fitted.distribution.is_backbone.sum() == 2
    starts = fitted.draw(COUNT, rng)
    assert (starts.parents[:, 0] == starts.parents[:, 1]).all()
    assert drift(sampler, starts, [0.0, 0.0, 1.0], rng, reference=fitted.distribution).max() < GREATEST_Z
    chains = Chains(
        sampler.evaluate(picked(starts, slice(4))).states, np.tile(first_steps(sampler.problem.layout), (4, 1))
    )
    found = sampler.run(chains, np.tile([0.5, 0.5, 0.5], (4, 20, 1)), 1, rng, fitted.distribution)[1]
    afresh = sampler.evaluate(flattened(found.states), fitted.distribution)
    assert found.log_reference.ravel() == pytest.approx(afresh.log_reference, abs=1e-4)
    assert np.isneginf(sampler.evaluate(pool, fitted.distribution).log_reference).tolist() == list(
        pool.parents[:, 0] != pool.parents[:, 1]
    )
