"""The kernel against the twin, and the invariances of a likelihood."""

import dendropy
import jax
import numpy as np
import pytest

from jaxbeb.core.arrays import padded
from jaxbeb.selection.likelihood import chain, pruning
from jaxbeb.selection.likelihood.kernel import Batching, ClassPoint, Constants, chain_of, point_layout
from jaxbeb.selection.likelihood.mixture import MixtureLikelihood
from jaxbeb.selection.likelihood.transitions import Exponentials
from jaxbeb.selection.sites import grid
from tests.helpers import gene_of, mixture_of, sense_frequencies, twin_tree
from tests.reference import twin
from tests.reference.simulate import evolve, random_frequencies, random_tree
from tests.reference.twin import Node

THREE_CLASSES = twin.site_classes("M2a", p0=0.5, p1=0.3, omega0=0.05, omega2=4.0)


def by_site(gene, classes, kappa=2.2, batching=None):
    likelihood = MixtureLikelihood(gene, gene.tree.labels, batching)
    return likelihood.pattern_log_likelihoods(mixture_of(gene, classes, kappa))[gene.patterns.of_site]


def twin_by_site(tree, sequences, gene, classes, kappa=2.2):
    return np.logaddexp.reduce(twin.joint_by_class(tree, sequences, kappa, sense_frequencies(gene), classes), 0)


def awkward_gene(seed, n_labels=3):
    """Polytomies, labels, zero and long branches, gaps and ambiguity."""
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, rng.integers(5, 12), 3.0)
    for node in tree.walk():
        for child in list(node.children):
            if child.children and rng.random() < 0.3:
                node.children.remove(child)
                node.children += child.children
    for node in tree.branches():
        node.label = int(rng.integers(n_labels))
        node.length = float(rng.choice([node.length, 0.0, 20.0], p=[0.8, 0.1, 0.1]))
    tree.branches()[0].label = n_labels - 1
    classes = [(p, list(rng.exponential(size=n_labels))) for p in rng.dirichlet([2, 2, 2])]
    sequences, _ = evolve(rng, tree, rng.integers(30, 150), classes, pi=random_frequencies(rng))
    for name, row in sequences.items():
        cells = twin.split(row)
        for site in np.flatnonzero(rng.random(len(cells)) < 0.15):
            cells[site] = rng.choice(
                ["---", "???", cells[site][:2] + "N", "N" + cells[site][1:], cells[site][0] + "--"]
            )
        sequences[name] = "".join(cells)
    return tree, sequences, classes


@pytest.mark.parametrize("seed", range(8))
def test_site_likelihoods_match_the_twin(seed):
    tree, sequences, classes = awkward_gene(seed)
    gene = gene_of(tree, sequences)
    np.testing.assert_allclose(by_site(gene, classes), twin_by_site(tree, sequences, gene, classes), atol=1e-10)


def test_two_identical_sequences_at_distance_zero_have_the_probability_of_their_codons():
    tree = Node(children=[Node("a"), Node("b")])
    gene = gene_of(tree, {"a": "ATGCCCGGG", "b": "ATGCCCGGG"}, "Fequal")
    np.testing.assert_allclose(by_site(gene, THREE_CLASSES), np.log(1 / 61))


def test_a_change_across_branches_of_length_zero_is_impossible_not_nan():
    tree = Node(children=[Node("a"), Node("b"), Node("c", 0.1)])
    gene = gene_of(tree, {"a": "ATGCCC", "b": "ATGCCA", "c": "ATGCCC"}, "Fequal")
    assert np.isfinite(by_site(gene, THREE_CLASSES)).tolist() == [True, False]
    assert by_site(gene, THREE_CLASSES)[1] == -np.inf


