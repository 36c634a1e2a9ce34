"""One answer to each question of positive selection, from its classical tests and their checks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.core.progress import Progress, silent
from jaxbeb.selection.checks import explanations, wider
from jaxbeb.selection.checks.refits import FittedPair
from jaxbeb.selection.checks.results import Check, Refits, Verdict, WiderTest
from jaxbeb.selection.checks.screens import Screens
from jaxbeb.selection.checks.silent_sites import constant_residues
from jaxbeb.selection.checks.trial import Trial
from jaxbeb.selection.fit.optimum import Optimum
from jaxbeb.selection.models.catalog import short_question
from jaxbeb.selection.results import CONFIDENT, SIGNIFICANCE, Bootstrap, RatioTest
from jaxbeb.selection.settings import FitSettings


@dataclass(frozen=True, eq=False)
class Tested:
    """The classical results for one set of branch labels."""

    labels: Integers
    tests: Sequence[RatioTest]
    optima: Mapping[str, Optimum]  # of at least the tests that are to be checked
    p_positive: Mapping[str, Floats]  # BEB's, by model
    bootstraps: Sequence[Bootstrap] = ()
    branch: int | None = None  # under --each-branch, the foreground, from 1
    family: Mapping[tuple[str, str], int] = field(default_factory=dict)  # there, Holm's multiplier for each test


class Judgement(NamedTuple):
    verdicts: tuple[Verdict, ...]
    refits: Refits | None  # none if nothing was refitted


def judge(
    one_ratio: Optimum,
    sequences: tuple[str, ...],
    tested: Sequence[Tested],
    settings: FitSettings,
    progress: Progress = silent,
) -> Judgement:
    """The verdicts. Under --each-branch each branch that passes has its own, or else the closest stands for all."""
    court = _Judge(Screens(one_ratio, sequences), settings, progress)
    by_question: dict[tuple[str, bool], list[Verdict]] = defaultdict(list)
    for group in tested:
        for question in dict.fromkeys(test.question for test in group.tests if test.of_selection):
            by_question[question, group.branch is None].append(court.verdict(group, question))
        if settings.checks == "all":
            court.refit_the_rest(group)
    verdicts: list[Verdict] = []
    for found in by_question.values():
        passed = [verdict for verdict in found if verdict.answer != "no evidence"]
        verdicts += passed or [min(found, key=lambda verdict: verdict.p_value)]
    return Judgement(tuple(verdicts), court.refits())


class _Judge:
    """Decides one gene's verdicts, and keeps the tests that it refits under the wider model."""

    def __init__(self, screens: Screens, settings: FitSettings, progress: Progress) -> None:
        self._screens = screens
        self._settings = settings
        self._progress = progress
        self._wider_tests: dict[tuple[int | None, str, str], WiderTest] = {}
        self._like: Optimum | None = None  # the first null under the wider model

    def verdict(self, group: Tested, question: str) -> Verdict:
        tests = [test for test in group.tests if test.question == question]
        decisive = [test for test in tests if _is_decisive(test, group)]
        test = min(decisive or tests, key=lambda test: _cost(test, group))
        classical = max(own.decisive_p for own in tests)
        verdict = Verdict(
            question=short_question(question),
            answer="no evidence",
            p_value=classical,
            sites=(),
            checks=(),
            null=test.null,
            alternative=test.alternative,
            classical_p_value=classical,
            branch=group.branch,
        )
        passed = [own for own in tests if own.decisive_p < SIGNIFICANCE]
        if not passed:
            return verdict
        weak_null = explanations.weak_null(passed[0].null, passed[0].alternative, is_alone=not decisive)
        if decisive and not any(own in decisive for own in passed):
            return replace(verdict, reason=weak_null)
        if self._settings.checks == "none":
            return replace(verdict, answer="unchecked", reason=None if decisive else weak_null)
        if not decisive:
            return replace(verdict, answer="fragile", p_value=1.0, reason=weak_null, cause="no neutral class")
        if objections := _objections(tests, group.bootstraps):
            return self._fragile(verdict, objections, max(objections, key=lambda check: check.p_value))
        return self._checked(verdict, group, test)

    def _checked(self, verdict: Verdict, group: Tested, test: RatioTest) -> Verdict:
        """The verdict on a question whose classical tests all pass."""
        trial = self._trial(group, test)
        of_the_data = list(trial.checks_of_the_data())
        wide = trial.wider_check()
        checks = [*of_the_data, wide]
        # A cause is sought only as far as it is needed: in the data first, then in the model, then in a few cells.
        causes = _explaining(of_the_data)
        if not causes and wide.outcome == "explains":
            cause, refits = trial.cause_in_wider_model()
            checks += refits
            causes = [cause]
        elif not causes and not wide.converged:  # a null that stops short inflates the statistic
            causes = [replace(wide, name="no convergence", p_value=1.0)]
        elif not causes:
            checks += trial.influence_checks()
            causes = _explaining(checks)
            verdict = replace(verdict, influence=trial.sequence_influence)

        record = trial.wider_test(group.branch, None if causes else self._settings.grid_size)
        self._wider_tests[group.branch, test.null, test.alternative] = record
        verdict = replace(verdict, p_value=max(verdict.p_value, wide.p_value))
        if causes:
            return self._fragile(verdict, checks, causes[0])
        warnings = [explanations.warning(check) for check in _smallest_that_weaken(checks)]
        if trial.skips_spans:
            warnings.append(explanations.SPANS_SKIPPED)
        return replace(
            verdict,
            answer="selected",
            sites=self._sites(group.p_positive.get(test.alternative), record.p_positive),
            checks=tuple(checks),
            warnings=tuple(warnings),
        )

    def _fragile(self, verdict: Verdict, checks: Sequence[Check], cause: Check) -> Verdict:
        """Its p-value is at least that of the check that explains it, so that no scan counts it as a discovery."""
        misaligned = self._screens.misaligned if cause.name == "misalignment" else ()
        return replace(
            verdict,
            answer="fragile",
            p_value=max(verdict.p_value, cause.p_value),
            checks=tuple(checks),
            reason=explanations.reason(cause, misaligned),
            cause=cause.name,
        )

    def _trial(self, group: Tested, test: RatioTest) -> Trial:
        self._progress(f"Checking {test.null} v {test.alternative}", 1.0)
        family = group.family.get((test.null, test.alternative), 1)
        trial = Trial(self._screens, test, FittedPair.of_test(test, group.optima), group.labels, family, self._like)
        self._like = self._like or trial.first_wide.null
        return trial

    def _sites(self, classical: Floats | None, wide: Floats | None) -> tuple[int, ...]:
        """The columns that BEB calls under both models, and at which an amino acid changes."""
        if classical is None or wide is None:
            return ()
        alignment = self._screens.gene.alignment
        called = np.flatnonzero(np.minimum(classical, wide) > CONFIDENT)
        return tuple(
            alignment.columns[np.setdiff1d(called, list(constant_residues(alignment, called))).astype(int)].tolist()
        )

    def refit_the_rest(self, group: Tested) -> None:
        """Refit under the wider model each test that no verdict needed."""
        for test in group.tests:
            if (key := (group.branch, test.null, test.alternative)) not in self._wider_tests:
                self._wider_tests[key] = self._trial(group, test).wider_test(group.branch, None)

    def refits(self) -> Refits | None:
        if not self._wider_tests:
            return None
        screens = self._screens
        return Refits(
            wider_model=wider.as_settings(wider.widened(screens.gene)),
            tests=tuple(self._wider_tests.values()),
            misaligned=screens.misaligned,
            recombination_p_value=screens.recombination.p_value if screens.recombination else None,
            spans=screens.span_trees,
        )


