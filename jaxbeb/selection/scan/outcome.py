"""What a scan keeps of one gene's results."""

import numpy as np

from jaxbeb.core.notices import Notice
from jaxbeb.selection.inputs import JOINED_FOREGROUND
from jaxbeb.selection.report import wording
from jaxbeb.selection.results import CONFIDENT, FitResults, RatioTest
from jaxbeb.selection.scan.results import GeneOutcome, GeneTest, SelectedSite


def gene_outcome(name: str, key: str, results: FitResults, foreground_is_joined: bool) -> GeneOutcome:
    tests = [_gene_test(results, test, None, foreground_is_joined) for test in results.tests]
    tests += [_gene_test(results, test, one.branch, False) for one in results.each_branch for test in one.tests]
    return GeneOutcome(
        schema=1,
        gene=name,
        key=key,
        status="ok",
        n_sequences=len(results.sequences),
        n_codons=len(results.sites.column),
        tests=tuple(tests),
        sites=_selected_sites(results),
        warnings=tuple(str(notice) for notice in results.notices if _concerns_the_gene(notice, results)),
        reference=results.sites.reference,
        version=results.versions["jaxbeb"],
        names_were_matched=any(notice.kind == "matched-names" for notice in results.notices),
    )


def _concerns_the_gene(notice: Notice, results: FitResults) -> bool:
    """Rather than some of its tests. Routine notices would hide the rest, so only the gene's own results keep them."""
    tested = {name for test in results.tests for name in (test.null, test.alternative)}
    return notice.severity != "routine" and notice.kind != JOINED_FOREGROUND.kind and not tested & set(notice.models)


def _branch_name(results: FitResults, number: int | None) -> str | None:
    return results.branches.names[number - 1] if number else None


def _gene_test(results: FitResults, test: RatioTest, branch: int | None, foreground_is_joined: bool) -> GeneTest:
    pair = test.null, test.alternative
    bootstraps = [one for one in results.bootstraps or () if (one.null, one.alternative) == pair]
    is_joined = foreground_is_joined and _uses_labels(results, test)
    warnings = wording.caveats([test])
    warnings += [str(notice) for notice in results.notices if set(notice.models) & set(pair)]
    if is_joined:
        warnings.append(str(JOINED_FOREGROUND))
    return GeneTest(
        null=test.null,
        alternative=test.alternative,
        of_selection=test.of_selection,
        statistic=test.statistic,
        p_value=test.p_value,
        branch=_branch_name(results, branch),
        bootstrap_p=bootstraps[0].p_value if bootstraps else None,
        question=test.question,
        foreground_is_joined=is_joined,
        warnings=tuple(warnings),
    )


def _uses_labels(results: FitResults, test: RatioTest) -> bool:
    """Whether either model has an omega for each label, as opposed to one for all branches or one for each."""
    n_labels = len(set(results.branches.labels.tolist()))
    return any(len(results.fits[name].classes[0].omegas) == n_labels for name in (test.null, test.alternative))


def _selected_sites(results: FitResults) -> tuple[SelectedSite, ...]:
    sites = results.sites
    return tuple(
        SelectedSite(
            model=one.model,
            column=int(sites.column[site]),
            position=int(sites.position[site]),
            residue=sites.residue[site],
            probability=float(one.probabilities[site]),
            branch=_branch_name(results, one.branch),
        )
        for one in wording.site_lists(results)
        if one.fit.beb
        for site in np.flatnonzero(one.probabilities > CONFIDENT)
    )
