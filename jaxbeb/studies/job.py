"""What every replicate of a study has in common."""

from dataclasses import dataclass

from jaxbeb.codon.design import Design
from jaxbeb.config.request import FitRequest
from jaxbeb.config.selection import Selection
from jaxbeb.data.tree import Tree


@dataclass(frozen=True, eq=False)
class Job:
    design: Design
    seed: tuple[int, ...]  # a replicate's number completes it
    tree: Tree  # the one that is fitted
    request: FitRequest
    selection: Selection
    with_sites: bool  # whether NEB and BEB are wanted
