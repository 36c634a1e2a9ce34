"""Check that branch lengths which the user fixed are on the gene's own scale.

A length counts substitutions per codon. If all are too long, a rare class with a huge omega takes up the surplus, and
the test that adds such a class passes with no selection at all.
"""

from typing import NamedTuple

from jaxbeb.core.notices import Notice
from jaxbeb.core.progress import Progress
from jaxbeb.errors import InputError
from jaxbeb.selection.fit.analysis import Findings, analyse
from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.fit.optimum import WarmStart, no_warm_start
from jaxbeb.selection.fit.ratio_tests import p_value
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.models.choice import Selection
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.parameters import LENGTH_SCALE
from jaxbeb.selection.results import SIGNIFICANCE
from jaxbeb.selection.settings import FitRequest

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


def length_scale(gene: Gene, base: CodonModel) -> LengthScale:
    """`base` is M0, with any shared parameters that the user fixed."""
    gene.require_parameters(base)
    if not gene.tree.lengths.any():
        return LengthScale(1.0, 1.0)
    fixed, scaled = (Fitter(gene, rule, base).one_ratio() for rule in ("fixed", "proportional"))
    statistic = 2 * (scaled.lnL - fixed.lnL)
    return LengthScale(scaled.estimate.values[LENGTH_SCALE], p_value(statistic, df=1, mixture=False))


def analyse_at_fixed_lengths(
    gene: Gene, selection: Selection, request: FitRequest, progress: Progress, warm_start: WarmStart
) -> Findings:
    """`analyse`, but refusing lengths that are in another unit, or that a test of selection passes by."""
    place = request.tree or request.alignment
    scale = length_scale(gene, selection.base)
    misfit = (
        "fixed branch lengths are not this gene's substitutions per codon. The sequences need them multiplied by "
        f"{scale.factor:.2g}; as they are, they distort omega and can pass as selection."
    )
    # M0 alone claims nothing about selection, and is how people find the likelihood of given lengths.
    if scale.is_another_unit and [model.name for model in selection.models] != ["M0"]:
        raise InputError(f"{place}: the {misfit}", _REMEDY)
    found = analyse(gene, selection, request, progress, warm_start)
    if scale.is_another_unit:
        found.notices.append(Notice("length-unit", f"The {misfit} {_REMEDY}", "warning"))
    passed = {key: p for key, p in _p_values_of_selection(found).items() if p < SIGNIFICANCE}
    if passed and scale.p_value < SIGNIFICANCE:
        scaled_request = request.model_copy(update={"branch_lengths": "proportional", "se": "none"})
        scaled = _p_values_of_selection(analyse(gene, selection, scaled_request, progress, no_warm_start))
        if lost := [test for test in passed if scaled.get(test, 0.0) >= SIGNIFICANCE]:
            raise InputError(
                f"{place}: {lost[0]} passes only because the fixed branch lengths do not suit this gene, which needs "
                f"them multiplied by {scale.factor:.2g}. With their scale estimated, p goes from "
                f"{passed[lost[0]]:.2g} to {scaled[lost[0]]:.2g}.",
                _REMEDY,
            )
    return found


def _p_values_of_selection(found: Findings) -> dict[str, float]:
    """By the name of each test."""
    groups = [("", found.tests), *((f" on branch {one.branch}", one.tests) for one in found.each_branch)]
    return {
        f"{test.null} v {test.alternative}{where}": test.p_value if test.p_holm is None else test.p_holm
        for where, tests in groups
        for test in tests
        if test.of_selection
    }
