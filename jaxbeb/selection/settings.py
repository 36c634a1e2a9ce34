"""The settings of `jaxbeb fit`."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    InstanceOf,
    field_serializer,
    field_validator,
    model_validator,
)

from jaxbeb.core.genetic_code import find_genetic_code
from jaxbeb.core.options import Option
from jaxbeb.core.settings import MAX_REPLICATES, Device, DeviceRequest, FilePath, OneOrSeveral, Seed, Settings
from jaxbeb.selection.models.catalog import catalog
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.modifiers import Modifiers, NucleotideRates
from jaxbeb.selection.models.priors import parse_prior

CodonFrequencies = Literal["Fequal", "F1x4", "F3x4", "F61", "F1x4MG", "F3x4MG", "CF3x4", "FMutSel0", "FMutSel"]
BranchLengths = Literal["estimate", "fixed", "proportional", "M0"]
StandardErrors = Literal["hessian", "scores", "none"]
BebLengths = Literal["prior", "mle"]
Checks = Literal["auto", "none", "all"]

MAX_RATE_CLASSES = 10


def _plain_priors(given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    return {str(key).replace(" ", ""): str(parse_prior(str(text))) for key, text in given.items()}


NcbiTable = Annotated[
    int, BeforeValidator(lambda given: find_genetic_code(given).number, json_schema_input_type=int | str)
]
Priors = Annotated[dict[str, str], BeforeValidator(_plain_priors)]


class DataOptions(TypedDict, total=False):
    """The keywords that define a likelihood, for type checkers; `FitRequest` has the defaults."""

    codon_freq: CodonFrequencies
    estimate_freq: bool
    nucleotide_rates: NucleotideRates
    multiple_hits: bool
    rate_classes: int
    genetic_code: int | str
    foreground: str | Sequence[str]
    foreground_clade: str | Sequence[str]
    drop_gap_columns: bool
    mask_stops: bool
    name_map: str | PathLike[str] | None
    fix: Mapping[str, float]


class FitOptions(DataOptions, total=False):
    models: str | Sequence[str | CodonModel]
    each_branch: bool
    branch_lengths: BranchLengths
    start: Mapping[str, float]
    se: StandardErrors
    grid_size: int
    priors: Mapping[str, str]
    beb_lengths: BebLengths
    checks: Checks
    reference: str | None
    site_map: str | PathLike[str] | None
    bootstrap: int
    effect_omega: float
    effect_share: float
    seed: int
    device: Device
    workers: int | None
    scheduler: str | None
    out: str | PathLike[str] | None
    overwrite: bool
    json_only: bool


class FitSettings(Settings):
    """How an alignment is fitted, whether it is the user's or a simulated one."""

    models: Annotated[
        tuple[str | InstanceOf[CodonModel], ...] | None,
        Option(
            "Any of M0, M0-null, M1a, M2a, M2a-rel, M3, M3-2, M7, M8a, M8, branch, free-ratio, A-null, A, B, C and D.",
            "LIST",
            default="M0,M1a,M2a,M7,M8a,M8; with a foreground, A-null,A too",
        ),
    ] = None
    codon_freq: Annotated[
        CodonFrequencies, Option("Fequal, F1x4, F3x4, F61, F1x4MG, F3x4MG, CF3x4, FMutSel0 or FMutSel.", "NAME")
    ] = "F3x4"
    estimate_freq: Annotated[bool, Option("Estimate the frequencies instead of counting them.")] = False
    nucleotide_rates: Annotated[
        NucleotideRates, Option("HKY (kappa), or GTR (five free rates in its place).", "NAME")
    ] = "HKY"
    multiple_hits: Annotated[bool, Option("Estimate the rates of two- and three-base changes.")] = False
    rate_classes: Annotated[
        int,
        Field(ge=1, le=MAX_RATE_CLASSES),
        Option("Classes of site rate, which scale synonymous changes too, crossed with the omega classes.", "N"),
    ] = 1
    branch_lengths: Annotated[
        BranchLengths,
        Option(
            "estimate, fixed (as in the tree), proportional (to the tree's) or M0 (estimated under M0, then held).",
            "HOW",
        ),
    ] = "estimate"
    fix: Annotated[dict[str, FiniteFloat], Option("Fix a parameter, as in kappa=2 or M8:omega_s=3.", "NAME=VALUE")] = (
        Field(default_factory=dict)
    )
    start: Annotated[
        dict[str, FiniteFloat], Option("Also start the search from this value of a parameter.", "NAME=VALUE")
    ] = Field(default_factory=dict)
    grid_size: Annotated[int, Field(ge=2, le=60), Option("Points on each axis of the BEB grid.", "D")] = 10
    priors: Annotated[
        Priors,
        Option(
            "Change a BEB prior, as in 'omega_s=uniform(1,21)', 'p0=beta(2,1)' or 'p0,p1=dirichlet(2,1,1)'.",
            "NAME=PRIOR",
            flag="--prior",
        ),
    ] = Field(default_factory=dict)
    beb_lengths: Annotated[
        BebLengths,
        Option(
            "If an omega exceeds BEB's grid: prior (refit the lengths within it; for C and D, widen it) or mle "
            "(codeml's figures).",
            "HOW",
        ),
    ] = "prior"
    checks: Annotated[
        Checks,
        Option("Refit tests under a wider model: auto (significant tests of selection), none or all.", "WHICH"),
    ] = "auto"

    @property
    def modifiers(self) -> Modifiers:
        return Modifiers(self.nucleotide_rates, self.multiple_hits, self.rate_classes)

    @field_validator("models", mode="before", json_schema_input_type=str | list[str] | None)
    @classmethod
    def _catalog_names(cls, given: Any) -> tuple[str | CodonModel, ...] | None:
        if given is None:
            return None
        listed = given.replace(",", " ").split() if isinstance(given, str) else given
        if not isinstance(listed, Sequence) or not listed:
            raise ValueError(f"list at least one of {', '.join(catalog())}")
        models: dict[str, str | CodonModel] = {}
        for model in map(known_model, listed):
            if models.setdefault(name_of(model), model) != model:
                raise ValueError(f"two different models are named {name_of(model)!r}")
        return tuple(models.values())

    @field_serializer("models")
    def _model_names(self, models: tuple[str | CodonModel, ...] | None) -> list[str] | None:
        return list(map(name_of, models)) if models else None


