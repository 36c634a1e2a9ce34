"""The clock and demographic models, and the one table of their parameters.

The sampler holds a state's parameters in one vector, its "scalars". Code finds a parameter there by name, through
`PLACE` or a `ScalarLayout`, and checkpoints store the names. So a row may go anywhere in `TABLE`.
"""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from jaxbeb.core.arrays import Flags

Clock = Literal["strict", "uced", "ucld"]
Coalescent = Literal["constant", "exponential", "expansion", "logistic", "skyline"]
Estimator = Literal["hme", "shme", "aicm", "ps", "ss", "gss"]
CLOCKS: tuple[Clock, ...] = get_args(Clock)
COALESCENTS: tuple[Coalescent, ...] = get_args(Coalescent)
ESTIMATORS: tuple[Estimator, ...] = get_args(Estimator)
NUCLEOTIDES = "ACGT"

Part = Literal["clock", "substitution", "coalescent"]
FamilyAndValues = tuple[str, tuple[float, ...]]  # the fields of a `priors.Prior`

_LOGIT_OF_ZERO = -700.0  # about the least whose exponential is still a normal number


class DatedModel(NamedTuple):
    clock: Clock
    coalescent: Coalescent
    use_dates: bool = True

    @property
    def name(self) -> str:
        name = f"{self.clock}_{self.coalescent}"
        return name if self.use_dates else f"{name}_no_dates"


class Parameter(NamedTuple):
    """One scalar of the sampler's state. If it is free, it gets a random walk of its own."""

    name: str  # in priors, results and checkpoints
    affects: Part  # a move of the coalescent's parameters needs no sequence likelihood
    used_by: tuple[str, ...]  # the clocks, coalescents, substitution models, "+G" or "+I" that need its prior
    beast_column: str = ""  # its heading in a trace log; {coalescent} is filled in
    # From the time between the first and last samples. None if users cannot choose the prior.
    default_prior: Callable[[float], FamilyAndValues] | None = None
    transform: Literal["log", "logit", "log ratio"] = "log"  # how the sampler holds it
    # As held, in a model or an older checkpoint that lacks it. A likelihood that reads it must then be as without it.
    neutral: float = 0.0
    time_power: int = 0  # its unit is time to this power, so it follows the moves that stretch the tree
    joint_moves: Mapping[str, float] = {}  # how far it goes in each named move of several parameters together
    mixes_slowly: bool = False  # its moves are tried twice in a sweep
    alias: str = ""  # another way to state it; the sampler holds whichever has the prior


def _lognormal(median: float, sigma: float) -> FamilyAndValues:
    """Rounded, so that the prior that is printed is the one that is used."""
    return "lognormal", (round(math.log(median), 2), sigma)


def _gtr_rate(pair: str, median: float) -> Parameter:
    """Relative to the rate between C and T."""
    return Parameter(
        f"rate_{pair}",
        affects="substitution",
        used_by=("GTR",),
        beast_column=f"gtr.{pair}",
        default_prior=lambda span: _lognormal(median, 1.5),
        joint_moves={"gtr rates": 1.0},
    )


def _frequency_ratio(base: str) -> Parameter:
    """A base's frequency over T's. Estimated frequencies have a flat Dirichlet prior."""
    return Parameter(f"{base}_to_t", affects="substitution", used_by=(), transform="log ratio")


