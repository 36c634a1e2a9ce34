"""The figures of analyses of dated trees."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxbeb.core.tree import Tree
from jaxbeb.dating.report.text import ESTIMATOR_NAMES
from jaxbeb.dating.results import EvidenceResults, ModelEvidence, SummaryTree
from jaxbeb.dating.simulate.results import DatedSimulationResults
from jaxbeb.dating.study.results import EvidenceStudyResults
from jaxbeb.output.drawing import BLUE, GREY, INK, LABEL_COLOURS, PALE, PALE_BLUE, WIDTH, Figure, Panel, legend
from jaxbeb.output.overview import NamedFigures
from jaxbeb.output.text import short
from jaxbeb.output.tree_drawing import tree_rows

_COLOURS = (*LABEL_COLOURS[2:0:-1], *LABEL_COLOURS[3:], GREY)
_MOST_DRAWN = 12  # models with figures of their values
_TRACE_TITLES = {"log_likelihood": "log-likelihood", "root_height": "Root height", "clock_rate": "Clock rate"}
_PANELS_ACROSS = 3
_WELL_SUPPORTED = 0.5  # a clade's probability
_DECADES_BELOW = 2  # that a plot of population sizes reaches under the least median


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _span(*values: Any) -> tuple[float, float]:
    """The limits of an axis that shows all the finite values, with a margin."""
    known = np.concatenate([np.ravel(array) for array in values]).astype(float)
    low, high = (float(end(known[np.isfinite(known)])) for end in (np.min, np.max))
    margin = 0.05 * (high - low) or 0.05 * abs(high) or 1.0
    return low - margin, high + margin


def _runs_legend(figure: Figure, runs: int) -> None:
    legend(figure, 70, 14, [(_colour(run), f"Run {run + 1}") for run in range(min(runs, len(_COLOURS)))])


def _estimator_panels(results: EvidenceResults) -> Figure:
    names = results.ranked()
    best = results.evidence[names[0]].estimators
    height = 22 * len(names) + 6
    title = f"Each estimator's difference from {names[0]}, for each run. Right is better; whiskers are two SEs"
    figure = Figure(title, WIDTH, 20 + (height + 56) * math.ceil(len(best) / _PANELS_ACROSS))
    for index, key in enumerate(best):
        found = np.array(
            [[(run.estimate, run.se) for run in results.evidence[name].estimators[key].runs] for name in names], float
        )
        gaps = found[..., 0] - (best[key].estimate or 0.0)  # [models, runs]
        if key == "aicm":  # lower is better
            gaps = -gaps
        errors = 2 * np.nan_to_num(found[..., 1])
        down, across = divmod(index, _PANELS_ACROSS)
        box = 190 + 232 * across, 44 + (height + 56) * down, 210, height
        panel = Panel(figure, box, _span(gaps - errors, gaps + errors, 0), (-len(names) + 0.4, 0.6))
        figure.text(box[0], box[1] - 6, ESTIMATOR_NAMES[key], size=12)
        figure.lines([panel.at(0, [-len(names), 1])], GREY, 0.8, dashed=True)
        for run, offset in enumerate(np.linspace(0.3, -0.3, gaps.shape[1] + 2)[1:-1] * 2):
            known = np.isfinite(gaps[:, run])
            x, error = gaps[known, run], errors[known, run]
            y = (offset - np.arange(len(names)))[known]
            figure.lines(np.stack([panel.at(x - error, y), panel.at(x + error, y)], -2), _colour(run), 1.2)
            panel.points(x, y, _colour(run))
        panel.axes(x_ticks=4, with_y=False)
        for row, name in enumerate(names if across == 0 else ()):
            figure.text(182, panel.at(0, -row)[1] + 3.5, short(name, 32), "end", 10)
    _runs_legend(figure, gaps.shape[1])
    return figure


def _path(name: str, model: ModelEvidence) -> Figure:
    assert model.path
    figure = Figure(f"The path from prior to posterior under {name}", WIDTH, 220)
    powers, means = model.path.powers, model.path.mean
    panels = (powers, "Power"), (powers**0.3, "Quantile of the power")
    for index, (x, label) in enumerate(panels):
        panel = Panel(figure, (80 + 440 * index, 28, 340, 150), (0, 1), _span(means))
        for run, values in enumerate(means):
            figure.lines([panel.at(x, values)], _colour(run), 1.2)
        panel.axes(label)
    figure.text(14, 103, "Mean log-likelihood", "middle", upright=False)
    _runs_legend(figure, len(means))
    return figure


def _traces(name: str, model: ModelEvidence) -> Figure:
    figure = Figure(f"Traces under {name}, after burn-in and thinned", WIDTH, 170)
    for index, (key, runs) in enumerate(model.traces.items()):
        panel = Panel(figure, (70 + 290 * index, 40, 215, 100), (0, 100), _span(runs))
        for run, values in enumerate(runs):
            figure.lines([panel.at(np.linspace(0, 100, len(values)), values)], _colour(run), 0.6)
        panel.axes("% of the run")
        figure.text(70 + 290 * index, 34, _TRACE_TITLES.get(key, key))
    _runs_legend(figure, len(runs))
    return figure


def _population(name: str, model: ModelEvidence, latest: float | None) -> Figure:
    curve = model.population
    figure = Figure(f"Population size under {name}: median and 95% HPD", WIDTH, 190)
    x = (latest or 0.0) - curve.heights
    median, lower, upper = np.log10([curve.median, curve.hpd_lower, curve.hpd_upper])
    low, high = _span(median, upper, np.maximum(lower, median.min() - _DECADES_BELOW))
    panel = Panel(figure, (70, 12, WIDTH - 100, 136), (x[-1], x[0]), (low, high))
    figure.areas([np.vstack([panel.at(x, upper), panel.at(x, lower)[::-1]])], PALE_BLUE)
    figure.lines([panel.at(x, median)], BLUE, 1.6)
    panel.axes("Time, with the tips at 0" if latest is None else "Date", "log10 size", 8)
    return figure


def dated_tree(title: str, summary: SummaryTree, names: Sequence[str], latest: float | None) -> Figure:
    """A tree against time, with each node's HPD interval. `latest` is the date of the youngest tip, if it has one."""
    # The names carry each node's number through the reordering.
    tree = Tree.from_parents(summary.parents, [str(node) for node in range(len(summary.parents))], summary.heights)
    nodes = np.array(tree.names, int)
    y, row, named = tree_rows(tree)
    labels = {tip: short(names[nodes[tip]], 45) for tip in tree.tips} if named else {}
    now = latest or 0.0
    figure = Figure(title, WIDTH, y.max() + 56)
    box = 24, 20, WIDTH - 54 - 6.8 * max(map(len, labels.values()), default=0), y.max() - 8
    panel = Panel(figure, box, (now - max(summary.hpd_upper.max(), summary.heights.max()), now), (0, 1))
    x, lower, upper = (
        panel.at(now - values[nodes], 0)[:, 0] for values in (summary.heights, summary.hpd_lower, summary.hpd_upper)
    )
    bars = np.stack([np.stack([lower, y], 1), np.stack([upper, y], 1)], 1)
    is_supported = summary.support[nodes] >= _WELL_SUPPORTED
    for colour, chosen in ((PALE, ~is_supported), (PALE_BLUE, is_supported)):
        figure.lines(bars[chosen & (lower != upper)], colour, min(row / 2, 6))
    parents = tree.parents[1:]
    corners = (x[parents], y[parents]), (x[parents], y[1:]), (x[1:], y[1:])
    figure.lines(np.stack([np.stack(corner, 1) for corner in corners], 1), INK, 1.0 if named else 0.4)
    for tip, label in labels.items():
        figure.text(x[tip] + 4, y[tip] + 3.3, label, size=min(row - 2, 11))
    panel.axes("Time, with the tips at 0" if latest is None else "Date", x_ticks=8, with_y=False)
    return figure


