"""Sites whose states lie too far apart for one scale: polytomies, and branches of length 0."""

import jax
import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import logsumexp

import jaxbeb
from jaxbeb.selection.likelihood import kernel
from jaxbeb.selection.likelihood.mixture import MixtureLikelihood
from jaxbeb.selection.likelihood.underflow import may_have_underflowed
from tests.helpers import gene_of, mixture_of
from tests.reference import twin
from tests.reference.simulate import write_gene
from tests.reference.twin import Node
from tests.selection.likelihood.test_likelihood import awkward_gene

CLASSES = [(0.7, [0.2]), (0.3, [2.0])]
KAPPA = 2.2
N_TIPS = 48  # few enough for the programs that other tests compile


def transition_matrix(rates, length):
    """Taylor's series on a short branch, since expm loses the digits of a tiny probability."""
    if length > 1e-3:
        return expm(rates * length)
    terms = [np.eye(len(rates))]
    for power in range(1, 9):
        terms.append(terms[-1] @ rates * length / power)
    return sum(terms)


def in_log_space(tree, sequences, kappa=KAPPA, classes=CLASSES):
    """Each site's log-likelihood with equal codon frequencies, by pruning logarithms."""
    matrices = [twin.rate_matrix(kappa, omega, twin.EQUAL) for _, (omega,) in classes]
    mean_rate = sum(-share * twin.EQUAL @ np.diag(rates) for (share, _), rates in zip(classes, matrices, strict=True))

    def below(node, rates):
        if not node.children:
            return np.log(np.array(twin.split(sequences[node.name]))[:, None] == np.array(twin.CODONS))
        return sum(
            logsumexp(np.log(transition_matrix(rates, child.length)) + below(child, rates)[:, None], axis=2)
            for child in node.children
        )

    with np.errstate(divide="ignore"):
        by_class = [logsumexp(below(tree, rates / mean_rate), axis=1, b=twin.EQUAL) for rates in matrices]
    return logsumexp(by_class, axis=0, b=np.array([[share] for share, _ in classes]))


def conflicting_gene(shape):
    """Tips on tiny branches. A codon is common among every second tip, the first third, or every third tip."""
    tips = [Node(f"t{index}", 1e-15 * (1 + index % 3)) for index in range(N_TIPS)]
    sequences = {
        tip.name: ("TTT" if index % 2 else "CCC")
        + ("AAA" if index < 16 else "GGG")
        + ("ACG", "CAT", "GTA")[index % 3]
        + "ATG"
        for index, tip in enumerate(tips)
    }
    if shape == "star":
        return Node(children=tips), sequences
    if shape == "two stars":
        return Node(children=[Node(length=0.1, children=tips[:32]), *tips[32:]]), sequences
    spine = tips[0]
    for tip in tips[1:-2]:
        spine = Node(length={"caterpillar": 0.0, "short caterpillar": 1e-85}[shape], children=[spine, tip])
    return Node(children=[spine, *tips[-2:]]), sequences


@pytest.mark.parametrize("shape", ["star", "two stars", "caterpillar", "short caterpillar"])
def test_no_state_is_lost_where_many_tiny_branches_meet(shape):
    tree, sequences = conflicting_gene(shape)
    gene = gene_of(tree, sequences, "Fequal")
    found = MixtureLikelihood(gene, gene.tree.labels).pattern_log_likelihoods(mixture_of(gene, CLASSES, KAPPA))
    np.testing.assert_allclose(found[gene.patterns.of_site], in_log_space(tree, sequences), rtol=1e-11)


