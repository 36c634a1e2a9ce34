"""Read and check a request's files. This needs no JAX, so bad input is refused at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxbeb.core.alignment import UNKNOWN_CELL, Alignment
from jaxbeb.core.arrays import Flags, Integers
from jaxbeb.core.genetic_code import find_genetic_code
from jaxbeb.core.neighbour_joining import neighbour_joining
from jaxbeb.core.notices import Notice
from jaxbeb.core.tree import Tree
from jaxbeb.core.words import listed
from jaxbeb.errors import InputError
from jaxbeb.io.alignment import read_alignment
from jaxbeb.io.name_map import NameMap
from jaxbeb.io.names import NameIndex
from jaxbeb.io.span_trees import SpanTree, read_span_trees, span_notice
from jaxbeb.io.text import Source, read_source
from jaxbeb.io.tree import ReadTree, read_tree
from jaxbeb.output.results import InputFile
from jaxbeb.runtime.memory import require_memory
from jaxbeb.selection.foreground import is_joined_to_background, mark_foreground, split_mark, without_absent_tips
from jaxbeb.selection.likelihood.memory import estimated_bytes, require_room_for
from jaxbeb.selection.models.catalog import catalog
from jaxbeb.selection.models.choice import Selection, select_models
from jaxbeb.selection.results import Sites
from jaxbeb.selection.settings import FitRequest
from jaxbeb.selection.site_map import read_site_map
from jaxbeb.selection.spans import Span, carried_labels, joined_tree, stacked_alignment

JOINED_FOREGROUND = Notice(
    "joined-foreground",
    "A species with no sequence leaves the foreground joined to a neighbouring branch, so tests of the foreground "
    "are of another lineage than the one that was named.",
    "warning",
)


@dataclass(frozen=True)
class Inputs:
    alignment: Alignment
    tree: Tree  # with spans, their trees joined into one
    label_names: dict[int, str]
    sites: Sites
    files: dict[str, InputFile]
    selection: Selection
    notices: list[Notice]
    tips_by_position: bool
    foreground_is_joined: bool
    spans: list[Span]  # empty if one tree holds for all sites
    whole_alignment: Alignment  # before any column is dropped
    gaps: Flags  # [sequences, its sites]; written as ---

    @cached_property
    def fitted_alignment(self) -> Alignment:
        """The alignment that goes with `tree`: with spans, it has a copy of each sequence for each."""
        return stacked_alignment(self.alignment, self.spans) if self.spans else self.alignment


class _Labelled(NamedTuple):
    tree: Tree  # pruned and unrooted, as it is fitted
    label_names: dict[int, str]
    is_joined: bool  # whether missing species have made the foreground another lineage
    notices: list[Notice]


def read_inputs(
    request: FitRequest, read_source: Callable[[Path], Source] = read_source, in_scan: bool = False
) -> Inputs:
    """A scan's settings are those of many genes, so one gene may lack a species that they name."""
    source = read_source(request.alignment)
    read = read_alignment(source, find_genetic_code(request.genetic_code), "cell" if request.mask_stops else "refuse")
    files = {"alignment": source}
    notices = list(read.notices)
    names = read.alignment.names
    renaming = []
    if request.name_map:
        files["name_map"] = read_source(request.name_map)
        names, notice = NameMap(files["name_map"]).renamed(names)
        renaming.append(notice)

    tree_source = read_source(request.tree) if request.tree else source
    tree_start = 0 if request.tree else read.end
    try:
        written = read_span_trees(source, tree_source, tree_start, names, len(read.alignment.columns))
        found = written[0].found if written else read_tree(tree_source, names, tree_start)
    except InputError as error:  # which a name map that was not read as meant would cause
        raise InputError(" ".join([error.message, *renaming]), error.hint) from None
    if found:
        files["tree"] = tree_source
    else:
        found = _built_tree(tree_source, replace(read.alignment, names=names), request)
    whole = replace(read.alignment, names=found.names)
    alignment = whole.without_gap_columns() if request.drop_gap_columns else whole
    if not len(alignment.columns):
        raise source.error("every codon column has a gap or an ambiguous base.", "Leave out --drop-gap-columns.")

    used = [span for span in written if np.isin(span.columns, alignment.columns).any()]
    used = used or [SpanTree("", whole.columns, tree_source, found)]
    labelled = _labelled_trees(source, tree_source, used, whole, request, in_scan)
    spans = _spans(used, labelled, alignment) if len(used) > 1 else []
    tree = joined_tree(spans) if spans else labelled[0].tree
    label_names = {label: name for one in labelled for label, name in one.label_names.items()}
    selection = select_models(request, tree.labels.tolist(), label_names)
    of_trees = [span_notice(written, used)] if len(written) > 1 else []
    for span, one in zip(used, labelled, strict=True):
        of_trees += span.found.notices + one.notices + _check_tree(span.source, one.tree, selection, request)
    notices += renaming + list(dict.fromkeys(of_trees))
    needs_labels = any(model.needs_labels for model in selection.models)
    is_joined = needs_labels and any(one.is_joined for one in labelled)
    if is_joined:
        notices.append(JOINED_FOREGROUND)
    if needs_labels:
        notices += _unlabelled_spans(spans, tree)

    wanted, spellings = request.reference, (read.alignment.names, found.names)
    if in_scan and wanted and not request.site_map and not any(wanted in NameIndex(own) for own in spellings):
        notices.append(
            Notice("no-reference", f"It has no {wanted!r}, so its sites are numbered in {found.names[0]!r}.")
        )
        wanted = None
    reference = _find_reference(source, wanted, *spellings)
    if dropped := len(whole.columns) - len(alignment.columns):
        notices.append(
            Notice(
                "dropped-columns",
                f"{dropped} of {len(whole.columns)} codon columns have gaps or ambiguity and were dropped.",
                columns=np.setdiff1d(whole.columns, alignment.columns),
            )
        )
    if spans:
        _require_room_for_spans(alignment, spans, tree, selection, request)
    else:
        require_room_for(alignment, tree, selection.models, request)
    marked = next((one.tree for one in labelled if one.tree.labels.any()), labelled[0].tree)
    positions = np.where(read.gaps[reference], 0, np.cumsum(~read.gaps[reference]))
    numberings: dict[str, tuple[str | None, ...]] = {}
    if request.site_map:
        files["site_map"] = read_source(request.site_map)
        numberings, notice = read_site_map(files["site_map"], positions)
        notices.append(notice)
    return Inputs(
        alignment=alignment,
        tree=tree,
        label_names=label_names,
        sites=_sites(alignment, marked, reference, positions, numberings),
        files={role: InputFile(str(file.path), file.sha256) for role, file in files.items()},
        selection=selection,
        notices=notices + selection.notices,
        tips_by_position=any(span.found.by_position for span in used),
        foreground_is_joined=is_joined,
        spans=spans,
        whole_alignment=whole,
        gaps=read.gaps,
    )


