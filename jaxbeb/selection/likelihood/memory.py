"""What a fit may spend on buffers, and an estimate of all that it needs. No JAX, so a refusal is immediate."""

from collections.abc import Sequence

from jaxbeb.core.alignment import Alignment
from jaxbeb.core.tree import Tree
from jaxbeb.runtime.memory import GIB, PROGRAM_BYTES, memory_limit, require_memory
from jaxbeb.runtime.threads import DRIVERS, available_cores
from jaxbeb.selection.likelihood.plan import STATES, TILE, store_capacity
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.settings import FitRequest

BLOCK_BYTES = 8 * TILE * (STATES + 1)
_BYTES_PER_CELL = 24  # the alignment, its patterns, parsimony, and a plan in which no site repeats
_BUFFERS_PER_CORE = 1.3 * GIB
_LIMIT_OVER_BUFFERS = 3  # the buffers take at most a third of the memory limit
_SMALLEST_CHUNK = 512  # blocks
_LARGE_CHUNK = 10240  # blocks, or 325 MiB
# Codons in an alignment, for each core, from which a GPU is the faster
_GPU_CELLS_FOR_ONE_FIT = 100_000
_GPU_CELLS_FOR_MANY_FITS = 10_000
_KEPT_PASSES = 6  # those that wait for their reverse ones, beside one at work on each core
_SURROGATE_ROWS = 500  # for each label: the surrogate tables and the search's batches, per site


def chunk_blocks(n_branches: int) -> int:
    """The most blocks in one store.

    Every chunk of sites computes the branches' matrices again, so those should fill little of it; but in a
    large chunk, memory matters more.
    """
    return store_capacity(min(max(8 * n_branches, _SMALLEST_CHUNK), max(2 * n_branches, _LARGE_CHUNK)))


def gpu_suits(n_cells: int, repeated: bool = False) -> bool:
    """Whether a GPU should beat this machine's cores on an alignment of so many codons in all.

    Starting it costs seconds, which one fit must earn back. Many fits need only outweigh the Python of each search,
    which runs on one core for a GPU but on all of them for the CPU.
    """
    return n_cells >= available_cores() * (_GPU_CELLS_FOR_MANY_FITS if repeated else _GPU_CELLS_FOR_ONE_FIT)


def buffer_bytes() -> int:
    """The ration of the passes that run at one time or wait for their reverse ones. A lone pass may exceed it."""
    return int(min(available_cores() * _BUFFERS_PER_CORE, memory_limit() / _LIMIT_OVER_BUFFERS))


def require_room_for(alignment: Alignment, tree: Tree, models: Sequence[CodonModel], request: FitRequest) -> None:
    """Refuse a fit that would not fit in memory, and say what would save some."""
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
    """The memory for fitting an alignment of this shape. On the high side: as if every site were a pattern."""
    n_sequences, n_sites = shape
    n_cells = n_sequences * n_sites
    n_branches = tree.n_branches

    blocks = min(chunk_blocks(n_branches), store_capacity(n_branches + n_cells // TILE + 4 * TILE))
    one_pass = blocks * BLOCK_BYTES * (2 if request.se == "none" else 4)  # a store and a spare; errors add tangents
    buffers = max(one_pass, min((available_cores() + _KEPT_PASSES) * one_pass, buffer_bytes()))

    plans = 1
    if any(model.n_labels > 1 for model in models):
        plans += available_cores() if request.each_branch else 1

    at_once = min(DRIVERS, available_cores(), len(models))  # models that are being summarised
    with_beb = [model for model in models if model.prior]
    grid_rows = max((5 * request.rate_classes * request.grid_size**model.n_labels for model in with_beb), default=0)
    grid_points = max((model.grid_points(request.grid_size) for model in with_beb), default=0)
    surrogate_rows = max((_SURROGATE_ROWS * model.n_labels for model in models if model.is_mixture), default=0)

    total = PROGRAM_BYTES + buffers + _BYTES_PER_CELL * n_cells * plans
    total += 8 * n_sites * (surrogate_rows + at_once * grid_rows)
    total += 32 * grid_points * min(at_once, len(with_beb))  # four numbers at each
    if request.se == "scores":  # four copies of each branch's score at each site, and of their products
        total += 32 * at_once * n_branches * (n_sites + n_branches)
    if request.each_branch:  # every branch's fits each record every branch
        total += 200 * len(models) * n_branches**2
    return total
