"""Simulate one dated alignment, and estimate each model's evidence on it."""

import numpy as np

from jaxbeb.dating.alignment import compressed
from jaxbeb.dating.evidence.estimation import estimate_evidence
from jaxbeb.dating.evidence.summaries import estimates_of
from jaxbeb.dating.results import Measured
from jaxbeb.dating.simulate.genealogy import simulate_dated
from jaxbeb.dating.study.results import EvidenceReplicate
from jaxbeb.dating.study.settings import EvidenceStudyRequest


def run_replicate(request: EvidenceStudyRequest, number: int) -> EvidenceReplicate:
    """The scenarios take turns, so that a study is balanced wherever it stops, and can be made longer."""
    scenario, design = list(request.designs().items())[(number - 1) % len(request.scenarios)]
    made = simulate_dated(design, np.random.default_rng([request.seed, number]))
    alignment = compressed(tuple(map(str, range(len(made.dates)))), 1 << made.bases, made.dates)
    findings = estimate_evidence(alignment, request.evidence, (request.seed, number))
    estimates = {
        name: {
            key: Measured(own.estimate, own.se) for key, own in estimates_of(found, request.evidence.estimators).items()
        }
        for name, found in findings.items()
    }
    truth = made.parameters | {"tmrca": float(made.dates.max() - made.genealogy.heights[-1])}
    unmet = tuple(f"{name}: {target}" for name, found in findings.items() for target in found.unmet)
    return EvidenceReplicate(1, number, scenario, truth, estimates, unmet)
