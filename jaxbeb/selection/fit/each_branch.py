"""Test every branch in turn as the foreground."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from jaxbeb.core.notices import Notice
from jaxbeb.runtime.threads import map_on_cores
from jaxbeb.selection.fit.description import describe, ratio_tests_of
from jaxbeb.selection.fit.fitting import Fits, Fitter
from jaxbeb.selection.fit.ratio_tests import holm
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.results import SIGNIFICANCE, BranchTests
from jaxbeb.selection.settings import FitRequest


def fit_each_branch(
    fitter: Fitter, models: Sequence[CodonModel], unlabelled: Fits, request: FitRequest, finished: Callable[[], None]
) -> tuple[list[BranchTests], list[Fits], list[Notice]]:
    """Fit and test the labelled models with each branch as the foreground.

    The `unlabelled` fits, and their surrogate table, are shared. Sites are sought only where a test passes on its own.
    Each branch's optima come back too, where the checks may need them.
    """
    models = [model for model in models if not model.label_per_branch]
    labelled = [model.name for model in models if model.needs_labels]
    count = fitter.gene.tree.n_branches
    fitter.explorer()  # measured once, before the threads fork it

    def on_branch(branch: int) -> tuple[BranchTests, Fits, list[Notice]]:
        own = fitter.forked((np.arange(count) == branch).astype(int))
        optima = own.fit_all(models, known=unlabelled)
        tests, notices = ratio_tests_of(labelled, optima)
        passed = [test for test in tests if test.p_value < SIGNIFICANCE]
        alternatives = {test.alternative for test in passed}
        nulls = {test.null for test in passed}
        fits = {name: describe(own, optima[name], request, in_full=name in alternatives) for name in labelled}
        for name in nulls & set(labelled):  # for each site's share of the statistic
            fits[name] = replace(fits[name], site_lnL=optima[name].by_pattern[fitter.gene.patterns.of_site])
        finished()
        return BranchTests(branch + 1, fits, tuple(tests)), optima if passed or request.checks == "all" else {}, notices

    results, kept, notices = zip(*map_on_cores(on_branch, range(count)), strict=True)
    return _with_holms_correction(results), list(kept), [notice for of_branch in notices for notice in of_branch]


def _with_holms_correction(results: Sequence[BranchTests]) -> list[BranchTests]:
    """Each pair of models is a family of tests, one for each branch."""
    families = defaultdict(list)
    for test in (test for result in results for test in result.tests):
        families[test.null, test.alternative].append(test.p_value)
    corrected = {family: iter(holm(p_values)) for family, p_values in families.items()}
    return [
        replace(result, tests=tuple(replace(t, p_holm=next(corrected[t.null, t.alternative])) for t in result.tests))
        for result in results
    ]
