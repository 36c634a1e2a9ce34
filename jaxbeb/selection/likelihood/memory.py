"""What a fit may spend on buffers, and an estimate of all that it needs. No JAX, so a refusal is immediate."""

from collections.abc import Sequence

from jaxbeb.core.alignment import Alignment
from jaxbeb.core.tree import Tree
from jaxbeb.runtime.memory import GIB, memory_limit, require_memory
from jaxbeb.runtime.threads import DRIVERS, available_cores
from jaxbeb.selection.likelihood.plan import STATES, TILE, store_capacity
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.settings import FitRequest

BLOCK_BYTES = 8 * TILE * (STATES + 1)
PROGRAM_BYTES = 0.4 * GIB  # Python and JAX
_BYTES_PER_CELL = 24  # the alignment, its patterns, parsimony, and a plan in which no site repeats


def chunk_blocks(n_branches: int) -> int:
    """The most blocks in one store.

    Every chunk of sites computes the branches' matrices again, so those should fill little of it; but past
    325 MiB, memory matters more.
    """
    return store_capacity(min(max(8 * n_branches, 512), max(2 * n_branches, 10240)))


def gpu_suits(n_cells: int, repeated: bool = False) -> bool:
    """Whether a GPU should beat this machine's cores on an alignment of so many codons in all.

    Starting it costs seconds, which one fit must earn back. Many fits need only outweigh the Python of each search,
    which runs on one core for a GPU but on all of them for the CPU.
    """
    return n_cells >= available_cores() * (10_000 if repeated else 100_000)


def buffer_bytes() -> int:
    """For the passes that run at one time, and those that wait for their reverse ones. One pass may exceed it."""
    return int(min(available_cores() * 1.3 * GIB, memory_limit() / 3))


def require_room_for(alignment: Alignment, tree: Tree, models: Sequence[CodonModel], request: FitRequest) -> None:
    savings = ["fewer sequences or codons"]
    if request.se != "none":
        savings.append("no standard errors")
    if request.grid_size > 10 and any(model.prior for model in models):
        savings.append("a smaller --grid-size")
    require_memory(
        estimated_bytes(alignment.cells.shape, tree, models, request),
        f"{request.alignment}: fitting {len(alignment.names):,} sequences of {len(alignment.columns):,} codons",
        f"Ask for more memory, or use {' or '.join(savings)}.",
    )


def estimated_bytes(shape: tuple[int, ...], tree: Tree, models: Sequence[CodonModel], request: FitRequest) -> float:
    """For an alignment of this shape. On the high side: as if every site had a pattern of its own."""
    n_cells, n_sites, n_branches, by_scores = shape[0] * shape[1], shape[1], tree.n_branches, request.se == "scores"
    blocks = min(chunk_blocks(n_branches), store_capacity(n_branches + n_cells // TILE + 4 * TILE))
    one_pass = blocks * BLOCK_BYTES * (2 if request.se == "none" else 4)
    buffers = max(one_pass, min((available_cores() + 6) * one_pass, buffer_bytes()))
    plans = 1 + any(model.n_labels > 1 for model in models) * (available_cores() if request.each_branch else 1)
    with_beb = [model for model in models if model.prior]
    surface_rows = max((500 * model.n_labels for model in models if model.is_mixture), default=0)
    grid_rows = max((5 * request.grid_size**model.n_labels for model in with_beb), default=0)
    grid_points = max((model.grid_points(request.grid_size) for model in with_beb), default=0)
    at_once = min(DRIVERS, available_cores(), len(models))  # models that are being summarised
    return (
        PROGRAM_BYTES
        + buffers
        + _BYTES_PER_CELL * n_cells * plans
        + 8 * n_sites * (surface_rows + at_once * (grid_rows + 4 * n_branches * by_scores))
        + 32 * grid_points * min(at_once, len(with_beb))
        + n_branches**2 * (200 * len(models) * request.each_branch + 32 * by_scores * at_once)
    )
