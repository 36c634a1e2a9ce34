"""What a scan keeps of one gene's results."""

import numpy as np

from jaxbeb.core.notices import Notice
from jaxbeb.selection.checks.results import Verdict
from jaxbeb.selection.inputs import JOINED_FOREGROUND
from jaxbeb.selection.report import answers, wording
from jaxbeb.selection.report.site_lists import SiteList, site_lists
from jaxbeb.selection.results import CONFIDENT, SIGNIFICANCE, FitResults, RatioTest
from jaxbeb.selection.scan.results import GeneAnswer, GeneOutcome, GeneTest, SelectedSite

_FLAWS = "misaligned", "recombinant"  # kinds of notice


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
        verdicts=tuple(_gene_answer(results, verdict) for verdict in answers.verdicts_of(results)),
        flaws=tuple(notice.kind for notice in results.notices if notice.kind in _FLAWS),
    )


def _gene_answer(results: FitResults, verdict: Verdict) -> GeneAnswer:
    return GeneAnswer(
        question=verdict.question,
        answer=verdict.answer,
        p_value=verdict.p_value,
        sites=verdict.sites,
        branch=_branch_name(results, verdict.branch),
        cause=verdict.cause,
        reason=verdict.reason,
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
        checked_p_value=_checked_p_value(results, test, branch),
    )


def _checked_p_value(results: FitResults, test: RatioTest, branch: int | None) -> float | None:
    """A test of selection that could be a discovery counts only as far as its verdict does."""
    if not test.of_selection or test.p_value >= SIGNIFICANCE or results.settings.get("checks") == "none":
        return None
    verdict = answers.verdict_on(results, test, branch)
    # A branch that Holm's correction rejects is never checked, so its own p-value must not make it a discovery.
    return verdict.p_value if verdict else test.decisive_p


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
            holds=_holds(one, int(sites.column[site])),
        )
        for one in site_lists(results)
        if one.fit.beb
        for site in np.flatnonzero(one.probabilities > CONFIDENT)
    )


def _holds(one: SiteList, column: int) -> bool | None:
    return column in one.verdict.sites if one.verdict and one.verdict.answer != "unchecked" else None
