"""The batched climbs on their own: the host would refine whatever they left, and so hide any fault."""

import numpy as np
import pytest

from jaxbeb.selection.fit.batch import Batch
from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.likelihood.objective import Estimate
from jaxbeb.selection.models.catalog import M0
from tests.helpers import gene_of
from tests.reference.simulate import evolve, random_tree


def test_from_a_far_start_a_batch_alone_reaches_each_genes_optimum():
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, n_tips, 2.0) for n_tips in (4, 5)]
    genes = [gene_of(tree, evolve(rng, tree, 60, [(1.0, [0.3])])[0]) for tree in trees]
    fitters = [Fitter(gene, "proportional") for gene in genes]
    far = {"kappa": 20.0, "omega": 8.0, "length_scale": 0.1}

    def climbed(fitter, warm_start):
        return warm_start(fitter.objective(M0), Estimate(far, fitter.gene.tree.lengths), None)

    for fitter, reached in zip(fitters, Batch(2).map(climbed, fitters), strict=True):
        assert reached.values == pytest.approx(fitter.one_ratio().estimate.values, rel=1e-3)
