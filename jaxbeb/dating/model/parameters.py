"""The clock and demographic models, and the parameters of each."""

from typing import Literal, NamedTuple, get_args

Clock = Literal["strict", "uced", "ucld"]
Coalescent = Literal["constant", "exponential", "expansion", "logistic", "skyline"]
Estimator = Literal["hme", "shme", "aicm", "ps", "ss", "gss"]
CLOCKS: tuple[Clock, ...] = get_args(Clock)
COALESCENTS: tuple[Coalescent, ...] = get_args(Coalescent)
ESTIMATORS: tuple[Estimator, ...] = get_args(Estimator)

NUCLEOTIDES = "ACGT"
GTR_RATES = ("rate_ac", "rate_ag", "rate_at", "rate_cg", "rate_gt")  # relative to CT
PROPORTIONS = ("p_invariant", "ancestral_proportion")
DEMOGRAPHIC: dict[str, tuple[str, ...]] = {
    "constant": ("pop_size",),
    "exponential": ("pop_size", "growth_rate"),
    "expansion": ("pop_size", "growth_rate", "ancestral_proportion"),
    "logistic": ("pop_size", "growth_rate", "t50"),
    "skyline": ("pop_size",),  # of the youngest group; each later size is exponential about the one before
}
SPREADS = ("ucld_sigma", "ucld_cv")  # two ways to state one parameter
PARAMETERS = (
    "clock_rate", *SPREADS, "kappa", *GTR_RATES, "alpha", "p_invariant",
    "pop_size", "growth_rate", "ancestral_proportion", "t50",
)  # fmt: skip


class DatedModel(NamedTuple):
    clock: Clock
    coalescent: Coalescent
    use_dates: bool = True

    @property
    def name(self) -> str:
        return f"{self.clock}_{self.coalescent}" + "_no_dates" * (not self.use_dates)
