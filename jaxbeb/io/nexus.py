"""NEXUS: DendroPy reads the matrix. It rejects branch labels, so tree commands go to our Newick reader."""

import re
from collections.abc import Iterator
from itertools import cycle

from jaxbeb.io.sequences import Sequences, check_size
from jaxbeb.io.text import Source

_QUOTED = r"'(?:[^']|'')*+'"
_COMMENT = r"\[[^\[\]]*+(?:\[[^\[\]]*+\][^\[\]]*+)*+\]"
_COMMAND = re.compile(rf"(?:\s++|{_COMMENT})*+(\w*+)((?:[^;'\[]++|{_QUOTED}|{_COMMENT})*+);")


def is_nexus(source: Source) -> bool:
    return bool(re.match(r"\s*#nexus", source.text, re.I))


def _commands(source: Source) -> Iterator[tuple[str, str, re.Match[str]]]:
    """(block, command, the match whose group 2 is the rest of the command), the first two in lower case."""
    position, block = source.text.index("#") + len("#nexus"), ""
    while found := _COMMAND.match(source.text, position):
        command, position = found[1].lower(), found.end()
        if command == "begin":
            block = "".join(_words(found[2])[:1]).lower()
        yield block, command, found
    if block in ("data", "characters", "trees") and re.search(r"\b(matrix|tree)\b", source.text[position:], re.I):
        raise source.error(
            "a command is not finished.", "Look for a missing semicolon, quote or ].", source.line_at(position) + 1
        )


def _words(text: str) -> list[str]:
    words = re.findall(rf"{_COMMENT}|({_QUOTED}|[^\s,\[]+)", text)
    return [word[1:-1].replace("''", "'") if word[0] == "'" else word for word in words if word]


def read_nexus(source: Source) -> Sequences:
    import dendropy

    # DendroPy is handed only whole commands, in the order it expects: it can loop for ever on anything less.
    parts: dict[str, re.Match[str]] = {}
    sizes: dict[str, int] = {}
    taxa: list[str] = []
    for block, command, found in _commands(source):
        if block in ("taxa", "data", "characters") and command == "taxlabels":
            taxa = _words(found[2])
        elif block in ("taxa", "data", "characters") and command == "dimensions":
            sizes |= {key.lower(): int(size) for key, size in re.findall(r"(\w+)\s*=\s*([0-9]{1,18})", found[2])}
        elif block in ("data", "characters") and command in ("format", "matrix"):
            if "matrix" in parts:
                raise source.error("holds a second matrix.", "Keep one gene per file.", source.line_at(found.start(1)))
            parts[command] = found
    if "matrix" not in parts or not (sizes.get("ntax") and sizes.get("nchar")):
        raise source.error(
            "has no alignment: no DATA or CHARACTERS block with NTAX, NCHAR and a MATRIX.",
            "If this is the tree, give the alignment first and the tree with --tree.",
        )
    check_size(source, sizes["ntax"], sizes["nchar"])
    settings = re.sub(_COMMENT, " ", parts["format"][2]) if "format" in parts else ""
    if _is_set("transpose", settings):
        raise source.error("has a TRANSPOSE matrix.", "Export it with a row for each sequence.")
    if re.search(r"datatype\s*=\s*protein", settings, re.I):
        raise source.error("holds protein sequences.", "Give the coding DNA, aligned by codon.")
    kept = re.findall(r"(?:gap|missing|matchchar)\s*=\s*[^\s\w'\"\[(){},:=]|interleave(?:\s*=\s*\w+)?", settings, re.I)
    matrix, line = parts["matrix"][2], source.line_at(parts["matrix"].start(2))
    if re.search(r"\bnolabels\b|\blabels\s*=\s*no\b", settings, re.I):
        if len(taxa) != sizes["ntax"]:
            problem = f"the matrix has no labels, and TAXLABELS names {len(taxa)} of its {sizes['ntax']} sequences."
            raise source.error(problem, "List every name there, in the order of the rows.", line)
        matrix = _labelled(source, matrix, taxa, sizes["nchar"], _is_set("interleave", settings))
    datatype = "rna" if re.search(r"datatype\s*=\s*rna", settings, re.I) else "dna"
    text = (
        f"#NEXUS begin data; dimensions ntax={sizes['ntax']} nchar={sizes['nchar']}; "
        f"format datatype={datatype} {' '.join(kept)}; matrix{matrix}\n; end;"
    )
    try:
        read = dendropy.DataSet.get(
            data=text,
            schema="nexus",
            preserve_underscores=True,
            case_sensitive_taxon_labels=True,
            taxon_namespace=dendropy.TaxonNamespace(is_case_sensitive=True),
        ).char_matrices[0]
    except Exception as error:  # DendroPy reports some malformed files by its own internal errors
        reason = getattr(error, "message", None) or str(error) or "it ends too soon"
        raise source.error(
            f"the matrix cannot be read ({reason}).",
            "Check NTAX, NCHAR, INTERLEAVE, duplicate names and the sequences' lengths.",
            line + (getattr(error, "line_num", None) or 1) - 1,
        ) from None
    names, rows = [taxon.label for taxon in read], [read[taxon].symbols_as_string() for taxon in read]
    if len(names) != sizes["ntax"] or {len(row) for row in rows} == {len(rows[0])} != {sizes["nchar"]}:
        raise source.error(
            f"the matrix does not hold the {sizes['ntax']} sequences of length {sizes['nchar']} that are announced.",
            "Correct NTAX and NCHAR, or restore what is missing.",
            line,
        )
    return Sequences(names, rows, len(source.text))


