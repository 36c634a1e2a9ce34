"""Proper priors for the parameters of dated-tree models."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.dating.model.parameters import PROPORTIONS, TABLE

FAMILIES = {
    "lognormal": ("mu", "sigma"),
    "exponential": ("mean",),
    "gamma": ("shape", "scale"),
    "normal": ("mean", "sd"),
    "uniform": ("lower", "upper"),
    "loguniform": ("lower", "upper"),
    "beta": ("a", "b"),
    "fixed": ("value",),
}
_IMPROPER = ("oneonx", "oneoverx", "1/x", "jeffreys", "flat", "improper", "none", "uniforminfinite")
_UNDEFINED = "leaves the marginal likelihood undefined; use a proper prior, such as a lognormal"
_UNNORMALISED = (
    "allows a negative growth rate, under which lineages may never meet and the coalescent is not normalised"
)
# Beyond these a prior is so vague that it acts like an improper one.
_LARGEST = 1e30
_WIDEST_LOGNORMAL = 10  # its sigma
_LEAST_SHAPE = 0.05  # of a gamma or a beta
# Beyond these the terms of a density cancel to nothing in rounding.
_NARROWEST_NORMAL = 1e5  # its mean over its SD
_GREATEST_SHAPE = 1e10
_GREATEST_FIXED_SIGMA = 5
_UNDATED_SPAN = 0.01  # in substitutions per site: what stands in for the span of the dates where there is none


class Terms(NamedTuple):
    """log density = constant + log_power log v + rest_power log(1 - v) - linear v - square v^2
    - log_square (log v - centre)^2, for v between lower and upper."""

    constant: Any = 0.0
    log_power: Any = 0.0
    rest_power: Any = 0.0
    linear: Any = 0.0
    square: Any = 0.0
    log_square: Any = 0.0
    centre: Any = 0.0
    lower: Any = 0.0
    upper: Any = math.inf


class Prior(NamedTuple):
    family: str
    values: tuple[float, ...]

    def __str__(self) -> str:
        pairs = ", ".join(f"{key}={value:.6g}" for key, value in zip(FAMILIES[self.family], self.values, strict=True))
        return f"{self.family}({pairs})"

    def as_setting(self) -> dict[str, dict[str, float]]:
        return {self.family: dict(zip(FAMILIES[self.family], self.values, strict=True))}

    @property
    def typical(self) -> float:
        """A value well inside the prior."""
        first, last = self.values[0], self.values[-1]
        match self.family:
            case "lognormal":
                return math.exp(first)
            case "gamma":
                return first * last
            case "normal":
                return max(first, last / 2)
            case "uniform":
                return (first + last) / 2
            case "loguniform":
                return math.sqrt(first * last)
            case "beta":
                return first / (first + last)
        return first

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Independent values, for checks of the prior. A normal is cut off at 0, and may give fewer."""
        first, last = self.values[0], self.values[-1]
        match self.family:
            case "normal":
                values = rng.normal(first, last, 4 * count)
                return values[values > 0][:count]
            case "loguniform":
                return np.exp(rng.uniform(math.log(first), math.log(last), count))
            case "fixed":
                return np.full(count, first)
        return getattr(rng, self.family)(*self.values, size=count)

    def terms(self) -> Terms:
        """The density in the one form that the compiled sampler evaluates."""
        first, last = self.values[0], self.values[-1]
        root_two_pi = math.sqrt(2 * math.pi)
        match self.family:
            case "lognormal":
                return Terms(-math.log(last * root_two_pi), -1.0, log_square=0.5 / last**2, centre=first)
            case "exponential":
                return Terms(-math.log(first), linear=1 / first)
            case "gamma":
                return Terms(-math.lgamma(first) - first * math.log(last), first - 1, linear=1 / last)
            case "normal":  # cut off at 0, and scaled back up to a mass of 1
                mass = math.erfc(-first / last / math.sqrt(2)) / 2
                constant = -math.log(last * root_two_pi * mass) - (first / last) ** 2 / 2
                return Terms(constant, linear=-first / last**2, square=0.5 / last**2)
            case "uniform":
                return Terms(-math.log(last - first), lower=first, upper=last)
            case "loguniform":
                return Terms(-math.log(math.log(last / first)), -1.0, lower=first, upper=last)
            case "beta":
                return Terms(math.lgamma(first + last) - math.lgamma(first) - math.lgamma(last), first - 1, last - 1)
        return Terms()


