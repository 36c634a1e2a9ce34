"""The tables of an output folder, as TSV text or data frames."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbeb.core.arrays import as_ranges
from jaxbeb.errors import InputError
from jaxbeb.dating.report import tables
from jaxbeb.selection.scan import tables
from jaxbeb.selection.report import wording
from jaxbeb.output.overview import Table
from jaxbeb.selection.results import FitResults, ModelFit, ParameterEstimate, SitePosteriors
from jaxbeb.selection.study.results import Cell, SimulationResults, StudyResults, SweepResults

if TYPE_CHECKING:
    import pandas


@lru_cache(2**12, typed=True)  # a long table repeats few values
def _cell(value: Any) -> str:
    if value is None or value != value:
        return "NA"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        # A spreadsheet would run text such as =1+1 as a formula.
        return "'" + value if len(value) > 1 and value.lstrip()[:1] in tuple("=+-@") else value
    return f"{value:.12g}" if isinstance(value, int | np.integer) or abs(value) >= 100 else f"{value:z.6g}"


def tsv(table: Table) -> str:
    """Nothing at all if there are no rows."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(map(_cell, table.header))
    heading = text.tell()
    writer.writerows(map(_cell, row) for row in table.rows)
    return text.getvalue() if text.tell() > heading else ""


def data_frame(results: Any, name: str) -> "pandas.DataFrame":
    tables = TABLES[results.analysis]
    if name not in tables:
        raise InputError(f"There is no table {name!r}.", f"Choose from {', '.join(tables)}.")
    try:
        import pandas
    except ImportError:
        raise ImportError("Data frames need pandas: pip install pandas") from None
    header, rows = tables[name](results)
    return pandas.DataFrame(list(rows), columns=list(header))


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


def tests_table(results: FitResults) -> Table:
    return Table(_TEST_FIELDS, map(attrgetter(*_TEST_FIELDS), results.tests))


def each_branch_table(results: FitResults) -> Table:
    return Table(
        ("branch", "tips", *_TEST_FIELDS, "p_holm"),
        (
            (one.branch, results.branches.names[one.branch - 1], *attrgetter(*_TEST_FIELDS)(test), test.p_holm)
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
    return Table(list(columns), zip(*columns.values(), strict=True))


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


def _called_sites(results: FitResults) -> Table:
    rows = []
    for model, method, found in _posteriors(results):
        probabilities = np.asarray(found.p_divergent if found.p_positive is None else found.p_positive)
        called = results.sites.column[probabilities > wording.CONFIDENT]
        rows.append((model, method, as_ranges(called) if len(called) else None, len(called)))
    return Table(("model", "method", "columns_above_0.95", "count"), rows)


def _true_sites(results: SimulationResults) -> Table:
    n_labels = len(results.genes[0].classes[0].omegas)
    shown = range(n_labels if n_labels <= 20 else 0)  # with one for each branch, they are among the parameters
    return Table(
        ("file", "column", "class", *(f"omega_label{label}" if n_labels > 1 else "omega" for label in shown)),
        (
            (gene.file, column, gene.classes[index].name, *gene.classes[index].omegas[: len(shown)].tolist())
            for gene in results.genes
            for column, index in enumerate(gene.class_of_site.tolist(), start=1)
        ),
    )


def _true_parameters(results: SimulationResults) -> Table:
    rows = ((gene.file, *pair) for gene in results.genes for pair in gene.parameters.items())
    return Table(("file", "parameter", "value"), rows)


def _with_errors(names: Sequence[str]) -> list[str]:
    return [f"{name}{suffix}" for name in names for suffix in ("", "_se")]


def _study_tests(results: StudyResults) -> Table:
    rows = ((one.null, one.alternative, one.significant.value, one.significant.se) for one in results.tests)
    return Table(("null", "alternative", *_with_errors(["significant"])), rows)


def _study_sites(results: StudyResults) -> Table:
    names, rates = ("model", "method", "after_test_against"), ("power", "false_positive_rate", "accuracy")
    fields = attrgetter(*names, *(f"{rate}.{part}" for rate in rates for part in ("value", "se")))
    return Table((*names, *_with_errors(rates)), map(fields, results.sites))


def _study_curves(results: StudyResults) -> Table:
    rates = "binned_accuracy", "accuracy", "power", "false_positive_rate"
    columns = attrgetter(
        "cutoffs", "sites_in_bin", "mean_in_bin", *(f"{r}.{p}" for r in rates for p in ("value", "se"))
    )
    return Table(
        ("model", "method", "cutoff", "sites_in_bin", "mean_in_bin", *_with_errors(rates)),
        ((one.model, one.method, *row) for one in results.curves for row in zip(*columns(one), strict=True)),
    )


def _study_estimates(results: StudyResults) -> Table:
    fields = "model", "parameter", "mean_truth", "median_error", "lower_error", "upper_error"
    return Table(fields, map(attrgetter(*fields), results.estimates))


def _across_runs(name: str) -> Callable[[SweepResults], Table]:
    def table(results: SweepResults) -> Table:
        rows = [(run, row) for run in results.runs for row in run.tables.get(name, ())]
        header = (*results.runs[0].case, "folder", *(rows[0][1] if rows else ()))
        return Table(header, ((*run.case.values(), run.folder, *row.values()) for run, row in rows))

    return table


_COMPARED: dict[str, dict[str, Callable[[Any], Table]]] = {
    "fit": {"models": models_table, "tests": tests_table, "sites": _called_sites},
    "simulate": {},
    "scan": {"tests": tables.families},
    "study": {"tests": _study_tests, "sites": _study_sites},
    "evidence": {"models": tables.models},
    "simulate_dated": {},
    "evidence_study": {"tests": tables.classifications},
}
TABLES: dict[str, dict[str, Callable[[Any], Table]]] = {
    "fit": {
        "models": models_table,
        "parameters": parameters_table,
        "tests": tests_table,
        "each_branch": each_branch_table,
        "branches": branches_table,
        "sites": sites_table,
        "grid": grid_table,
        "bootstrap": bootstrap_table,
    },
    "simulate": {"true_sites": _true_sites, "true_parameters": _true_parameters},
    "study": {"tests": _study_tests, "sites": _study_sites, "curves": _study_curves, "estimates": _study_estimates},
    "scan": {"genes": tables.genes, "selected_sites": tables.sites, "tests": tables.families},
    "evidence": {
        "models": tables.models,
        "bayes_factors": tables.bayes_factors,
        "estimators": tables.estimators,
        "parameters": tables.parameters,
        "population": tables.population,
        "tip_dates": tables.tip_dates,
    },
    "simulate_dated": {"true_parameters": tables.true_parameters},
    "evidence_study": {
        "classifications": tables.classifications,
        "replicates": tables.replicates,
        "roc": tables.roc,
    },
    "sweep": {name: _across_runs(name) for name in _COMPARED["fit"]},
}


def compared_rows(results: Any) -> dict[str, tuple[dict[str, Cell], ...]]:
    """What a sweep sets side by side."""
    tables = {name: draw(results) for name, draw in _COMPARED[results.analysis].items()}
    return {name: tuple(dict(zip(header, row, strict=True)) for row in rows) for name, (header, rows) in tables.items()}