def _is_set(option: str, settings: str) -> bool:
    return bool(re.search(rf"\b{option}\b(?!\s*=\s*no\b)", settings, re.I))


def _labelled(source: Source, matrix: str, taxa: list[str], length: int, is_interleaved: bool) -> str:
    """A matrix without labels, as HyPhy writes it, with each row's name before it. DendroPy reads no other."""
    rows = [line for line in re.sub(_COMMENT, "", matrix).split("\n") if line.strip()]
    if not is_interleaved:
        lines, rows, size = rows, [], 0
        for line in lines:
            if not size:
                rows.append("")
            rows[-1] += line
            size += len(re.findall(r"\{[^{}]*\}|\([^()]*\)|\S", line))  # brackets hold one ambiguous base
            if size > length:
                name = taxa[min(len(rows), len(taxa)) - 1]
                problem = f"the matrix has no labels, and by the end of a line {name!r} has {size} sites, not {length}."
                raise source.error(problem, "Correct NCHAR or that sequence, and start each sequence on a new line.")
            size %= length
    labels = ["'" + name.replace("'", "''") + "'" for name in taxa]
    return "".join(f"\n{label} {row}" for label, row in zip(cycle(labels), rows))


def find_spans(source: Source) -> list[tuple[str, str, int]]:
    """(name, sites as written, line) of the character sets and parts of a partition that are runs of sites.

    Codon positions are not, and a partition that only repeats the sets adds nothing.
    """
    by_command: dict[str, list[tuple[str, str, int]]] = {"charset": [], "charpartition": []}
    for _, command, found in _commands(source) if is_nexus(source) else ():
        if command not in by_command:
            continue
        name, _, sites = re.sub(_COMMENT, " ", found[2]).partition("=")
        parts = [(name, sites)] if command == "charset" else [part.partition(":")[::2] for part in sites.split(",")]
        line = source.line_at(found.start(1))
        by_command[command] += [
            (" ".join(_words(name)), " ".join(sites.split()).replace(" -", "-").replace("- ", "-"), line)
            for name, sites in parts
            if re.search(r"[0-9]\s*-", sites) and "\\" not in sites
        ]
    in_sets = {sites for _, sites, _ in by_command["charset"]}
    return by_command["charset"] + [part for part in by_command["charpartition"] if part[1] not in in_sets]


def tree_titles(source: Source) -> list[str]:
    commands = _commands(source) if is_nexus(source) else ()
    titles = (found[2].partition("=")[0] for _, command, found in commands if command in ("tree", "utree"))
    return [" ".join(_words(title)).removeprefix("* ") for title in titles]


def find_trees(source: Source) -> tuple[list[int], dict[str, str]]:
    """Where each tree's Newick text starts, and the table that translates its tips."""
    starts, translation = [], {}
    for block, command, found in _commands(source):
        if block == "taxa" and command == "taxlabels":
            labels = _words(found[2])
            translation = {str(number): label for number, label in enumerate(labels, start=1)}
            translation |= {label: label for label in labels}
        elif block == "trees" and command == "translate":
            words = _words(found[2])
            translation = dict(zip(words[::2], words[1::2], strict=False))
        elif block == "trees" and command in ("tree", "utree"):
            title = re.match(rf"(?:[^='\[]++|{_QUOTED}|{_COMMENT})*+=", found[2])
            starts.append(found.start(2) + (title.end() if title else 0))
    return starts, translation
