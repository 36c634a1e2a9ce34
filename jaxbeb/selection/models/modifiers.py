"""What can be added to any codon model, and the parameters that all of a gene's site classes then share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from jaxbeb.selection.models.parameters import CODON_RATIO, KAPPA, Number, Parameter, Positive, Proportion

NucleotideRates = Literal["HKY", "GTR"]

FREQUENCY_PREFIXES = ("freq_", "fitness_")  # which of these exist depends on the data, so the fit checks them
GTR_RATES = ("theta_AC", "theta_AT", "theta_CG", "theta_CT", "theta_GT")  # relative to that between A and G
MULTIPLE_HITS = ("double_hits", "triple_hits")  # HyPhy's delta and psi
STARTING_KAPPA = 2.0

_EXCHANGE = Positive(1e-6, 999, typical=(0.1, 2), shift=0.01)
_MULTIPLE_HIT = Positive(1e-6, 99, typical=(0.01, 0.5), shift=0.02)
_RATE_RATIO = Positive(1e-6, 1, typical=(0.05, 0.8), shift=0.02)
_STARTING_HITS = 0.03
_FASTEST_OVER_SLOWEST = 5.0  # at the start; a coefficient of variation near 0.6, as real genes have
_RARE_CLASS = 0.03  # its share of the sites, in a start that has one
_RARE_RATIO = 0.15  # between its rate and the next class's


@dataclass(frozen=True)
class Modifiers:
    """Departures from the classical substitution process. They leave a model's table of omegas as it is."""

    nucleotide_rates: NucleotideRates = "HKY"
    multiple_hits: bool = False
    rate_classes: int = 1

    @property
    def exchange_names(self) -> list[str]:
        return list(GTR_RATES) if self.nucleotide_rates == "GTR" else ["kappa"]

    @property
    def multiple_hit_names(self) -> list[str]:
        return list(MULTIPLE_HITS) if self.multiple_hits else []

    @property
    def _share_names(self) -> list[str]:
        """Of the sites, in each rate class but the last."""
        return [f"rate_p{index}" for index in range(self.rate_classes - 1)]

    @property
    def _ratio_names(self) -> list[str]:
        """Of each class's rate to the next one's. None exceeds 1, which keeps the classes in order."""
        return [f"rate_ratio{index}" for index in range(self.rate_classes - 1)]

    @property
    def site_rate_names(self) -> list[str]:
        return [*self._share_names, *self._ratio_names]

    @property
    def parameters(self) -> dict[str, Parameter]:
        names = *self.exchange_names, *self.multiple_hit_names, *self.site_rate_names
        return {name: kind for name in names if (kind := shared_kind(name))}

    def starts(self, kappa: float = STARTING_KAPPA) -> dict[str, float]:
        """A value of each parameter from which to start a fit."""
        exchanges = {"kappa": kappa}
        if self.nucleotide_rates == "GTR":
            exchanges = dict.fromkeys(GTR_RATES, 1 / kappa) | {"theta_CT": 1.0}
        return exchanges | dict.fromkeys(self.multiple_hit_names, _STARTING_HITS) | self._even_classes()

    def _even_classes(self) -> dict[str, float]:
        ratio = _even_ratio(self.rate_classes)
        return dict.fromkeys(self._share_names, 1 / self.rate_classes) | dict.fromkeys(self._ratio_names, ratio)

    def site_rate_starts(self) -> list[dict[str, float]]:
        """Distributions of site rates that lead to different optima: even classes, a rare fast one, a rare slow one."""
        if self.rate_classes == 1:
            return []
        # The common classes span the whole range, or else the rare one is drawn in to do their work.
        n_common = self.rate_classes - 1
        common = dict.fromkeys(self._share_names, (1 - _RARE_CLASS) / n_common)
        common |= dict.fromkeys(self._ratio_names, _even_ratio(n_common))
        rare_fast = common | {self._ratio_names[-1]: _RARE_RATIO}
        rare_slow = common | {self._share_names[0]: _RARE_CLASS, self._ratio_names[0]: _RARE_RATIO}
        return [self._even_classes(), rare_fast, rare_slow]

    def site_rates(self, values: Mapping[str, Number]) -> tuple[list[Number], list[Number]]:
        """Each rate class's share of the sites, and its rate. The rates rise, and their mean is 1."""
        shares = [values[name] for name in self._share_names]
        shares.append(1.0 - sum(shares))
        relative: list[Number] = [1.0]
        for name in reversed(self._ratio_names):
            relative.insert(0, relative[0] * values[name])
        mean = sum(share * rate for share, rate in zip(shares, relative, strict=True))
        return shares, [rate / mean for rate in relative]

    def site_rate_values(self, shares: Sequence[float], rates: Sequence[float]) -> dict[str, float]:
        """The parameters that give these `site_rates`, up to their mean."""
        ratios = (slower / faster for slower, faster in pairwise(rates))
        return dict(zip(self._share_names, shares, strict=False)) | dict(zip(self._ratio_names, ratios, strict=True))

    def derived(self, values: Mapping[str, Number]) -> dict[str, Number]:
        """The figures that people quote of the site rates: each class's, and their variance."""
        if self.rate_classes == 1:
            return {}
        shares, rates = self.site_rates(values)
        variance = sum(share * (rate - 1) * (rate - 1) for share, rate in zip(shares, rates, strict=True))
        return {f"rate{index}": rate for index, rate in enumerate(rates)} | {"rate_variance": variance}


