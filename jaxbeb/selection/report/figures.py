"""The figures of a report."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.io.text import Source
from jaxbeb.io.tree import read_tree_alone
from jaxbeb.output.drawing import (
    BLUE,
    GREY,
    INK,
    LABEL_COLOURS,
    ORANGE,
    PALE,
    RED,
    WIDTH,
    Figure,
    Panel,
    legend,
    ticks,
)
from jaxbeb.output.text import short
from jaxbeb.output.tree_drawing import tree_rows
from jaxbeb.selection.results import Bootstrap, GridAxis

_MOST_BARS = 2000


def tallest(values: Floats) -> Integers:
    """The sites to draw: in a long gene, the highest of each run that shares a hairline."""
    run = -(-len(values) // _MOST_BARS)
    rows = np.append(values, np.full(-len(values) % run, -np.inf)).reshape(-1, run)
    return rows.argmax(1) + run * np.arange(len(rows))


def parameter_name(name: str) -> str:
    return name.replace("omega_", "ω").replace("omega", "ω").replace("kappa", "κ").replace("theta_", "θ")


def grid_posteriors(title: str, grid: Mapping[str, GridAxis]) -> Figure:
    """The triangle of (p0, p1), if there is one, then each other parameter's marginal."""
    marginals = {name: axis for name, axis in grid.items() if axis.values.ndim == 1}
    left = 330 if len(marginals) < len(grid) else 0
    across = min(max(len(marginals), 2), 2 if left else 4)
    rows = -(-len(marginals) // across)
    row_height = 240 if left and rows == 1 else 170
    figure = Figure(title, WIDTH, max(30 + row_height * rows, 290 if left else 0))
    for axis in (axis for axis in grid.values() if axis.values.ndim == 2):
        _triangle(figure, axis)
    width = (WIDTH - left) / across
    for index, (name, axis) in enumerate(marginals.items()):
        row, column = divmod(index, across)
        box = left + 58 + column * width, 34 + row * row_height, width - 78, row_height - 45
        places, x_title = axis.values, parameter_name(name)
        if axis.widened_from:  # its points are evenly spaced on this scale
            places, x_title = np.log10(1 + axis.values), f"log10(1 + {x_title})"
        step = places[1] - places[0]
        span = places[0] - step / 2, places[-1] + step / 2
        panel = Panel(figure, box, span, (0, 1.08 * max(axis.posterior.max(), axis.prior.max())))
        panel.bars(places, 0, axis.posterior, 0.85 * step, BLUE)
        edges = np.stack([places - step / 2, places + step / 2], 1).ravel()
        figure.lines([panel.at(edges, axis.prior.repeat(2))], ORANGE, 1.4)
        panel.axes(x_title, "" if column else "Probability")
    if marginals:
        legend(figure, left + 58, 16, [(BLUE, "Posterior"), (ORANGE, "Prior")])
    return figure


def _triangle(figure: Figure, axis: GridAxis) -> None:
    """As figure 1 of Yang, Wong and Nielsen (2005): each class has all the sites at its own corner."""
    corners, size = np.array([(285.0, 235.0), (165.0, 27.0), (45.0, 235.0)]), round(len(axis.values) ** 0.5)

    def at(points: Floats) -> Floats:
        return corners[2] + points @ (corners[:2] - corners[2])

    def shade(level: float) -> str:
        return "#" + "".join(f"{round(255 + level * (int(BLUE[i : i + 2], 16) - 255)):02x}" for i in (1, 3, 5))

    pointing = np.where(np.round(3 * size * axis.values[:, 0]) % 3 == 1, 1, -1)[:, None, None]
    cells = at(axis.values[:, None] + pointing * np.array([(-1, -1), (2, -1), (-1, 2)]) / (3 * size))
    levels = np.round(32 * axis.posterior / axis.posterior.max()) / 32
    for level in np.unique(levels):
        figure.areas(cells[levels == level], shade(level), PALE if size <= 20 else None)
    figure.lines([corners[[0, 1, 2, 0]]], width=0.8)
    for (x, y), name, drop in zip(corners, ("p0", "p1", "p2"), (15, -7, 15), strict=True):
        figure.text(x, y + drop, f"{name} = 1", "middle")
    for step in range(16):
        x = 105 + 7.5 * step
        figure.areas([[(x, 258), (x + 7.6, 258), (x + 7.6, 266), (x, 266)]], shade(step / 15))
    figure.text(100, 266, "0", "end", 10)
    figure.text(230, 266, f"{axis.posterior.max():.2g}", size=10)
    figure.text(165, 281, "Posterior of each cell", "middle", 10)


def phylogram(
    title: str, newick: str, labels: Integers | None = None, label_names: Mapping[int, str] | None = None
) -> Figure:
    """A stored tree, with its own labels unless others are given. Without lengths, it shows only the branching."""
    tree = read_tree_alone(Source(Path("results.json"), newick, ""))
    has_lengths = bool(np.isfinite(tree.lengths).all())
    if not has_lengths:
        tree = replace(tree, lengths=np.ones(tree.n_branches))
    if labels is not None:
        tree = replace(tree, labels=labels)
    (y, row, named), depths = tree_rows(tree), np.zeros(len(tree.parents))
    for node in range(1, len(depths)):
        depths[node] = depths[tree.parents[node]] + tree.lengths[node - 1]
    names = {tip: short(tree.names[tip], 45) for tip in tree.tips} if named else {}
    room, deepest = WIDTH - 50 - 6.8 * max(map(len, names.values()), default=0), depths.max() or 1.0
    x, figure = 20 + depths * room / deepest, Figure(title, WIDTH, y.max() + 50)
    nodes, parents = np.arange(1, len(x)), tree.parents[1:]
    start = np.stack([x[parents], y[nodes]], 1)
    figure.lines(np.stack([np.stack([x[parents], y[parents]], 1), start], 1), GREY, 1.2 if named else 0.4)
    spans = np.stack([start, np.stack([x[nodes], y[nodes]], 1)], 1)
    used = np.unique(tree.labels).tolist()
    colours = {label: LABEL_COLOURS[label and 1 + (label - 1) % (len(LABEL_COLOURS) - 1)] for label in used}
    for label, colour in colours.items():
        own = spans[tree.labels == label]
        if label:  # a foreground of length 0 still shows
            own[:, 0, 0] = np.minimum(own[:, 0, 0], own[:, 1, 0] - 3)
        figure.lines(own, colour, (1.2 if named else 0.4) * (2.5 if label else 1))
    for tip, name in names.items():
        label = int(tree.labels[tip - 1])
        figure.text(x[tip] + 4, y[tip] + 3.3, name, size=min(row - 2, 11), colour=colours[label] if label else INK)
    if len(used) > 1:
        titles = {0: "Background", 1: "Foreground (#1)"} if used == [0, 1] else {}
        titles |= {label: f"{short(name, 20)} (#{label})" for label, name in (label_names or {}).items()}
        legend(figure, 20, 16, [(colours[label], titles.get(label, f"Label #{label}")) for label in used[:8]])
    if has_lengths:
        length = ticks(0, deepest, 8)[1]
        end, base = 20 + length * room / deepest, y.max() + 32
        figure.lines([[(20, base), (end, base)]])
        figure.text(end + 6, base + 3.5, f"{length:g} substitutions per codon", size=10)
    return figure


def bootstrap_histograms(title: str, one: Bootstrap, observed: float) -> Figure:
    samples = (BLUE, "Under the null", one.null_statistics), (ORANGE, "Under the effect", one.effect_statistics)
    samples_shown = [sample for sample in samples if len(sample[2])]
    edges = np.linspace(0, 1.05 * max([observed, 4.0, *(values.max() for _, _, values in samples_shown)]), 41)
    shares = [np.histogram(values, edges)[0] / len(values) for _, _, values in samples_shown]
    figure, step = Figure(title, WIDTH, 190), edges[1]
    panel = Panel(figure, (60, 30, WIDTH - 80, 120), (0, edges[-1]), (0, 1.05 * max(map(max, shares), default=1.0)))
    for index, ((colour, _, _), heights) in enumerate(zip(samples_shown, shares, strict=True)):
        panel.bars(edges[:-1] + step * (0.28 + 0.44 * index), 0, heights, 0.42 * step, colour)
    figure.lines([panel.at(observed, [0, 2])], RED, 2)
    panel.axes(f"Statistic of {one.null} v {one.alternative}", "Share of replicates", 10)
    legend(figure, 60, 16, [*((colour, name) for colour, name, _ in samples_shown), (RED, "This gene")])
    return figure
