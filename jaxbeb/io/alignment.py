"""Read a codon or nucleotide alignment in any supported format, and check that it is one."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from jaxbeb.core.alignment import (
    BASE_MASKS,
    UNKNOWN_CELL,
    Alignment,
    allowed_bases,
    allowed_codons,
    is_resolved,
    pack_cells,
)
from jaxbeb.core.arrays import Flags, Integers, as_ranges
from jaxbeb.core.genetic_code import CODON_BASES, NCBI_OF_ICODE, GeneticCode, genetic_codes
from jaxbeb.core.notices import Notice
from jaxbeb.core.words import counted
from jaxbeb.io import nexus, phylip
from jaxbeb.io.sequences import Sequences, check_size, read_clustal, read_fasta, read_mega
from jaxbeb.io.text import Source

# Final stops are always masked. Internal ones are refused, masked too, or masked with their columns, as in codeml.
Stops = Literal["refuse", "cell", "column"]

_ANY_BASE = BASE_MASKS["N"]
_FRAMESHIFT = "!"  # MACSE's mark
_MASK_OF_BYTE = np.zeros(256, np.uint8)
for _symbol, _mask in (BASE_MASKS | dict.fromkeys("X~" + _FRAMESHIFT, _ANY_BASE)).items():
    _MASK_OF_BYTE[[ord(_symbol), ord(_symbol.lower())]] = _mask


@dataclass(frozen=True)
class ReadAlignment:
    alignment: Alignment
    gaps: Flags  # [sequences, sites]; written as ---, so no residue at all, unlike NNN
    end: int  # where it stops in the text
    notices: list[Notice]


def read_alignment(source: Source, code: GeneticCode, stop_rule: Stops = "refuse") -> ReadAlignment:
    sequences = read_sequences(source)
    _check_names(source, sequences.names)
    codons = _as_letters(source, sequences).reshape(len(sequences.names), -1, 3)
    notices = list(sequences.notices)
    cells = pack_cells(_MASK_OF_BYTE[codons])
    broken = (codons == ord(_FRAMESHIFT)).any(-1)
    if broken.any():
        cells[broken] = UNKNOWN_CELL
        notices.append(
            Notice(
                "frameshifts",
                f"Codons with a frameshift mark (!) were treated as missing: {broken.sum()}.",
                columns=np.flatnonzero(broken.any(0)) + 1,
            )
        )
    stops = _stops(cells, code)
    internal = _internal(stops, cells)
    if internal.any():
        problem, other_codes = _describe_stops(sequences, cells, internal, code, as_icode=stop_rule == "column")
        if stop_rule == "refuse":
            advice = f"Check the reading frame, or treat such codons as missing with --mask-stops.{other_codes}"
            raise source.error(problem, advice)
        notices.append(
            Notice(
                "internal-stops",
                f"Internal stops were treated as missing: {problem}{other_codes}",
                "warning",
                columns=np.flatnonzero(internal.any(0)) + 1,
            )
        )
    doubtful = _likely_final_stops(cells, stops, code)
    if stop_rule == "column" and (fitted := doubtful.any(0) & ~stops.any(0)).any():
        notices.append(
            Notice(
                "possible-stops",
                f"As in codeml, ambiguous final codons that may be stops were fitted as sense codons, in columns "
                f"{as_ranges(np.flatnonzero(fitted) + 1)}. That can mimic selection: remove them, or use `jaxbeb fit`.",
                "warning",
                columns=np.flatnonzero(fitted) + 1,
            )
        )
    if stop_rule == "column" and stops.any():
        cells[:, stops.any(0)] = UNKNOWN_CELL
        masked = as_ranges(np.flatnonzero(stops.any(0)) + 1)
        notices.append(
            Notice(
                "stop-columns",
                f"As in codeml, whole columns with a stop codon were treated as missing: {masked}.",
                columns=np.flatnonzero(stops.any(0)) + 1,
            )
        )
    elif stop_rule != "column":
        cells[stops | doubtful] = UNKNOWN_CELL
        if final := (stops & ~internal | doubtful).sum():
            ambiguous = f" In {doubtful.sum()} it is ambiguous, and may be a stop." if doubtful.any() else ""
            notices.append(
                Notice(
                    "final-stops",
                    f"A final stop codon was treated as missing in {final} of {len(cells)} sequences.{ambiguous}",
                    "routine",
                )
            )
    if not is_resolved(cells).any():
        raise source.error("has no codon that is free of gaps and ambiguity.", "Check that this is the right file.")
    columns = np.arange(1, cells.shape[1] + 1)
    gaps = ((codons == ord("-")) | (codons == ord("~"))).all(-1)
    return ReadAlignment(Alignment(tuple(sequences.names), cells, columns, code), gaps, sequences.end, notices)


def read_nucleotides(source: Source) -> tuple[tuple[str, ...], Integers, list[Notice]]:
    """The names, [sequences, sites] masks whose bits allow A, C, G and T, and notices."""
    sequences = read_sequences(source, is_coding=False)
    _check_names(source, sequences.names)
    in_order = [sum(1 << k for k, base in enumerate("ACGT") if mask & BASE_MASKS[base]) for mask in range(16)]
    masks = np.array(in_order, np.uint8)[_MASK_OF_BYTE][_as_letters(source, sequences, is_coding=False)]
    return tuple(sequences.names), masks, list(sequences.notices)


def read_sequences(source: Source, is_coding: bool = True) -> Sequences:
    text = source.text
    if nexus.is_nexus(source):
        return nexus.read_nexus(source)
    if re.match(r"\s*#mega", text, re.I):
        return read_mega(source, is_coding)
    if re.match(r"\s*+(?:CLUSTAL|[^>\n]*multiple sequence alignment)", text, re.I):
        return read_clustal(source)
    if re.match(r"\s*+(?:[;#][^>\n]*\n\s*+)*+>", text):
        return read_fasta(source)
    if re.match(r"[\s\d]*+(?:\[[^\[\]]*\]\s*)?\(", text):
        raise source.error("holds a tree, not an alignment.", "Give the alignment first, and the tree with --tree.")
    if phylip.HEADER.match(text):
        return phylip.read_phylip(source)
    first = re.search(r"\S.{0,39}", text)
    assert first
    raise source.error(
        f"{first[0]!r} does not start a FASTA, PHYLIP, NEXUS, Clustal or MEGA alignment.",
        "Remove any text above the alignment, or save it in one of these formats.",
        source.line_at(first.start()),
    )


def _check_names(source: Source, names: list[str]) -> None:
    if len(names) < 2:
        raise source.error(f"has {counted(len(names), 'sequence')}.", "At least two are needed.")
    for position, name in enumerate(names, start=1):
        if not name or not name.isprintable():
            raise source.error(f"sequence {position} has the name {name[:60]!r}.", "Give it a plain, visible name.")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise source.error(f"the name {name!r} is a duplicate: {count} sequences have it.", "Rename or remove one.")


def _as_letters(source: Source, sequences: Sequences, is_coding: bool = True) -> Integers:
    """[sequences, bases] of bytes, all of them known symbols."""
    names, rows = sequences.names, sequences.rows
    unit, width, by_codon = ("codon", 3, " by codon") if is_coding else ("site", 1, "")
    sample = "".join(row[:1000] for row in rows[:20]).upper()
    if sum(map(sample.count, "EFILPQ")) > 0.05 * (len(sample) - sample.count("-")) + 3:
        hint = "Give the coding DNA, aligned by codon." if is_coding else "Give the DNA, aligned."
        raise source.error("holds protein sequences.", hint)
    for name, row in zip(names, rows, strict=True):
        if unknown := re.search(rf"[^{re.escape(''.join(BASE_MASKS))}X~!.]", row, re.I | re.A):
            raise source.error(
                f"sequence {name!r} has the symbol {unknown[0]!r} at {unit} {unknown.start() // width + 1}.",
                "Use A, C, G, T or U, the IUPAC ambiguity codes, and - or ? for missing data.",
            )
    length = Counter(map(len, rows)).most_common(1)[0][0]
    for name, row in zip(names, rows, strict=True):
        if len(row) != length:
            example = names[list(map(len, rows)).index(length)]
            raise source.error(
                f"sequence {name!r} has length {len(row)}, but {example!r} has {length}.",
                f"Align the sequences{by_codon} first, so that all have one length.",
            )
    check_size(source, len(rows), length)
    if not length and not is_coding:
        raise source.error("the sequences are empty.", "Check that the file was written completely.")
    if length % width or not length:
        raise source.error(
            f"the sequences have {length} bases, which is not a positive multiple of 3.",
            "Trim the alignment to whole codons, in frame.",
        )
    if "." in rows[0]:
        raise source.error(
            f"the first sequence, {names[0]!r}, has a dot at {unit} {rows[0].index('.') // width + 1}.",
            "A dot copies the first sequence's base; write gaps as -.",
        )
    letters = np.frombuffer("".join(rows).encode(), np.uint8).reshape(len(rows), length)
    return np.where(letters == ord("."), letters[0], letters)


def _stops(cells: Integers, code: GeneticCode) -> Flags:
    return np.asarray(~allowed_codons(np.arange(UNKNOWN_CELL + 1), code).any(1))[cells]


def _internal(stops: Flags, cells: Integers) -> Flags:
    """A stop is final if only missing data follow it."""
    last_known = cells.shape[1] - 1 - (cells[:, ::-1] != UNKNOWN_CELL).argmax(1)
    return stops & (np.arange(cells.shape[1]) < last_known[:, None])


def _likely_final_stops(cells: Integers, stops: Flags, code: GeneticCode) -> Flags:
    """Ambiguous codons such as TAN that end their sequences in a column where the gene seems to end.

    That is a column with a plain stop, or with no more codons that must be sense than such codons. Read as sense, they
    would differ from one another in amino acid, like a selected site.
    """
    every_cell = np.arange(UNKNOWN_CELL + 1)
    could_be = allowed_bases(every_cell)[:, np.arange(3), CODON_BASES].all(-1)  # [cells, codons]
    allows_stop = np.asarray((could_be & ~code.sense).any(1))[cells]
    candidates = allows_stop & ~stops & (cells != UNKNOWN_CELL)
    final = candidates & ~_internal(candidates, cells)
    final_stops = stops & ~_internal(stops, cells)
    return final & (final_stops.any(0) | (final.sum(0) >= (~allows_stop).sum(0)))


def _describe_stops(
    sequences: Sequences, cells: Integers, internal: Flags, code: GeneticCode, as_icode: bool
) -> tuple[str, str]:
    """Where the first internal stop is, and a sentence on any genetic codes under which there is none."""
    sequence, codon = np.argwhere(internal)[0]
    first, own = (sequences.rows[row][3 * codon : 3 * codon + 3].upper() for row in (0, sequence))
    written = "".join(copied if base == "." else base for copied, base in zip(first, own, strict=True))
    fitting = [other for other in genetic_codes().values() if not _internal(_stops(cells, other), cells).any()]
    numbers = (
        {number: icode for icode, number in enumerate(NCBI_OF_ICODE)} if as_icode else {n: n for n in genetic_codes()}
    )
    named = ", ".join([f"{numbers[other.number]} ({other.name})" for other in fitting if other.number in numbers][:3])
    option = "icode" if as_icode else "--genetic-code"
    return (
        f"sequence {sequences.names[sequence]!r} has the stop codon {written} at codon {codon + 1} under the "
        f"{code.name} genetic code" + (f", one of {internal.sum()} internal stops." if internal.sum() > 1 else "."),
        f" If another genetic code applies, there is no internal stop with {option} {named}." if named else "",
    )
