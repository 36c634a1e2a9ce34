"""The report's table of sites: the calls, each site's part in the tests, and the codons behind them."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from jaxbeb.core.alignment import BASE_MASKS, Alignment, pack_cells
from jaxbeb.core.arrays import Flags, Floats
from jaxbeb.core.genetic_code import find_genetic_code
from jaxbeb.output.text import short
from jaxbeb.selection.report import answers
from jaxbeb.selection.report.columns import codon_counts, masked_sequences
from jaxbeb.selection.report.site_lists import LISTED_FROM, SiteList
from jaxbeb.selection.results import CONFIDENT, FitResults

MOST_ROWS = 3000
_MOST_CODONS = 8
_NOTABLE_SHARE = 0.1


class Cell(NamedTuple):
    text: str
    key: float | None = None  # what it sorts by, if not its text
    style: str = ""


class SiteTable(NamedTuple):
    header: list[str]
    rows: list[tuple[bool, list[Cell]]]  # whether the site is notable, and its cells
    n_left_out: int


def _shares(results: FitResults, lists: Sequence[SiteList]) -> dict[str, tuple[Floats, float]]:
    """For each test that bears on a list, each site's part of its statistic, and the statistic."""
    shares = {}
    for one in lists:
        fits = results.fits | next((own.fits for own in results.each_branch if own.branch == one.branch), {})
        for test in (test for test in one.tests if test.statistic > 0):
            null, alternative = fits[test.null].site_lnL, one.fit.site_lnL
            if null is not None and alternative is not None:
                shares[f"{test.null} v {one.name}"] = 2 * (alternative - null), test.statistic
    return shares


def _probabilities(p: Floats, shown: Sequence[int]) -> list[Cell]:
    return [Cell(f"{p[s]:.3f}", round(p[s], 6), "called" if p[s] > CONFIDENT else "") for s in shown]


def _omegas(mean: Floats, spread: Floats, shown: Sequence[int]) -> list[Cell]:
    return [Cell(f"{mean[s]:.2f} ± {spread[s]:.2f}", round(mean[s], 4)) for s in shown]


def _verdict_columns(results: FitResults, shown: Sequence[int]) -> dict[str, list[Cell]]:
    """Which sites each verdict names, and in which sequences the checks mask a site."""
    columns = {}
    for verdict in answers.verdicts_of(results):
        if verdict.sites:
            held = answers.held_sites(results, verdict)
            subject = f"branch {verdict.branch}" if verdict.branch else short(verdict.question)
            columns[f"Verdict on {subject}"] = [
                Cell("selected", 1, "called") if held[s] else Cell("", 0) for s in shown
            ]
    if any(masked := masked_sequences(results)):
        columns["Masked in"] = [Cell(short(", ".join(masked[s]), 30), len(masked[s])) for s in shown]
    return columns


def site_table(results: FitResults, lists: Sequence[SiteList], gapped: Flags) -> SiteTable:
    sites, shares = results.sites, _shares(results, lists)
    wider = [one.wider.p_positive for one in lists if one.wider and one.wider.p_positive is not None]
    interest = np.max([*(one.probabilities for one in lists), *wider], 0)
    notable = interest > LISTED_FROM
    for parts, statistic in shares.values():
        notable |= parts > max(_NOTABLE_SHARE * statistic, 1.0)
    shown = np.sort(np.argsort(-(interest + notable), kind="stable")[:MOST_ROWS]).tolist()

    positions = sites.position.tolist()
    columns = {
        "Codon": [Cell(str(sites.column[s]), int(sites.column[s])) for s in shown],
        f"In {short(sites.reference, 20)}": [
            Cell(f"{positions[s]} {sites.residue[s]}" if positions[s] else "gap", positions[s]) for s in shown
        ],
    }
    for name, labels in (sites.numberings or {}).items():
        columns[f"Map: {name}"] = [Cell(labels[s] or "") for s in shown]
    columns |= _verdict_columns(results, shown)
    for one in lists:
        found = one.posteriors
        heading = f"{one.name} {one.method} {one.heading}".replace("omega", "ω")
        columns[heading] = _probabilities(one.probabilities, shown)
        if found.mean_omega is not None and found.sd_omega is not None:
            columns[f"{one.name} mean ω"] = _omegas(found.mean_omega, found.sd_omega, shown)
        if (wide := one.wider) and wide.p_positive is not None:
            columns[f"Wider {heading}"] = _probabilities(wide.p_positive, shown)
        if wide and wide.mean_omega is not None and wide.sd_omega is not None:
            columns[f"Wider {one.name} mean ω"] = _omegas(wide.mean_omega, wide.sd_omega, shown)
    for name, (parts, statistic) in shares.items():
        columns[f"Share of {name}"] = [Cell(f"{parts[s] / statistic:z.1%}", round(parts[s], 5)) for s in shown]

    code = find_genetic_code(results.settings["genetic_code"])

    @cache
    def residue(codon: str) -> str:
        cell = pack_cells(np.array([[[BASE_MASKS[base] for base in codon]]]))
        return Alignment(("",), cell, np.ones(1, int), code).residues(0)

    def codons(tally: str, style: str) -> Cell:
        counts = codon_counts(tally)
        listed = [f"{codon}\xa0{residue(codon)}\xa0{count}" for codon, count in counts[:_MOST_CODONS]]
        if len(counts) > len(listed):
            listed.append(f"and {len(counts) - len(listed)} more")
        text = ", ".join(listed)
        return Cell(f"{text} (mostly gaps)" if "gapped" in style else text, len(counts), style)

    if sites.foreground_codons:
        columns["Codons below the foreground"] = [codons(sites.foreground_codons[s], "codons few") for s in shown]
    if sites.codons:
        columns["Codons, with residue and count"] = [
            codons(sites.codons[s], "codons gapped" if gapped[s] else "codons") for s in shown
        ]
    rows = [
        (bool(notable[s]), list(cells)) for s, cells in zip(shown, zip(*columns.values(), strict=True), strict=True)
    ]
    return SiteTable(list(columns), rows, len(sites.column) - len(shown))
