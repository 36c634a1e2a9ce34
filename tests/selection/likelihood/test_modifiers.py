"""Site rates, multiple hits, GTR and CF3x4 against the twin, alone and together."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest

import jaxbeb
from jaxbeb.core.genetic_code import find_genetic_code
from jaxbeb.models import CodonModel, Omega, Proportion
from jaxbeb.selection.fit import batch
from jaxbeb.selection.inputs import read_inputs
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.mixture import MixtureLikelihood
from jaxbeb.selection.likelihood.objective import Estimate, Objective
from jaxbeb.selection.models.catalog import catalog
from jaxbeb.selection.models.frequencies import corrected_for_stops
from jaxbeb.selection.models.modifiers import Modifiers
from tests.helpers import gene_of, with_lengths
from tests.reference import twin
from tests.reference.simulate import evolve, random_frequencies, random_tree, write_gene

EVERYTHING = Modifiers("GTR", multiple_hits=True, rate_classes=3)
MODIFIERS = {
    "none": Modifiers(),
    "rate classes": Modifiers(rate_classes=3),
    "multiple hits": Modifiers(multiple_hits=True),
    "GTR": Modifiers("GTR"),
    "everything": EVERYTHING,
}
VALUES = {"p0": 0.5, "p1": 0.3, "omega0": 0.2, "omega2": 3.0, "kappa": 2.3, "double_hits": 0.2, "triple_hits": 0.35}
VALUES |= {"theta_AC": 0.5, "theta_AT": 0.2, "theta_CG": 0.7, "theta_CT": 1.4, "theta_GT": 0.3}
VALUES |= {"rate_p0": 0.45, "rate_p1": 0.4, "rate_ratio0": 0.3, "rate_ratio1": 0.2}


def _own_classes(p0, omega0, omega2):
    return {"slow": (p0, omega0, omega0**2), "fast": (1 - p0, 1.0, omega2)}


MODELS = catalog((0, 1)) | {
    "own": CodonModel("own", {"p0": Proportion(), "omega0": Omega(0, 1), "omega2": Omega()}, _own_classes)
}


def twin_classes(model, values):
    if model == "own":
        rows = _own_classes(values["p0"], values["omega0"], values["omega2"]).values()
        return [(share, omegas) for share, *omegas in rows]
    return twin.site_classes(model, **values)


@pytest.fixture(scope="module")
def case():
    """(tree, sequences), with a foreground and gaps."""
    rng = np.random.default_rng(5)
    tree = random_tree(rng, 5, 2.5)
    tree.branches()[1].label = tree.branches()[4].label = 1
    sequences, _ = evolve(rng, tree, 40, [(1.0, [0.7])], pi=random_frequencies(rng))
    sequences["t1"] = "-" * 9 + sequences["t1"][9:]
    sequences["t4"] = sequences["t4"][:6] + "-" * 12 + sequences["t4"][18:]
    return tree, sequences


def objective_at(case, model, modifiers, codon_freq, estimate_freq=False):
    """The objective, and its point at VALUES."""
    gene = replace(gene_of(*case, codon_freq), modifiers=modifiers, estimate_freq=estimate_freq)
    objective = Objective(MixtureLikelihood(gene, MODELS[model].branch_labels(gene.tree.labels)), MODELS[model], None)
    return objective, objective.coordinates(Estimate(gene.starting_rates | VALUES, gene.tree.lengths))


def twin_by_site(case, objective, point):
    tree, sequences = case
    gene, at = objective.likelihood.gene, objective.estimate(point)
    bases = twin.base_frequencies(sequences)
    if gene.codon_freq == "CF3x4":
        bases = twin.cf3x4(bases)
    if gene.codon_freq == "FMutSel":
        bases = np.tile([at.values.get(f"freq_{base}", 1.0) for base in "TCAG"], (3, 1))
        bases /= bases.sum(1, keepdims=True)
        pi = twin.product_of(bases) * np.array([at.values.get(f"fitness_{codon}", 1.0) for codon in twin.CODONS])
        process = twin.process_of(at.values, pi / pi.sum(), bases, selection=True)
    else:
        process = twin.process_of(at.values, twin.product_of(bases), None if gene.codon_freq == "F3x4" else bases)
    return process.by_site(with_lengths(tree, at.lengths), sequences, twin_classes(objective.model.name, at.values))


def by_site(objective, point):
    likelihood = objective.likelihood
    return likelihood.pattern_log_likelihoods(objective.expand(point).mixture)[likelihood.gene.patterns.of_site]


@pytest.mark.parametrize("modifiers", MODIFIERS)
@pytest.mark.parametrize(("model", "codon_freq"), [("M2a", "F3x4"), ("A", "CF3x4"), ("own", "F3x4MG")])
def test_each_sites_likelihood_is_the_twins(model, codon_freq, modifiers, case):
    objective, point = objective_at(case, model, MODIFIERS[modifiers], codon_freq)
    np.testing.assert_allclose(by_site(objective, point), twin_by_site(case, objective, point), atol=1e-8)


def test_a_multiple_hit_has_the_fixation_factor_of_its_two_codons(case):
    objective, point = objective_at(case, "M1a", EVERYTHING, "FMutSel", estimate_freq=True)
    np.testing.assert_allclose(by_site(objective, point), twin_by_site(case, objective, point), atol=1e-8)


def central_difference(function, point, direction, step=1e-5):
    return (function(point + step * direction) - function(point - step * direction)) / (2 * step)


@pytest.mark.parametrize("modifiers", ["rate classes", "everything"])
def test_derivatives_match_central_differences(modifiers, case):
    objective, point = objective_at(case, "A", MODIFIERS[modifiers], "F3x4MG")
    gradient, product = objective.derivatives(point)
    scores = objective.pattern_scores(point)[:, objective.likelihood.gene.patterns.of_site]
    axes = np.eye(len(point))
    for axis, direction in enumerate(axes):
        slopes = central_difference(lambda x: by_site(objective, x), point, direction)
        np.testing.assert_allclose(scores[axis], slopes, atol=1e-7)
        assert gradient[axis] == pytest.approx(slopes.sum(), abs=1e-6)
    direction = np.random.default_rng(0).normal(size=len(point))
    twins = central_difference(lambda x: twin_by_site(case, objective, x).sum(), point, direction)
    assert gradient @ direction == pytest.approx(twins, abs=1e-6)
    bend = central_difference(lambda x: objective.value_and_gradient(x)[1], point, direction)
    np.testing.assert_allclose(product(direction), bend, atol=1e-6)


@pytest.mark.parametrize("rate_classes", [2, 3, 10])
def test_every_corner_of_the_site_rates_has_a_finite_gradient(rate_classes, case):
    gene = replace(gene_of(*case), modifiers=Modifiers(rate_classes=rate_classes))
    objective = Objective(MixtureLikelihood(gene, 0 * gene.tree.labels), MODELS["M0"], None)
    start = objective.coordinates(Estimate(gene.starting_rates | {"omega": 0.5}, gene.tree.lengths))
    names = np.array([*objective.space.free, *[""] * objective.n_lengths])
    for shares, ratios in ((0, 0), (0, 1), (1, 0), (1, 1)):
        point = np.where(np.char.startswith(names, "rate_p"), shares * objective.upper, start)
        point = np.where(np.char.startswith(names, "rate_ratio"), ratios * objective.upper, point)
        value, gradient = objective.value_and_gradient(point)
        assert value < 0 and np.isfinite([value, *gradient]).all()


def test_the_raw_and_the_batched_likelihood_have_the_objectives_value_and_gradient(case, tmp_path):
    options = {"nucleotide_rates": "GTR", "multiple_hits": True, "rate_classes": 3, "codon_freq": "CF3x4"}
    raw = jaxbeb.log_likelihood(*write_gene(tmp_path, *case), model="A", **options)
    objective, point = objective_at(case, "A", EVERYTHING, "CF3x4")
    gene, space = objective.likelihood.gene, objective.space
    _, padded_point, _, data = batch._lane(batch._Climb(objective, point, point), blocks=64, branches=16)

    def of_raw(x):
        return raw(space.values(x, jax.numpy.expm1), jax.numpy.expm1(x[len(space) : len(point)]) / gene.coverage)

    def of_batch(x):
        return batch._log_likelihood(objective.model, space, gene.rate_names, gene.modifiers, x, data)

    value, gradient = objective.value_and_gradient(point)
    with jax.enable_x64(True):
        raw_value, raw_gradient = jax.device_get(jax.jit(jax.value_and_grad(of_raw))(padded_point))
        batch_value = float(jax.jit(of_batch)(padded_point))
    assert [raw_value, batch_value] == pytest.approx([value, value], abs=1e-9)
    np.testing.assert_allclose(raw_gradient[: len(point)], gradient, atol=1e-8)


@pytest.mark.parametrize("code", [1, 2, 6])
@pytest.mark.parametrize("unseen", [None, (0, 0), (1, 2), (2, 3)])
def test_cf3x4_gives_back_the_counted_bases_even_if_one_is_unseen(code, unseen):
    counted = np.random.default_rng(code).dirichlet([8] * 4, size=3)
    if unseen:
        counted[unseen] = 0
    counted /= counted.sum(1, keepdims=True)
    sense = find_genetic_code(code).sense
    pi = np.einsum("i,j,k->ijk", *corrected_for_stops(counted, sense)) * sense.reshape(4, 4, 4)
    np.testing.assert_allclose([pi.sum((1, 2)), pi.sum((0, 2)), pi.sum((0, 1))] / pi.sum(), counted, atol=1e-9)


@pytest.mark.parametrize(("hits", "expected"), [(0.0, -1120.5954), (0.1, -1116.118)])
def test_hyphys_estimates_for_hiv_give_its_likelihood(hits, expected, shared):
    recorded = json.loads((shared / "reference/hyphy/hiv.json").read_bytes())["runs"]["MG94xREV"]
    files = {"alignment": shared / "data/hiv/HIVenvSweden.txt", "tree": shared / "data/hiv/HIVenvSweden.trees"}
    inputs = read_inputs(jaxbeb.FitRequest(**files))
    tree = inputs.tree
    below = [{name} - {""} for name in tree.names]
    for node in range(len(below) - 1, 0, -1):
        below[tree.parents[node]] |= below[node]
    by_tips = {frozenset(key.split("+")): length for key, length in recorded["estimates"]["branch_lengths"].items()}
    per_base = np.array([by_tips.get(frozenset(tips)) or by_tips[frozenset(below[0] - tips)] for tips in below[1:]])
    values = {f"theta_{pair}": rate for pair, rate in recorded["estimates"]["theta"].items()}
    values |= {"omega": recorded["omega"], "double_hits": hits, "triple_hits": hits}
    gene = Gene(inputs.alignment, tree, "CF3x4", modifiers=Modifiers("GTR", multiple_hits=True))
    objective = Objective(MixtureLikelihood(gene, tree.labels), MODELS["M0"].fix(**values), 3 * per_base)
    # HyPhy solves CF3x4 only roughly, which moves its lnL by 0.003.
    assert objective.value(np.zeros(0)) == pytest.approx(expected, abs=0.005)