def _labelled_trees(
    source: Source, tree_source: Source, spans: list[SpanTree], alignment: Alignment, request: FitRequest, in_scan: bool
) -> list[_Labelled]:
    """Each span's tree with its labels. A foreground that the request names is found in the first."""
    first, *others = spans
    if others and request.each_branch:
        raise tree_source.error(
            f"has different trees for the spans {listed([span.name for span in spans])}, and --each-branch needs one.",
            "Name a branch with --foreground, or fit each span as an alignment of its own.",
        )
    if not (request.foreground or request.foreground_clade or request.each_branch):
        return [_labelled_by_file(source, span.found, alignment, request, in_scan) for span in spans]
    labelled = [_labelled_by_options(source, first.source, first.found, alignment, request, in_scan)]
    marked = labelled[0].tree
    for span in others:
        tree = carried_labels(marked, span.found.tree.unrooted(keep_labelled_root=False))
        if not np.array_equal(carried_labels(tree, marked).labels, marked.labels):
            raise span.source.error(
                f"no branch of this tree parts the tips as the foreground does in the tree of {first.name!r}.",
                "Name a branch that every span has, such as a tip's, or write the labels in each tree.",
            )
        labelled.append(_Labelled(tree, {}, False, []))
    return labelled


def _spans(written: list[SpanTree], labelled: list[_Labelled], alignment: Alignment) -> list[Span]:
    return [
        Span(span.name, np.flatnonzero(np.isin(alignment.columns, span.columns)), one.tree)
        for span, one in zip(written, labelled, strict=True)
    ]


