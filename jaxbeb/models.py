"""The parts from which users build a codon model of their own."""

from jaxbeb.selection.models.model import Beta, CodonModel, Nested, Test
from jaxbeb.selection.models.parameters import Omega, Positive, Proportion
from jaxbeb.selection.models.priors import Dirichlet, Uniform

__all__ = ["Beta", "CodonModel", "Dirichlet", "Nested", "Omega", "Positive", "Proportion", "Test", "Uniform"]