def _even_ratio(n_classes: int) -> float:
    """Between neighbouring rates, if so many classes span the starting range."""
    return float(_FASTEST_OVER_SLOWEST ** (-1 / max(n_classes - 1, 1)))


def site_rate_values(classes: Sequence[Sequence[float]]) -> dict[str, float]:
    """The parameters that give these classes, each (share, rate), in any order and on any scale."""
    shares, rates = zip(*sorted(classes, key=lambda row: row[1]), strict=True)
    ratios = [max(slower / faster, _RATE_RATIO.lower) if faster else 1.0 for slower, faster in pairwise(rates)]
    values = [share / sum(shares) for share in shares[:-1]] + ratios
    return dict(zip(Modifiers(rate_classes=len(classes)).site_rate_names, values, strict=True))


def shared_kind(name: str) -> Parameter | None:
    """The range of a parameter of the substitution process, or nothing for any other name."""
    if name == "kappa":
        return KAPPA
    if name in GTR_RATES:
        return _EXCHANGE
    if name in MULTIPLE_HITS:
        return _MULTIPLE_HIT
    if re.fullmatch("rate_p[0-9]+", name):
        return Proportion()
    if re.fullmatch("rate_ratio[0-9]+", name):
        return _RATE_RATIO
    return CODON_RATIO if name.startswith(FREQUENCY_PREFIXES) else None


def is_shared(name: str) -> bool:
    """Whether a parameter belongs to the substitution process, which all codon models have."""
    return shared_kind(name) is not None


def is_derived(name: str) -> bool:
    """Whether `Modifiers.derived` can report a figure of this name."""
    return bool(re.fullmatch("rate([0-9]+|_variance)", name))


def option_for(name: str) -> str:
    """A sentence, to follow another, that says where a modifier's parameter comes from. Empty for any other name."""
    if name == "kappa":
        return " GTR has the five theta rates in place of kappa."
    if name in GTR_RATES:
        return f" {name} needs --nucleotide-rates GTR."
    if name in MULTIPLE_HITS:
        return f" {name} needs --multiple-hits."
    if is_derived(name) or (is_shared(name) and not name.startswith(FREQUENCY_PREFIXES)):
        return " With --rate-classes N, each class but the last has a rate_p and a rate_ratio; the rest follows."
    return ""