def _unlabelled_spans(spans: list[Span], joined: Tree) -> list[Notice]:
    """A warning for each label that the trees of some spans lack."""
    return [
        Notice(
            "unlabelled-span",
            f"Label #{label} marks no branch in {listed(lacking)}, so the sites there say nothing about it.",
            "warning",
        )
        for label in sorted(set(joined.labels.tolist()) - {0})
        if (lacking := [span.name for span in spans if label not in span.tree.labels])
    ]


def _require_room_for_spans(
    alignment: Alignment, spans: list[Span], joined: Tree, selection: Selection, request: FitRequest
) -> None:
    n_sequences, n_sites = alignment.cells.shape
    require_memory(
        estimated_bytes((len(spans) * n_sequences, n_sites), joined, selection.models, request),
        f"{request.alignment}: fitting {n_sequences:,} sequences of {n_sites:,} codons on {len(spans):,} trees",
        "Ask for more memory, or use fewer spans, sequences or codons.",
    )


def _labelled_by_options(
    source: Source, tree_source: Source, found: ReadTree, alignment: Alignment, request: FitRequest, in_scan: bool
) -> _Labelled:
    """The tree with the foreground that the request names, in place of the file's labels."""
    branches: Sequence[str] = request.foreground
    clades: Sequence[str] = request.foreground_clade
    lacks_a_named_tip = False
    if in_scan:
        # On a gene's own tree, the common ancestor of the species that remain may be a later one.
        tips = NameIndex([found.whole.names[tip] for tip in found.whole.tips])
        present = [[name in tips for name in split_mark(mark, tips)[0]] for mark in branches]
        lacks_a_named_tip = any(any(of_mark) and not all(of_mark) for of_mark in present)
        branches, clades = without_absent_tips(source, found.whole, branches, clades)
    marked = mark_foreground(tree_source, found.whole, branches, clades)
    tree = marked.without_tips(found.extra_tips).unrooted(keep_labelled_root=False)
    _require_foreground(source, marked.unrooted(keep_labelled_root=False), tree)
    is_joined = is_joined_to_background(marked, _names_with_data(alignment), keep_labelled_root=False)
    notices = [Notice("labels-unused", "The labels in the tree file were not used.")] if found.tree.labels.any() else []
    return _Labelled(tree, {}, is_joined or lacks_a_named_tip, notices)


def _labelled_by_file(
    source: Source, found: ReadTree, alignment: Alignment, request: FitRequest, in_scan: bool
) -> _Labelled:
    tree = found.tree.unrooted(keep_labelled_root=found.was_rooted)
    models = [catalog()[model] if isinstance(model, str) else model for model in request.models or ()]
    if any(model.needs_labels for model in models) or (in_scan and not models):
        _require_foreground(source, found.whole.unrooted(), tree)
    notices = [
        Notice(
            "lost-label",
            f"Label #{label} marks no branch: it is on the root, or was lost with the pruned tips.",
            "warning",
        )
        for label in sorted(found.written_labels - {0, *tree.labels.tolist()})
    ]
    if found.label_names:
        meanings = (f"{{{name}}} = {f'#{n}' if n else 'background'}" for n, name in found.label_names.items())
        notices.append(Notice("named-labels", f"The tree's labels were read as {', '.join(meanings)}.", "routine"))
    is_joined = is_joined_to_background(found.whole, _names_with_data(alignment), keep_labelled_root=True)
    return _Labelled(tree, found.label_names, is_joined, notices)


def _names_with_data(alignment: Alignment) -> set[str]:
    """A sequence of gaps splits no branch: the data cannot tell on which side of it a change fell."""
    return set(compress(alignment.names, (alignment.cells != UNKNOWN_CELL).any(1)))


