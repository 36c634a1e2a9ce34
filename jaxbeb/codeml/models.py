"""The catalog's models that a control file asks for on one tree."""

from collections.abc import Sequence
from dataclasses import replace

from jaxbeb.codeml.control import Control
from jaxbeb.core.notices import Notice
from jaxbeb.errors import InputError
from jaxbeb.selection.models.catalog import M0, catalog, discrete
from jaxbeb.selection.models.choice import MAX_FREE_RATIOS, MAX_GRID_POINTS, Selection
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.parameters import Omega
from jaxbeb.selection.settings import FitRequest

# By (model, NSsites).
_NAMES = {
    (0, 0): "M0", (0, 1): "M1a", (0, 2): "M2a", (0, 22): "M2a-rel", (0, 7): "M7", (0, 8): "M8",
    (1, 0): "free-ratio", (2, 0): "branch", (2, 2): "A", (2, 3): "B", (3, 2): "C", (3, 3): "D",
}  # fmt: skip
_NULL_AT_ONE = {"M8": "M8a", "A": "A-null"}
_CODEML_RANGES_OF_D = {"omega0": Omega(1e-4, 1), "omega1": Omega(0.01, 1.5)}


def select_as_codeml(
    control: Control, request: FitRequest, labels: Sequence[int], place: str
) -> tuple[Selection, list[str]]:
    """The models to fit, and the name of the one to report for each NSsites. `place` names the tree in messages."""
    notices = _check_labels(control, labels, place)
    base = M0.fix(**request.fix)
    models: dict[str, CodonModel] = {}
    reported = []
    for sites in control.NSsites:
        *before, model = _models(control, sites, labels)
        if model.grid_points(request.grid_size) > MAX_GRID_POINTS:
            notices.append(
                Notice(
                    "no-beb",
                    f"The grid for {model.n_labels} branch types is too large, so rst has only naive posteriors.",
                )
            )
            model = replace(model, prior={})
        models |= {one.name: base if one is M0 else one.fix(**request.fix) for one in (*before, model)}
        reported.append(model.name)
    return Selection(list(models.values()), base, notices), reported


def _models(control: Control, sites: int, labels: Sequence[int]) -> list[CodonModel]:
    """The model, after any that it must be fitted after."""
    if (control.model, sites) == (0, 3):
        return discrete(3 if control.is_batch else control.ncatG)
    known, name = catalog(tuple(labels), with_unused_labels=True), _NAMES[control.model, sites]
    model = M0 if name == "branch" and not max(labels) else known[name]
    if name == "D":
        model = replace(model, parameters={**model.parameters, **_CODEML_RANGES_OF_D})
    if control.fix_omega and name not in ("M1a", "M7"):
        # codeml's grid ignores a fixed omega in M2a and M8, and it has none for the other models then.
        prior = model.prior if name in ("M2a", "M8") and control.omega != 1 else {}
        model = replace(model.fix(**{list(model.parameters)[-1]: control.omega}), prior=prior)
        model = known[_NULL_AT_ONE[name]] if name in _NULL_AT_ONE and control.omega == 1 else model
    return [model.with_beta_classes(control.ncatG) if model.has_beta and not control.is_batch else model]


def _check_labels(control: Control, labels: Sequence[int], place: str) -> list[Notice]:
    """Refuse labels that the model cannot use, and return a notice for any that codeml passes over in silence."""
    asked, used = f"{place}: model = {control.model} with NSsites = {control.NSsites[0]}", set(labels)
    if control.model == 1 and len(labels) > MAX_FREE_RATIOS:
        raise InputError(
            f"{asked} would have {len(labels)} omegas, past the limit of {MAX_FREE_RATIOS}.",
            "Label groups of branches and use model = 2.",
        )
    if control.model < 2 or control.only_prunes:
        return []
    if control.NSsites[0] and len(used) == 1:
        raise InputError(f"{asked} needs a foreground and a background.", "Mark some branches, but not all, with #1.")
    if control.NSsites[0] and control.model == 2 and used != {0, 1}:
        raise InputError(f"{asked} takes the labels 0 and 1, but the tree has {sorted(used)}.", "Relabel the tree.")
    if max(used) >= MAX_FREE_RATIOS:
        raise InputError(f"{asked} cannot use the label {max(used)}.", "Number the labels 1, 2, 3 and so on.")
    if used == {0}:
        return [Notice("no-labels", f"No branch of {place} has a label, so all share one omega.", "warning")]
    return [
        Notice(
            "unused-label",
            f"No branch of {place} has label {label}. Its omega means nothing, and np counts it as codeml does; "
            "leave it out of a test's degrees of freedom.",
            "warning",
        )
        for label in sorted(set(range(max(used))) - used)
    ]
