"""Catch mistakes in a model, a user's own or one with their settings, before any fitting."""

import math
from collections.abc import Mapping

from jaxbeb.errors import InputError
from jaxbeb.selection.models.model import Beta, CodonModel
from jaxbeb.selection.models.parameters import KAPPA, Proportion
from jaxbeb.selection.models.priors import Prior, Uniform


def check_model(model: CodonModel) -> None:
    def refuse(problem: str, hint: str) -> InputError:
        return InputError(f"Model {model.name}: {problem}", hint)

    shares = model.space.proportions[:-1]
    if shares != [f"p{index}" for index in range(len(shares))] or model.space.last_proportion in model.parameters:
        raise refuse(f"its proportions are {shares}.", "Name them p0, p1 and so on, and leave out the last class's.")
    try:
        rows = model.rows(model.central_values)
    except ZeroDivisionError:
        raise refuse("its classes are undefined at the fixed values.", "Fix proportions above 0.") from None
    if not math.isclose(total := sum(row[0] for row in rows.values()), 1.0, abs_tol=1e-9):
        raise refuse(f"its classes' proportions add up to {total:g}.", "They must add up to 1.")
    if any(len(row) not in (2, 1 + model.n_labels) for row in rows.values()):
        raise refuse("its classes differ in length.", "Give each a proportion, then one omega or one per label.")
    if unknown := [name for name in model.selected if name not in rows or isinstance(rows[name][1], Beta)]:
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
    kind = model.parameters.get(names[0], KAPPA)
    if isinstance(kind, Proportion) and names != model.space.proportions[:-1]:
        return "The proportions need one joint prior, under the key 'p0,p1'."
    if prior.dimensions != len(names):
        return "Use dirichlet(A,B,C) for p0,p1, and beta(A,B) or uniform(LOW,HIGH) for one parameter."
    if not isinstance(prior, Uniform):
        return None if isinstance(kind, Proportion) else "Use uniform(LOW,HIGH)."
    lower = kind.lower if kind.lower >= 0.01 else 0.0
    if not lower <= prior.lower < prior.upper <= kind.upper:
        return f"Stay within the range of {names[0]}, {lower:g} to {kind.upper:g}."
    return None
