"""codeml's names for its models, and its rows of numbers."""

from collections.abc import Iterable

from jaxbeb.codeml.control import CODON_FREQUENCIES, Control
from jaxbeb.codeml.results import CodemlFit

Lines = list[str]

BRANCH_MODELS = ("One dN/dS ratio", "free dN/dS Ratios for branches", "several dN/dS ratios for branches", "NSbranch3")
SITE_MODELS = {
    0: "one-ratio", 1: "NearlyNeutral", 2: "PositiveSelection", 3: "discrete", 7: "beta", 8: "beta&w>1", 22: "M2a_rel"
}  # fmt: skip


def frequency_model(control: Control) -> str:
    return CODON_FREQUENCIES[control.CodonFreq].replace("F61", "Fcodon")


def with_categories(fit: CodemlFit) -> str:
    name = SITE_MODELS[fit.site_model]
    return f"{name} ({len(fit.fit.classes)} categories)" if fit.site_model else name


def row(values: Iterable[float], form: str) -> str:
    """Each number after a blank, so that wide ones never run together."""
    return "".join(f" {value:{form}}" for value in values)


def codon_rows(frequencies: Iterable[float]) -> Lines:
    values = list(frequencies)
    return [row(values[start : start + 4], "11.8f") for start in range(0, len(values), 4)]
