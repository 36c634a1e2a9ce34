"""What an analysis finds. These records are the schema of results.json; docs/results.md describes each field."""

from dataclasses import dataclass
from typing import Any, Literal

from jaxbeb.output.results import Floats, IfAny, InputFile, Integers, Notices, Results
from jaxbeb.selection.checks.results import RecordedSpan, Refits, Verdict

SIGNIFICANCE = 0.05
CONFIDENT = 0.95  # the posterior probability above which a site is called
MOSTLY_MISSING = 0.5  # the share of sequences above which a column counts as gapped


@dataclass(frozen=True)
class Interval:
    """95%, by profile likelihood. An open end lies on the parameter's bound: the data set no limit there.

    An end whose search has not converged may truly lie further out.
    """

    lower: float
    upper: float
    lower_is_open: bool
    upper_is_open: bool
    lower_converged: bool = True
    upper_converged: bool = True

    @property
    def unconverged_ends(self) -> list[str]:
        ends = {"lower": self.lower_converged, "upper": self.upper_converged}
        return [end for end, converged in ends.items() if not converged]


@dataclass(frozen=True)
class ParameterEstimate:
    estimate: float
    se: float | None
    no_se_reason: str | None
    bound: str | None  # "lower" or "upper"
    interval: IfAny[Interval] = None
    se_converged: bool = True  # if not, `se` may be too small
    label: IfAny[int] = None  # of the branches that have this omega, if only those of one label do


@dataclass(frozen=True, eq=False)
class SiteClass:
    name: str
    proportion: float
    omegas: Floats  # one for each branch label that the model tells apart


@dataclass(frozen=True, eq=False)
class GridAxis:
    distribution: str
    values: Floats  # [points], or [points, 2] on the triangle of (p0, p1)
    prior: Floats
    posterior: Floats
    widened_from: IfAny[str] = None  # the default prior that this replaced; the values are then even in log(1 + omega)
    estimate_outside: IfAny[float] = None  # an omega's estimate, if the prior's range leaves it out
    data_allow_range: IfAny[bool] = None  # set if that prior was kept because the data do not rule out its range


@dataclass(frozen=True, eq=False)
class SitePosteriors:
    """Arrays have one entry per analysed codon. Only BEB has a grid."""

    class_names: tuple[str, ...]
    class_probabilities: Floats  # [sites, classes]
    p_positive: IfAny[Floats] = None
    p_divergent: IfAny[Floats] = None  # clade models have this instead of the other site arrays
    mean_omega: IfAny[Floats] = None
    sd_omega: IfAny[Floats] = None
    log_marginal_likelihood: IfAny[float] = None
    grid: IfAny[dict[str, GridAxis]] = None
    held_at: IfAny[dict[str, float]] = None  # the fit whose branch lengths were used, if not the reported one
    held_converged: IfAny[bool] = None  # whether that fit did

    @property
    def widened_axes(self) -> dict[str, GridAxis]:
        return {name: axis for name, axis in (self.grid or {}).items() if axis.widened_from}


@dataclass(frozen=True, eq=False)
class ModelFit:
    description: str
    lnL: float
    n_parameters: int
    converged: bool
    on_bound: tuple[str, ...]
    parameters: dict[str, ParameterEstimate]
    classes: tuple[SiteClass, ...]
    codon_frequencies: Floats  # [64]: TTT, TTC, TTA, TTG, TCT and so on
    tree_length: float
    tree: str
    branch_lengths: Floats  # in the order in which their subtrees begin in `tree`
    branch_omegas: Floats
    dN: Floats
    dS: Floats
    branches_at_zero: int
    branches_at_limit: int
    neb: SitePosteriors | None
    beb: SitePosteriors | None
    site_lnL: IfAny[Floats] = None
    mutation_frequencies: IfAny[Floats] = None  # [3, 4], in the MG and FMutSel models
    span_trees: IfAny[dict[str, str]] = (
        None  # by span; `tree` then joins them at the root, and `tree_length` is their mean
    )


@dataclass(frozen=True)
class RatioTest:
    null: str
    alternative: str
    statistic: float
    df: int
    p_value: float
    null_distribution: str
    question: str
    of_selection: bool
    p_holm: IfAny[float] = None
    caveats: IfAny[tuple[str, ...]] = None  # each completes "The result ..."

    @property
    def decisive_p(self) -> float:
        return self.p_value if self.p_holm is None else self.p_holm


@dataclass(frozen=True, eq=False)
class Bootstrap:
    null: str
    alternative: str
    p_value: float
    null_statistics: Floats
    size: float | None  # how often the chi-square test passed under the null
    effect: dict[str, float] | None  # the alternative's parameters at which power was measured
    effect_statistics: Floats
    power: float | None  # of the bootstrap test
    chi_square_power: float | None

    @property
    def can_pass(self) -> bool:
        return 1 / (1 + len(self.null_statistics)) <= SIGNIFICANCE


@dataclass(frozen=True, eq=False)
class BranchTests:
    branch: int  # the foreground, from 1
    fits: dict[str, ModelFit]
    tests: tuple[RatioTest, ...]


@dataclass(frozen=True, eq=False)
class Branches:
    names: tuple[str, ...]  # a tip, or two tips whose common ancestor lies below the branch
    labels: Integers
    label_names: IfAny[dict[int, str]] = None  # of the labels that the tree file names, as in {Test}


@dataclass(frozen=True, eq=False)
class Sites:
    column: Integers  # the codon's number in the alignment file, from 1
    reference: str
    position: Integers  # its number in the reference sequence; 0 where that has a gap
    residue: str  # one letter per site
    numberings: IfAny[dict[str, tuple[str | None, ...]]] = None  # the user's, from a site map
    codons: IfAny[tuple[str, ...]] = None  # with their counts, as in "AAA:5 AAG:1"
    foreground_codons: IfAny[tuple[str, ...]] = None  # the same for the tips below labelled branches

    def names(self, by_reference: bool) -> list[str]:
        """How a verdict numbers each site: by its position in the reference sequence, or else by its column."""
        if not by_reference:
            return [str(column) for column in self.column.tolist()]
        return [
            str(position) if position else f"column {column} (a gap in the reference)"
            for column, position in zip(self.column.tolist(), self.position.tolist(), strict=True)
        ]


@dataclass(frozen=True, eq=False, repr=False)
class FitResults(Results):
    schema: Literal[1]
    analysis: Literal["fit"]
    versions: dict[str, str]
    settings: dict[str, Any]
    inputs: dict[str, InputFile]
    sequences: tuple[str, ...]
    sites: Sites
    branches: Branches
    fits: dict[str, ModelFit]
    tests: tuple[RatioTest, ...]
    each_branch: tuple[BranchTests, ...]
    notices: Notices
    bootstraps: IfAny[tuple[Bootstrap, ...]] = None
    verdicts: IfAny[tuple[Verdict, ...]] = None  # results from before 0.6.0 have none
    refits: IfAny[Refits] = None
    spans: IfAny[tuple[RecordedSpan, ...]] = None  # if the user gave each a tree
