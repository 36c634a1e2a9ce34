"""What every replicate of a study has in common."""

from dataclasses import dataclass

from jaxbeb.core.tree import Tree
from jaxbeb.selection.models.choice import Selection
from jaxbeb.selection.settings import FitRequest
from jaxbeb.selection.simulate.design import Design

FEWEST_FOR_WORKERS = 4  # replicates; each worker takes over a second to load JAX


@dataclass(frozen=True, eq=False)
class Job:
    design: Design
    seed: tuple[int, ...]  # a replicate's number completes it
    tree: Tree  # the one that is fitted
    request: FitRequest
    selection: Selection
    with_sites: bool  # whether NEB, BEB and verdicts are wanted