def _is_decisive(test: RatioTest, group: Tested) -> bool:
    if test.alternative not in group.optima:  # a branch that did not pass
        return True
    asked = FittedPair.of_test(test, group.optima).nested.test
    return bool(asked and asked.decisive)


def _cost(test: RatioTest, group: Tested) -> int:
    """Of a refit: the test's site classes."""
    return sum(
        group.optima[name].objective.model.n_classes for name in (test.null, test.alternative) if name in group.optima
    )


def _objections(tests: Sequence[RatioTest], bootstraps: Sequence[Bootstrap]) -> list[Check]:
    """The classical results that contradict a significant test of the same question."""
    found = [
        Check("other test", f"in {test.null} v {test.alternative}", "explains", test.decisive_p, test.statistic)
        for test in tests
        if test.decisive_p >= SIGNIFICANCE
    ]
    asked = {(test.null, test.alternative) for test in tests}
    return found + [
        Check("bootstrap", explanations.DESCRIPTIONS["bootstrap"], "explains", one.p_value)
        for one in bootstraps
        if (one.null, one.alternative) in asked and one.can_pass and one.p_value > SIGNIFICANCE
    ]


def _explaining(checks: Sequence[Check]) -> list[Check]:
    return [check for check in checks if check.outcome == "explains"]


def _smallest_that_weaken(checks: Sequence[Check]) -> list[Check]:
    """Of the checks that weaken a test, all but that without two codons where one of them is enough."""
    weakening = [check for check in checks if check.outcome == "weakens"]
    fewest = min((len(check.columns) for check in weakening if check.name == "codons"), default=0)
    return [check for check in weakening if check.name != "codons" or len(check.columns) == fewest]
