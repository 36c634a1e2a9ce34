"""Catch mistakes in a model, a user's own or one with their settings, before any fitting."""

import math
from collections.abc import Mapping

from jaxbeb.errors import InputError
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.modifiers import is_derived, is_shared, shared_kind
from jaxbeb.selection.models.parameters import LENGTH_SCALE, Proportion
from jaxbeb.selection.models.priors import Prior, Uniform

_STANDS_FOR_ZERO = 0.01  # a prior may start at 0 if the parameter's lower bound is below this


def check_model(model: CodonModel) -> None:
    """Refuse a model whose names, proportions, classes or priors do not fit together."""

    def refuse(problem: str, hint: str) -> InputError:
        return InputError(f"Model {model.name}: {problem}", hint)

    for name in model.parameters:
        if is_shared(name) or is_derived(name) or name == LENGTH_SCALE:
            raise refuse(
                f"its parameter {name!r} has a name that is kept for the substitution process, which all models share.",
                "Give it another name.",
            )
    for simplex in model.space.simplexes:
        numbered = [f"{simplex.stem}{index}" for index in range(len(simplex.parameters))]
        if simplex.parameters != numbered or simplex.last in model.parameters:
            raise refuse(
                f"its proportions are {simplex.parameters}.",
                "Name them p0, p1 and so on, and leave out the last class's.",
            )
    try:
        rows = model.central_rows
    except ZeroDivisionError:
        raise refuse("its classes are undefined at the fixed values.", "Fix proportions above 0.") from None
    if not math.isclose(total := sum(row.proportion for row in rows.values()), 1.0, abs_tol=1e-9):
        raise refuse(f"its classes' proportions add up to {total:g}.", "They must add up to 1.")
    if any(len(row.omegas) not in (1, model.n_labels) for row in rows.values()):
        raise refuse("its classes differ in length.", "Give each a proportion, then one omega or one per label.")
    if unknown := [name for name in model.selected if name not in rows or rows[name].beta]:
        raise refuse(f"it selects {unknown[0]!r}.", "Select classes by name, other than a beta distribution.")
    covered = sorted(name for key in model.prior for name in key.split(","))
    if model.prior and (covered != sorted(model.space.free) or not model.selected):
        raise refuse(
            f"its prior covers {covered}.", f"BEB needs `selected`, and a prior on each of {list(model.space.free)}."
        )
    check_priors(model, model.prior)


def check_priors(model: CodonModel, priors: Mapping[str, Prior]) -> None:
    for key, prior in priors.items():
        if problem := _prior_problem(model, key.split(","), prior):
            raise InputError(f"Model {model.name}: {key} cannot have the prior {prior}.", problem)


def _prior_problem(model: CodonModel, names: list[str], prior: Prior) -> str | None:
    kind = model.parameters.get(names[0]) or shared_kind(names[0])
    assert kind, names
    if isinstance(kind, Proportion) and all(names != simplex.parameters for simplex in model.space.simplexes):
        return "The proportions need one joint prior, under the key 'p0,p1'."
    if prior.dimensions != len(names):
        return "Use dirichlet(A,B,C) for p0,p1, and beta(A,B) or uniform(LOW,HIGH) for one parameter."
    if not isinstance(prior, Uniform):
        return None if isinstance(kind, Proportion) else "Use uniform(LOW,HIGH)."
    lower = kind.lower if kind.lower >= _STANDS_FOR_ZERO else 0.0
    if not lower <= prior.lower < prior.upper <= kind.upper:
        return f"Stay within the range of {names[0]}, {lower:g} to {kind.upper:g}."
    return None
