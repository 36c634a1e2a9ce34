"""Take each model through its stages, until their targets are met or their budgets spent."""

import math
import threading
import time
import zlib
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from typing import Any, Protocol

from jaxbeb.dating.alignment import DatedAlignment
from jaxbeb.dating.evidence import annealed_paths, bridges, ladder
from jaxbeb.dating.evidence.estimators import MonteCarloEstimate, path_sampling, stepping_stone
from jaxbeb.dating.mcmc import posterior
from jaxbeb.dating.mcmc.checkpoint import SamplingProgress
from jaxbeb.dating.mcmc.diagnostics import each_run
from jaxbeb.dating.mcmc.sampler import Sampler
from jaxbeb.dating.model.problem import Problem, problem_of, sites_of
from jaxbeb.dating.settings import EvidenceSettings
from jaxbeb.runtime.threads import available_cores, in_this_context

_TITLES = {"posterior": "Sampling trees", "gss": "Stepping-stone paths", "ladder": "Power posteriors"}
_SECONDS_BETWEEN_SAVES = 10.0
_MOST_SWEEPS_AT_ONCE = 4096  # of one chain, so that little is lost if the work is stopped
_SHORTFALL_OF_DISAGREEMENT = 1.2  # runs that disagree are made this much longer, whatever their ESS
_SHARED_PART = 0.5  # of the target SE, that a bridge between two models may take


class CheckpointStore(Protocol):
    def load(self, model: str, restore: Callable[[Mapping[str, Any]], SamplingProgress]) -> SamplingProgress | None: ...
    def save(self, model: str, arrays: Mapping[str, Any]) -> None: ...


@dataclass
class Finding:
    """Estimates come from all the runs, and then from each."""

    problem: Problem
    progress: SamplingProgress
    unmet: list[str] = field(default_factory=list)
    anchor: str = ""  # the model whose annealed paths were run: this one, or one that it shares trees with
    at_anchor: list[MonteCarloEstimate] = field(default_factory=list)
    from_anchor: list[MonteCarloEstimate] = field(default_factory=list)

    @property
    def log_marginal_likelihood(self) -> list[MonteCarloEstimate]:
        return [whole.plus(link) for whole, link in zip(self.at_anchor, self.from_anchor, strict=True)]

    def sampled(self) -> bridges.Sampled:
        return bridges.Sampled(self.problem, posterior.after_burn_in(self.progress))


