"""The settings of `jaxbeb simulate`."""

import math
import re
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import Field, FiniteFloat, InstanceOf, field_serializer, field_validator, model_validator

from jaxbeb.core.limits import MAX_CODONS, MAX_SEQUENCES
from jaxbeb.core.options import Option
from jaxbeb.core.settings import (
    FilePath,
    OneOrSeveral,
    Replicates,
    Request,
    Seed,
    Settings,
)
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.modifiers import NucleotideRates
from jaxbeb.selection.settings import MAX_RATE_CLASSES, NcbiTable, Priors, known_model, name_of

MAX_CLASSES = 1000
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
SimulatedFrequencies = Literal["F3x4", "F3x4MG", "CF3x4"]
_ROUNDED_PROPORTIONS = 0.0015  # three thirds, written as 0.333, must pass


class SimulateOptions(TypedDict, total=False):
    """The keywords of `jaxbeb.simulate`, for type checkers; `SimulateRequest` has the defaults."""

    tree: str | PathLike[str]
    tips: int
    tree_length: float
    foreground: str | Sequence[str]
    foreground_clade: str | Sequence[str]
    model: str | CodonModel
    classes: str | Sequence[Sequence[float]]
    from_fit: str | PathLike[str]
    parameters: Mapping[str, float]
    from_prior: bool
    priors: Mapping[str, str]
    codons: int
    frequencies: str | Sequence[float]
    codon_freq: SimulatedFrequencies
    nucleotide_rates: NucleotideRates
    multiple_hits: bool
    rate_classes: int
    site_rates: str | Sequence[Sequence[float]]
    genetic_code: int | str
    replicates: int
    seed: int
    out: str | PathLike[str] | None
    overwrite: bool
    json_only: bool


