"""The wider model's search for site rates, its number of rate classes, and its grid near omega = 1."""

from dataclasses import replace

import numpy as np
import pytest

from jaxbeb.selection.checks import wider
from jaxbeb.selection.checks.refits import FittedPair, refitted
from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.fit.optimum import refine
from jaxbeb.selection.fit.site_rate_search import gain_from_more_classes, searched_site_rates
from jaxbeb.selection.likelihood.objective import Estimate
from jaxbeb.selection.models.catalog import M0, M1A, M2A
from jaxbeb.selection.models.modifiers import Modifiers
from jaxbeb.selection.models.priors import FineNearOne
from jaxbeb.selection.sites.empirical_bayes import bayes
from tests.helpers import gene_of, twin_tree
from tests.selection.checks.genes import TREE, simulated


def gene(seed, classes, **options):
    sequences = simulated(seed, classes, **options)[0]
    return gene_of(twin_tree(TREE), {name: "".join(codons) for name, codons in sequences.items()})


def site_test(of_gene):
    optima = Fitter(of_gene).fit_all([M1A, M2A])
    return FittedPair(M2A.nested[0], optima["M1a"], optima["M2a"])


def test_the_search_finds_a_rare_fast_class_from_equal_rates_where_a_climb_stays():
    plain = gene(1, [(1.0, 0.3, 0.3)], site_rates=(1.0,) * 19 + (6.0,))
    one_rate = Fitter(plain).one_ratio()
    objective = Fitter(replace(plain, modifiers=Modifiers(rate_classes=2))).objective(M0)
    equal = Estimate({**one_rate.estimate.values, "rate_p0": 0.5, "rate_ratio0": 1.0}, one_rate.estimate.lengths)
    stuck = refine(objective, equal)
    assert stuck.lnL == pytest.approx(one_rate.lnL, abs=1e-3) and gain_from_more_classes(stuck) > 10

    found = searched_site_rates(objective, equal)
    assert objective.value(objective.coordinates(found.estimate)) == pytest.approx(found.lnL, abs=1e-6)
    shares, rates = refine(objective, found.estimate).mixture.site_rates
    assert shares[1] == pytest.approx(0.05, abs=0.04) and rates[1] / rates[0] == pytest.approx(6, rel=0.4)


def test_rate_classes_are_added_only_while_the_null_needs_them_and_the_test_passes():
    varied = gene(
        2, [(0.7, 0.3, 0.3), (0.3, 1.0, 1.0)], n_codons=900, site_rates=(0.001, 0.25, 0.25, 1.0, 1.0, 3.0, 12.0)
    )
    wide = refitted(site_test(varied), wider.widened(varied))
    assert wider.with_enough_rate_classes(wide, lambda statistic: False) is wide
    assert wider.with_enough_rate_classes(wide, lambda statistic: True) is wide
    more = wider.with_enough_rate_classes(wide, lambda statistic: statistic == wide.statistic)
    assert more.gene.modifiers.rate_classes == 5 and more.null.lnL > wide.null.lnL + 1


def test_the_fine_grid_keeps_the_uniform_prior():
    points, masses = FineNearOne(1, 11).grid(10)
    assert masses.sum() == pytest.approx(1) and masses @ points[:, 0] == pytest.approx(6)
    assert (points < 1.5).sum() == 2


def test_the_fine_grid_follows_an_omega_just_above_1_where_the_papers_cannot():
    fit = site_test(gene(3, [(0.5, 0.02, 0.02), (0.5, 1.2, 1.2)], n_codons=1500)).alternative
    coarse = bayes(fit, M2A.prior, 10).grid["omega2"]
    fine = wider.finer_beb(fit, 10).grid["omega2"]
    assert coarse.values @ coarse.posterior >= 1.5
    assert fine.values[np.argmax(fine.posterior)] == pytest.approx(1.2, abs=0.1)
