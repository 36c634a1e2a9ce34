"""PHYLIP in all its dialects: PAML's, relaxed and strict names, each sequential or interleaved.

The file does not say which it is, so each reading is tried, and one counts only if every sequence comes out at
exactly the header's length.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import islice, pairwise, product
from typing import NamedTuple

from jaxbeb.core.notices import Notice
from jaxbeb.io.sequences import Sequences, check_size, symbols
from jaxbeb.io.text import Source

# As in codeml, the two numbers may stand on separate lines, and punctuation around the option letters means nothing.
_NUMBER = r"\+?([0-9]{1,18})"
_PUNCTUATION = r"[^\w\n(]"
HEADER = re.compile(rf"\s*+{_NUMBER}\s++{_NUMBER}((?:[A-Za-z]|{_PUNCTUATION})*+)(?:\n|\Z)")
_NOT_A_BASE = re.compile(r"[^ACGTUYRMKSWHBVDNX?.!~-]", re.I)


class _Line(NamedTuple):
    number: int
    text: str
    end: int


class _Misfit(Exception):
    def __init__(self, progress: tuple[int, int], line: int, problem: str) -> None:
        self.progress, self.line, self.problem = progress, line, problem


def _split_at(separator: str) -> Callable[[str], tuple[str, str]]:
    def split(line: str) -> tuple[str, str]:
        name, *rest = re.split(separator, line.strip(), maxsplit=1)
        return name, "".join(rest)

    return split


_NAME_RULES = (_split_at(r"\s\s|\t"), _split_at(r"\s"), lambda line: (line[:10].strip(), line[10:]))


def split_alignments(source: Source) -> list[Source]:
    """A file of several PHYLIP alignments, one after another, as a source for each."""
    first = HEADER.match(source.text)
    assert first
    # Numbered names can look like a header on two lines, so that form counts only in a file that opens with it.
    between = r"\s++" if "\n" in source.text[first.end(1) : first.start(2)] else r"[ \t]++"
    # Unlike a line of pattern counts or a tree's header, a later header is followed by a named sequence.
    later_header = re.compile(
        rf"^[ \t]*+{_NUMBER}{between}{_NUMBER}(?:{_PUNCTUATION}|[A-Za-z]{{1,4}}\b)*+\n"
        rf"(?!\s*+(?:[(/\[]|\Z|[0-9]+[ \t]+[0-9]+(?:{_PUNCTUATION}|[ISCPGiscpg])*+$))",
        re.M,
    )
    starts = [0, *(found.start() for found in later_header.finditer(source.text, first.end()))]
    parts, lines = [], 0
    for start, end in pairwise([*starts, len(source.text)]):
        parts.append(replace(source, text=source.text[start:end], lines_before=lines))
        lines += parts[-1].text.count("\n")
    return parts


def read_phylip(source: Source) -> Sequences:
    header = HEADER.match(source.text)
    assert header
    count, length = int(header[1]), int(header[2])
    options = re.sub("[^A-Z]", "", header[3].upper())
    where = source.line_at(header.start(1))
    check_size(source, count, length)
    if unknown := re.search("[^ISCPG]", options):
        raise source.error(
            f"the option {unknown[0]} in the header is not supported.",
            "After the two numbers, write I for interleaved, S for sequential, or nothing.",
            where,
        )
    if not count or not length:
        raise source.error("the header announces an empty alignment.", "It must give sequences, then bases.", where)
    start = header.end()
    if "G" in options and "C" not in options:  # with C it only says that the sequences are coding
        start = _after_gene_line(source, start, length // 3, where)
    lines = [
        _Line(number, found[0], found.end())
        for number, found in enumerate(re.compile(r"^.*", re.M).finditer(source.text, start), source.line_at(start))
        if found[0].strip()
    ]
    stated = [_sequential if letter == "S" else _interleaved for letter in options if letter in "SI"]
    layouts = stated[-1:] or [_sequential, _interleaved]
    readings, misfits = [], []
    for layout, rule in product(layouts, _NAME_RULES):
        try:
            readings.append(layout(lines, rule, count, length))
        except _Misfit as misfit:
            misfits.append(misfit)
    if not readings:
        nearest = max(misfits, key=lambda misfit: misfit.progress)
        raise source.error(
            f"{nearest.problem}, but the header announces {count} sequences of length {length}.",
            "Correct the header or that sequence, and put two spaces after each name.",
            nearest.line,
        )
    chosen = _choose(source, readings, lines)
    # FASTA under a header, which codeml reads too.
    chosen = replace(chosen, names=[name.removeprefix(">").lstrip() for name in chosen.names])
    return _expanded(source, chosen) if "P" in options else chosen


def _after_gene_line(source: Source, start: int, n_codons: int, header_line: int) -> int:
    """Where the sequences start under PAML's option G, which must put all codons in one gene: by length or by marks."""
    one_gene = re.compile(rf"\s*+G\s*+1(?:[ \t]++{n_codons}|(?:\s*+1){{{n_codons}}})[ \t]*+\n", re.I)
    if not (found := one_gene.match(source.text, start)):
        raise source.error(
            "PAML's option G, for several genes, is not supported.",
            "Write each gene as an alignment of its own, without that letter and the line that starts with it.",
            header_line,
        )
    return found.end()


