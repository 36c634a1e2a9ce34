"""Score a study of two dated-tree models: how often each estimator picks the true one, and its ROC curve."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.dating.results import Measured
from jaxbeb.dating.study.results import Classification, EvidenceReplicate, RocCurve


def _support(replicates: Sequence[EvidenceReplicate], scenario: str, estimator: str) -> Floats:
    """Each replicate's support for the first model over the second. One without an estimate counts as undecided."""
    estimates = [one.estimates.values() for one in replicates if one.scenario == scenario]
    pairs = np.array([[model[estimator].estimate for model in models] for models in estimates], float)
    differences = np.nan_to_num(pairs[:, 0] - pairs[:, 1])
    return -differences if estimator == "aicm" else differences


def _estimators(replicates: Sequence[EvidenceReplicate]) -> list[str]:
    return list(next(iter(replicates[0].estimates.values())))


def classifications(replicates: Sequence[EvidenceReplicate], truths: Mapping[str, str]) -> Iterator[Classification]:
    """How often each estimator picks the true model in each scenario. `truths` names that model."""
    from scipy.stats import binomtest

    first = next(iter(replicates[0].estimates))
    for scenario, truth in truths.items():
        for estimator in _estimators(replicates):
            support = _support(replicates, scenario, estimator)
            count = len(support)
            correct = int((support > 0 if truth == first else support < 0).sum())
            low, high = map(float, binomtest(correct, count).proportion_ci())
            se = float(support.std(ddof=1)) / math.sqrt(count) if count > 1 else None
            yield Classification(
                scenario, truth, estimator, count, correct, low, high, Measured(float(support.mean()), se)
            )


def roc_curves(replicates: Sequence[EvidenceReplicate], truths: Mapping[str, str]) -> Iterator[RocCurve]:
    """For each scenario in which the second model is true, against all those in which the first is."""
    first = next(iter(replicates[0].estimates))
    nulls = [scenario for scenario, truth in truths.items() if truth == first]
    for scenario in (name for name in truths if nulls and name not in nulls):
        for estimator in _estimators(replicates):
            sides = (
                np.concatenate([_support(replicates, name, estimator) for name in nulls]),
                _support(replicates, scenario, estimator),
            )
            cutoffs = np.append(-np.inf, np.unique(np.concatenate(sides)))
            false, true = (np.searchsorted(np.sort(side), cutoffs, "right") / len(side) for side in sides)
            yield RocCurve(scenario, estimator, false, true, float(np.trapezoid(true, false)))
