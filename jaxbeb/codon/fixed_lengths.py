"""Check that branch lengths which the user fixed are on the gene's own scale.

A length counts substitutions per codon. If all are too long, a rare class with a huge omega takes up the surplus, and
the test that adds such a class passes with no selection at all.
"""

from collections.abc import Iterable
from typing import NamedTuple

from jaxbeb.codon.fitting import Fitter
from jaxbeb.codon.gene import Gene
from jaxbeb.config.request import FitRequest
from jaxbeb.errors import InputError
from jaxbeb.inference.ratio_tests import p_value
from jaxbeb.models.model import CodonModel
from jaxbeb.models.parameters import LENGTH_SCALE
from jaxbeb.results.records import SIGNIFICANCE, RatioTest

# Lengths per nucleotide need a factor of about 3. Those of a mixture can be twice M0's, so less than 1 is allowed more.
_PLAUSIBLE_FACTORS = (1 / 3, 2.0)
_BEYOND_CHANCE = 1e-4  # a p-value; a short gene's factor is far from 1 by chance, and a scan has thousands of genes
_REMEDY = "Use --branch-lengths proportional, which keeps the tree's shape and estimates that factor."


class LengthScale(NamedTuple):
    """The factor by which M0 would multiply the lengths, and the p-value of a factor of 1."""

    factor: float
    p_value: float

    @property
    def is_another_unit(self) -> bool:
        lowest, highest = _PLAUSIBLE_FACTORS
        return self.p_value < _BEYOND_CHANCE and not lowest < self.factor < highest

    @property
    def is_in_doubt(self) -> bool:
        return self.p_value < SIGNIFICANCE


def length_scale(gene: Gene, base: CodonModel) -> LengthScale:
    """`base` is M0, with any shared parameters that the user fixed."""
    if not gene.tree.lengths.any():
        return LengthScale(1.0, 1.0)
    fixed, scaled = (Fitter(gene, rule, base).one_ratio() for rule in ("fixed", "proportional"))
    statistic = 2 * (scaled.lnL - fixed.lnL)
    return LengthScale(scaled.estimate.values[LENGTH_SCALE], p_value(statistic, df=1, mixture=False))


def refuse_another_unit(scale: LengthScale, request: FitRequest) -> None:
    if scale.is_another_unit:
        raise InputError(
            f"{request.tree or request.alignment}: the fixed branch lengths are not this gene's substitutions per "
            f"codon. The sequences need them multiplied by {scale.factor:.2g}, and the misfit would distort omega and "
            "can pass as selection.",
            _REMEDY,
        )


def refuse_false_signal(
    scale: LengthScale, fixed: Iterable[RatioTest], scaled: Iterable[RatioTest], request: FitRequest
) -> None:
    """Refuse lengths at which a test passes that fails once they are scaled. Both list the same tests, in order."""
    for held, freed in zip(fixed, scaled, strict=False):
        if held.of_selection and held.p_value < SIGNIFICANCE <= freed.p_value:
            raise InputError(
                f"{request.tree or request.alignment}: {held.null} v {held.alternative} passes only because the fixed "
                f"branch lengths do not suit this gene, which needs them multiplied by {scale.factor:.2g}. Its p-value "
                f"goes from {held.p_value:.2g} to {freed.p_value:.2g} when they are.",
                _REMEDY,
            )
