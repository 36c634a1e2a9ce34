"""Drive jaxbeb and codeml through ete3's EvolTree on the bundled gene, and compare what ete3 reads back.

Needs `pip install ete3 six` (Python 3.12 or older), and codeml and jaxbeb-codeml on the PATH.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from ete3 import EvolTree

EXAMPLE = Path(__file__).parents[1] / "jaxbeb" / "example"
MODELS = {"M2": "p2", "bsA": "p2", "bsA1": None, "b_free": None}  # with the BEB class to compare


def run_models(program, folder):
    (folder / "codeml").symlink_to(shutil.which(program))
    tree = EvolTree((EXAMPLE / "gene.nwk").read_text(), binpath=str(folder))
    tree.link_to_alignment(str(EXAMPLE / "gene.fasta"), alg_format="fasta")
    tree.workdir = str(folder)
    tree.mark_tree([1], marks=["#1"])
    for name in MODELS:
        tree.run_model(name, method=1, fix_blength=1)
    return {name: tree.get_evol_model(name) for name in MODELS}


def main():
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        ours, theirs = run_models("jaxbeb-codeml", Path(first)), run_models("codeml", Path(second))
    failed = False
    for name, site_class in MODELS.items():
        own, other = ours[name], theirs[name]
        gaps = {"lnL": abs(own.lnL - other.lnL), "np": abs(own.np - other.np)}
        if site_class:
            gaps["BEB"] = np.abs(np.subtract(own.sites["BEB"][site_class], other.sites["BEB"][site_class])).max()
        if not name.startswith("bs"):
            branches = [branch for branch, values in other.branches.items() if "dN" in values]
            gaps["dN"] = max(abs(own.branches[branch]["dN"] - other.branches[branch]["dN"]) for branch in branches)
        failed |= max(gaps.values()) > 0.005
        print(f"{name}: lnL {own.lnL}; differences from codeml: " + ", ".join(f"{k} {v:.4f}" for k, v in gaps.items()))
    sys.exit(failed)


if __name__ == "__main__":
    main()
