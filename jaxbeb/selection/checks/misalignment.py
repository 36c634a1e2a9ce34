"""Find misaligned stretches in a sequence or a clade: frameshifts, shifted exons and wrong isoforms.

A candidate is a run of sites at which the two sides of a branch look unrelated. It is misaligned if its bases fit the
tree at an offset, or if no run of positive selection explains it nearly as well as unrelated codons do.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from jaxbeb.core.alignment import UNKNOWN_CELL, Alignment
from jaxbeb.core.arrays import Flags, Floats, Integers
from jaxbeb.core.genetic_code import CODON_BASES
from jaxbeb.core.tree import Tree
from jaxbeb.selection.fit.optimum import Optimum
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.mixture import Mixture, likelihood_ratios, mix
from jaxbeb.selection.likelihood.partials import Transitions, class_passes, side_log_likelihoods
from jaxbeb.selection.likelihood.plan import STATES
from jaxbeb.selection.likelihood.site_rates import ONE_RATE
from jaxbeb.selection.likelihood.substitution import rate_matrices

# The background is fixed but for its weights, so that the stretches do not depend on which models were fitted.
_OMEGAS = np.array([0.03, 0.3, 1.0, 3.0, 10.0])
_EM_STEPS = 30
_LEAST_WEIGHT = 0.002  # of a class, so that every class stays possible
_OUTLIERS = 0.01  # the share of cells that may be anything; no codon then adds more than log(100) to a run

# Runs of selection. On all branches they are weights of the background's classes.
_SELECTED_WEIGHTS = np.array([[0.0, 0.0, 0.2, 0.6, 0.2], [0.0, 0.0, 0.1, 0.2, 0.7], [0.2, 0.2, 0.2, 0.2, 0.2]])
_BRANCH_OMEGAS = (3.0, 10.0)
_BURSTS = (0.7, 2.0)  # nonsynonymous changes per codon, which selection may bring about however short the branch

# Log odds. The first two are added to log(branches x sites), about the score of the best run that chance gives.
_CANDIDATE = -3.0  # low, since an offset can more than double a candidate's odds
_CONFIRMED = 3.0
_OVER_SELECTION = 4.0  # where a long branch makes the two alike, selection has the benefit of the doubt
_MATCHED = 4.0  # for an offset over unrelated codons, after allowing for the offsets and starts that were tried
_UNCERTAIN_END = 3.0  # a stretch reaches to every end that is within this of the best
_UNCERTAIN_LENGTH = 2.0  # a branch gets the longest length that is within this of the best

_FARTHEST = 10  # codons by which a stretch may be displaced
_OFFSETS = np.array([offset for offset in range(-3 * _FARTHEST, 3 * _FARTHEST + 1) if offset])  # in bases
_FLANK = 2 * _FARTHEST  # codons on each side of a candidate, in which its ends and its true place are sought
_SHRINKAGES = 0.6 ** np.arange(8)  # of a branch that M0 has stretched to fit the misaligned codons
_SAMPLE = 400  # sites from which that branch's length is estimated again
_BATCH = 48  # candidates that share a pass; each keeps about 2 MB of partial likelihoods
_NEIGHBOURING = 2  # branches between two that may owe their runs to the same cells
_ROUNDS = 5  # of masking and looking again
_HAS_BASE = 1.0 * (CODON_BASES[:, :, None] == np.arange(4)).reshape(STATES, 12)

Kind = Literal["frameshift", "shifted", "unrelated"]


class Stretch(NamedTuple):
    """Misaligned cells: "shifted" by whole codons, out of frame, or with no likeness to the other sequences."""

    rows: tuple[int, ...]  # of the alignment
    first: int  # site indices, inclusive
    last: int
    kind: Kind
    log_odds: float  # against the tree


def find_stretches(one_ratio: Optimum) -> list[Stretch]:
    """The gene's misaligned stretches in order of position, given its fit of M0."""
    gene = one_ratio.objective.likelihood.gene
    background = _Background(one_ratio)
    alignment = gene.alignment
    stretches: list[Stretch] = []
    odds = np.zeros((gene.tree.n_branches, len(alignment.columns)))
    changed = np.ones(len(alignment.columns), bool)
    for _ in range(_ROUNDS):
        odds[:, changed] = background.cut_odds(alignment, np.flatnonzero(changed))
        candidates = [one for one in _candidates(odds, background.chance + _CANDIDATE) if changed[one.sites].any()]
        findings = _apart(gene.tree, list(_confirmed(background, alignment, candidates)))
        if not findings:
            break
        changed[:] = False
        for finding in findings:
            stretches.append(finding.stretch)
            changed[finding.window] = True
            background.lengths[finding.branch] = finding.length
        alignment = masked(gene.alignment, stretches)
    return sorted(stretches, key=lambda stretch: (stretch.first, stretch.rows))


