"""The plain-text summary of a fit: models, tests, sites, and then the verdict."""

from collections.abc import Sequence

import numpy as np

from jaxbeb.output.text import WIDTH, Lines, aligned, joined, short, wrapped
from jaxbeb.selection.report import check_rows, wording
from jaxbeb.selection.report.site_lists import LISTED_FROM, SiteList, site_lists
from jaxbeb.selection.report.verdict import Finding, selection_findings
from jaxbeb.selection.report.wording import branch_name, p_value
from jaxbeb.selection.results import CONFIDENT, FitResults, ModelFit, RatioTest

_MOST_DOUBTFUL_SITES = 10  # listed beside the confident ones
_MOST_BRANCHES = 40


def fit_sections(results: FitResults) -> list[Lines]:
    sections = [_heading(results), _models(results), _estimates(results), _free_ratios(results), _tests(results.tests)]
    sections += [_bootstraps(results), _each_branch(results), _wider_tests(results)]
    sections += [_sites(results, one) for one in site_lists(results) if one.fit.beb]
    return [*sections, _verdicts(results)]  # last, where a terminal still shows it


def _verdicts(results: FitResults) -> Lines:
    lines = [" Verdict ".center(WIDTH, "=")]
    for finding in selection_findings(results):
        lines += [*_finding(finding), ""]
    return [*lines[:-1], "=" * WIDTH]


def _finding(finding: Finding) -> Lines:
    verdict = finding.verdict
    lines = wrapped(f"{verdict.answer.upper()}. {finding.headline}" if verdict else finding.headline, "")
    for paragraph in (*finding.sentences, *(f"Warning: {warning}" for warning in finding.warnings)):
        lines += wrapped(paragraph)
    if verdict and verdict.checks:
        lines += [f"  {line}" for line in aligned(check_rows.check_rows(verdict), "<<>>")]
    return lines


def _wider_tests(results: FitResults) -> Lines:
    if not results.refits:
        return []
    title = "Tests under the wider model, with GTR nucleotide rates, multiple hits and site-rate variation"
    return [*wrapped(title, ""), *aligned(check_rows.wider_test_rows(results), "<><<>>")]


def _heading(results: FitResults) -> Lines:
    settings, labels = results.settings, results.branches.labels
    estimated = " (estimated)" if settings["estimate_freq"] else ""
    label_names = results.branches.label_names or {}
    lines = [
        f"{results.inputs['alignment'].path}: {len(results.sequences)} sequences, {len(results.sites.column)} codons",
        f"Codon frequencies {settings['codon_freq']}{estimated}, genetic code "
        f"{settings['genetic_code']}, branch lengths {wording.BRANCH_LENGTHS[settings['branch_lengths']]}",
    ]
    if modifiers := wording.modifiers(settings):
        lines.append(f"Every model has {wording.in_series(modifiers)}")
    if results.spans:
        spans = [f"{short(span.name)} (codons {short(span.columns)})" for span in results.spans]
        lines += joined(spans, f"A tree for each of {len(spans)} spans: ", "  ")
    for label in sorted(set(labels.tolist()) - {0}):
        marked = [branch_name(results, index) for index in np.flatnonzero(labels == label).tolist()]
        shown = [*marked[:_MOST_BRANCHES], "..."] if len(marked) > _MOST_BRANCHES else marked
        name = f"#{label} {{{short(label_names[label])}}}" if label in label_names else f"#{label}"
        lines += joined(shown, f"Label {name} marks {len(marked)} of {len(labels)} branches, those above ", "  ")
    return lines


def _models(results: FitResults) -> Lines:
    rows = [
        (name, fit.description, f"{fit.lnL:.3f}", str(fit.n_parameters), f"{fit.tree_length:.3f}", _status(fit))
        for name, fit in results.fits.items()
    ]
    return (
        ["Models", *aligned([("Model", "", "lnL", "Parameters", "Tree length", ""), *rows], "<<>>><")] if rows else []
    )


def _status(fit: ModelFit) -> str:
    return "converged" if fit.converged else "DID NOT CONVERGE"


def _estimates(results: FitResults) -> Lines:
    lines, indent = [], 4 + max(map(len, results.fits), default=0)
    for model, fit in results.fits.items():
        by_line: dict[int, list[str]] = {}  # each modifier's parameters start a line of their own
        for name, parameter in wording.shown_parameters(fit.parameters).items():
            text = f"{wording.with_label_name(results, name, parameter)} {wording.estimate(parameter)}"
            by_line.setdefault(wording.parameter_group(name), []).append(text)
        for index, shown in enumerate(by_line.values()):
            lines += joined(shown, ("" if index else f"  {model}").ljust(indent), " " * indent)
    title = "Estimates"
    if results.settings["se"] != "none":
        title += " +- standard error [95% profile-likelihood interval]"
    return [title, *lines] if lines else []


