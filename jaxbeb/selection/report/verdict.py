"""What a fit found, in plain words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Flags
from jaxbeb.output.text import short
from jaxbeb.selection.models.catalog import NOT_OF_SELECTION
from jaxbeb.selection.report import wording
from jaxbeb.selection.report.wording import SiteList
from jaxbeb.selection.results import CONFIDENT, MOSTLY_MISSING, SIGNIFICANCE, FitResults, RatioTest

_MOST_NAMED = 30
_HEADLINES = {
    "yes": "There is evidence of positive selection {}.",
    "mixed": "The tests disagree about positive selection {}.",
    "no": "There is no evidence of positive selection {}.",
}


class Finding(NamedTuple):
    tone: str  # "yes", "mixed" or "no"
    headline: str
    sentences: list[str]
    warnings: list[str]


def mostly_gapped(results: FitResults) -> Flags:
    """Results stored without their codons show no gaps."""
    if not results.sites.codons:
        return np.zeros(len(results.sites.column), bool)
    present = [sum(count for _, count in codon_counts(tally)) for tally in results.sites.codons]
    return 1 - np.array(present) / len(results.sequences) > MOSTLY_MISSING


def codon_counts(tally: str) -> list[tuple[str, int]]:
    return [(item[:3], int(item[4:])) for item in tally.split()]


def findings(results: FitResults) -> list[Finding]:
    """Tests of positive selection come first."""
    lists, gapped = list(wording.site_lists(results)), mostly_gapped(results)
    by_question: dict[str, list[RatioTest]] = {}
    for test in sorted(results.tests, key=lambda test: not test.of_selection):
        by_question.setdefault(test.question, []).append(test)
    found = _each_branch(results, lists, gapped)
    for tests in by_question.values():
        own = [one for one in lists if not one.branch and any(test in one.tests for test in tests)]
        found.append(_finding(results, tests, own, gapped))
    every_test = [*results.tests, *(test for one in results.each_branch for test in one.tests)]
    if not any(test.of_selection for test in every_test):
        advice = "To test for it, fit a model with its null: M1a and M2a, M8a and M8, or A-null and A."
        found.append(Finding("no", "No test of positive selection was run.", [advice], []))
    if stopped := [name for name, fit in results.fits.items() if not fit.converged]:
        found[0].warnings.insert(0, f"The fit did not converge for {', '.join(stopped)}. Do not rely on its tests.")
    return found


def _finding(results: FitResults, tests: Sequence[RatioTest], lists: Sequence[SiteList], gapped: Flags) -> Finding:
    by_pair = {(test.null, test.alternative): test for test in tests}
    bootstraps = [(one, test) for one in results.bootstraps or () if (test := by_pair.get((one.null, one.alternative)))]
    passed = [*map(wording.passes, tests), *(one.p_value <= SIGNIFICANCE for one, _ in bootstraps if one.can_pass)]
    tone = "yes" if all(passed) else "mixed" if any(passed) else "no"
    sentences, warnings = ["; ".join(map(wording.outcome, tests)) + "."], wording.caveats(tests)
    if tests[0].of_selection:
        on_foreground = len(results.fits[tests[0].alternative].classes[0].omegas) > 1
        title = _HEADLINES[tone].format("on the foreground" if on_foreground else "in this gene")
        if tone == "no":
            sentences.append("That does not show that there is none: a gene with few changes gives little power.")
    else:
        answer = {"yes": "Yes.", "mixed": "The tests disagree.", "no": "There is no evidence of it."}[tone]
        title = f"{tests[0].question.removesuffix(NOT_OF_SELECTION)} {answer}"
        sentences.append("This is not a test of positive selection.")
    for one, test in bootstraps:
        text = f"The bootstrap gives {one.null} v {one.alternative} p = {one.p_value:.3g}"
        disagrees = one.can_pass and (one.p_value <= SIGNIFICANCE) != wording.passes(test)
        if disagrees:
            text += ", unlike the chi-square test"
        if not one.can_pass:
            text += ", from too few replicates to tell"
        if one.power is not None:
            text += f". Its power is {one.power:.2f} for {wording.effect(results, one)}"
        (warnings if disagrees else sentences).append(f"{text}.")
    for sentence, warning in (_sites(results, own, gapped) for own in lists if any(map(wording.passes, own.tests))):
        sentences.append(sentence)
        warnings += warning
    return Finding("mixed" if warnings and tone == "yes" else tone, title, sentences, warnings)


def _each_branch(results: FitResults, lists: Sequence[SiteList], gapped: Flags) -> list[Finding]:
    if not results.each_branch:
        return []
    of_selection = any(test.of_selection for one in results.each_branch for test in one.tests)
    subject, sentences, warnings = "positive selection" if of_selection else "a difference in omega", [], []
    passed = {
        one.branch: tests
        for one in results.each_branch
        if (tests := [test for test in one.tests if wording.passes(test) and test.of_selection == of_selection])
    }
    for branch, tests in passed.items():
        name = wording.branch_name(results, branch - 1)
        sentences.append(f"On the branch above {name}, " + "; ".join(map(wording.outcome, tests)) + ".")
        warnings += wording.caveats(tests, f" above {name}")
        for sentence, warning in (_sites(results, one, gapped) for one in lists if one.branch == branch):
            sentences.append(sentence)
            warnings += warning
    answer = f"evidence of {subject} on {len(passed)}" if passed else f"no evidence of {subject} on any"
    headline = f"There is {answer} of the {len(results.each_branch)} branches, after correcting for testing them all."
    return [Finding("no" if not passed else "mixed" if warnings else "yes", headline, sentences, warnings)]


def _sites(results: FitResults, one: SiteList, gapped: Flags) -> tuple[str, list[str]]:
    called, sites = np.flatnonzero(one.probabilities > CONFIDENT), results.sites
    state = "in the divergent class" if one.is_divergent else "selected"
    if not len(called):
        return f"Under {one.model}, no single site is {state} with probability above {CONFIDENT}.", []
    by_reference = results.settings.get("reference") is not None
    names = sites.names(by_reference)
    named = [names[site] + sites.residue[site].strip("-") for site in called[:_MOST_NAMED]]
    count = "1 site is" if len(called) == 1 else f"{len(called)} sites are"
    sentence = f"Under {one.model}, {count} {state} with probability above {CONFIDENT}: {', '.join(named)}"
    if len(called) > len(named):
        sentence += " and more"
    warnings = []
    if thin := [names[site] for site in called[gapped[called]]]:
        listed = short(", ".join(thin), 150)
        warnings.append(f"Of {one.model}'s sites, these are gaps in most sequences: {listed}.")
    return f"{sentence}.", warnings