class _Model:
    def __init__(
        self,
        name: str,
        sampler: Sampler,
        settings: EvidenceSettings,
        store: CheckpointStore | None,
        report: Callable[[], None],
    ) -> None:
        self.name = name
        self.sampler = sampler
        self._settings = settings
        self._store = store
        self._report = report
        self._most_kept = max(1024, 8 * settings.target_ess // settings.runs)
        self._saved_at = time.monotonic()
        self._saved_extent = 0
        self.shares = {"posterior": 0.0, "gss": 0.0}  # of each stage, that is done
        if settings.needs_ladder:
            self.shares["ladder"] = 0.0

    def _left(self, progress: SamplingProgress, stage: str, shortfall: float) -> int:
        """The sweeps that the stage may still take: 0 once it is finished. It also saves and reports."""
        budget = self._settings.max_sweeps
        left = max(budget - progress.sweeps[stage], 0) if shortfall > 1 else 0
        is_due = not left or time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES
        if self._store and is_due and progress.extent != self._saved_extent:
            self._store.save(self.name, progress.as_arrays())
            self._saved_at = time.monotonic()
            self._saved_extent = progress.extent
        self.shares[stage] = max(self.shares[stage], 1 / max(shortfall, 1), 1 - left / budget)
        self._report()
        return left

    def _sample_posterior(self, progress: SamplingProgress) -> list[str]:
        target = self._settings.target_ess
        while True:
            found = posterior.mixing_of(self.sampler.problem, posterior.after_burn_in(progress))
            runs_disagree = found.r_hat > posterior.GREATEST_R_HAT
            shortfall = target / found.ess
            if runs_disagree:
                shortfall = max(shortfall, _SHORTFALL_OF_DISAGREEMENT)
            if not (left := self._left(progress, "posterior", shortfall)):
                break
            held = progress.samples.log_likelihood.shape[1]
            count = posterior.next_count(
                held, shortfall, progress.thinning, min(left // progress.runs, _MOST_SWEEPS_AT_ONCE)
            )
            posterior.extend(self.sampler, progress, count, self._most_kept)
        unmet = []
        if found.ess < target:
            unmet.append(f"the ESS of {found.slowest} is {found.ess:.0f}, short of {target}")
        if runs_disagree:
            unmet.append(f"the runs disagree (R-hat {found.r_hat:.2f})")
        return unmet

    def _anneal(self, progress: SamplingProgress, target: float) -> None:
        if not progress.path_batches:
            annealed_paths.add_paths(self.sampler, progress, math.inf, 0, self._most_kept)
        while left := self._left(progress, "gss", shortfall := annealed_paths.estimate(progress).variance / target**2):
            annealed_paths.add_paths(self.sampler, progress, shortfall, left, self._most_kept)

    def _share_trees(self, found: Finding, relatives: Mapping[str, Finding]) -> bool:
        for name, other in relatives.items():
            if other.anchor == name:
                link = bridges.log_bayes_factor(found.sampled(), other.sampled(), self.sampler.rng("sharing", 0))
                if link[0].se <= _SHARED_PART * self._settings.target_se:
                    found.anchor = name
                    found.at_anchor = other.at_anchor
                    found.from_anchor = link
                    self._left(found.progress, "gss", 0.0)
                    return True
        return False

    def estimate(self, earlier: Mapping[str, "Future[Finding]"], has_followers: bool) -> Finding:
        settings = self._settings
        stored = self._store.load(self.name, SamplingProgress.from_arrays) if self._store else None
        progress = stored or posterior.warm_up(self.sampler, settings.runs, settings.max_sweeps)
        self._saved_at = time.monotonic()
        self._saved_extent = stored.extent if stored else 0
        found = Finding(self.sampler.problem, progress, anchor=self.name)
        if not progress.path_batches:
            found.unmet = self._sample_posterior(progress)
        if progress.path_batches or not self._share_trees(found, {name: own.result() for name, own in earlier.items()}):
            target = settings.target_se
            if has_followers:  # their bridges add to this error
                target *= math.sqrt(1 - _SHARED_PART**2)
            self._anneal(progress, target)
            found.unmet = self._sample_posterior(progress)  # which the annealed paths have made longer
            found.at_anchor = [annealed_paths.estimate(progress, run) for run in each_run(progress.runs)]
            found.from_anchor = [MonteCarloEstimate(0.0, 0.0)] * len(found.at_anchor)
        if not (se := found.log_marginal_likelihood[0].se) <= settings.target_se:
            found.unmet.append(f"the SE of the log marginal likelihood is {se:.2g}, above {settings.target_se:g}")
        return found

    def climb_ladder(self, found: Finding) -> None:
        progress = found.progress
        target = self._settings.path_se
        if len(progress.rung_spacing) != self._settings.path_steps + 1:
            ladder.descend(self.sampler, progress, self._settings.path_steps)
        while True:
            se = max(estimator(*ladder.rung_samples(progress)).se for estimator in (path_sampling, stepping_stone))
            if not (left := self._left(progress, "ladder", (se / target) ** 2)):
                break
            ladder.extend_rungs(self.sampler, progress, (se / target) ** 2, left)
        if se > target:
            found.unmet.append(f"the SE of path sampling or stepping-stone is {se:.2g}, above {target:g}")


def problems_of(alignment: DatedAlignment, settings: EvidenceSettings) -> dict[str, Problem]:
    sites = sites_of(alignment, settings.substitution.gamma_categories)
    span = float(alignment.heights.max())
    return {
        name: problem_of(
            alignment, sites, own.kind, settings.substitution, settings.priors_of(own, span), settings.skyline_groups
        )
        for name, own in settings.named_models().items()
    }


def families_of(problems: Mapping[str, Problem], settings: EvidenceSettings) -> list[list[str]]:
    """The models in groups that may share trees. A model depends only on the earlier ones of its family."""
    families: list[list[str]] = []
    for name, problem in problems.items():
        for family in families:
            if settings.share_trees and bridges.can_share(problems[family[0]], problem):
                family.append(name)
                break
        else:
            families.append([name])
    return families


def estimate_evidence(
    alignment: DatedAlignment,
    settings: EvidenceSettings,
    seed: tuple[int, ...],
    store: CheckpointStore | None = None,
    progress: Callable[[str, float], None] = lambda stage, share: None,
    only: Collection[str] = (),
) -> dict[str, Finding]:
    """Estimate every model's marginal likelihood on this process's cores, or those of `only` some whole families."""
    problems = {name: one for name, one in problems_of(alignment, settings).items() if name in only or not only}
    family_of = {name: family for family in families_of(problems, settings) for name in family}
    stopping = threading.Event()
    reporting = threading.Lock()

    def pulse() -> None:
        if stopping.is_set():
            raise CancelledError

    def report() -> None:
        with reporting:
            shares = [(stage, share) for model in models for stage, share in model.shares.items()]
            stage = next((name for name in _TITLES if any(share < 1 for own, share in shares if own == name)), "gss")
            progress(_TITLES[stage], sum(share for _, share in shares) / len(shares))

    models = [
        _Model(
            name, Sampler(problem, (*seed, zlib.crc32(name.encode())), settings.batched, pulse), settings, store, report
        )
        for name, problem in problems.items()
    ]
    # These threads only hand out chains to those of `map_on_cores`, and wait. Each waits only on earlier ones.
    drivers = ThreadPoolExecutor(available_cores(), thread_name_prefix="jaxbeb-model")
    try:
        futures: dict[str, Future[Finding]] = {}
        for model in models:
            family = family_of[model.name]
            earlier = {name: futures[name] for name in family if name in futures}
            futures[model.name] = drivers.submit(
                in_this_context(model.estimate), earlier, len(family) > len(earlier) + 1
            )
        for done in as_completed(futures.values()):
            done.result()
        findings = {name: future.result() for name, future in futures.items()}
        if settings.needs_ladder:
            for finished in as_completed(
                [drivers.submit(in_this_context(one.climb_ladder), findings[one.name]) for one in models]
            ):
                finished.result()
        return findings
    finally:
        stopping.set()
        drivers.shutdown(cancel_futures=True)
