"""The tables of one gene's results."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any

import numpy as np

from jaxbeb.core.arrays import as_ranges
from jaxbeb.output.tables import Table
from jaxbeb.selection.report import answers, wording
from jaxbeb.selection.report.columns import masked_sequences
from jaxbeb.selection.results import CONFIDENT, FitResults, ModelFit, ParameterEstimate, RatioTest, SitePosteriors


def _on_branch(name: str, branch: int | None) -> str:
    return f"{name}@{branch}" if branch else name


def _fits(results: FitResults) -> Iterator[tuple[str, ModelFit]]:
    """Those of --each-branch are named like A@12, for model A with branch 12 as the foreground."""
    yield from results.fits.items()
    for one in results.each_branch:
        yield from ((_on_branch(name, one.branch), fit) for name, fit in one.fits.items())


def _posteriors(results: FitResults) -> Iterator[tuple[str, str, SitePosteriors]]:
    for name, fit in _fits(results):
        for method, posteriors in (("BEB", fit.beb), ("NEB", fit.neb)):
            if posteriors:
                yield name, method, posteriors


def models_table(results: FitResults) -> Table:
    return Table(
        ("model", "lnL", "n_parameters", "tree_length", "converged", "on_bound"),
        (
            (name, fit.lnL, fit.n_parameters, fit.tree_length, fit.converged, ",".join(fit.on_bound) or None)
            for name, fit in _fits(results)
        ),
    )


def parameters_table(results: FitResults) -> Table:
    return Table(
        ("model", "parameter", "estimate", "se", "no_se_reason", "lower_95", "upper_95", "not_converged", "label_name"),
        (
            (
                model,
                name,
                p.estimate,
                p.se,
                p.no_se_reason,
                p.interval and p.interval.lower,
                p.interval and p.interval.upper,
                _not_converged(p),
                wording.label_name(results, p),
            )
            for model, fit in _fits(results)
            for name, p in fit.parameters.items()
        ),
    )


def _not_converged(parameter: ParameterEstimate) -> str | None:
    """The columns of a parameter's row whose search stopped short."""
    columns = [] if parameter.se_converged else ["se"]
    if parameter.interval:
        columns += [f"{end}_95" for end in parameter.interval.unconverged_ends]
    return ",".join(columns) or None


_TEST_FIELDS = ("null", "alternative", "statistic", "df", "p_value", "null_distribution")
_WIDER_FIELDS = ("statistic", "p_value", "null_distribution")
_CHECKED_COLUMNS = (*(f"wider_{field}" for field in _WIDER_FIELDS), "verdict")


def _checked(results: FitResults, test: RatioTest, branch: int | None) -> tuple[Any, ...]:
    """The test under the wider model, and the answer to its question."""
    wide = answers.wider_test(results, test, branch)
    verdict = answers.verdict_on(results, test, branch)
    answer = verdict.answer if verdict else "no evidence"  # of the branches that do not pass, few have a verdict
    return *(wide and getattr(wide, field) for field in _WIDER_FIELDS), answer if test.of_selection else None


def tests_table(results: FitResults) -> Table:
    return Table(
        (*_TEST_FIELDS, *_CHECKED_COLUMNS),
        ((*attrgetter(*_TEST_FIELDS)(test), *_checked(results, test, None)) for test in results.tests),
    )


def brief_tests_table(results: FitResults) -> Table:
    """The classical tests alone, for a sweep to compare."""
    return Table(_TEST_FIELDS, map(attrgetter(*_TEST_FIELDS), results.tests))


def each_branch_table(results: FitResults) -> Table:
    return Table(
        ("branch", "tips", *_TEST_FIELDS, "p_holm", *_CHECKED_COLUMNS),
        (
            (
                one.branch,
                results.branches.names[one.branch - 1],
                *attrgetter(*_TEST_FIELDS, "p_holm")(test),
                *_checked(results, test, one.branch),
            )
            for one in results.each_branch
            for test in one.tests
        ),
    )


def branches_table(results: FitResults) -> Table:
    branches = results.branches
    label_names = [(branches.label_names or {}).get(label) for label in branches.labels.tolist()]

    def rows() -> Iterator[tuple[Any, ...]]:
        for model, fit in results.fits.items():
            estimates = fit.branch_lengths, fit.branch_omegas, fit.dN, fit.dS
            for number, row in enumerate(zip(branches.names, branches.labels, *estimates, label_names, strict=True), 1):
                yield model, number, *row

    return Table(("model", "branch", "tips", "label", "length", "omega", "dN", "dS", "label_name"), rows())


def sites_table(results: FitResults) -> Table:
    sites = results.sites
    columns: dict[str, Iterable[Any]] = {
        "column": sites.column.tolist(),
        "reference": [sites.reference] * len(sites.column),
        "position": [position or None for position in sites.position.tolist()],
        "residue": sites.residue,
        **{f"map_{name}": labels for name, labels in (sites.numberings or {}).items()},
    }
    for model, method, posteriors in _posteriors(results):
        for field in ("p_positive", "p_divergent", "mean_omega", "sd_omega"):
            if (values := getattr(posteriors, field)) is not None:
                columns[f"{model}_{method}_{field}"] = values.tolist()
    columns |= _checked_site_columns(results)
    return Table(list(columns), zip(*columns.values(), strict=True))


def _checked_site_columns(results: FitResults) -> dict[str, Iterable[Any]]:
    """BEB under the wider model, each verdict's sites, and the number of sequences that the checks mask."""
    columns: dict[str, Iterable[Any]] = {}
    for wide in answers.wider_tests(results):
        for field in ("p_positive", "mean_omega", "sd_omega"):
            if (values := getattr(wide, field)) is not None:
                columns[f"{_on_branch(wide.alternative, wide.branch)}_wider_BEB_{field}"] = values.tolist()
    for verdict in answers.verdicts_of(results):
        held = answers.held_sites(results, verdict).tolist()
        name = f"selected_{_on_branch(verdict.question, verdict.branch)}"
        columns[name] = [None] * len(held) if verdict.answer == "unchecked" else held
    if any(masked := masked_sequences(results)):
        columns["masked_sequences"] = map(len, masked)
    return columns


def grid_table(results: FitResults) -> Table:
    return Table(
        ("model", "parameter", "value", "second_value", "prior", "posterior", "distribution", "widened_from"),
        (
            (model, name, *[*np.atleast_1d(value), None][:2], prior, posterior, axis.distribution, axis.widened_from)
            for model, _, posteriors in _posteriors(results)
            for name, axis in (posteriors.grid or {}).items()
            for value, prior, posterior in zip(axis.values, axis.prior, axis.posterior, strict=True)
        ),
    )


def bootstrap_table(results: FitResults) -> Table:
    fields = "null", "alternative", "p_value", "size", "power", "chi_square_power"
    return Table(
        (*fields, "replicates", "effect"),
        (
            (*attrgetter(*fields)(one), len(one.null_statistics), wording.effect(results, one))
            for one in results.bootstraps or ()
        ),
    )


def called_sites_table(results: FitResults) -> Table:
    """Each model's confident sites on one row, for a sweep to compare."""
    rows = []
    for model, method, found in _posteriors(results):
        probabilities = np.asarray(found.p_divergent if found.p_positive is None else found.p_positive)
        called = results.sites.column[probabilities > CONFIDENT]
        rows.append((model, method, as_ranges(called) if len(called) else None, len(called)))
    return Table(("model", "method", "columns_above_0.95", "count"), rows)