def masked(alignment: Alignment, stretches: Sequence[Stretch]) -> Alignment:
    """The alignment with the cells of these stretches unknown."""
    cells = alignment.cells.copy()
    for stretch in stretches:
        cells[list(stretch.rows), stretch.first : stretch.last + 1] = UNKNOWN_CELL
    return replace(alignment, cells=cells)


class _Background:
    """The site classes of `_OMEGAS` at M0's rates and synonymous lengths, with weights fitted by EM."""

    def __init__(self, one_ratio: Optimum) -> None:
        likelihood = one_ratio.objective.likelihood
        self.gene = likelihood.gene
        self.labels = likelihood.labels
        self.lengths = one_ratio.mixture.lengths.copy()
        self.chance = float(np.log(self.gene.tree.n_branches * len(self.gene.alignment.columns)))
        self.weights = np.full(len(_OMEGAS), 1 / len(_OMEGAS))
        self._one_ratio = one_ratio.mixture._replace(site_rates=ONE_RATE)

        by_class = likelihood.class_log_likelihoods(self.mixture())
        for _ in range(_EM_STEPS):
            sites = self.weights * (likelihood_ratios(by_class, mix(self.weights, by_class)) @ likelihood.counts)
            self.weights = np.maximum(sites / likelihood.counts.sum(), _LEAST_WEIGHT)
            self.weights /= self.weights.sum()

        substitution, rates, mean_omegas = self.gene.substitution, self._one_ratio.rates, self._one_ratio.mean_omegas
        ends, self.frequencies = rate_matrices(substitution, rates, np.array([0.0, 1.0]), mean_omegas.repeat(2))
        self._synonymous = ends[0]
        self._nonsynonymous = ends[1] - ends[0]
        self.transitions = [self._transitions(omega) for omega in _OMEGAS]

    def mixture(self) -> Mixture:
        return self._one_ratio._replace(proportions=self.weights, omegas=_OMEGAS[:, None], lengths=self.lengths)

    def _transitions(self, omega: float) -> Transitions:
        return Transitions(self._synonymous + omega * self._nonsynonymous)

    def under_selection(self, length: float) -> Floats:
        """[kinds, 64, 64]: the backward matrices of a branch of this length under each kind of selection."""
        pace = -self.frequencies @ self._nonsynonymous.diagonal()
        bursts = [changes / pace * self._nonsynonymous + length * self._synonymous for changes in _BURSTS if pace > 0]
        by_omega = [
            self.transitions[_OMEGAS.searchsorted(omega)].backward(np.array([length])) for omega in _BRANCH_OMEGAS
        ]
        return np.concatenate(by_omega + [Transitions(burst).backward(np.ones(1)) for burst in bursts])

    def part(self, alignment: Alignment, sites: Integers) -> Gene:
        """The gene of these sites alone, with the whole gene's codon frequencies."""
        cut = replace(alignment, cells=alignment.cells[:, sites], columns=alignment.columns[sites])
        part = replace(self.gene, alignment=cut)
        vars(part)["substitution"] = self.gene.substitution  # fills the cached property
        return part

    def cut_odds(self, alignment: Alignment, sites: Integers) -> Floats:
        """[branches, sites]: the log odds that the two sides of the branch are unrelated."""
        part = self.part(alignment, sites)
        sides = side_log_likelihoods(part, self.labels, self.mixture())
        return _robust_odds(sides.below + sides.rest, sides.whole)[:, part.patterns.of_site]


def _with_outliers(joined: Floats, cut: Floats) -> Floats:
    """The log-likelihoods of a joined branch, if a few of its cells are unrelated."""
    return np.logaddexp(np.log1p(-_OUTLIERS) + joined, np.log(_OUTLIERS) + cut)