def evidence_figures(results: EvidenceResults) -> NamedFigures:
    if any(one.log_marginal_likelihood.estimate is not None for one in results.evidence.values()):
        yield "estimators", _estimator_panels(results)
    for rank, name in enumerate(results.ranked()[:_MOST_DRAWN]):
        model = results.evidence[name]
        latest = float(results.dates.max()) if model.use_dates and results.dates is not None else None
        if not rank:
            title = f"The maximum clade credibility tree under {name}. Bars are 95% HPDs, grey if a clade is below 0.5"
            yield "tree", dated_tree(title, model.tree, results.sequences, latest)
        yield f"population {name}", _population(name, model, latest)
        yield f"traces {name}", _traces(name, model)
        if model.path:
            yield f"path {name}", _path(name, model)


def simulation_figures(results: DatedSimulationResults) -> NamedFigures:
    yield "tree", dated_tree("The true tree", results.tree, list(results.dates), max(results.dates.values()))


def study_figures(results: EvidenceStudyResults) -> NamedFigures:
    scenarios = list(dict.fromkeys(one.scenario for one in results.curves))
    used = list(dict.fromkeys(one.estimator for one in results.curves))
    figure = Figure(f"ROC curves for detecting {results.models[1]}", WIDTH, 30 + 290 * math.ceil(len(scenarios) / 2))
    for index, scenario in enumerate(scenarios):
        box = 70 + 430 * (index % 2), 50 + 290 * (index // 2), 330, 220
        panel = Panel(figure, box, (-0.02, 1.02), (-0.02, 1.02))
        figure.text(box[0], box[1] - 8, short(scenario), size=12)
        figure.lines([panel.at([0, 1], [0, 1])], GREY, 0.8, dashed=True)
        for one in (one for one in results.curves if one.scenario == scenario):
            place = used.index(one.estimator)  # nudged apart, since curves often coincide
            points = panel.at(one.false_positive_rate, one.true_positive_rate) + 1.2 * (place - len(used) / 2)
            figure.lines([points], _colour(place), 1.2)
        panel.axes("False-positive rate", "True-positive rate")
    legend(figure, 70, 16, [(_colour(place), ESTIMATOR_NAMES[key]) for place, key in enumerate(used)])
    if scenarios:
        yield "roc", figure
