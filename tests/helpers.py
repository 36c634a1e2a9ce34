"""Bridges between the twin and jaxbeb, and ways to write inputs and run the command."""

import copy
import csv
import os
import subprocess
import sys
import time
from pathlib import Path

import dendropy
import numpy as np
import psutil
from click.testing import CliRunner
from hypothesis import strategies as st

from jaxbeb.cli import main
from jaxbeb.core.genetic_code import find_genetic_code
from jaxbeb.io.alignment import read_alignment
from jaxbeb.io.text import Source
from jaxbeb.io.tree import read_tree
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.mixture import Mixture
from tests.reference import twin

ROOT = Path(__file__).parents[1]


def source(text, name="input"):
    return Source(Path(name), text, "")


def fasta(sequences):
    return "".join(f">{name}\n{row}\n" for name, row in sequences.items())


def phylip(sequences):
    length = len(next(iter(sequences.values())))
    return f"{len(sequences)} {length}\n" + "".join(f"{name}  {row}\n" for name, row in sequences.items())


@st.composite
def mangled(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        end = start + draw(st.sampled_from([0, 1, 2, 9, 10_000]))
        content = content[:start] + draw(st.text("ACT-. \n09>#$;:,()[]{}'\"=é!", max_size=3)) + content[end:]
    return content + "x" * (not content.strip())


def alignment_of(sequences, code=1):
    return read_alignment(source(fasta(sequences)), find_genetic_code(code)).alignment


def gene_of(tree, sequences, frequencies="F3x4"):
    """The tree is kept exactly as written, so its branches are in the twin's order."""
    alignment = alignment_of(sequences)
    return Gene(alignment, read_tree(source(tree.newick() + ";"), alignment.names).tree, frequencies)


def sense_frequencies(gene):
    return gene.substitution.frequencies[gene.alignment.code.sense]


def mixture_of(gene, classes, kappa):
    proportions, omegas = (np.array(column, float) for column in zip(*classes, strict=True))
    return Mixture(proportions, omegas, proportions @ omegas, gene.rates_of({"kappa": kappa}), gene.tree.lengths)


def with_lengths(tree, lengths):
    changed = copy.deepcopy(tree)
    for node, length in zip(changed.branches(), lengths, strict=True):
        node.length = float(length)
    return changed


def twin_tree(newick):
    """Read by DendroPy, independently of jaxbeb's reader."""

    def convert(node):
        text = node.taxon.label if node.taxon else node.label or ""
        name, _, label = text.partition("@")
        return twin.Node(name, node.edge.length or 0.0, int(label or 0), [convert(c) for c in node.child_nodes()])

    read = dendropy.Tree.get(data=newick.replace(" #", "@"), schema="newick", preserve_underscores=True)
    return convert(read.seed_node)


def estimates(fit):
    return {name: parameter.estimate for name, parameter in fit.parameters.items()}


def twin_log_likelihood(model, values, tree, sequences):
    classes = twin.site_classes(model, **values)
    return twin.log_likelihood(tree, sequences, values["kappa"], twin.f3x4(sequences), classes)


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def survivors(processes):
    """Those that have not ended within a minute."""
    for _ in range(600):
        if not (processes := list(filter(is_alive, processes))):
            break
        time.sleep(0.1)
    return processes


def python(*arguments, cwd=None, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ | environment, check=False)