def test_three_changes_on_a_tiny_branch_keep_their_relative_accuracy():
    # To leading order in t, P(TTT -> CCC) is t^3 / 3! times the sum over the six orders of the changes.
    t, pi = 1e-9, twin.EQUAL
    q = twin.rate_matrix(2.2, 0.5, pi)
    q /= -pi @ np.diag(q)
    expected = np.log(np.linalg.matrix_power(q, 3)[0, twin.CODONS.index("CCC")] * t**3 / 6 / 61)
    gene = gene_of(Node(children=[Node("a", t), Node("b")]), {"a": "TTT", "b": "CCC"}, "Fequal")
    assert by_site(gene, [(1.0, [0.5])])[0] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("shape", ["ladder", "star"])
def test_likelihoods_far_below_the_smallest_double_are_rescaled(shape):
    rng = np.random.default_rng(0)
    tree = random_tree(rng, 240, 900.0, "ladder")
    tree = Node(children=tree.tips()) if shape == "star" else tree
    sequences = {tip.name: "".join(rng.choice(twin.CODONS, 3)) for tip in tree.tips()}
    gene, classes = gene_of(tree, sequences), [(1.0, [0.5])]
    found = by_site(gene, classes)
    assert found.max() < np.log(5e-324)
    np.testing.assert_allclose(found, twin_by_site(tree, sequences, gene, classes), rtol=1e-10)


def test_rerooting_and_the_order_of_sequences_and_sites_change_nothing(selected_gene):
    tree, sequences, *_ = selected_gene
    expected = by_site(gene_of(tree, sequences), THREE_CLASSES)
    backwards = {name: "".join(twin.split(row)[::-1]) for name, row in reversed(sequences.items())}
    for edge in range(1, len(tree.branches()), 2):
        moved = dendropy.Tree.get(data=tree.newick() + ";", schema="newick", rooting="force-rooted")
        edge = list(moved.preorder_edge_iter())[edge]
        moved.reroot_at_edge(edge, length1=edge.length * 0.3, length2=edge.length * 0.7)
        rerooted = twin_tree(moved.as_string("newick", suppress_rooting=True))
        np.testing.assert_allclose(by_site(gene_of(rerooted, backwards), THREE_CLASSES)[::-1], expected, atol=1e-10)


def test_missing_data_add_nothing(selected_gene):
    tree, sequences, *_ = selected_gene
    expected = by_site(gene_of(tree, sequences, "Fequal"), THREE_CLASSES)
    padded = {name: row + "---NNN" for name, row in sequences.items()} | {"blank": "-" * 366}
    bigger = Node(children=[*tree.children, Node("blank", 0.3)])
    np.testing.assert_allclose(by_site(gene_of(bigger, padded, "Fequal"), THREE_CLASSES), [*expected, 0, 0], atol=1e-11)


def test_sharing_the_work_below_unlabelled_subtrees_changes_nothing():
    rng = np.random.default_rng(8)
    tree = random_tree(rng, 14, 3.0)
    tree.tips()[3].label = 1
    sequences, _ = evolve(rng, tree, 200, [(1.0, [0.4])])
    gene = gene_of(tree, sequences)
    plan = gene.plan(gene.tree.labels)
    assert 0 < plan.n_background_steps < plan.n_steps
    classes = [(1 / 12, [background, foreground]) for background in (0.1, 1) for foreground in (0.1, 0.5, 1, 2, 9, 99)]
    np.testing.assert_allclose(by_site(gene, classes), twin_by_site(tree, sequences, gene, classes), atol=1e-10)


def everything(likelihood, mixture):
    value, gradient = likelihood.value_and_gradient(mixture)
    product = likelihood.hessian_product(mixture, mixture)
    return np.concatenate([np.ravel(part) for part in jax.tree.leaves((value, gradient, product))])


def test_the_wide_batches_of_a_gpu_give_the_same_derivatives():
    tree, sequences, classes = awkward_gene(3)
    gene = gene_of(tree, sequences)
    narrow, wide = (
        MixtureLikelihood(gene, gene.tree.labels, batching) for batching in (Batching(1, 1), Batching(2, 2))
    )
    mixture = mixture_of(gene, classes, 2.0)
    np.testing.assert_allclose(everything(wide, mixture), everything(narrow, mixture), rtol=1e-9, atol=1e-9)


