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
    class_of_site = rng.choice(len(proportions), design.n_codons, p=proportions / proportions.sum())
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
    by_class = [np.flatnonzero(class_of_site == index) for index in range(len(proportions))]
    blocks = [(index, own[at : at + SITES]) for index, own in enumerate(by_class) for at in range(0, len(own), SITES)]
    seeds = rng.integers(2**32, size=(len(blocks), 2), dtype=np.uint32)
    cells = np.empty((len(tree.tips), design.n_codons), np.uint16)

    def fill(block: int) -> None:
        index, sites = blocks[block]
        own_omegas = padded(omegas[index], label_capacity)
        states = np.asarray(_EVOLVE(seeds[block], substitution, own_omegas, mean_omegas, branches))
        cells[:, sites] = _CELL_OF_CODON[states[tree.tips, : len(sites)]]

    map_on_cores(fill, range(len(blocks)))
    names = tuple(tree.names[tip] for tip in tree.tips)
    alignment = Alignment(names, cells, np.arange(1, design.n_codons + 1), design.code)
    classes = tuple(map(SiteClass, table.names, proportions.tolist(), omegas))
    return Simulated(masked_like(alignment, design.like) if design.like else alignment, values, classes, class_of_site)