def _robust_odds(cut: Floats, joined: Floats) -> Floats:
    """The log odds of a cut branch against a joined one with outliers; 0 where both are impossible."""
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(cut - _with_outliers(joined, cut))


def _best_run(scores: Floats) -> slice:
    """The run with the highest total."""
    totals = np.append(0.0, scores.cumsum())
    stop = int(np.argmax(totals[1:] - np.minimum.accumulate(totals[:-1]))) + 1
    return slice(int(totals[:stop].argmin()), stop)


def _best_totals(scores: Floats) -> Floats:
    """[rows]: the total of each row's best run, or 0."""
    totals = scores.cumsum(1)
    return (totals - np.minimum.accumulate(np.minimum(totals, 0.0), 1)).max(1)


def _widened(run: slice, scores: Floats) -> slice:
    """The run, out to the farthest ends that cost little."""

    def reach(outward: Floats) -> int:
        return int(np.flatnonzero(np.append(0.0, outward.cumsum()) > -_UNCERTAIN_END)[-1])

    return slice(run.start - reach(scores[: run.start][::-1]), run.stop + reach(scores[run.stop :]))


class _Candidate(NamedTuple):
    branch: int
    sites: slice
    elsewhere: Flags  # [sites]; those in no candidate of this branch


def _candidates(odds: Floats, threshold: float) -> Iterator[_Candidate]:
    """Each branch's best run of `odds` [branches, sites], and those on either side of it, down to the threshold."""
    for branch in np.flatnonzero(_best_totals(odds) > threshold).tolist():
        elsewhere = np.ones(odds.shape[1], bool)
        runs = []
        pending = [(0, odds.shape[1])]
        while pending:
            start, stop = pending.pop()
            if start == stop:
                continue
            best = _best_run(odds[branch, start:stop])
            run = slice(start + best.start, start + best.stop)
            if odds[branch, run].sum() > threshold:
                runs.append(run)
                elsewhere[run] = False
                pending += [(start, run.start), (run.stop, stop)]
        yield from (_Candidate(branch, run, elsewhere) for run in runs)


class _Ends(NamedTuple):
    """The partial likelihoods at the two ends of one branch, with each side's log-likelihood taken out."""

    below: Floats  # [classes, sites, 64], given the lower state
    rest: Floats  # [classes, sites, 64], jointly with the upper state
    log_below: Floats  # [classes, sites]
    log_rest: Floats  # [classes, sites]

    def at(self, sites: Integers) -> "_Ends":
        return _Ends(*(field[:, sites] for field in self))

    def joined(self, backward: Floats) -> Floats:
        """[classes, sites]: log-likelihoods if the branch has these matrices, one for all classes or for each."""
        with np.errstate(divide="ignore"):
            return np.log(np.einsum("ksi,ksi->ks", self.below @ backward, self.rest)) + self.log_below + self.log_rest

    def cut(self, weights: Floats) -> Floats:
        """[sites]: log-likelihoods if the sides are unrelated."""
        return mix(weights, self.log_below) + mix(weights, self.log_rest)


class _Finding(NamedTuple):
    stretch: Stretch
    branch: int
    length: float  # of the branch, without the stretch
    window: slice  # the sites that were examined
    rank: float  # among findings at the same sites; log odds without the cap on each codon's, which makes ties


