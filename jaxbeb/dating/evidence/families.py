"""Spread a comparison's models over workers, each family of models that share trees on one.

A worker has no disk to save chains on. So it samples for a spell and sends them back, and the driver stores them and
hands them out again. Chains resume exactly, so the spells change no result.
"""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxbeb.core.progress import Progress
from jaxbeb.dating.alignment import DatedAlignment
from jaxbeb.dating.chain_store import ChainStore
from jaxbeb.dating.evidence.estimation import Finding, estimate_evidence, families_of, problems_of
from jaxbeb.dating.mcmc import checkpoint
from jaxbeb.dating.settings import EvidenceRequest
from jaxbeb.runner.mapping import Runner

Arrays = Mapping[str, Any]

_SECONDS_OF_SPELL = 60.0


class _Family(NamedTuple):
    models: list[str]
    chains: dict[str, Arrays]  # of those models that have begun


class _Spell(NamedTuple):
    chains: dict[str, Arrays]  # those that grew
    share: float  # of the family's work, that is done
    findings: dict[str, Finding]  # none until all of it is


class _SpellEnded(Exception):
    pass


class _CarriedChains:
    """A store in memory. The first save after its time is up ends the spell, so every spell makes headway."""

    def __init__(self, chains: Mapping[str, Arrays], seconds: float) -> None:
        self.grown: dict[str, Arrays] = {}
        self._chains = chains
        self._end = time.monotonic() + seconds

    def load[Restored](self, model: str, restore: Callable[[Arrays], Restored]) -> Restored | None:
        return restore(self._chains[model]) if model in self._chains else None

    def save(self, model: str, arrays: Arrays) -> None:
        self.grown[model] = _copied(arrays)
        if time.monotonic() > self._end:
            raise _SpellEnded


def estimate_families(
    alignment: DatedAlignment, request: EvidenceRequest, runner: Runner, store: ChainStore | None, progress: Progress
) -> dict[str, Finding]:
    """Each model's finding, in the request's order."""
    if not (request.workers or request.scheduler):
        runner.start(1)
        return estimate_evidence(alignment, request, (request.seed,), store, progress)
    families = [
        _Family(models, _stored(models, store)) for models in families_of(problems_of(alignment, request), request)
    ]
    findings: dict[str, Finding] = {}
    shares = dict.fromkeys(request.named_models(), 0.0)
    task = partial(_sample_for_a_spell, alignment, request, _SECONDS_OF_SPELL)
    for family, spell in runner.map(task, families, len(families)):
        if store:
            for model, arrays in spell.chains.items():
                store.save(model, arrays)
        family.chains.update(spell.chains)
        findings |= spell.findings
        if not spell.findings:
            runner.put_back(family)
        for model in family.models:
            shares[model] = max(shares[model], spell.share)
        progress(f"{len(findings)} of {len(shares)} models", sum(shares.values()) / len(shares))
    return {model: findings[model] for model in shares}


def _copied(arrays: Arrays) -> Arrays:
    """As they would come back from a file."""
    return {name: np.array(value) for name, value in arrays.items()}


def _stored(models: list[str], store: ChainStore | None) -> dict[str, Arrays]:
    if not store:
        return {}
    restored = {model: store.load(model, checkpoint.SamplingProgress.from_arrays) for model in models}
    return {model: _copied(chains.as_arrays()) for model, chains in restored.items() if chains}


def _sample_for_a_spell(alignment: DatedAlignment, request: EvidenceRequest, seconds: float, family: _Family) -> _Spell:
    carried = _CarriedChains(family.chains, seconds)
    done = 0.0

    def note(stage: str, share: float) -> None:
        nonlocal done
        done = share

    try:
        findings = estimate_evidence(alignment, request, (request.seed,), carried, note, only=family.models)
    except _SpellEnded:
        findings = {}
    return _Spell(carried.grown, done, findings)
