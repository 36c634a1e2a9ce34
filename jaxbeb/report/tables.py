"""The TSV tables of an output folder."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from jaxbeb.results.records import FitResults, ModelFit, SitePosteriors


def _cell(value: Any) -> str:
    if value is None:
        return "NA"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        # A spreadsheet would run text such as =1+1 as a formula.
        return "'" + value if len(value) > 1 and value[0] in "=+-@" else value
    return f"{value:.12g}" if isinstance(value, int | np.integer) or abs(value) >= 100 else f"{value:.6g}"


def _tsv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Nothing at all if there are no rows."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    cells = [list(map(_cell, row)) for row in rows]
    writer.writerows([list(map(_cell, header)), *cells] if cells else [])
    return text.getvalue()


def _fits(results: FitResults) -> Iterator[tuple[str, ModelFit]]:
    """Those of --each-branch are named like A@12, for model A with branch 12 as the foreground."""
    yield from results.fits.items()
    for one in results.each_branch:
        yield from ((f"{name}@{one.branch}", fit) for name, fit in one.fits.items())


def _posteriors(results: FitResults) -> Iterator[tuple[str, str, SitePosteriors]]:
    for name, fit in _fits(results):
        for method, posteriors in (("BEB", fit.beb), ("NEB", fit.neb)):
            if posteriors:
                yield name, method, posteriors


def models_table(results: FitResults) -> str:
    return _tsv(
        ("model", "lnL", "n_parameters", "tree_length", "converged", "on_bound"),
        (
            (name, fit.lnL, fit.n_parameters, fit.tree_length, fit.converged, ",".join(fit.on_bound) or None)
            for name, fit in _fits(results)
        ),
    )


def parameters_table(results: FitResults) -> str:
    return _tsv(
        ("model", "parameter", "estimate", "se", "no_se_reason", "lower_95", "upper_95"),
        (
            (
                model,
                name,
                p.estimate,
                p.se,
                p.no_se_reason,
                p.interval and p.interval.lower,
                p.interval and p.interval.upper,
            )
            for model, fit in _fits(results)
            for name, p in fit.parameters.items()
        ),
    )


_TEST_FIELDS = ("null", "alternative", "statistic", "df", "p_value", "null_distribution")


def tests_table(results: FitResults) -> str:
    return _tsv(_TEST_FIELDS, map(attrgetter(*_TEST_FIELDS), results.tests))


def each_branch_table(results: FitResults) -> str:
    return _tsv(
        ("branch", "tips", *_TEST_FIELDS, "p_holm"),
        (
            (one.branch, results.branches.names[one.branch - 1], *attrgetter(*_TEST_FIELDS)(test), test.p_holm)
            for one in results.each_branch
            for test in one.tests
        ),
    )


def branches_table(results: FitResults) -> str:
    branches = results.branches
    return _tsv(
        ("model", "branch", "tips", "label", "length", "omega", "dN", "dS"),
        (
            (model, number, *row)
            for model, fit in results.fits.items()
            for number, row in enumerate(
                zip(
                    branches.names, branches.labels, fit.branch_lengths, fit.branch_omegas, fit.dN, fit.dS, strict=True
                ),
                1,
            )
        ),
    )


def sites_table(results: FitResults) -> str:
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
    return _tsv(list(columns), zip(*columns.values(), strict=True))


def grid_table(results: FitResults) -> str:
    return _tsv(
        ("model", "parameter", "value", "second_value", "prior", "posterior"),
        (
            (model, name, *[*np.atleast_1d(value), None][:2], prior, posterior)
            for model, _, posteriors in _posteriors(results)
            for name, axis in (posteriors.grid or {}).items()
            for value, prior, posterior in zip(axis.values, axis.prior, axis.posterior, strict=True)
        ),
    )


TABLES: dict[str, Callable[[FitResults], str]] = {
    "models.tsv": models_table,
    "parameters.tsv": parameters_table,
    "tests.tsv": tests_table,
    "each_branch.tsv": each_branch_table,
    "branches.tsv": branches_table,
    "sites.tsv": sites_table,
    "grid.tsv": grid_table,
}
