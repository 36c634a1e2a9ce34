"""What a fit found, in plain words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Flags
from jaxbeb.output.text import short
from jaxbeb.selection.checks.results import Verdict
from jaxbeb.selection.models.catalog import NOT_OF_SELECTION
from jaxbeb.selection.report import answers, wording
from jaxbeb.selection.report.columns import mostly_gapped
from jaxbeb.selection.report.site_lists import SiteList, site_lists
from jaxbeb.selection.results import CONFIDENT, SIGNIFICANCE, FitResults, RatioTest

_MOST_NAMED = 30
_HEADLINES = {
    "selected": "There is evidence of positive selection {}.",
    "fragile": "The signal of positive selection {} is fragile: do not report it as selection.",
    "unchecked": "A test of positive selection {} is significant, but it is unchecked.",
    "no evidence": "There is no evidence of positive selection {}.",
}
_TONES = {"selected": "yes", "fragile": "mixed", "unchecked": "mixed", "no evidence": "no"}
_UNCHECKED = (
    "Misalignment, recombination, rate variation and multiple hits can each pass these tests without any selection."
)


class Finding(NamedTuple):
    tone: str  # "yes", "mixed" or "no"
    headline: str
    sentences: list[str]
    warnings: list[str]
    verdict: Verdict | None = None


class _Remarks(NamedTuple):
    sentences: list[str]
    warnings: list[str]


def selection_findings(results: FitResults) -> list[Finding]:
    """One for each verdict."""
    found = [_of_verdict(results, verdict) for verdict in answers.verdicts_of(results)]
    if not found:
        advice = "To test for it, fit a model with its null: M1a and M2a, M8a and M8, or A-null and A."
        found.append(Finding("no", "No test of positive selection was run.", [advice], []))
    if stopped := [name for name, fit in results.fits.items() if not fit.converged]:
        found[0].warnings.insert(0, f"The fit did not converge for {', '.join(stopped)}. Do not rely on its tests.")
    return found


def findings(results: FitResults) -> list[Finding]:
    """The verdicts, if there are any, come before the answers to the other questions."""
    by_question: dict[str, list[RatioTest]] = {}
    for test in results.tests:
        if not test.of_selection:
            by_question.setdefault(test.question, []).append(test)
    others = _branches_that_differ(results) + [_of_other_question(results, tests) for tests in by_question.values()]
    if answers.verdicts_of(results):
        return selection_findings(results) + others
    return others + selection_findings(results)


def _of_verdict(results: FitResults, verdict: Verdict) -> Finding:
    tests = answers.tests_behind(results, verdict)
    sentences = [verdict.reason] if verdict.reason else []
    sentences.append(_classical_outcomes(results, verdict, tests))
    warnings = list(verdict.warnings)
    remarks = [_bootstraps(results, tests)]
    if verdict.answer == "selected":
        remarks.append(_held_sites(results, verdict))
    elif verdict.answer == "unchecked":
        remedy = "Fit the gene again" if results.verdicts is None else "Leave out --checks none"
        warnings += [f"{_UNCHECKED} {remedy} to check for them.", *wording.caveats(tests)]
        remarks += _classical_sites(results, tests, verdict.branch)
    elif verdict.answer == "no evidence":
        sentences.append("That does not show that there is none: a gene with few changes gives little power.")
    remarks.append(_checked_codons_in_reference(results, verdict))
    sentences += [sentence for one in remarks for sentence in one.sentences]
    warnings += [warning for one in remarks for warning in one.warnings]
    headline = _HEADLINES[verdict.answer].format(_place(results, verdict))
    return Finding(_TONES[verdict.answer], headline, sentences, warnings, verdict)


def _place(results: FitResults, verdict: Verdict) -> str:
    if verdict.branch is None:
        if len(results.fits[verdict.alternative].classes[0].omegas) > 1:
            return "on the foreground"
        # "In this gene" would seem to contradict another answer about some of its branches.
        return "in this gene" if len(answers.verdicts_of(results)) == 1 else "across the whole tree"
    if verdict.answer == "no evidence":
        return f"on any of the {len(results.each_branch)} branches"
    return f"on the branch above {wording.branch_name(results, verdict.branch - 1)}"


def _classical_outcomes(results: FitResults, verdict: Verdict, tests: Sequence[RatioTest]) -> str:
    text = f"Under the classical models, {wording.outcomes(tests)}"
    if verdict.branch is None:
        return f"{text}."
    if verdict.answer == "no evidence":
        return f"{text} on the closest branch, above {wording.branch_name(results, verdict.branch - 1)}."
    return f"{text}, after correcting for testing all {len(results.each_branch)} branches."


def _held_sites(results: FitResults, verdict: Verdict) -> _Remarks:
    """How a selected gene fared under the wider model, and the sites that its verdict names."""
    wide = answers.wider_test(results, verdict, verdict.branch)
    assert wide
    passed = (
        f"{wide.null} v {wide.alternative} still passes with rate variation among sites and changes of two or three "
        f"bases (p {wording.p_value(wide.p_value, '= ')})."
    )
    if wide.p_positive is None:
        return _Remarks([passed, f"{wide.alternative} has no Bayes empirical Bayes, so no site is named."], [])
    held = answers.held_sites(results, verdict)
    rule = f"probability above {CONFIDENT} under both {wide.alternative} and its wider model"
    if not held.any():
        unsure = f"The gene is selected, but no single site is certain: none changes its amino acid and has {rule}."
        return _Remarks([passed, unsure], [])
    return _Remarks([passed, f"{_counted(held)} selected with {rule}: {_named(results, held)}."], _gaps(results, held))


def _classical_sites(results: FitResults, tests: Sequence[RatioTest], branch: int | None) -> list[_Remarks]:
    """The sites of each model that passes one of these tests."""
    passed = list(filter(wording.passes, tests))
    lists = [one for one in site_lists(results) if one.branch == branch and any(test in one.tests for test in passed)]
    return [_called_sites(results, one) for one in lists]


def _called_sites(results: FitResults, one: SiteList) -> _Remarks:
    called = one.probabilities > CONFIDENT
    state = f"{'in the divergent class' if one.is_divergent else 'selected'} with probability above {CONFIDENT}"
    if not called.any():
        return _Remarks([f"Under {one.model}, no single site is {state}."], [])
    sentence = f"Under {one.model}, {_counted(called)} {state}: {_named(results, called)}."
    return _Remarks([sentence], _gaps(results, called, f"{one.model}'s sites"))


def _counted(chosen: Flags) -> str:
    return "1 site is" if chosen.sum() == 1 else f"{chosen.sum()} sites are"


def _numbers(results: FitResults) -> list[str]:
    return results.sites.names(by_reference=results.settings.get("reference") is not None)


def _named(results: FitResults, chosen: Flags) -> str:
    numbers = _numbers(results)
    named = [numbers[site] + results.sites.residue[site].strip("-") for site in np.flatnonzero(chosen)]
    text = ", ".join(named[:_MOST_NAMED])
    if len(named) > _MOST_NAMED:
        text += f" and {len(named) - _MOST_NAMED} more in sites.tsv"
    if results.settings.get("reference") is not None:
        text += f" (numbered in {short(results.sites.reference)})"
    return text


def _gaps(results: FitResults, chosen: Flags, subject: str = "the verdict's sites") -> list[str]:
    numbers = _numbers(results)
    thin = [numbers[site] for site in np.flatnonzero(chosen & mostly_gapped(results))]
    return [f"Of {subject}, these are gaps in most sequences: {short(', '.join(thin), 150)}."] if thin else []


def _checked_codons_in_reference(results: FitResults, verdict: Verdict) -> _Remarks:
    """The checks count alignment columns, which a user who named a reference would take for its positions."""
    failed = [check for check in verdict.checks if check.name == "codons" and check.outcome != "holds"]
    if results.settings.get("reference") is None or not failed:
        return _Remarks([], [])
    sites = results.sites
    places = [
        f"codon {sites.column[site]} is {f'position {sites.position[site]}' if sites.position[site] else 'a gap'}"
        for site in np.flatnonzero(np.isin(sites.column, [column for check in failed for column in check.columns]))
    ]
    return _Remarks([f"The checks count alignment columns. In {short(sites.reference)}, {' and '.join(places)}."], [])


def _bootstraps(results: FitResults, tests: Sequence[RatioTest]) -> _Remarks:
    by_pair = {(test.null, test.alternative): test for test in tests}
    remarks = _Remarks([], [])
    for one in results.bootstraps or ():
        if not (test := by_pair.get((one.null, one.alternative))):
            continue
        text = f"The bootstrap gives {one.null} v {one.alternative} p = {one.p_value:.3g}"
        disagrees = one.can_pass and (one.p_value <= SIGNIFICANCE) != wording.passes(test)
        if disagrees:
            text += ", unlike the chi-square test"
        if not one.can_pass:
            text += ", from too few replicates to tell"
        if one.power is not None:
            text += f". Its power is {one.power:.2f} for {wording.effect(results, one)}"
        (remarks.warnings if disagrees else remarks.sentences).append(f"{text}.")
    return remarks


def _of_other_question(results: FitResults, tests: Sequence[RatioTest]) -> Finding:
    """A question that is not of selection has no verdict, and is answered by its classical tests."""
    bootstraps = _bootstraps(results, tests)
    passed = list(map(wording.passes, tests))
    if bootstraps.warnings or any(passed) != all(passed):
        tone, answer = "mixed", "The tests disagree."
    elif all(passed):
        tone, answer = "yes", "Yes."
    else:
        tone, answer = "no", "There is no evidence of it."
    sentences = [f"{wording.outcomes(tests)}.", "This is not a test of positive selection."]
    warnings = wording.caveats(tests)
    if any(passed) and any(verdict.answer == "fragile" for verdict in answers.verdicts_of(results)):
        warnings.append("Whatever makes the verdict fragile may explain this result too.")
    for remarks in (bootstraps, *_classical_sites(results, tests, None)):
        sentences += remarks.sentences
        warnings += remarks.warnings
    return Finding(tone, f"{tests[0].question.removesuffix(NOT_OF_SELECTION)} {answer}", sentences, warnings)


def _branches_that_differ(results: FitResults) -> list[Finding]:
    """What --each-branch found, if none of its tests is of selection."""
    if not results.each_branch or any(test.of_selection for one in results.each_branch for test in one.tests):
        return []
    passed = {one.branch: tests for one in results.each_branch if (tests := list(filter(wording.passes, one.tests)))}
    sentences, warnings = [], []
    for branch, tests in passed.items():
        sentences.append(f"On the branch above {wording.branch_name(results, branch - 1)}, {wording.outcomes(tests)}.")
        for remarks in _classical_sites(results, tests, branch):
            sentences += remarks.sentences
            warnings += remarks.warnings
    headline = (
        f"There is {'' if passed else 'no '}evidence of a difference in omega on {len(passed) or 'any'} of the "
        f"{len(results.each_branch)} branches, after correcting for testing them all."
    )
    return [Finding("yes" if passed else "no", headline, sentences, warnings)]