def read_prior(parameter: str, given: Any) -> Prior:
    """Read `{lognormal: {mu: 1, sigma: 2}}`, `lognormal(1, 2)` or a number to fix. A ValueError says what is wrong."""
    family, arguments = _family_and_arguments(given)
    if family in _IMPROPER:
        raise ValueError(f"an improper prior {_UNDEFINED}")
    if family == "laplace" and parameter == "growth_rate":
        raise ValueError(f"a Laplace prior {_UNNORMALISED}; its positive half is an exponential with mean = scale")
    if family not in FAMILIES:
        raise ValueError(f"{family[:40]!r} is not a prior; choose from {', '.join(FAMILIES)}")
    keys = FAMILIES[family]
    if isinstance(arguments, Mapping) and set(arguments) == set(keys):
        arguments = [arguments[key] for key in keys]
    if isinstance(arguments, Mapping) or len(arguments) != len(keys):
        raise ValueError(f"{family} takes {' and '.join(keys)}")
    try:
        prior = Prior(family, tuple(float(str(value).replace(".inf", "inf")) for value in arguments))
    except ValueError:
        raise ValueError(f"{family} takes numbers for {' and '.join(keys)}") from None
    if problem := _problem(parameter, prior):
        raise ValueError(f"{prior} {problem}")
    return prior


def _family_and_arguments(given: Any) -> tuple[str, Any]:
    if isinstance(given, Mapping) and len(given) == 1:
        ((family, arguments),) = given.items()
        arguments = arguments if isinstance(arguments, Mapping | list | tuple) else [arguments]
    elif call := re.fullmatch(r"\s*([A-Za-z][\w -]*?|1/[xX])\s*(?:\((.*)\))?\s*", str(given)):
        family = call[1]
        arguments = [part.strip() for part in (call[2] or "").split(",")]
        if all("=" in part for part in arguments):
            arguments = {key.strip(): value for key, _, value in (part.partition("=") for part in arguments)}
    elif isinstance(given, str | int | float):
        family, arguments = "fixed", [given]
    else:
        raise ValueError("write one prior, as in {lognormal: {mu: 1, sigma: 1.25}}")
    return re.sub("[ _-]", "", str(family).lower()), arguments


def _problem(parameter: str, prior: Prior) -> str | None:
    """What is wrong with this prior for this parameter, if anything, as the end of a sentence."""
    family = prior.family
    first, last = prior.values[0], prior.values[-1]
    is_range = family in ("uniform", "loguniform")
    must_be_positive = prior.values[1:] if family in ("lognormal", "normal", "uniform") else prior.values
    starts_below_zero = family != "lognormal" and first < 0
    shapes = {"gamma": (first,), "beta": (first, last)}.get(family, ())
    if any(map(math.isnan, prior.values)):
        return "is not a number"
    if any(map(math.isinf, prior.values)) or (family, first) == ("loguniform", 0):
        return f"is improper, which {_UNDEFINED}"
    if parameter == "growth_rate" and (family == "normal" or starts_below_zero):
        return f"{_UNNORMALISED}; keep it above 0"
    if min(must_be_positive) <= 0 or starts_below_zero:
        return "needs numbers above 0"
    if is_range and first >= last:
        return "needs lower below upper"
    if (family == "normal" and first > _NARROWEST_NORMAL * last) or any(shape > _GREATEST_SHAPE for shape in shapes):
        return "is too narrow; give one number to fix the parameter"
    if parameter == "ucld_sigma" and family == "fixed" and first > _GREATEST_FIXED_SIGMA:
        return f"is too large for the spread of rates; keep it below {_GREATEST_FIXED_SIGMA}"
    if parameter in PROPORTIONS:
        if not (family == "beta" or (is_range and last <= 1) or (family == "fixed" and last < 1)):
            return "does not lie between 0 and 1; use a beta or a uniform"
    elif family == "beta":
        return "is for proportions"
    if (
        max(map(abs, prior.values)) > _LARGEST
        or min(must_be_positive) < 1 / _LARGEST
        or (family == "lognormal" and (abs(first) > math.log(_LARGEST) or last > _WIDEST_LOGNORMAL))
        or any(shape < _LEAST_SHAPE for shape in shapes)
    ):
        return "is so vague that it acts like an improper prior, and would decide the Bayes factors; narrow it"
    return None


def default_priors(span: float, rate: Prior | None = None) -> dict[str, Prior]:
    """The table's weakly informative priors, on the scale of `span`, the time between the first and last samples.

    The model conditions on the dates, so this uses no data twice. With no span, the unit of time is that of the
    given `rate`, or else substitutions per site.
    """
    scale = span or _UNDATED_SPAN / (rate.typical if rate else 1.0)
    priors = {row.name: Prior(*row.default_prior(scale)) for row in TABLE if row.default_prior}
    if not span:
        priors["clock_rate"] = Prior("fixed", (1.0,))
    return priors