def test_recomputing_messages_to_save_memory_gives_the_same_derivatives(monkeypatch):
    tree, sequences, classes = awkward_gene(4)
    gene = gene_of(tree, sequences)
    likelihood, mixture = MixtureLikelihood(gene, gene.tree.labels), mixture_of(gene, classes, 2.0)
    kept = everything(likelihood, mixture)
    monkeypatch.setattr(likelihood.kernels[0]._pool, "_most", 0)
    np.testing.assert_allclose(everything(likelihood, mixture), kept, rtol=1e-12)


def test_a_gene_in_chunks_gives_the_same_values_and_derivatives(monkeypatch):
    rng = np.random.default_rng(8)
    tree = random_tree(rng, 12, 9.0)
    tree.branches()[3].label = 1
    classes = [(0.6, [0.2, 0.2]), (0.4, [1.5, 4.0])]
    gene = gene_of(tree, evolve(rng, tree, 1500, classes)[0])
    whole, mixture = MixtureLikelihood(gene, gene.tree.labels), mixture_of(gene, classes, 2.0)
    monkeypatch.setattr("jaxbeb.selection.likelihood.mixture.chunk_blocks", lambda n_branches: 128)
    chunked = MixtureLikelihood(gene, gene.tree.labels)
    assert (len(whole.kernels), len(chunked.kernels) > 3) == (1, True)
    np.testing.assert_allclose(everything(chunked, mixture), everything(whole, mixture), rtol=1e-9, atol=1e-8)


def test_different_genes_padded_into_one_batch_keep_their_values_and_gradients():
    cases = [awkward_gene(seed, n_labels) for seed, n_labels in ((5, 2), (6, 1), (7, 2))]
    genes = [gene_of(tree, sequences) for tree, sequences, _ in cases]
    inputs = []
    for gene in genes:
        plan = gene.plan(gene.tree.labels, min_blocks=512)  # twice the padding of a gene on its own
        omegas = np.array([0.3, 2.0])
        point = ClassPoint(omegas, omegas, gene.rates_of({"kappa": 2.2}), 1.0, padded(gene.tree.lengths, 512))
        point = point_layout(2, gene.substitution, 512).ravel(point)
        counts = np.pad(gene.patterns.counts, (0, plan.pattern_capacity - len(gene.patterns.counts)))
        inputs.append((point, Constants(plan, gene.substitution), counts.astype(float)))

    def evaluate(point, constants, counts):
        markov_chain, plan = chain_of(point, constants), constants.plan
        shapes = chain.workspace_shapes(pruning, Exponentials, plan)
        rubbish = chain.Workspace(*(jax.numpy.full(shape, np.nan) for shape in shapes))
        values, workspace = chain.forward(pruning, markov_chain, plan, rubbish)
        gradient, _ = chain.backward(pruning, markov_chain, plan, workspace, counts, rubbish.store)
        return values @ counts, gradient.branches.lengths

    with jax.enable_x64(True):
        values, gradients = map(np.asarray, jax.jit(jax.vmap(evaluate))(*jax.tree.map(lambda *x: np.stack(x), *inputs)))
    for (tree, sequences, _), gene, value, gradient in zip(cases, genes, values, gradients, strict=True):
        classes = [(1.0, [0.3, 2.0])]
        assert value == pytest.approx(twin_by_site(tree, sequences, gene, classes).sum(), abs=1e-8)
        alone = MixtureLikelihood(gene, gene.tree.labels).value_and_gradient(mixture_of(gene, classes, 2.2))[1]
        np.testing.assert_allclose(gradient[: gene.tree.n_branches], alone.lengths, rtol=1e-8, atol=1e-8)


def test_the_grids_logarithm_is_numpys_over_the_whole_range():
    values = np.append(10 ** np.random.default_rng(0).uniform(-290, 2, 5000), [0.5, 0.5**0.5, 1.0, 2**0.5, 1e-280])
    with jax.enable_x64(True):
        np.testing.assert_allclose(jax.jit(grid._log)(values), np.log(values), rtol=1e-15, atol=1e-13)