def _confirmed(background: _Background, alignment: Alignment, candidates: list[_Candidate]) -> Iterator[_Finding]:
    """The candidates that prove to be misaligned."""
    n_sites = len(alignment.columns)
    sample = np.arange(0, n_sites, -(-n_sites // _SAMPLE))
    for start in range(0, len(candidates), _BATCH):
        batch = candidates[start : start + _BATCH]
        windows = [np.arange(max(one.sites.start - _FLANK, 0), min(one.sites.stop + _FLANK, n_sites)) for one in batch]
        wanted: dict[int, Integers] = {}
        for candidate, window in zip(batch, windows, strict=True):
            wanted[candidate.branch] = np.union1d(wanted.get(candidate.branch, sample), window)
        ends = _branch_ends(background, alignment, wanted)
        lengths: dict[int, float] = {}
        for (branch, _, elsewhere), window in zip(batch, windows, strict=True):
            if branch not in lengths:
                others = ends[branch].at(np.flatnonzero(elsewhere[wanted[branch]]))
                lengths[branch] = _length_from(background, others, background.lengths[branch])
            nearby = ends[branch].at(wanted[branch].searchsorted(window))
            if finding := _examined(background, alignment, branch, lengths[branch], window, nearby):
                yield finding


def _branch_ends(background: _Background, alignment: Alignment, wanted: dict[int, Integers]) -> dict[int, _Ends]:
    """The ends of some branches, each at its own sites, from one pass."""
    sites = np.unique(np.concatenate(list(wanted.values())))
    part = background.part(alignment, sites)
    patterns_of = {branch: part.patterns.of_site[sites.searchsorted(own)] for branch, own in wanted.items()}
    ends = {}
    for branch, own in wanted.items():
        shape = (len(_OMEGAS), len(own))
        ends[branch] = _Ends(np.empty((*shape, STATES)), np.empty((*shape, STATES)), np.empty(shape), np.empty(shape))
    for site_class, _, patterns, partials in class_passes(part, background.labels, background.mixture()):
        for node, rest in partials.rests():
            if (branch := node - 1) in wanted:
                own = patterns_of[branch]
                in_chunk = (patterns.start <= own) & (own < patterns.stop)
                below = partials.below(node)
                found = (below.values, rest.values, below.log_scale, rest.log_scale)
                for field, values in zip(ends[branch], found, strict=True):
                    field[site_class, in_chunk] = values[own[in_chunk] - patterns.start]
    return ends


def _length_from(background: _Background, ends: _Ends, longest: float) -> float:
    """The longest length of the branch that these sites allow."""
    lengths = longest * _SHRINKAGES
    matrices = np.stack([transitions.backward(lengths) for transitions in background.transitions], 1)
    best = -np.inf
    allowed = longest
    for length, backward in zip(lengths[::-1], matrices[::-1], strict=True):
        value = mix(background.weights, ends.joined(backward)).sum()
        best = max(best, value)
        if value >= best - _UNCERTAIN_LENGTH:
            allowed = length
    return float(allowed)


def _examined(
    background: _Background, alignment: Alignment, branch: int, length: float, window: Integers, ends: _Ends
) -> _Finding | None:
    """The misaligned stretch of this branch among the sites of `window`, if there is one."""
    backward = np.concatenate([transitions.backward(np.array([length])) for transitions in background.transitions])
    by_class = ends.joined(backward)
    joined = mix(background.weights, by_class)
    cut = ends.cut(background.weights)
    odds = _robust_odds(cut, joined)
    run = _best_run(odds)
    rows, is_below = _smaller_side(background.gene.tree, alignment, branch, window[run])
    if not len(rows):
        return None

    on_branch = [mix(background.weights, ends.joined(matrix)) for matrix in background.under_selection(length)]
    half_selected = [np.logaddexp(selected, joined) - np.log(2) for selected in on_branch]
    on_all = [mix(weights, by_class) for weights in _SELECTED_WEIGHTS]
    against_selection = np.array([_robust_odds(cut, selected) for selected in on_branch + half_selected + on_all])

    def holds(run: slice, gain: float) -> bool:
        beats_tree = odds[run].sum() + gain > background.chance + _CONFIRMED
        return bool(beats_tree and against_selection[:, run].sum(1).min() + gain > _OVER_SELECTION)

    matches = _offset_matches(background, ends, backward, is_below)
    best = int(_best_totals(odds + matches).argmax())
    displaced = _best_run(odds + matches[best])
    gain = float(matches[best, displaced].sum() - np.log(len(_OFFSETS)))
    kind: Kind
    if gain > _MATCHED + np.log(run.stop - run.start) and holds(displaced, gain):
        kind = "frameshift" if _OFFSETS[best] % 3 else "shifted"
        extent = _widened(displaced, odds + matches[best])
        if holds(run, 0.0) and run.start < extent.stop and extent.start < run.stop:
            extent = slice(min(extent.start, run.start), max(extent.stop, run.stop))
        run = displaced
    elif holds(run, 0.0):
        kind, gain, extent = "unrelated", 0.0, _widened(run, odds)
    else:
        return None

    sites = window[extent]
    sites = sites[(alignment.cells[np.ix_(rows, sites)] != UNKNOWN_CELL).any(0)]
    if not len(sites):
        return None
    stretch = Stretch(tuple(rows.tolist()), int(sites[0]), int(sites[-1]), kind, float(odds[run].sum() + gain))
    rank = float((cut - joined)[run].sum() + gain)
    return _Finding(stretch, branch, length, slice(window[0], window[-1] + 1), rank)


def _smaller_side(tree: Tree, alignment: Alignment, branch: int, sites: Integers) -> tuple[Integers, bool]:
    """The rows with data at these sites on the side of the branch that has fewer, and whether that is below it."""
    is_under = tree.below(np.arange(tree.n_branches) == branch)
    below = np.zeros(len(alignment.names), bool)
    below[[row for tip, row in tree.sequence_of_tip(alignment.names).items() if is_under[tip]]] = True
    has_data = (alignment.cells[:, sites] != UNKNOWN_CELL).any(1)
    is_below = bool((below & has_data).sum() <= (~below & has_data).sum())
    return np.flatnonzero(has_data & (below == is_below)), is_below


def _offset_matches(background: _Background, ends: _Ends, backward: Floats, is_below: bool) -> Floats:
    """[offsets, sites]: the log odds, against unrelated codons, that one side's bases belong that much further on."""
    frequencies = background.frequencies
    below = _class_shares(background.weights, ends.log_below) * ends.below
    rest = _class_shares(background.weights, ends.log_rest) * ends.rest
    if is_below:
        own = below.sum(0)
        predicted = (rest @ backward.swapaxes(1, 2)).sum(0)
    else:
        own = rest.sum(0) / np.where(frequencies > 0, frequencies, 1.0)
        predicted = (below @ backward).sum(0) * frequencies

    n_sites = len(own)
    bases = np.pad((own @ _HAS_BASE).reshape(-1, 4), ((1, 1), (0, 0)), constant_values=1.0)
    beyond = np.tile(frequencies, (_FARTHEST, 1))
    predicted = np.concatenate([beyond, predicted, beyond])
    matches = np.zeros((len(_OFFSETS), n_sites))
    for slip in (-1, 0, 1):
        # Moved on by `slip` bases, a site's codon is read from that many bases earlier.
        reread = bases[1 - slip :][: 3 * n_sites].reshape(n_sites, 3, 4)
        codons = reread[:, np.arange(3), CODON_BASES].prod(-1)
        by_chance = codons @ frequencies
        codons /= np.where(by_chance > 0, by_chance, np.inf)[:, None]
        for place in np.flatnonzero((_OFFSETS - slip) % 3 == 0):
            start = _FARTHEST + (_OFFSETS[place] - slip) // 3
            matches[place] = np.einsum("si,si->s", codons, predicted[start : start + n_sites])
    return np.log((1 - _OUTLIERS) * matches + _OUTLIERS)


def _class_shares(weights: Floats, log_likelihoods: Floats) -> Floats:
    """[classes, sites, 1]: each class's posterior probability."""
    return (weights[:, None] * likelihood_ratios(log_likelihoods, mix(weights, log_likelihoods)))[..., None]


def _apart(tree: Tree, findings: list[_Finding]) -> list[_Finding]:
    """The findings, best first, without those that a better one may have caused."""
    kept: list[_Finding] = []
    for finding in sorted(findings, key=lambda finding: -finding.rank):
        if not any(_may_share_cause(tree, finding, better) for better in kept):
            kept.append(finding)
    return kept


def _may_share_cause(tree: Tree, one: _Finding, other: _Finding) -> bool:
    if one.stretch.last < other.stretch.first or other.stretch.last < one.stretch.first:
        return False
    if not set(one.stretch.rows).isdisjoint(other.stretch.rows):
        return True
    earlier, later = sorted((tree.parents[one.branch + 1], tree.parents[other.branch + 1]))
    for _ in range(_NEIGHBOURING):
        if earlier != later:  # in preorder, the later node is never the other's ancestor
            earlier, later = sorted((earlier, tree.parents[later]))
    return bool(earlier == later)
