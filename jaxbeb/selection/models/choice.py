"""Turn a request into the models to fit on its tree, with the user's fixed values, starts and priors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType

from jaxbeb.core.notices import Notice
from jaxbeb.errors import InputError
from jaxbeb.selection.models.catalog import FOREGROUND_DEFAULTS, M0, SITE_DEFAULTS, catalog
from jaxbeb.selection.models.checks import check_model
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.modifiers import FREQUENCY_PREFIXES, MULTIPLE_HITS, is_shared, option_for, shared_kind
from jaxbeb.selection.models.parameters import ParameterSpace, Proportion
from jaxbeb.selection.models.priors import parse_prior
from jaxbeb.selection.settings import FitRequest

MAX_GRID_POINTS = 20_000_000
MAX_FREE_RATIOS = 400
_STANDS_FOR_ZERO = 1e-4  # a model's own parameter may be set to 0 if its lower bound is no higher than this
_ROUNDING = 1e-12  # in a sum of proportions
_HOW_TO_MARK = "Mark a branch with #1 in the tree, or name its tips with --foreground."
_UNNAMED: Mapping[int, str] = MappingProxyType({})


@dataclass(frozen=True)
class Selection:
    models: list[CodonModel]
    base: CodonModel  # the M0 that every fit builds on
    notices: list[Notice]


def select_models(request: FitRequest, labels: Sequence[int], label_names: Mapping[int, str] = _UNNAMED) -> Selection:
    """The models to fit on a tree whose branches have these labels. What is wrong before any fitting is refused."""
    if request.each_branch:  # any one branch stands for each in turn
        labels = [1, *[0] * (len(labels) - 1)]
    known = catalog(tuple(labels))
    notices = []
    has_one_foreground = set(labels) == {0, 1}
    wanted = request.models or (SITE_DEFAULTS + FOREGROUND_DEFAULTS if has_one_foreground else SITE_DEFAULTS)
    if not request.models and any(labels) and not has_one_foreground:
        notices.append(
            Notice(
                "no-branch-site-test",
                "The branch-site test needs the labels 0 and 1 alone, so only site models were fitted.",
            )
        )
    models = [known[model] if isinstance(model, str) else model for model in wanted]
    for model in models:
        check_labels(str(request.tree or request.alignment), model, labels, label_names)

    for option, settings in (("--fix", request.fix), ("--start", request.start)):
        for key in settings:
            _require_parameter(option, key, models, request)
    for key in request.priors:
        if not any(key in model.prior for model in models):
            have = "; ".join(f"{model.name} has {' '.join(model.prior)}" for model in models if model.prior)
            raise InputError(f"--prior {key}: no chosen model has a prior on {key!r}.", f"{have or 'None has BEB'}.")
    adjusted = [_adjusted(model, request) for model in models]
    if request.each_branch:
        _require_branch_test(adjusted)
    if request.bootstrap and not possible_tests(adjusted):
        raise InputError("--bootstrap needs a test.", "List a model with its null, as in --models M1a,M2a.")
    for before, model in zip(models, adjusted, strict=True):
        _check_grid(model, request.grid_size)
        if before.prior and not model.prior:
            notices.append(
                Notice(
                    "no-beb",
                    f"{model.name} has no BEB, because its prior needs parameters that were fixed.",
                    models=[model.name],
                )
            )
    shared = {name: value for name, value in request.fix.items() if is_shared(name)}
    own = [model for before, model in zip(models, adjusted, strict=True) if before is M0 and model.fixed == shared]
    return Selection(adjusted, own[0] if own else M0.fix(**shared), notices)


def check_labels(
    file: str, model: CodonModel, labels: Sequence[int], label_names: Mapping[int, str] = _UNNAMED
) -> None:
    """Refuse a tree whose labels are not the ones that the model tells apart."""
    place = f"{file}: model {model.name}"
    used = sorted(set(labels))
    if model.label_per_branch and len(labels) > MAX_FREE_RATIOS:
        raise InputError(
            f"{place} would have {len(labels)} omegas, past the limit of {MAX_FREE_RATIOS}.",
            "Label groups of branches and use --models branch.",
        )
    if not model.needs_labels:
        return
    if used == [0]:
        raise InputError(f"{place} needs a foreground, and no branch is marked.", _HOW_TO_MARK)
    if len(used) == 1:
        raise InputError(f"{place} needs a background, but every branch is foreground.", "Leave some unlabelled.")
    if tuple(used) != model.labels:
        written = [f"{label} {{{label_names[label]}}}" if label in label_names else str(label) for label in used[:20]]
        raise InputError(
            f"{place} takes the labels {', '.join(map(str, model.labels))}, but the tree has {', '.join(written)}.",
            "Mark the foreground with #1 or {Foreground}, and leave the background unlabelled; or use --models branch, "
            "C or D, which take any labels.",
        )


def possible_tests(models: Sequence[CodonModel]) -> list[tuple[str, CodonModel]]:
    """(null, alternative), where both are listed and the null has fewer free parameters."""
    free = {model.name: len(model.space) for model in models}
    pairs = [(nested.name, model) for model in models for nested in model.nested if nested.test]
    return [(null, model) for null, model in pairs if null in free and free[null] < free[model.name]]


def _require_branch_test(models: Sequence[CodonModel]) -> None:
    if not any(model.needs_labels for _, model in possible_tests(models)):
        raise InputError(
            "--each-branch needs a model with a foreground, and its null with fewer free parameters.",
            "Use --models A-null,A or M0,branch.",
        )


def _require_parameter(option: str, key: str, models: Sequence[CodonModel], request: FitRequest) -> None:
    """Refuse a setting that applies to no model. Frequency terms depend on the data, so the fit checks those."""
    name = key.rpartition(":")[2]
    has_modifier = name in request.modifiers.parameters
    lacks_modifier = is_shared(name) and not has_modifier and not name.startswith(FREQUENCY_PREFIXES)
    if lacks_modifier or not any(_settings_for(model, {key: 0.0}) for model in models):
        raise InputError(
            f"{option} {key}: no chosen model has that free parameter.",
            _parameter_list(models, request) + ("" if has_modifier else option_for(name)),
        )


def _parameter_list(models: Sequence[CodonModel], request: FitRequest) -> str:
    return (
        f"All have {' '.join(request.modifiers.parameters)}; "
        + "; ".join(f"{model.name} has {' '.join(list(model.space.free)[:8])}" for model in models)
        + "."
    )


def _settings_for(model: CodonModel, settings: Mapping[str, float]) -> dict[str, float]:
    """The settings that apply to a model, by parameter. A key "MODEL:NAME" overrides a key "NAME"."""

    def applying() -> Iterator[tuple[str, float]]:
        for key in sorted(settings, key=lambda key: ":" in key):
            owner, _, name = key.rpartition(":")
            is_its_own = name in model.space.free or is_shared(name)
            if is_its_own and owner.lower() in ("", model.name.lower()):
                yield name, settings[key]

    return dict(applying())


def check_values(model: CodonModel, values: Mapping[str, float], option: str) -> None:
    """Refuse values outside their parameters' ranges. `option` names their source in the message."""
    for name, value in values.items():
        kind = model.parameters.get(name) or shared_kind(name)
        assert kind, name
        may_be_zero = name in model.parameters or name in MULTIPLE_HITS
        lower = 0.0 if kind.lower <= _STANDS_FOR_ZERO and may_be_zero else kind.lower
        if not lower <= value <= kind.upper:
            raise InputError(
                f"{option} {name}={value:g}: out of range.",
                f"In {model.name} it runs from {lower:g} to {kind.upper:g}.",
            )
    rate_shares = [name for name in values if isinstance(shared_kind(name), Proportion)]
    owned = [(model.name, simplex.parameters) for simplex in model.space.simplexes]
    for owner, names in (*owned, ("the rate classes", rate_shares)):
        if sum(values.get(name, 0.0) for name in names) > 1 + _ROUNDING:
            raise InputError(
                f"{option.rstrip(':')}: the proportions of {owner} add up to more than 1.", "Lower one of them."
            )


