"""Each model's view of the sites, with the tests and the verdict that say how far to trust it."""

from collections.abc import Iterator
from typing import NamedTuple

from jaxbeb.core.arrays import Floats
from jaxbeb.selection.checks.results import Verdict, WiderTest
from jaxbeb.selection.report import answers, wording
from jaxbeb.selection.results import FitResults, ModelFit, RatioTest, SitePosteriors

LISTED_FROM = 0.5


class SiteList(NamedTuple):
    model: str
    branch: int | None  # under --each-branch, the foreground, from 1
    fit: ModelFit
    posteriors: SitePosteriors  # BEB's, if the model has them
    tests: list[RatioTest]  # those that bear on it
    verdict: Verdict | None  # on their question, if that is of selection
    wider: WiderTest | None  # with this model's BEB under the wider model

    @property
    def name(self) -> str:
        return f"{self.model} on branch {self.branch}" if self.branch else self.model

    @property
    def is_divergent(self) -> bool:
        return self.posteriors.p_divergent is not None

    @property
    def probabilities(self) -> Floats:
        found = self.posteriors.p_divergent if self.is_divergent else self.posteriors.p_positive
        assert found is not None
        return found

    @property
    def heading(self) -> str:
        return "P(divergent)" if self.is_divergent else "P(omega > 1)"

    @property
    def method(self) -> str:
        return "BEB" if self.fit.beb else "NEB"

    @property
    def is_supported(self) -> bool:
        if self.verdict:
            return self.verdict.answer == "selected"
        return bool(self.tests) and all(map(wording.passes, self.tests))

    @property
    def caution(self) -> str:
        """How far to trust the list."""
        if not self.tests:
            return (
                "No test was run for this model, so these sites are not evidence of selection. Fit its null model too."
            )
        outcomes = wording.outcomes(self.tests)
        answer = self.verdict.answer if self.verdict else None
        if answer == "selected":
            return f"Supported: {outcomes}. The verdict names the sites that hold under the wider model too."
        if answer == "fragile":
            return f"FRAGILE: {outcomes}, but see the verdict. Do not rely on these sites."
        if answer == "unchecked" and all(map(wording.passes, self.tests)):
            return f"UNCHECKED: {outcomes}, but no check was run."
        if self.is_supported:
            return f"Supported: {outcomes}."
        return f"NOT SUPPORTED: {outcomes}. Do not rely on these sites."


def site_lists(results: FitResults) -> Iterator[SiteList]:
    """Under --each-branch, only those of branches that pass after correction."""
    groups = [(None, results.fits, results.tests), *((one.branch, one.fits, one.tests) for one in results.each_branch)]
    with_beb = {
        (one.alternative, one.branch): one for one in answers.wider_tests(results) if one.p_positive is not None
    }
    for branch, fits, tests in groups:
        for name, fit in fits.items():
            if posteriors := fit.beb or fit.neb:
                own = [test for test in tests if test.alternative == name]
                closest = sorted(own, key=lambda test: test.df)[:1]
                own = closest if posteriors.p_divergent is not None else [test for test in own if test.of_selection]
                if branch is None or any(map(wording.passes, own)):
                    verdict = answers.verdict_on(results, own[0], branch) if own else None
                    yield SiteList(name, branch, fit, posteriors, own, verdict, with_beb.get((name, branch)))
