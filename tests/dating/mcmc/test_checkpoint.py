"""Checkpoints of every release keep opening, whatever has become of the table of parameters since."""

import numpy as np
import pytest

from jaxbeb.dating.evidence.estimation import problems_of
from jaxbeb.dating.inputs import read_dated_inputs
from jaxbeb.dating.mcmc.checkpoint import SamplingProgress
from jaxbeb.dating.mcmc.sampler import Sampler
from jaxbeb.dating.mcmc.schedule import first_steps, move_names
from jaxbeb.dating.mcmc.state import flattened, picked
from jaxbeb.dating.model.parameters import layout_for
from jaxbeb.dating.settings import EvidenceRequest
from tests.helpers import ROOT

STORED = ROOT / "tests/stored/dated-evidence"
BY_POSITION = STORED / "checkpoints/ucld_constant.chains.npz"  # of release 0.4.0
BY_NAME = ROOT / "tests/stored/dated-chains-by-name.npz"  # of the same data, with all but four samples left out
MODELS = {
    BY_POSITION: {"clock": "ucld", "coalescent": "constant"},
    BY_NAME: {
        "clock": "ucld",
        "coalescent": "skyline",
        "substitution": {"model": "GTR", "invariant_sites": True, "frequencies": "estimated"},
    },
}
LAYOUT = layout_for(3)
TREE = ["leap", "slide", "regraft", "branch rate", "stay", "rate against time"]
GTR = ["rate_ac", "rate_ag", "rate_at", "rate_cg", "rate_gt"]
LOGISTIC = ["pop_size", "growth_rate", "t50", "growth curve"]
SKYLINE = ["pop_size", "pop_size_2", "pop_size_3", "population sizes", "group ends"]


def arrays_of(path):
    with np.load(path) as arrays:
        return dict(arrays)


def steps_of(chains):
    return dict(zip(move_names(LAYOUT), chains.steps.T.tolist(), strict=True))


def untuned(runs):
    return {name: [step] * runs for name, step in zip(move_names(LAYOUT), first_steps(LAYOUT), strict=True)}


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.name)
def test_stored_states_still_have_the_likelihoods_that_were_stored_with_them(path):
    files = {"alignment": STORED / "rows.fasta", "dates": STORED / "dates.tsv"}
    request = EvidenceRequest.checked(files | MODELS[path] | {"skyline_groups": 3})
    (problem,) = problems_of(read_dated_inputs(request).alignment, request).values()
    progress = SamplingProgress.from_arrays(arrays_of(path))
    sampler = Sampler(problem, (1,), False, lambda: None)
    for states in (progress.chains.states, flattened(picked(progress.samples, np.s_[:, :4]))):
        assert sampler.evaluate(states).states.log_likelihood == pytest.approx(states.log_likelihood, abs=1e-4)


def test_the_step_sizes_of_release_0_4_0_get_their_names():
    arrays = arrays_of(BY_POSITION)
    progress = SamplingProgress.from_arrays(arrays)
    names = [*TREE, "time", "clock_rate", "ucld_sigma", "kappa", "alpha", "pop_size"]
    for part, chains in (("chains", progress.chains), ("rungs", progress.rungs)):
        stored = dict(zip(names, arrays[f"{part}.steps"][:, :-1].T.tolist(), strict=True))
        assert steps_of(chains) == untuned(len(chains.steps)) | stored
    assert (progress.samples.scalars[..., LAYOUT.names.index("pop_size")] == arrays["samples.scalars"][..., 13]).all()


@pytest.mark.parametrize(
    ("free", "names"),
    [
        (
            [0, 3, 4, 5, 6, 7, 8, 9, 13, 14, 16],
            ["time", "clock_rate", *GTR, "alpha", "p_invariant", "gtr rates", "site rates", *LOGISTIC],
        ),
        (
            [2, 10, 11, 12, 13, 17, 18],
            ["kappa", "a_to_t", "c_to_t", "g_to_t", *SKYLINE],
        ),
        ([9, 14], ["p_invariant", "growth_rate", "growth curve"]),
    ],
)
def test_and_so_do_those_of_its_other_models(free, names):
    """`free` are places among that release's scalars, and `names` are the moves that it made for them."""
    arrays = {key: array for key, array in arrays_of(BY_POSITION).items() if not key.startswith("rungs.")}
    arrays["samples.scalars"][:] = 0
    arrays["samples.scalars"][0, -1, free] = 1
    arrays["chains.steps"] = np.arange(2.0, len(TREE + names) + 3)[None]
    expected = {name: [step] for step, name in enumerate(TREE + names, start=2)}
    assert steps_of(SamplingProgress.from_arrays(arrays).chains) == untuned(1) | expected


def test_step_sizes_that_cannot_be_matched_with_moves_start_afresh():
    arrays = arrays_of(BY_POSITION)
    arrays["samples.scalars"][..., 2] = 1.0  # as if kappa, though free, had never moved
    kept = dict(zip(TREE[:4], arrays["chains.steps"][:, :4].T.tolist(), strict=True))
    assert steps_of(SamplingProgress.from_arrays(arrays).chains) == untuned(1) | kept


def test_a_checkpoint_is_read_by_name_and_may_lack_a_parameter_or_move():
    arrays = arrays_of(BY_NAME)
    whole = SamplingProgress.from_arrays(arrays)
    for names, ending in (("scalar_names", ".scalars_by_name"), ("move_names", ".steps_by_name")):
        kept = np.flatnonzero(arrays[names] != "p_invariant")[::-1]
        arrays |= {key: array[..., kept] for key, array in arrays.items() if key == names or key.endswith(ending)}
    found = SamplingProgress.from_arrays(arrays)

    place = LAYOUT.names.index("p_invariant")
    assert (np.delete(found.samples.scalars, place, -1) == np.delete(whole.samples.scalars, place, -1)).all()
    assert (np.exp(found.samples.scalars[..., place]) < 1e-300).all()  # no invariant sites
    assert steps_of(found.chains) != steps_of(whole.chains)
    assert steps_of(found.chains) == steps_of(whole.chains) | {"p_invariant": untuned(2)["p_invariant"]}


def test_an_unknown_parameter_is_refused_only_if_it_was_sampled():
    arrays = arrays_of(BY_NAME)
    names = arrays["scalar_names"]
    expected = SamplingProgress.from_arrays(arrays).samples.scalars
    arrays["scalar_names"] = np.where(names == "t50", "from_the_future", names)  # which a skyline does not use
    assert (SamplingProgress.from_arrays(arrays).samples.scalars == expected).all()
    arrays["scalar_names"] = np.where(names == "alpha", "from_the_future", names)
    with pytest.raises(ValueError, match="unknown parameter from_the_future"):
        SamplingProgress.from_arrays(arrays)


def test_a_migrated_checkpoint_is_saved_whole_but_not_as_release_0_4_0_would_read_it():
    progress = SamplingProgress.from_arrays(arrays_of(BY_POSITION))
    saved = {key: np.asarray(value) for key, value in progress.as_arrays().items()}
    assert progress.rungs and progress.path_batches
    np.testing.assert_equal(vars(SamplingProgress.from_arrays(saved)), vars(progress))
    assert not [key for key in saved if key.endswith((".scalars", ".steps"))]
