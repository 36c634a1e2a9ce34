"""From one gene's classical findings to its verdicts, with the notices and the masked alignment that go with them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.core.notices import Notice
from jaxbeb.core.progress import Progress
from jaxbeb.selection.checks import explanations
from jaxbeb.selection.checks.results import MisalignedStretch, Refits, Verdict
from jaxbeb.selection.checks.silent_sites import silent_site_notices
from jaxbeb.selection.checks.verdicts import Tested, judge
from jaxbeb.selection.fit.analysis import Findings
from jaxbeb.selection.inputs import Inputs
from jaxbeb.selection.results import Bootstrap, BranchTests, ModelFit, RatioTest
from jaxbeb.selection.settings import FitRequest


class Conclusion(NamedTuple):
    verdicts: tuple[Verdict, ...]
    refits: Refits | None
    tests: tuple[RatioTest, ...]  # the classical ones, now with their caveats
    each_branch: tuple[BranchTests, ...]
    notices: list[Notice]


def conclude(
    found: Findings, bootstraps: Sequence[Bootstrap], inputs: Inputs, request: FitRequest, progress: Progress
) -> Conclusion:
    """Check the significant tests, and give each question of selection its verdict."""
    whole_tree = Tested(inputs.tree.labels, found.tests, found.optima, _beb_of(found.fits), bootstraps)
    tested = [whole_tree, *_each_branch(found)]
    verdicts, refits = judge(found.one_ratio, inputs.alignment.names, tested, request, progress)

    notices = silent_site_notices(inputs.alignment, found.every_fit)
    if refits:
        notices += explanations.screen_notices(refits, [check for verdict in verdicts for check in verdict.checks])
    if refits and refits.misaligned:
        refits = replace(refits, masked_alignment=_masked_fasta(inputs, refits.misaligned))
    each_branch = (replace(one, tests=_with_caveats(one.tests, verdicts, one.branch)) for one in found.each_branch)
    return Conclusion(verdicts, refits, _with_caveats(found.tests, verdicts, None), tuple(each_branch), notices)


def _beb_of(fits: Mapping[str, ModelFit]) -> dict[str, Floats]:
    return {name: fit.beb.p_positive for name, fit in fits.items() if fit.beb and fit.beb.p_positive is not None}


def _each_branch(found: Findings) -> list[Tested]:
    """A check's p-value is corrected as its test's was: multiplied by the number of tests that are no stronger."""
    p_values = defaultdict(list)
    for test in (test for one in found.each_branch for test in one.tests):
        p_values[test.null, test.alternative].append(test.p_value)
    return [
        Tested(
            labels=(np.arange(len(found.each_branch)) == one.branch - 1).astype(int),
            tests=one.tests,
            optima=optima,
            p_positive=_beb_of(one.fits),
            branch=one.branch,
            family={
                (test.null, test.alternative): sum(p >= test.p_value for p in p_values[test.null, test.alternative])
                for test in one.tests
            },
        )
        for one, optima in zip(found.each_branch, found.optima_by_branch, strict=True)
    ]


def _with_caveats(tests: Sequence[RatioTest], verdicts: Sequence[Verdict], branch: int | None) -> tuple[RatioTest, ...]:
    """Each test with a sentence for every small part of the alignment without which it fails."""
    caveats = {
        (verdict.null, verdict.alternative): tuple(
            explanations.caveat(check)
            for check in verdict.checks
            if (check.sequences or check.columns) and check.outcome != "holds"
        )
        for verdict in verdicts
        if verdict.branch == branch
    }
    return tuple(replace(test, caveats=caveats.get((test.null, test.alternative)) or None) for test in tests)


def _masked_fasta(inputs: Inputs, stretches: Sequence[MisalignedStretch]) -> str:
    """Every column of the file, with NNN for each misaligned codon."""
    whole = inputs.whole_alignment
    records = []
    for row, name in enumerate(whole.names):
        codons = np.array(whole.codons(row))
        for stretch in stretches:
            if name in stretch.sequences:
                codons[stretch.first - 1 : stretch.last] = "NNN"
        codons[inputs.gaps[row]] = "---"
        records.append(f">{name}\n{''.join(codons)}\n")
    return "".join(records)
