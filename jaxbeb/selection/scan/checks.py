"""Mistakes that would fail or mislead every gene of a scan, found before any is fitted."""

from collections.abc import Sequence
from contextlib import suppress

from jaxbeb.core.words import listed
from jaxbeb.errors import InputError
from jaxbeb.io.alignment import read_sequences
from jaxbeb.io.name_map import NameMap
from jaxbeb.io.names import NameIndex
from jaxbeb.io.text import read_source
from jaxbeb.io.tree import read_tree, read_tree_alone
from jaxbeb.selection.foreground import mark_foreground, split_mark
from jaxbeb.selection.models.choice import select_models
from jaxbeb.selection.scan.gene_list import ListedGene
from jaxbeb.selection.settings import FitRequest


def check_shared_files(request: FitRequest) -> None:
    if request.site_map:
        read_source(request.site_map)
    if not request.tree:
        return
    tree = read_tree_alone(source := read_source(request.tree))
    if request.foreground or request.foreground_clade:
        tree = mark_foreground(source, tree, request.foreground, request.foreground_clade).unrooted(False)
    # A model with an omega for each branch has a limit, which applies to each gene's own tree.
    if not any(getattr(model, "label_per_branch", model == "free-ratio") for model in request.models or ()):
        select_models(request, tree.unrooted().labels.tolist())


def check_names(request: FitRequest, genes: Sequence[ListedGene]) -> None:
    """One gene may lack the reference or a foreground species, but a name that none has is misspelt."""
    marks = [] if request.tree else [*request.foreground, *request.foreground_clade]
    names_in = {mark: split_mark(mark, NameIndex([]))[0] for mark in marks}
    absent = {name for names in names_in.values() for name in names} | {request.reference or ""}
    absent.discard("")
    name_map = NameMap(read_source(request.name_map)) if request.name_map else None
    for gene in genes:
        if not absent:
            return
        with suppress(InputError):
            index = NameIndex(_spellings(gene, request, name_map))
            absent -= {name for mark in marks if mark in index for name in names_in[mark]}
            absent = {name for name in absent if name not in index}
    if absent:
        raise InputError(
            f"{request.alignment}: no gene has a sequence named {listed(sorted(absent))}.",
            "Check the spelling in --reference and the foreground.",
        )


def _spellings(gene: ListedGene, request: FitRequest, name_map: NameMap | None) -> list[str]:
    """The names of a gene's sequences in its alignment, after the name map, and in its tree."""
    written = read_sequences(read_source(gene.files["alignment"])).names
    renamed = name_map.renamed(written)[0] if name_map else written
    found = None
    if tree := gene.files.get("tree", request.tree):
        with suppress(InputError):
            found = read_tree(read_source(tree), renamed)
    return [*written, *renamed, *(found.names if found else ())]