def _adjusted(model: CodonModel, request: FitRequest) -> CodonModel:
    """The model with the request's fixed values, starts and priors."""
    fixed = _settings_for(model, request.fix)
    starts = _settings_for(model, request.start)
    check_values(model, fixed, "--fix")
    check_values(model, starts, "--start")
    for simplex in (*model.space.simplexes, *ParameterSpace(request.modifiers.parameters, {}).simplexes):
        if sum(fixed.get(name, 0.0) for name in simplex.parameters) > 1 - _ROUNDING:  # nothing is left for the others
            fixed = dict.fromkeys(simplex.parameters, 0.0) | fixed
    prior = {
        key: parse_prior(request.priors[key]) if key in request.priors else own for key, own in model.prior.items()
    }
    prior = {key: own for key, own in prior.items() if not set(key.split(",")) <= set(fixed)}
    if any(set(key.split(",")) & set(fixed) for key in prior):
        prior = {}
    adjusted = replace(model.fix(**fixed), starts={**model.starts, **starts}, prior=prior)
    check_model(adjusted)
    return adjusted


def _check_grid(model: CodonModel, size: int) -> None:
    if model.grid_points(size) > MAX_GRID_POINTS:
        dimensions = sum(prior.dimensions for prior in model.prior.values())
        smaller = int(MAX_GRID_POINTS ** (1 / dimensions))
        remedies = []
        if model.n_labels > 2:
            remedies.append("fewer clade types")
        if smaller > 1:
            remedies.append(f"--grid-size {smaller}")
        raise InputError(
            f"Model {model.name} needs a BEB grid of {size}^{dimensions} points; the limit is {MAX_GRID_POINTS:,}.",
            f"Use {' or '.join(remedies)}.",
        )
