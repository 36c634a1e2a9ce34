"""Find, in one gene's results, the verdict and the refit that go with a test."""

from collections.abc import Iterator

import numpy as np

from jaxbeb.core.arrays import Flags
from jaxbeb.selection.checks.results import Verdict, WiderTest
from jaxbeb.selection.models.catalog import short_question
from jaxbeb.selection.results import SIGNIFICANCE, FitResults, RatioTest


def every_test(results: FitResults) -> Iterator[tuple[int | None, RatioTest]]:
    """Each test with its foreground, which only those of --each-branch have."""
    yield from ((None, test) for test in results.tests)
    yield from ((one.branch, test) for one in results.each_branch for test in one.tests)


def verdicts_of(results: FitResults) -> tuple[Verdict, ...]:
    """The stored verdicts. Results from before 0.6.0 have none, and their significant tests count as unchecked."""
    if results.verdicts is not None:
        return results.verdicts
    asked: dict[str, dict[int | None, list[RatioTest]]] = {}
    for branch, test in every_test(results):
        if test.of_selection:
            asked.setdefault(test.question, {}).setdefault(branch, []).append(test)
    verdicts = []
    for by_branch in asked.values():
        found = [_unchecked(tests, branch) for branch, tests in by_branch.items()]
        significant = [verdict for verdict in found if verdict.answer == "unchecked"]
        verdicts += significant or [min(found, key=lambda verdict: verdict.p_value)]
    return tuple(verdicts)


def _unchecked(tests: list[RatioTest], branch: int | None) -> Verdict:
    p_values = [test.decisive_p for test in tests]
    return Verdict(
        question=short_question(tests[0].question),
        answer="unchecked" if min(p_values) < SIGNIFICANCE else "no evidence",
        p_value=max(p_values),
        sites=(),
        checks=(),
        null=tests[0].null,
        alternative=tests[0].alternative,
        classical_p_value=max(p_values),
        branch=branch,
    )


def is_about(verdict: Verdict, test: RatioTest, branch: int | None) -> bool:
    return test.of_selection and (verdict.question, verdict.branch) == (short_question(test.question), branch)


def verdict_on(results: FitResults, test: RatioTest, branch: int | None) -> Verdict | None:
    """Nothing for a test that is not of selection, nor for most branches that do not pass."""
    return next((verdict for verdict in verdicts_of(results) if is_about(verdict, test, branch)), None)


def tests_behind(results: FitResults, verdict: Verdict) -> list[RatioTest]:
    return [test for branch, test in every_test(results) if is_about(verdict, test, branch)]


def wider_tests(results: FitResults) -> tuple[WiderTest, ...]:
    return results.refits.tests if results.refits else ()


def wider_test(results: FitResults, test: RatioTest | Verdict, branch: int | None) -> WiderTest | None:
    """The same pair of models under the wider model, if they were refitted."""
    wanted = test.null, test.alternative, branch
    return next((one for one in wider_tests(results) if (one.null, one.alternative, one.branch) == wanted), None)


def held_sites(results: FitResults, verdict: Verdict) -> Flags:
    """[sites]: whether the verdict names each."""
    return np.isin(results.sites.column, verdict.sites)
