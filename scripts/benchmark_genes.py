"""The genes of the benchmark. Simulated ones come from the tests' simulator, so no change to jaxbeb alters them."""

import shutil
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

from scripts.timing import measure

SITE_MODELS, FIRST_THREE = "M0,M1a,M2a,M7,M8", "M0,M1a,M2a"


class Simulated(NamedTuple):
    tips: int
    codons: int
    length: float  # of the tree
    shape: str = "random"  # or balanced, or ladder
    gaps: float = 0.0  # the share of codons that are missing, in runs
    foreground: str = ""  # a branch, or a clade


class Case(NamedTuple):
    gene: Simulated | tuple[str, str]  # or an alignment and a tree in the folder of public data
    models: str = SITE_MODELS
    branch_lengths: str = "estimate"
    codon_freq: str = "F3x4"


MHC = "mhc/bigmhc.phy", "mhc/bigmhc.trees"
REAL = {
    "hiv13": Case(("hiv/HIVenvSweden.txt", "hiv/HIVenvSweden.trees")),
    "lysin": Case(("lysin/lysin.nuc", "lysin/lysin.trees")),
    "mx-sites": Case(("mx/Mx_aln.phy", "mx/Mx_unroot.tree"), codon_freq="FMutSel"),
    "mx-duck": Case(("mx/Mx_aln.phy", "mx/Mx_branch_duck.tree"), "A-null,A"),
    "lysozyme": Case(("lysozyme/lysozymeLarge.nuc", "lysozyme/lysozymeLarge.trees"), "branch,A-null,A"),
    "ecp-edn": Case(("ecp-edn/ECP_EDN_15.nuc", "ecp-edn/ECP_EDN_15.trees"), "C,D"),
    "mhc-fixed": Case(MHC, branch_lengths="fixed"),
    "mhc": Case(MHC, FIRST_THREE),
}
SHAPES = {
    "5x50": Case(Simulated(5, 50, 1.5)),
    "5x5000": Case(Simulated(5, 5000, 1.5)),
    "20x300-close": Case(Simulated(20, 300, 0.3)),
    "20x300-distant": Case(Simulated(20, 300, 25), FIRST_THREE),
    "30x400-gappy": Case(Simulated(30, 400, 4, gaps=0.3), FIRST_THREE),
    "64x200-balanced": Case(Simulated(64, 200, 6, "balanced"), FIRST_THREE),
    "64x200-ladder": Case(Simulated(64, 200, 6, "ladder"), FIRST_THREE),
    "40x5000": Case(Simulated(40, 5000, 5), FIRST_THREE),
    "200x300-M0": Case(Simulated(200, 300, 15), "M0"),
    "1000x50-M0": Case(Simulated(1000, 50, 40), "M0"),
    "1000x300": Case(Simulated(1000, 300, 40), FIRST_THREE),
}
_PLAIN = Simulated(14, 350, 3)
_BRANCH, _CLADE = (_PLAIN._replace(foreground=kind) for kind in ("branch", "clade"))
FAMILIES = {
    "M1a-M2a": Case(_PLAIN, "M1a,M2a"),
    "M3": Case(_PLAIN, "M3,M2a-rel"),
    "beta": Case(_PLAIN, "M7,M8a,M8"),
    "FMutSel0": Case(_PLAIN, FIRST_THREE, codon_freq="FMutSel0"),
    "branch": Case(_BRANCH, "M0,branch"),
    "free-ratio": Case(_PLAIN, "free-ratio"),
    "branch-site": Case(_BRANCH, "A-null,A"),
    "B": Case(_BRANCH, "B"),
    "C": Case(_CLADE, "C"),
    "D": Case(_CLADE, "D"),
}


def lay_out(gene, data, folder):
    """Write the files `gene` and `tree`, which both programs read."""
    folder.mkdir(exist_ok=True)
    if isinstance(gene, Simulated):
        # In a process of its own, so that this one stays small: a child's peak memory starts from its parent's.
        call = f"from {__name__} import *; simulate({gene!r}, Path({str(folder)!r}))"
        measure([sys.executable, "-c", call], Path(__file__).parents[1], OPENBLAS_NUM_THREADS="1")
    else:
        for source, name in zip(gene, ("gene", "tree"), strict=True):
            shutil.copyfile(data / source, folder / name)


def simulate(gene, folder):
    import numpy as np

    from tests.reference import simulate, twin

    rng = np.random.default_rng(zlib.crc32(repr(tuple(gene)).encode()))
    tree = simulate.random_tree(rng, gene.tips, gene.length, gene.shape)
    classes = twin.site_classes("M2a", p0=0.7, p1=0.25, omega0=0.1, omega2=3.0)
    rows = simulate.evolve(rng, tree, gene.codons, classes, pi=simulate.random_frequencies(rng))[0]
    for name, row in rows.items():
        missing = np.repeat(rng.random(gene.codons) < gene.gaps, 3 * 10)
        rows[name] = "".join(np.where(missing[: len(row)], "-", list(row)))
    if gene.foreground:
        top = min(tree.branches(), key=lambda node: abs(len(node.tips()) - gene.tips / 3))
        for node in top.walk() if gene.foreground == "clade" else [top]:
            node.label = 1
    lines = [f"{gene.tips} {3 * gene.codons}", *(f"{name}  {row}" for name, row in rows.items())]
    (folder / "gene").write_text("\n".join(lines) + "\n")
    (folder / "tree").write_text(f"{gene.tips} 1\n{tree.newick()};\n")
