"""The figure of each site's probability of selection, and its mean omega, along the gene."""

from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Flags
from jaxbeb.output.drawing import BLUE, GREY, INK, PALE, PALE_BLUE, RED, WIDTH, Figure, Panel, legend
from jaxbeb.selection.report import answers
from jaxbeb.selection.report.columns import misaligned
from jaxbeb.selection.report.figures import tallest
from jaxbeb.selection.report.site_lists import SiteList
from jaxbeb.selection.report.span_file import span_starts
from jaxbeb.selection.results import CONFIDENT, FitResults

_MOST_NAMED_SITES = 30
_MASKED = "#f3d5e6"
_BREAKPOINT = "#009e73"
_LEAST_MARKED = 0.1  # a probability under the wider model; marks for all the lower ones would hide the bars


class _Group(NamedTuple):
    """Sites that are drawn in one colour."""

    colour: str
    name: str
    members: Flags


def along_gene(title: str, results: FitResults, one: SiteList, gapped: Flags) -> Figure:
    columns = results.sites.column
    has_omegas = one.posteriors.mean_omega is not None
    figure = Figure(title, WIDTH, 345 if has_omegas else 205)
    groups = _groups(results, one)
    top = Panel(figure, (60, 42, WIDTH - 80, 120), (0.0, columns[-1] + 1.0), (0, 1))
    entries = [(group.colour, group.name) for group in groups if group.members.any()]
    entries += _background(top, results, gapped)

    shown = tallest(one.probabilities)
    for group in reversed(groups):
        own = shown[group.members[shown]]
        top.bars(columns[own], 0, one.probabilities[own], 0.75, group.colour)
    if one.wider and (wide := one.wider.p_positive) is not None:
        marked = tallest(wide)
        marked = marked[wide[marked] > _LEAST_MARKED]
        top.points(columns[marked], wide[marked], INK)
        entries.append((INK, "Wider model"))
    top.level(CONFIDENT)
    y_title = f"{one.method} {one.heading}".replace("omega", "ω")
    top.axes("" if has_omegas else "Codon in the alignment", y_title, 10, True)
    _name_sites(top, results, one, groups[0])
    if has_omegas:
        _mean_omegas(figure, results, one, groups)
        entries.append((PALE_BLUE, "Mean ω ± SD"))
    legend(figure, 60, 16, entries)
    return figure


def _groups(results: FitResults, one: SiteList) -> list[_Group]:
    """The most notable first. Once a verdict is known, red is kept for its sites."""
    called = one.probabilities > CONFIDENT
    if not one.verdict or one.verdict.answer == "unchecked":
        return [_Group(RED, f"P > {CONFIDENT}", called), _Group(BLUE, "Other sites", ~called)]
    held = answers.held_sites(results, one.verdict)
    return [
        _Group(RED, "The verdict's sites", held),
        _Group(GREY, f"P > {CONFIDENT}, not upheld", called & ~held),
        _Group(BLUE, "Other sites", ~called & ~held),
    ]


def _background(panel: Panel, results: FitResults, gapped: Flags) -> list[tuple[str, str]]:
    """Shade the gapped and masked columns, and mark where spans meet. Returns their entries for the legend."""
    entries = []
    if gapped.any():
        shaded = tallest(gapped.astype(float))
        panel.bars(results.sites.column[shaded[gapped[shaded]]], 0, 1, 1.0, PALE)
        entries.append((PALE, "Mostly gaps"))
    if stretches := misaligned(results):
        first, last = np.array([(one.first, one.last) for one in stretches]).T
        panel.bars((first + last) / 2, 0, 1, last - first + 1.0, _MASKED)
        entries.append((_MASKED, "Masked stretch"))
    if spans := results.spans or (results.refits and results.refits.spans):
        breakpoints = [panel.at(column - 0.5, [0, 1]) for column, _ in span_starts(spans)[1:]]
        panel.figure.lines(breakpoints, _BREAKPOINT, 1.4, dashed=True)
        entries.append((_BREAKPOINT, "Breakpoint"))
    return entries


def _name_sites(panel: Panel, results: FitResults, one: SiteList, group: _Group) -> None:
    """Write the columns of the group's most probable sites above them, as far as there is room."""
    columns = results.sites.column
    ranked = np.argsort(-one.probabilities, kind="stable")
    taken: list[float] = []
    for site in ranked[group.members[ranked]][:_MOST_NAMED_SITES]:
        x = panel.at(columns[site], 1)[0]
        if all(abs(x - other) > 6.5 * len(str(columns[-1])) for other in taken):
            panel.figure.text(x, 36, str(columns[site]), "middle", 10, group.colour)
            taken.append(x)


def _mean_omegas(figure: Figure, results: FitResults, one: SiteList, groups: list[_Group]) -> None:
    columns = results.sites.column
    mean = one.posteriors.mean_omega
    spread = one.posteriors.sd_omega
    assert mean is not None and spread is not None
    end = columns[-1] + 1.0
    panel = Panel(figure, (60, 192, WIDTH - 80, 110), (0.0, end), (0, max((mean + spread).max(), 1.2)))
    shown = tallest(mean)
    panel.bars(columns[shown], (mean - spread)[shown], (mean + spread)[shown], 0.75, PALE_BLUE)
    panel.level(1.0)
    half = max(0.375 * (WIDTH - 80) / end, 0.8)
    for group in reversed(groups):
        own = shown[group.members[shown]]
        figure.lines(panel.at(columns[own], mean[own])[:, None] + np.array([(-half, 0), (half, 0)]), group.colour, 2)
    has_labels = len(one.fit.classes[0].omegas) > 1
    panel.axes("Codon in the alignment", "Mean ω (foreground)" if has_labels else "Mean ω", 10, True)
