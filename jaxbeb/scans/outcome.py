"""What a scan keeps of one gene's results."""

import numpy as np

from jaxbeb.io.alignment import FINAL_STOPS
from jaxbeb.io.tree import PRUNED
from jaxbeb.report import wording
from jaxbeb.results.records import FitResults
from jaxbeb.results.scans import GeneOutcome, GeneTest, SelectedSite


def gene_outcome(name: str, key: str, results: FitResults) -> GeneOutcome:
    def branch(number: int | None) -> str | None:
        return results.branches.names[number - 1] if number else None

    sites, bootstrapped = results.sites, {(one.null, one.alternative): one.p_value for one in results.bootstraps or ()}
    groups = [(None, results.tests), *((one.branch, one.tests) for one in results.each_branch)]
    tests = tuple(
        GeneTest(
            t.null,
            t.alternative,
            t.of_selection,
            t.statistic,
            t.p_value,
            branch(number),
            bootstrapped.get((t.null, t.alternative)),
        )
        for number, own in groups
        for t in own
    )
    selected = tuple(
        SelectedSite(
            one.model,
            int(sites.column[s]),
            int(sites.position[s]),
            sites.residue[s],
            float(one.probabilities[s]),
            branch(one.branch),
        )
        for one in wording.site_lists(results)
        if one.fit.beb
        for s in np.flatnonzero(one.probabilities > wording.CONFIDENT)
    )
    warnings = [text for text in results.notices if not text.startswith((PRUNED, FINAL_STOPS))]
    warnings += [text for _, own in groups for text in wording.caveats(own)]
    size = len(results.sequences), len(sites.column)
    return GeneOutcome(1, name, key, "ok", None, *size, tests, selected, tuple(warnings), sites.reference)