@pytest.mark.parametrize("shape", ["star", "caterpillar"])
def test_the_derivatives_hold_there_too(shape):
    tree, sequences = conflicting_gene(shape)
    gene = gene_of(tree, sequences, "Fequal")
    likelihood, mixture = MixtureLikelihood(gene, gene.tree.labels), mixture_of(gene, CLASSES, KAPPA)
    rng = np.random.default_rng(0)
    direction = jax.tree.map(lambda part: part * rng.normal(size=part.shape), mixture)

    def moved(step):
        return likelihood.value_and_gradient(jax.tree.map(lambda a, b: a + step * b, mixture, direction))

    def along(gradient):
        return sum(jax.tree.leaves(jax.tree.map(np.vdot, gradient, direction)))

    step = 1e-5
    (above, slope_above), (under, slope_under) = moved(step), moved(-step)
    assert along(moved(0)[1]) == pytest.approx((above - under) / (2 * step), rel=1e-6)
    curvature = (along(slope_above) - along(slope_under)) / (2 * step)
    assert along(likelihood.hessian_product(mixture, direction)) == pytest.approx(curvature, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_wide_passes_agree_with_the_fast_ones_on_labels_gaps_and_zero_lengths(seed, monkeypatch):
    tree, sequences, classes = awkward_gene(seed, n_labels=2)
    gene = gene_of(tree, sequences)
    likelihood, mixture = MixtureLikelihood(gene, gene.tree.labels), mixture_of(gene, classes, KAPPA)
    value, gradient = likelihood.value_and_gradient(mixture)
    monkeypatch.setattr(kernel, "may_have_underflowed", lambda *_: True)
    wide_value, wide_gradient = likelihood.value_and_gradient(mixture)
    assert wide_value == pytest.approx(value, rel=1e-12)
    for wide, fast in zip(jax.tree.leaves(wide_gradient), jax.tree.leaves(gradient), strict=True):
        np.testing.assert_allclose(wide, fast, rtol=1e-8, atol=1e-8)


def test_an_impossible_site_or_a_resolved_tree_does_not_need_the_wide_passes():
    star = gene_of(*conflicting_gene("star"), "Fequal")
    unlikely = np.full((1, 4), -np.inf)
    unlikely[0, star.patterns.of_site[3]] = -4.0
    lengths = star.tree.lengths[None].copy()
    assert may_have_underflowed(star, slice(None), lengths, unlikely)
    lengths[0, :20] = 0.0
    assert not may_have_underflowed(star, slice(None), lengths, unlikely)
    ladder = gene_of(*conflicting_gene("caterpillar"), "Fequal")
    assert not may_have_underflowed(ladder, slice(None), np.full((1, ladder.tree.n_branches), 1e-9), unlikely)


def test_a_star_with_tiny_fixed_lengths_is_fitted(tmp_path):
    tree, sequences = conflicting_gene("star")
    files = write_gene(tmp_path, tree, sequences)
    fit = jaxbeb.fit(*files, models="M0", codon_freq="Fequal", branch_lengths="fixed", se="none").fits["M0"]
    kappa, omega = (fit.parameters[name].estimate for name in ("kappa", "omega"))
    assert fit.lnL == pytest.approx(in_log_space(tree, sequences, kappa, [(1.0, [omega])]).sum(), rel=1e-9)


@pytest.mark.parametrize(
    ("lengths", "options", "cause"),
    [
        ((0, 0, 0.1), {"fix": {"omega": 0}}, "branches of length 0 in the tree, among them 'a'"),
        ((0, 0.1, 0.1), {"fix": {"omega": 0}}, "omega fixed at 0"),
        ((0, 0.1, 0.1), {"codon_freq": "F61"}, "frequency zero"),
        ((1e-200, 1e-200, 0.1), {"codon_freq": "Fequal"}, "length 1e-200"),
    ],
)
def test_an_impossible_site_is_blamed_on_its_own_cause(tmp_path, lengths, options, cause):
    tree = Node(children=[Node(name, length) for name, length in zip("abc", lengths, strict=True)])
    files = write_gene(tmp_path, tree, {"a": "ATGCCC", "b": "ATGGAA", "c": "ATGCCC"})
    with pytest.raises(jaxbeb.InputError, match=f"codon 2 has probability zero.*{cause}"):
        jaxbeb.fit(*files, models="M0", branch_lengths="fixed", se="none", **options)


def test_the_differentiable_likelihood_loses_no_state_either(tmp_path):
    tree, sequences = conflicting_gene("star")
    likelihood = jaxbeb.log_likelihood(*write_gene(tmp_path, tree, sequences), codon_freq="Fequal")
    with jax.enable_x64(True):
        value, slopes = jax.jit(jax.value_and_grad(likelihood))(
            {"kappa": KAPPA, "omega": 0.5}, likelihood.branch_lengths
        )
    under, at, above = (in_log_space(tree, sequences, KAPPA, [(1.0, [omega])]).sum() for omega in (0.4999, 0.5, 0.5001))
    assert float(value) == pytest.approx(at, rel=1e-10)
    assert float(slopes["omega"]) == pytest.approx((above - under) / 0.0002, rel=1e-5)