class GeneSettings(FitSettings):
    """All that `fit` takes but its alignment, tree and output."""

    genetic_code: Annotated[NcbiTable, Option("NCBI table number or name.", "N")] = 1
    foreground: Annotated[
        OneOrSeveral,
        Option(
            "Mark the branch above these tips' common ancestor, as in A or A,B; A,B=2 gives it label 2.",
            "TIPS",
            default="the tree's labels",
            repeats="each",
        ),
    ] = ()
    foreground_clade: Annotated[OneOrSeveral, Option("Mark that branch and all below it.", "TIPS", repeats="each")] = ()
    each_branch: Annotated[bool, Option("Test every branch in turn as the foreground.")] = False
    drop_gap_columns: Annotated[bool, Option("Leave out codon columns with a gap or an ambiguous base.")] = False
    mask_stops: Annotated[bool, Option("Treat internal stop codons as missing instead of refusing them.")] = False
    se: Annotated[
        StandardErrors,
        Option("Standard errors: hessian, scores (codeml's), or none, which skips intervals too.", "HOW"),
    ] = "hessian"
    reference: Annotated[
        str | None, Option("Whose residues and numbering label the sites.", "NAME", default="the first sequence")
    ] = None
    site_map: Annotated[
        FilePath | None, Option("A table of alignment columns and your own numbers for them.", "FILE")
    ] = None
    name_map: Annotated[
        FilePath | None, Option("A table of sequences' names, and the names that the tree has for them.", "FILE")
    ] = None
    bootstrap: Annotated[
        int, Field(ge=0, le=MAX_REPLICATES), Option("Also find p-values and power from N simulated alignments.", "N")
    ] = 0
    effect_omega: Annotated[
        float, Field(gt=1, le=999), Option("The omega at which the bootstrap measures power.", "W")
    ] = 4.0
    effect_share: Annotated[float, Field(gt=0, lt=1), Option("The share of sites that have it.", "P")] = 0.05
    seed: Annotated[Seed, Option("For the bootstrap.", "N")] = 1

    @model_validator(mode="after")
    def _compatible(self) -> Self:
        if self.each_branch and (self.foreground or self.foreground_clade):
            raise ValueError("each_branch makes every branch the foreground in turn, so name no foreground with it")
        if self.each_branch and self.bootstrap:
            raise ValueError("bootstrap tests one foreground; name it, in place of each_branch")
        return self


class _GeneFiles(DeviceRequest):
    alignment: Annotated[FilePath, Option("Coding sequences, aligned by codon.", "FILE")]
    tree: Annotated[
        FilePath | None,
        Option("Newick or NEXUS tree.", "FILE", default="the tree in the alignment file, or else neighbour joining"),
    ] = None


class FitRequest(GeneSettings, _GeneFiles):
    pass


def identity_of(request: FitRequest) -> dict[str, Any]:
    """The settings without their paths, since files are told apart by their contents."""
    files = "alignment", "tree", "site_map", "name_map"
    settings = {key: value for key, value in request.recorded().items() if key not in files}
    return settings | {"own_models": own_models(request.models or ())}


def own_models(models: Sequence[str | CodonModel | None]) -> list[str]:
    """A catalog model is known by its name, but a user's own can be edited under the same one."""
    return [
        repr(
            (
                one.parameters,
                one.fixed,
                one.rows(one.central_values),
                one.selected,
                one.prior,
                [(n.name, n.test) for n in one.nested],
            )
        )
        for one in models
        if isinstance(one, CodonModel)
    ]


def known_model(given: Any) -> str | CodonModel:
    """A user's own model, or a name as the catalog spells it."""
    if isinstance(given, CodonModel):
        return given
    if name := next((name for name in catalog() if name.lower() == str(given).lower()), None):
        return name
    raise ValueError(f"{given!r:.60} is not a model; choose from {', '.join(catalog())}")


def name_of(model: str | CodonModel) -> str:
    return model if isinstance(model, str) else model.name