def _expanded(source: Source, patterns: Sequences) -> Sequences:
    """PAML's option P: each codon column is a pattern, and their counts follow the sequences."""
    size = len(patterns.rows[0]) // 3
    words = list(islice(re.compile(r"\S+").finditer(source.text, patterns.end), size))
    if not words or len(words) < size or not all(re.fullmatch("[0-9]{1,9}", word[0]) for word in words):
        raise source.error(
            f"option P needs a whole number after the sequences for each of the {size} codon patterns.",
            "Add the counts, or remove P from the header.",
            source.line_at(patterns.end),
        )
    counts = [int(word[0]) for word in words]
    check_size(source, len(patterns.rows), 3 * sum(counts))
    rows = [
        "".join(row[3 * i : 3 * i + 3] * count for i, count in enumerate(counts)) + row[3 * size :]
        for row in patterns.rows
    ]
    return replace(patterns, rows=rows, end=words[-1].end())


def _choose(source: Source, readings: list[Sequences], lines: list[_Line]) -> Sequences:
    faults = [sum(len(_NOT_A_BASE.findall(row)) for row in reading.rows) for reading in readings]
    chosen, *others = (reading for reading, count in zip(readings, faults, strict=True) if count == min(faults))
    if not min(faults) and any(other.rows != chosen.rows for other in others):
        raise source.error(
            "can be read both as sequential and as interleaved PHYLIP.", "Add S or I to the header, after the length."
        )
    following = [line for line in lines if line.end > chosen.end][:2]
    if following and HEADER.match(following[0].text) and len(following) > 1 and "(" not in following[1].text:
        chosen.notices.append(
            Notice("several-alignments", f"{source.path} holds more than one alignment; the first was used.")
        )
    elif following and not following[0].text.lstrip().startswith(("/", "[", "(")):
        for line in following:
            if re.search(rf"[ACGTU-]{{{min(len(chosen.rows[0]), 24)}}}$", symbols(line.text), re.I):
                raise source.error(
                    f"more sequence follows the {len(chosen.rows)} sequences of length {len(chosen.rows[0])} "
                    "that the header announces.",
                    "Correct the header, or put a line with // before any notes.",
                    line.number,
                )
    return chosen


def _sequential(lines: list[_Line], rule: Callable[[str], tuple[str, str]], count: int, length: int) -> Sequences:
    names: list[str] = []
    rows, remaining, line = [], iter(lines), _Line(1, "", 0)
    while len(names) < count:
        if not (line := next(remaining, line._replace(text=""))).text:
            raise _Misfit((len(names) * length, 0), line.number, f"the file ends after {len(names)} sequences")
        name, rest = rule(line.text)
        pieces, first = [symbols(rest)], line
        size = len(pieces[0])
        while size < length and (line := next(remaining, line._replace(text=""))).text:
            piece = symbols(line.text)
            if size + len(piece) > length and _NOT_A_BASE.search(piece):
                break  # the next name, so this sequence is short
            pieces.append(piece)
            size += len(piece)
        if size != length:
            raise _Misfit((len(names) * length, -abs(size - length)), first.number, f"{name!r} has length {size}")
        names.append(name)
        rows.append("".join(pieces))
    return Sequences(names, rows, line.end)


def _interleaved(lines: list[_Line], rule: Callable[[str], tuple[str, str]], count: int, length: int) -> Sequences:
    lines = [line for line in lines if symbols(line.text)]  # PAML numbers its blocks
    if len(lines) < count:
        raise _Misfit((0, -length), lines[-1].number if lines else 1, f"the file has {len(lines)} lines of sequence")
    names, rests = zip(*(rule(line.text) for line in lines[:count]), strict=True)
    blocks, size, block = [], 0, lines[:count]
    pieces = [symbols(rest) for rest in rests]
    while True:
        widths = [len(piece) for piece in pieces]
        usual = sorted(widths)[count // 2]
        for name, width, line in zip(names, widths, block, strict=True):
            if width != usual or size + width > length:
                progress = size * count
                if widths.count(usual) >= count - 1 > 1:  # only one line is amiss, so the rest of the block counts
                    progress += usual * widths.count(usual)
                raise _Misfit((progress, -length), line.number, f"{name!r} has reached length {size + width}")
        blocks.append(pieces)
        size += usual
        if size == length:
            return Sequences(list(names), ["".join(row) for row in zip(*blocks, strict=True)], block[-1].end)
        block = lines[len(blocks) * count : (len(blocks) + 1) * count]
        if len(block) < count:
            raise _Misfit((size * count, 0), lines[-1].number, f"the sequences end at length {size}")
        # Some programs repeat the names in every block.
        repeats = all(rule(line.text)[0] == name for name, line in zip(names, block, strict=True))
        pieces = [symbols(rule(line.text)[1] if repeats else line.text) for line in block]
