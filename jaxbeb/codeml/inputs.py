"""Read and check everything that a control file names, before any fit and without JAX."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from jaxbeb.codeml.control import Control
from jaxbeb.codeml.models import select_as_codeml
from jaxbeb.core.alignment import Alignment
from jaxbeb.core.arrays import Flags, as_ranges
from jaxbeb.core.genetic_code import find_genetic_code
from jaxbeb.core.notices import Notice
from jaxbeb.core.tree import Tree
from jaxbeb.core.words import counted
from jaxbeb.io import phylip
from jaxbeb.io.alignment import read_alignment
from jaxbeb.io.names import NameIndex
from jaxbeb.io.newick import Newick
from jaxbeb.io.text import Source, read_source
from jaxbeb.io.tree import find_trees, fitted_to
from jaxbeb.runtime.memory import require_memory
from jaxbeb.selection.inputs import require_lengths
from jaxbeb.selection.likelihood.memory import require_room_for
from jaxbeb.selection.models.choice import Selection
from jaxbeb.selection.settings import FitRequest

_NOTES = re.compile(r"\n[ \t]*+/")  # a line that starts with a slash ends the trees


@dataclass(frozen=True)
class PlannedTree:
    tree: Tree
    names: tuple[str, ...]  # the sequences', as the tree spells them
    selection: Selection
    reported: list[str]  # the model of each NSsites


@dataclass(frozen=True)
class DataSet:
    alignment: Alignment  # as analysed
    whole_alignment: Alignment  # before any columns were dropped
    gaps: Flags  # the cells of `whole_alignment` that were written as ---
    trees: list[PlannedTree]
    notices: list[Notice]


@dataclass(frozen=True)
class _TreeBlock:
    """The trees that one alignment is fitted on."""

    trees: list[Newick]
    notices: list[Notice]


def read_data_sets(control: Control, request: FitRequest) -> list[DataSet]:
    data_sets = [_read_alignment(source, request) for source in _alignment_sources(control, request)]
    for data_set in data_sets:
        count = len(data_set.alignment.names)
        per_pair = 1500 if control.is_pairwise else 150  # the tables of distances, as numbers and as text
        job = f"{request.alignment}: comparing every pair of {count:,} sequences"
        require_memory(per_pair * count**2 / 2, job, "Give fewer sequences, or use `jaxbeb fit`.")
    if control.is_pairwise:
        return data_sets
    assert request.tree
    source = read_source(request.tree)
    every_name = NameIndex(list(dict.fromkeys(name for one in data_sets for name in one.alignment.names)))
    blocks = _tree_blocks(source, find_trees(source, every_name.__contains__), control)
    if control.ndata[1].startswith("maintree") and len({one.alignment.names for one in data_sets}) > 1:
        _require_names(source, blocks[0].trees[0].tree, every_name)
    for number, (data_set, block) in enumerate(zip(data_sets, blocks, strict=True), start=1):
        index = NameIndex(data_set.alignment.names)
        data_set.notices.extend(block.notices)
        for position, read in enumerate(block.trees, start=1):
            place = f" (tree {position})" if len(block.trees) > 1 else ""
            if len(data_sets) > 1:
                place += f" (data set {number})"
            _plan_tree(replace(source, part=place), read, index, data_set, control, request)
    return data_sets


def _require_names(source: Source, main_tree: Tree, every_name: NameIndex) -> None:
    if numbers := [name for name in main_tree.names if name.isdecimal() and name not in every_name]:
        raise source.error(
            f"the tip {numbers[0]} is a position, which is another sequence in each alignment.",
            "With maintree, name the tips.",
        )


def _alignment_sources(control: Control, request: FitRequest) -> list[Source]:
    source, count = read_source(request.alignment), control.ndata[0]
    if count == 1:
        return [source]
    parts = phylip.split_alignments(source) if phylip.HEADER.match(source.text) else [source]
    if len(parts) < count:
        raise source.error(
            f"holds {counted(len(parts), 'alignment')}, but ndata is {count}.",
            "Lower ndata, or write the alignments one after another, each under a PHYLIP header.",
        )
    return parts[:count]


def _read_alignment(source: Source, request: FitRequest) -> DataSet:
    read = read_alignment(source, find_genetic_code(request.genetic_code), "column")
    whole, notices = read.alignment, list(read.notices)
    alignment = whole.without_gap_columns() if request.drop_gap_columns else whole
    if not len(alignment.columns):
        raise source.error(
            "every codon column has a gap or an ambiguous base.", "cleandata = 1 and runmode = -2 drop such columns."
        )
    if len(dropped := np.setdiff1d(whole.columns, alignment.columns)):
        notices.append(
            Notice(
                "dropped-columns",
                "As in codeml, sites are renumbered without the columns that have a gap, an ambiguous base or a stop: "
                f"{as_ranges(dropped)}.",
                columns=dropped,
            )
        )
    return DataSet(alignment, whole, read.gaps, [], notices)


def _tree_blocks(source: Source, trees: Iterator[tuple[int | None, Newick]], control: Control) -> list[_TreeBlock]:
    """The trees of each data set: as many as a header announces, or else all up to the end or the notes."""
    count, use = control.ndata

    def block() -> _TreeBlock:
        announced, first = next(trees, (None, None))
        if not first and use == "separate_trees":
            raise source.error(
                "holds too few trees.",
                f"With separate_trees, each of the {count} alignments needs its own. Check the counts in the headers.",
            )
        if not first:
            raise source.error("holds no tree.", "Write one in Newick.")
        if use.startswith("maintree") or (use == "separate_trees" and not announced):
            return _TreeBlock([first], [])
        found = [first, *(read for _, read in islice(trees, announced - 1 if announced else None))]
        if announced is None or len(found) == announced:
            return _TreeBlock(found, [])
        # The header is wrong, often a copy of the alignment's, so the file is read as if it had none.
        if notes := _NOTES.search(source.text, first.end):
            found = [read for read in found if read.end <= notes.start()]
        notice = Notice(
            "tree-count",
            f"The header of {source.path} announces {announced} trees, but it holds {len(found)}. Each was fitted.",
        )
        return _TreeBlock(found, [notice])

    return [block() for _ in range(count)] if use == "separate_trees" else [block()] * count


def _plan_tree(
    source: Source, read: Newick, index: NameIndex, data_set: DataSet, control: Control, request: FitRequest
) -> None:
    """A tree stays rooted as written, as in codeml, since clients look its branches up by their numbers."""
    found = fitted_to(source, read, index)
    from_main_tree = control.ndata[1].startswith("maintree")
    tree = found.tree.without_single_children(labels_must_agree=from_main_tree)
    if from_main_tree or (tree.is_rooted and not found.was_rooted):
        tree = tree.unrooted(keep_labelled_root=found.was_rooted or from_main_tree)
    place, notices = f"{source.path}{source.part}", [] if from_main_tree else found.notices
    if control.model > 1:
        lost = sorted(found.written_labels - {0, *tree.labels.tolist()})
        notices += [
            Notice(
                "lost-label", f"Label #{label} marks no branch of {place}: it is on the root, or was pruned.", "warning"
            )
            for label in lost
        ]
    if tree.is_rooted and len(tree.tips) > 2:
        notices.append(
            Notice(
                "root-kept",
                f"The tree in {place} is rooted. As in codeml, both branches at the root are fitted and counted in np.",
            )
        )
    if control.fix_blength > 1:
        require_lengths(source, tree, f"fix_blength = {control.fix_blength}", scaled=control.fix_blength == 3)
    selection, reported = select_as_codeml(control, request, tree.labels.tolist(), place)
    require_room_for(data_set.alignment, tree, selection.models, request)
    data_set.trees.append(PlannedTree(tree, found.names, selection, reported))
    data_set.notices.extend(notices + selection.notices)
