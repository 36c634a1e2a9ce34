"""The raw, differentiable log-likelihood."""

from os import PathLike
from typing import TYPE_CHECKING, Unpack

from jaxbeb.selection.inputs import read_inputs
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.settings import DataOptions, FitRequest

if TYPE_CHECKING:
    from jaxbeb.selection.likelihood.differentiable import LogLikelihood


def log_likelihood(
    alignment: str | PathLike[str],
    tree: str | PathLike[str] | None = None,
    *,
    model: str | CodonModel = "M0",
    **options: Unpack[DataOptions],
) -> "LogLikelihood":
    """One model's log-likelihood on one gene, as a JAX function of its parameters and branch lengths."""
    from jaxbeb.selection.likelihood.differentiable import LogLikelihood
    from jaxbeb.selection.likelihood.gene import Gene

    request = FitRequest.checked({"alignment": alignment, "tree": tree, "models": [model], "grid_size": 2, **options})
    inputs = read_inputs(request)
    gene = Gene.as_requested(inputs.fitted_alignment, inputs.tree, request)
    return LogLikelihood(gene, inputs.selection.models[0])