def _check_tree(source: Source, tree: Tree, selection: Selection, request: FitRequest) -> list[Notice]:
    """Refuse a tree that the rule for branch lengths cannot use, and return any notice of its root."""
    if request.branch_lengths in ("fixed", "proportional"):
        option = f"--branch-lengths {request.branch_lengths}"
        require_lengths(source, tree, option, scaled=request.branch_lengths == "proportional")
    if not (tree.is_rooted and len(tree.tips) > 2):
        return []
    if request.branch_lengths == "M0" and any(model.needs_labels for model in selection.models):
        raise source.error(
            "the root parts two labels, and M0 cannot tell where along its branch the root lies.",
            "Use --branch-lengths estimate, or give both of the root's branches one label.",
        )
    return [Notice("root-kept", "The root was kept, because the branches on either side of it have different labels.")]


def _require_foreground(source: Source, whole: Tree, pruned: Tree) -> None:
    if lost := set(whole.labels.tolist()) - {0, *pruned.labels.tolist()}:
        raise source.error(
            f"has lost its foreground: without the tips that have no sequence, no branch has label {min(lost)}.",
            "It needs a sequence on each side of that branch.",
        )


def _built_tree(source: Source, alignment: Alignment, request: FitRequest) -> ReadTree:
    hint, names = "Give a Newick or NEXUS tree file with --tree.", alignment.names
    if request.tree:
        raise source.error("holds no tree.", hint)
    if request.branch_lengths in ("fixed", "proportional"):
        raise source.error(f"holds no tree, and --branch-lengths {request.branch_lengths} needs its lengths.", hint)
    require_memory(64 * len(names) ** 2, f"{source.path}: building a tree for {len(names):,} sequences", hint)
    text = "No tree was given, so one was built by neighbour joining"
    if request.foreground or request.foreground_clade:
        text += " and rooted at its midpoint to find the foreground"
    text += ". A wrong tree can mimic selection: for publication, give a maximum-likelihood or species tree."
    tree = neighbour_joining(alignment)
    return ReadTree(tree, True, set(), names, [Notice("no-tree", text, "warning")], tree, set())


def require_lengths(source: Source, tree: Tree, option: str, scaled: bool) -> None:
    unusable = np.flatnonzero(~(np.isfinite(tree.lengths) & (tree.lengths >= 0)))
    if len(unusable):
        node, length = unusable[0] + 1, tree.lengths[unusable[0]]
        tip = next(name for name in tree.names[node:] if name)
        raise source.error(
            f"the branch above {'' if tree.names[node] else 'the clade that starts with '}{tip!r} has "
            + ("no length." if np.isnan(length) else f"the length {length:g}."),
            f"{option} needs a length of 0 or more on every branch.",
        )
    if scaled and not tree.lengths.any():
        raise source.error("every branch has length 0.", f"{option} needs lengths that it can scale.")


def _find_reference(source: Source, wanted: str | None, *spellings: tuple[str, ...]) -> int:
    if wanted is None:
        return 0
    for names in spellings:
        if len(matches := NameIndex(names).matches(wanted)) == 1:
            return matches[0]
    raise source.error(f"no one sequence is named {wanted!r}.", f"Give --reference one of {listed(spellings[-1])}.")


def _sites(
    analysed: Alignment, tree: Tree, reference: int, positions: Integers, numberings: dict[str, tuple[str | None, ...]]
) -> Sites:
    """`positions` and `numberings` cover every column of the file."""
    kept = analysed.columns - 1
    letters = np.where(positions[kept] > 0, list(analysed.residues(reference)), "-")
    own = {name: tuple(labels[column] for column in kept) for name, labels in numberings.items()}
    below = tree.below(tree.labels > 0)
    foreground = [row for tip, row in tree.sequence_of_tip(analysed.names).items() if below[tip]]
    return Sites(
        column=analysed.columns,
        reference=analysed.names[reference],
        position=positions[kept],
        residue="".join(letters),
        numberings=own or None,
        codons=analysed.tallies(),
        foreground_codons=analysed.tallies(foreground) if foreground else None,
    )