TABLE = (
    Parameter(
        "clock_rate",
        affects="clock",
        used_by=CLOCKS,
        beast_column="clock.rate",
        default_prior=lambda span: _lognormal(1e-3 / span, 3.0),
        time_power=-1,
    ),
    Parameter(
        "ucld_sigma",
        affects="clock",
        used_by=("ucld",),
        beast_column="ucld.sigma",
        default_prior=lambda span: ("exponential", (0.3333,)),
        mixes_slowly=True,
        alias="ucld_cv",
    ),
    Parameter(
        "kappa",
        affects="substitution",
        used_by=("HKY",),
        beast_column="kappa",
        default_prior=lambda span: ("lognormal", (1.0, 1.25)),
    ),
    _gtr_rate("ac", median=0.25),
    _gtr_rate("ag", median=1.0),
    _gtr_rate("at", median=0.25),
    _gtr_rate("cg", median=0.25),
    _gtr_rate("gt", median=0.25),
    Parameter(
        "alpha",
        affects="substitution",
        used_by=("+G",),
        beast_column="alpha",
        default_prior=lambda span: ("exponential", (0.5,)),
        joint_moves={"site rates": 1.0},
    ),
    Parameter(
        "p_invariant",
        affects="substitution",
        used_by=("+I",),
        beast_column="pInv",
        default_prior=lambda span: ("uniform", (0.0, 1.0)),
        transform="logit",
        neutral=_LOGIT_OF_ZERO,
        joint_moves={"site rates": 1.0},
    ),
    _frequency_ratio("a"),
    _frequency_ratio("c"),
    _frequency_ratio("g"),
    Parameter(
        "pop_size",  # at the latest tip, and so that of a skyline's first group
        affects="coalescent",
        used_by=COALESCENTS,
        beast_column="{coalescent}.popSize",
        default_prior=lambda span: _lognormal(3 * span, 3.0),
        time_power=1,
        joint_moves={"population sizes": 1.0, "growth curve": 1.0},
    ),
    Parameter(
        "growth_rate",
        affects="coalescent",
        used_by=("exponential", "expansion", "logistic"),
        beast_column="{coalescent}.growthRate",
        default_prior=lambda span: ("exponential", (float(f"{2 / span:.3g}"),)),
        time_power=-1,
        joint_moves={"growth curve": 0.5},
    ),
    Parameter(
        "ancestral_proportion",
        affects="coalescent",
        used_by=("expansion",),
        beast_column="expansion.ancestralProportion",
        default_prior=lambda span: ("loguniform", (1e-4, 1.0)),
        transform="logit",
        joint_moves={"growth curve": -1.0},
    ),
    Parameter(
        "t50",
        affects="coalescent",
        used_by=("logistic",),
        beast_column="logistic.t50",
        default_prior=lambda span: _lognormal(span, 1.5),
        time_power=1,
        joint_moves={"growth curve": -1.0},
    ),
)


def _skyline_size(group: int) -> Parameter:
    """The size of a group after the first. Its prior is exponential, with the size before it as the mean."""
    return Parameter(
        f"pop_size_{group}",
        affects="coalescent",
        used_by=(),
        beast_column=f"skyline.popSize{group}",
        time_power=1,
        joint_moves={"population sizes": 1.0},
    )


def parameters_of(*options: str) -> tuple[str, ...]:
    """The parameters that need a prior under these options of a model, as in ("HKY", "+G")."""
    return tuple(row.name for row in TABLE if set(options) & set(row.used_by))


# Each row's place among the scalars, under its name and any alias.
PLACE = {name: place for place, row in enumerate(TABLE) for name in (row.name, row.alias) if name}
PARAMETERS = tuple(name for name, place in PLACE.items() if TABLE[place].default_prior)  # those that take a prior
PROPORTIONS = tuple(row.name for row in TABLE if row.transform == "logit")
DEMOGRAPHIC: dict[str, tuple[str, ...]] = {kind: parameters_of(kind) for kind in COALESCENTS}
SPREADS = ("ucld_sigma", "ucld_cv")  # two ways to state one parameter
GTR_RATES = ("rate_ac", "rate_ag", "rate_at", "rate_cg", "rate_gt")
FREQUENCY_RATIOS = ("a_to_t", "c_to_t", "g_to_t")


class ScalarLayout:
    """The rows behind a state's scalars: those of `TABLE`, then the sizes of a skyline's later groups.

    Every model of a comparison has them all, used or not, so that one compiled program serves every model.
    """

    def __init__(self, n_groups: int) -> None:
        self.n_groups = n_groups
        self.rows = (*TABLE, *(_skyline_size(group) for group in range(2, n_groups + 1)))
        self.names = tuple(row.name for row in self.rows)
        self.later_sizes = slice(len(TABLE), None)
        self.sizes = [PLACE["pop_size"], *range(len(TABLE), len(self.rows))]  # the place of each group's
        self.is_proportion = np.array([row.transform == "logit" for row in self.rows])
        self.is_frequency = np.array([row.transform == "log ratio" for row in self.rows])

    def affecting(self, part: Part) -> Flags:
        """[scalars]: which belong to this part of the model."""
        return np.array([row.affects == part for row in self.rows])


@cache
def layout_for(n_groups: int) -> ScalarLayout:
    return ScalarLayout(n_groups)


def layout_of(scalars: Any) -> ScalarLayout:
    """The layout of an array of [..., scalars]."""
    return layout_for(scalars.shape[-1] - len(TABLE) + 1)


def scalars_named(xp: Any, scalars: Any, names: tuple[str, ...]) -> Any:
    """[..., names], as they are held. `xp` is NumPy or jax.numpy."""
    return xp.stack([scalars[..., PLACE[name]] for name in names], -1)
