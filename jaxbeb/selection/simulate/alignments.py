"""Simulate codon alignments."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxbeb.core.alignment import Alignment, masked_like, pack_cells
from jaxbeb.core.arrays import Floats, Integers, padded
from jaxbeb.core.genetic_code import CODON_BASES
from jaxbeb.runtime.programs import Program
from jaxbeb.runtime.threads import map_on_cores
from jaxbeb.selection.likelihood.beta import median_classes
from jaxbeb.selection.likelihood.frequency_models import given_frequencies
from jaxbeb.selection.likelihood.plan import bucket
from jaxbeb.selection.likelihood.substitution import Counted, class_generators
from jaxbeb.selection.results import SiteClass
from jaxbeb.selection.simulate.design import Design
from jaxbeb.selection.simulate.evolution import SITES, Branches, evolve

_CELL_OF_CODON = pack_cells(1 << CODON_BASES)


class Simulated(NamedTuple):
    alignment: Alignment
    values: dict[str, float]
    classes: tuple[SiteClass, ...]
    class_of_site: Integers
    site_rates: Floats  # [rate classes]
    rate_class_of_site: Integers

    @property
    def omegas(self) -> Floats:
        """Each site's omega, on the branches with the highest label."""
        return np.array([one.omegas[-1] for one in self.classes])[self.class_of_site]


def _evolve_class(
    seed: jax.Array, substitution: Counted, omegas: jax.Array, mean_omegas: jax.Array, branches: Branches
) -> jax.Array:
    generators, frequencies = class_generators(substitution, substitution.start, omegas, mean_omegas)
    return evolve(seed, generators, frequencies, branches)


_EVOLVE = Program(_evolve_class, cpu_options={})  # so that a seed gives the same sequences beside any GPU


def simulate(design: Design, seed: Sequence[int]) -> Simulated:
    """One replicate. The same `seed` gives the same one, whatever else is simulated and on however many cores."""
    rng = np.random.default_rng(seed)
    tree = design.tree
    values = design.draw(rng)
    table = design.model.table(values, median_classes)
    proportions = np.maximum(table.proportions, 0.0)
    omegas = np.array(table.omegas, float)
    class_of_site = _drawn_classes(rng, proportions, design.n_codons)
    shares, site_rates = np.array(design.modifiers.site_rates(values), float)
    rate_class_of_site = np.zeros(design.n_codons, int)
    if len(shares) > 1:  # a needless draw would change the sequences that a seed gives
        rate_class_of_site = _drawn_classes(rng, np.maximum(shares, 0.0), design.n_codons)
    substitution = given_frequencies(design, values)

    # Sizes come in a few steps, so that few programs are compiled.
    label_capacity = bucket(design.model.n_labels, 2, 4)
    branch_capacity = bucket(tree.n_branches, 256, 4)
    mean_omegas = padded(proportions @ omegas, label_capacity)
    branches = Branches(
        parents=padded(tree.parents[1:].astype(np.int32), branch_capacity),
        labels=padded(design.model.branch_labels(tree.labels).astype(np.int32), branch_capacity),
        lengths=padded(tree.lengths, branch_capacity),
        count=np.int32(tree.n_branches),
    )
    blocks = _blocks_of_like_sites(rate_class_of_site * len(proportions) + class_of_site)
    seeds = rng.integers(2**32, size=(len(blocks), 2), dtype=np.uint32)
    cells = np.empty((len(tree.tips), design.n_codons), np.uint16)

    def fill(block: int) -> None:
        sites = blocks[block]
        own_omegas = padded(omegas[class_of_site[sites[0]]], label_capacity)
        own_branches = branches._replace(lengths=site_rates[rate_class_of_site[sites[0]]] * branches.lengths)
        states = np.asarray(_EVOLVE(seeds[block], substitution, own_omegas, mean_omegas, own_branches))
        cells[:, sites] = _CELL_OF_CODON[states[tree.tips, : len(sites)]]

    map_on_cores(fill, range(len(blocks)))
    names = tuple(tree.names[tip] for tip in tree.tips)
    alignment = Alignment(names, cells, np.arange(1, design.n_codons + 1), design.code)
    if design.like:
        alignment = masked_like(alignment, design.like)
    classes = tuple(map(SiteClass, table.names, proportions.tolist(), omegas))
    return Simulated(alignment, values, classes, class_of_site, site_rates, rate_class_of_site)


def _drawn_classes(rng: np.random.Generator, proportions: Floats, n_sites: int) -> Integers:
    return rng.choice(len(proportions), n_sites, p=proportions / proportions.sum())


def _blocks_of_like_sites(kind_of_site: Integers) -> list[Integers]:
    """The sites, in groups of one kind that are small enough for one call."""
    by_kind = [np.flatnonzero(kind_of_site == kind) for kind in np.unique(kind_of_site)]
    return [sites[start : start + SITES] for sites in by_kind for start in range(0, len(sites), SITES)]
