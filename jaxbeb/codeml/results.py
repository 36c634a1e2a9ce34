"""What `jaxbeb codeml` finds for one alignment. These records are printed, never stored."""

from dataclasses import dataclass

from jaxbeb.core.alignment import Alignment
from jaxbeb.core.arrays import Flags, Floats
from jaxbeb.core.notices import Notice
from jaxbeb.core.tree import Tree
from jaxbeb.selection.results import ModelFit

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"  # in codeml's order


@dataclass(frozen=True, eq=False)
class CodemlFit:
    site_model: int  # NSsites
    fit: ModelFit  # with NEB for every mixture
    n_times: int  # how many of `vector` are branch lengths, or their scale
    vector: Floats  # the free parameters in codeml's order
    errors: Floats | None  # theirs; -1 where there is none
    synonymous_sites: float
    by_pattern: Floats  # log-likelihoods


@dataclass(frozen=True, eq=False)
class TreeFits:
    tree: Tree
    parsimony_score: int  # -1 if there are gaps or ambiguity
    fits: list[CodemlFit]


@dataclass(frozen=True, eq=False)
class PairFit:
    later: int  # the sequences, from 0
    earlier: int
    lnL: float
    vector: Floats  # t, then kappa and omega unless fixed
    t: float
    omega: float
    synonymous_sites: float
    dN: float
    dS: float
    errors: Floats | None  # of `vector`, then dN and dS
    converged: bool = True


@dataclass(frozen=True, eq=False)
class CountedDistances:
    """Nei and Gojobori's (1986). Row i holds the distances to the sequences before i; -1 where saturated."""

    dN: list[Floats]
    dS: list[Floats]
    t: list[Floats]


@dataclass(frozen=True, eq=False)
class DataSetResults:
    alignment: Alignment  # as analysed
    whole_alignment: Alignment  # before any columns were dropped
    gaps: Flags  # the cells of `whole_alignment` that were written as ---
    frequencies: Floats  # [64]
    counted: CountedDistances
    trees: list[TreeFits]
    comparisons: list[Floats]  # for each site model, [trees, 6]: lnL, its deficit, that one's SE, pKH, pSH, pRELL
    pairs: list[PairFit]
    notices: list[Notice]