class Simulation(Settings):
    """What is simulated. A setting that is None comes from `from_fit`, or else has a default."""

    tree: Annotated[str | None, Option("A tree's file, or its Newick text, with lengths per codon.", "FILE")] = None
    tips: Annotated[
        Annotated[int, Field(ge=2, le=MAX_SEQUENCES)] | None,
        Option("In place of a tree: draw a random one with N tips.", "N"),
    ] = None
    tree_length: Annotated[
        Annotated[float, Field(gt=0, allow_inf_nan=False)] | None,
        Option("Scale the tree to this length; without lengths, all are made equal.", "T"),
    ] = None
    foreground: Annotated[
        OneOrSeveral, Option("Mark the branch above these tips' common ancestor.", "TIPS", repeats="each")
    ] = ()
    foreground_clade: Annotated[OneOrSeveral, Option("Mark that branch and all below it.", "TIPS", repeats="each")] = ()
    model: Annotated[str | InstanceOf[CodonModel] | None, Option("Any model of `jaxbeb fit`.", "NAME")] = None
    classes: Annotated[
        tuple[tuple[NotNegative, ...], ...] | None,
        Option(
            "In place of a model: PROPORTION:OMEGA for each class, with an omega for each label if they differ, as in"
            " 0.9:0.2,0.1:1:5.",
            "TABLE",
        ),
    ] = None
    from_fit: Annotated[
        FilePath | None, Option("Take all that is not given from the results of `jaxbeb fit`.", "DIR")
    ] = None
    parameters: Annotated[
        dict[str, FiniteFloat], Option("As in omega2=5.", "NAME=VALUE", default="kappa=2", flag="--parameter")
    ] = Field(default_factory=dict)
    from_prior: Annotated[bool, Option("Draw the other parameters from their priors, for each replicate.")] = False
    priors: Annotated[Priors, Option("Change one, as in 'omega2=uniform(1,5)'.", "NAME=PRIOR", flag="--prior")] = Field(
        default_factory=dict
    )
    codons: Annotated[
        Annotated[int, Field(ge=1, le=MAX_CODONS)] | None, Option("The length of the gene.", "N", default="300")
    ] = None
    frequencies: Annotated[
        tuple[NotNegative, ...] | None,
        Option(
            "Of the 4 bases TCAG, of the 12 by codon position, or of the codons from TTT on.", "LIST", default="equal"
        ),
    ] = None
    codon_freq: Annotated[
        SimulatedFrequencies,
        Option("How frequencies of bases enter the rates: as in fit's F3x4, F3x4MG or CF3x4.", "NAME"),
    ] = "F3x4"
    nucleotide_rates: Annotated[
        NucleotideRates | None,
        Option("HKY (kappa), or GTR (the parameters theta_AC to theta_GT).", "NAME", default="HKY"),
    ] = None
    multiple_hits: Annotated[
        bool | None, Option("Change two or three bases at once, by the parameters double_hits and triple_hits.")
    ] = None
    rate_classes: Annotated[
        Annotated[int, Field(ge=1, le=MAX_RATE_CLASSES)] | None,
        Option("Classes of site rate, by the parameters rate_p0, rate_ratio0 and so on.", "N", default="1"),
    ] = None
    site_rates: Annotated[
        tuple[tuple[NotNegative, ...], ...] | None,
        Option(
            "In place of those: PROPORTION:RATE for each class, as in 0.7:1,0.3:4. They are scaled to a mean of 1.",
            "TABLE",
        ),
    ] = None
    genetic_code: Annotated[NcbiTable | None, Option("NCBI table number or name.", "N", default="1")] = None

    @field_validator("tree", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        return str(given) if isinstance(given, PathLike) else given

    @field_validator("model", mode="before", json_schema_input_type=str | None)
    @classmethod
    def _catalog_name(cls, given: Any) -> Any:
        return given if given is None else known_model(given)

    @field_serializer("model")
    def _model_name(self, model: str | CodonModel | None) -> str | None:
        return None if model is None else name_of(model)

    @field_validator(
        "classes", "site_rates", mode="before", json_schema_input_type=str | list[list[NotNegative]] | None
    )
    @classmethod
    def _rows_from_text(cls, given: Any) -> Any:
        return [row.split(":") for row in given.split(",")] if isinstance(given, str) else given

    @field_validator("frequencies", mode="before", json_schema_input_type=str | list[NotNegative] | None)
    @classmethod
    def _numbers_from_text(cls, given: Any) -> Any:
        return re.findall(r"[^\s,]+", given) if isinstance(given, str) else given

    @field_validator("classes")
    @classmethod
    def _a_table(cls, rows: tuple[tuple[float, ...], ...] | None) -> Any:
        if rows is None:
            return None
        if not 0 < len(rows) <= MAX_CLASSES or not {len(row) for row in rows} <= {2, max(2, *map(len, rows))}:
            raise ValueError(
                f"list 1 to {MAX_CLASSES} classes, each a proportion, then one omega or one for each label"
            )
        _require_whole(rows)
        if max(max(row) for row in rows) > 999:
            raise ValueError("an omega may be 999 at most")
        return rows

    @field_validator("site_rates")
    @classmethod
    def _a_distribution(cls, rows: tuple[tuple[float, ...], ...] | None) -> Any:
        if rows is None:
            return None
        if not 0 < len(rows) <= MAX_RATE_CLASSES or any(len(row) != 2 for row in rows):
            raise ValueError(f"list 1 to {MAX_RATE_CLASSES} classes, each a proportion and then a rate")
        _require_whole(rows)
        if not any(proportion * rate for proportion, rate in rows):
            raise ValueError("some sites must have a rate above 0")
        return rows

    @model_validator(mode="after")
    def _complete(self) -> Self:
        problems = {
            "give a tree, a number of tips or from_fit": not (self.tree or self.tips or self.from_fit),
            "give a tree or a number of tips, not both": self.tree and self.tips,
            "give a model, classes or from_fit": not (self.model or self.classes or self.from_fit),
            "give a model or classes, not both": self.model and self.classes,
            "give rate_classes or site_rates, not both": self.rate_classes and self.site_rates,
            "to change the codon_freq of from_fit, give frequencies too": (
                self.from_fit and self.codon_freq != "F3x4" and not self.frequencies
            ),
            "from_prior needs a model, and no from_fit": self.from_prior and (self.classes or self.from_fit),
            "priors are used only with from_prior": self.priors and not self.from_prior,
        }
        if found := [problem for problem, applies in problems.items() if applies]:
            raise ValueError("; ".join(found))
        return self


def _require_whole(rows: Sequence[Sequence[float]]) -> None:
    if not math.isclose(total := sum(row[0] for row in rows), 1.0, abs_tol=_ROUNDED_PROPORTIONS):
        raise ValueError(f"the proportions, which come first in each class, add up to {total:g} rather than 1")


class SimulateRequest(Simulation, Request):
    replicates: Annotated[Replicates, Option("How many alignments.", "N")] = 1
    seed: Annotated[Seed, Option("The same seed gives the same alignments.", "N")] = 1
