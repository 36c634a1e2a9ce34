"""What to simulate, and the drawing of its parameters. No JAX, so that a design is checked at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from jaxbeb.core.alignment import Alignment
from jaxbeb.core.arrays import Floats
from jaxbeb.core.genetic_code import GeneticCode
from jaxbeb.core.tree import Tree
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.modifiers import Modifiers
from jaxbeb.selection.models.parameters import Omega, Proportion, Values
from jaxbeb.selection.models.priors import Dirichlet, Prior, Uniform
from jaxbeb.selection.results import ModelFit


@dataclass(frozen=True, eq=False)
class Design:
    tree: Tree  # with lengths in substitutions per codon
    n_codons: int
    code: GeneticCode
    model: CodonModel
    values: Values  # the model's parameters and the modifiers', but for those that are drawn
    frequencies: Floats  # [64]
    mutation_frequencies: Floats | None = None  # [3, 4], in the MG, CF3x4 and FMutSel models
    selection_on_codons: bool = False  # FMutSel's
    priors: Mapping[str, Prior] = field(default_factory=dict)  # on the other parameters
    like: Alignment | None = None  # whose gaps and ambiguous bases are missing from every replicate too
    modifiers: Modifiers = field(default_factory=Modifiers)

    def draw(self, rng: np.random.Generator) -> dict[str, float]:
        """One replicate's parameters: the given values, and a draw from each prior."""
        values = {**self.model.fixed, **self.values}
        for key, prior in self.priors.items():
            names = key.split(",")
            if isinstance(prior, Uniform):
                values[key] = rng.uniform(prior.lower, prior.upper)
            else:
                values |= dict(zip(names, rng.dirichlet(prior.concentrations).tolist(), strict=False))
        return values


def default_priors(model: CodonModel) -> dict[str, Prior]:
    """BEB's priors or, for a model that has no BEB, the like: they go by each parameter's range."""
    if model.prior:
        return dict(model.prior)
    priors: dict[str, Prior] = {
        ",".join(simplex.free): Dirichlet(*[1] * (len(simplex.free) + 1))
        for simplex in model.space.simplexes
        if simplex.free
    }
    for name, kind in model.space.free.items():
        if isinstance(kind, Omega):
            priors[name] = Uniform(1, 11) if kind.lower >= 1 else Uniform(0, min(kind.upper, 3))
        elif not isinstance(kind, Proportion):
            priors[name] = Uniform(0, 2)
    return priors


def table_model(name: str, rows: Mapping[str, tuple[float, ...]], label_per_branch: bool = False) -> CodonModel:
    """A model with no parameters. Proportions that were rounded are scaled to add up."""
    total = sum(row[0] for row in rows.values())
    scaled = {key: (row[0] / total, *row[1:]) for key, row in rows.items()}
    return CodonModel(name, {}, lambda: scaled, label_per_branch=label_per_branch)


def design_of_fit(
    name: str, fit: ModelFit, tree: Tree, n_codons: int, code: GeneticCode, codon_freq: str, modifiers: Modifiers
) -> Design:
    """The design that simulates from a fit's classes, rates and frequencies, on its fitted `tree`."""
    rows = {one.name: (one.proportion, *one.omegas.tolist()) for one in fit.classes}
    model = table_model(name, rows, label_per_branch=name == "free-ratio")
    if model.needs_labels:
        model = replace(model, label_numbers=tuple(np.unique(tree.labels).tolist()))
    return Design(
        tree=tree,
        n_codons=n_codons,
        code=code,
        model=model,
        values={name: fit.parameters[name].estimate for name in modifiers.parameters},
        frequencies=fit.codon_frequencies,
        mutation_frequencies=fit.mutation_frequencies,
        selection_on_codons=codon_freq.startswith("FMutSel"),
        modifiers=modifiers,
    )