def _free_ratios(results: FitResults) -> Lines:
    if "free-ratio" not in results.fits:
        return []
    return ["Branches under free-ratio", *aligned(wording.free_ratio_rows(results), "><>><")]


def _bootstraps(results: FitResults) -> Lines:
    rows = wording.bootstrap_rows(results)
    return ["Parametric bootstrap, at 5%", *aligned(rows, "<>>><>>")] if rows else []


def _tests(tests: Sequence[RatioTest]) -> Lines:
    lines = []
    for question in dict.fromkeys(test.question for test in tests):
        rows = [
            (
                f"{t.null} v {t.alternative}",
                f"{t.statistic:.2f}",
                p_value(t.p_value),
                wording.significance(t),
                t.null_distribution,
            )
            for t in tests
            if t.question == question
        ]
        table = aligned([("Test", "2 dlnL", "p", "At 5%", "Null distribution"), *rows], "<>><<")
        lines += [f"  {question}", *(f"  {line}" for line in table)]
    return ["Likelihood-ratio tests", *lines] if lines else []


def _each_branch(results: FitResults) -> Lines:
    families: dict[tuple[str, str], list[tuple[int, RatioTest]]] = {}
    for one in results.each_branch:
        for test in one.tests:
            families.setdefault((test.null, test.alternative), []).append((one.branch, test))
    lines = []
    for (null, alternative), family in sorted(families.items(), key=lambda item: not item[1][0][1].of_selection):
        family.sort(key=lambda pair: pair[1].p_value)
        rows = [
            (
                str(b),
                branch_name(results, b - 1),
                f"{t.statistic:.2f}",
                p_value(t.p_value),
                p_value(t.decisive_p),
                wording.significance(t),
            )
            for b, t in family[: 5 + sum(wording.passes(test) for _, test in family)]
        ]
        table = aligned([("", "Above", "2 dlnL", "p", "Holm p", "At 5%"), *rows], "><>>><")
        lines += [
            f"  {family[0][1].question}",
            f"    {null} v {alternative}, {family[0][1].null_distribution}: top {len(rows)} of {len(family)} branches",
            *(f"  {line}" for line in table),
        ]
    return ["Each branch in turn as the foreground", *lines] if lines else []


def _sites(results: FitResults, one: SiteList) -> Lines:
    beb, sites, probabilities, heading = one.posteriors, results.sites, one.probabilities, one.heading
    subject = "in the divergent class of" if one.is_divergent else "under positive selection in"
    where = f" on {branch_name(results, one.branch - 1)}" if one.branch else ""
    lines = [f"Sites {subject} {one.model}{where} (Bayes empirical Bayes)"]
    for paragraph in (one.caution, *wording.caveats(one.tests), *wording.grid_notes(beb)):
        lines += wrapped(paragraph)
    ranked = np.argsort(-probabilities, kind="stable")[: (probabilities > LISTED_FROM + 1e-6).sum()]
    shown = np.sort(ranked[: (probabilities > CONFIDENT).sum() + _MOST_DOUBTFUL_SITES])
    if not len(shown):
        return [*lines, f"  No site has {heading} above {LISTED_FROM}."]
    own = sites.numberings or {}
    rows = [
        (
            "Codon",
            f"In {short(sites.reference, 30)}",
            *map(short, own),
            heading,
            "",
            "" if one.is_divergent else "Mean omega +- SD",
        )
    ]
    rows += [
        (
            str(sites.column[site]),
            f"{sites.position[site]} {sites.residue[site]}" if sites.position[site] else "gap",
            *(short(labels[site] or "-") for labels in own.values()),
            f"{probabilities[site]:.3f}",
            "*" * (int(probabilities[site] > 0.95) + int(probabilities[site] > 0.99)),
            ""
            if beb.mean_omega is None or beb.sd_omega is None
            else f"{beb.mean_omega[site]:.2f} +- {beb.sd_omega[site]:.2f}",
        )
        for site in shown
    ]
    hidden = f" Not shown: {len(ranked) - len(shown)} more above {LISTED_FROM}." if len(ranked) > len(shown) else ""
    return [*lines, *aligned(rows, ">" * len(own) + ">>><>"), f"  * P > 0.95, ** P > 0.99.{hidden}"]
