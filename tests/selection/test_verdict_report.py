"""How the summary, the page, the methods and the tables show verdicts. Most are made by hand from one real fit."""

import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest

import jaxbeb
from jaxbeb.core.bipartitions import topology
from jaxbeb.core.tree import quoted
from jaxbeb.io.tree import read_tree
from jaxbeb.output.drawn_files import table_files
from jaxbeb.output.page import page
from jaxbeb.selection.checks.results import Check, MisalignedStretch, RecordedSpan
from jaxbeb.selection.inputs import read_inputs
from jaxbeb.selection.report.methods import methods
from jaxbeb.selection.report.span_file import span_trees_nexus
from jaxbeb.selection.results import BranchTests
from jaxbeb.selection.scan.outcome import gene_outcome
from jaxbeb.selection.settings import FitRequest
from tests.helpers import ROOT, fasta, source, table
from tests.selection.test_report import FORMULA, SCRIPT, Page

SPANS = (
    RecordedSpan("span_1", "1-50", "((t1,t2),t3,(t4,(t5,(t6,t7))));"),
    RecordedSpan("span_2", "51-120", "((t1,t4),t3,(t2,(t5,(t6,t7))));"),
)


def texts(results):
    """The summary and the page, each on one line."""
    return [" ".join(text.split()) for text in (jaxbeb.summary(results), Page(page(results)[0]).text)]


def tables(results):
    files = dict(table_files(results))
    return {name: list(csv.DictReader(text.splitlines(), delimiter="\t")) for name, text in files.items()}


def with_verdict(results, **changes):
    return replace(results, verdicts=(replace(results.verdicts[0], **changes),))


@pytest.fixture(scope="module")
def fragile(selected_fit):
    """Misaligned in sequences whose names are markup and a formula, and recombinant."""
    checks = (
        Check("misalignment", "with the misaligned stretches masked", "holds", 0.01, 9.2),
        Check("recombination", "with a tree for each span", "explains", 0.3, 2.4),
        Check("sequence", f"without the sequence {SCRIPT}", "explains", 0.6, 1.0, sequences=(SCRIPT,)),
    )
    reason = "Recombination explains the signal: with a tree for each span, p = 0.3."
    refits = replace(
        selected_fit.refits,
        tests=(replace(selected_fit.refits.tests[0], p_positive=None, mean_omega=None, sd_omega=None),),
        misaligned=(MisalignedStretch((SCRIPT, FORMULA), 11, 14, "frameshift", 30.0),),
        recombination_p_value=0.0025,
        spans=SPANS,
    )
    results = replace(selected_fit, refits=refits, sequences=(SCRIPT, FORMULA, *selected_fit.sequences[2:]))
    return with_verdict(
        results, answer="fragile", p_value=0.3, sites=(), checks=checks, reason=reason, cause="recombination"
    )


def test_a_selected_gene_names_the_verdicts_sites_and_no_others(selected_fit):
    called = selected_fit.sites.column[selected_fit.fits["M2a"].beb.p_positive > 0.95].tolist()
    results = with_verdict(selected_fit, sites=tuple(called[:2]), warnings=("Look at t3.",))
    assert len(called) > 2
    for text in texts(results):
        named = re.search(r"2 sites are selected .*? its wider model: (.*?)\.", text)[1]
        assert list(map(int, re.findall(r"\d+", named))) == called[:2]
        assert "There is evidence of positive selection in this gene" in text and "Look at t3." in text
    rows = tables(results)["sites.tsv"]
    assert [int(row["column"]) for row in rows if row["selected_sites"] == "true"] == called[:2]
    wider = [float(row["M2a_wider_BEB_p_positive"]) for row in rows]
    np.testing.assert_allclose(wider, results.refits.tests[0].p_positive, rtol=1e-5)
    assert page(results)[0].count('class="called">selected<') == 2


def test_the_summary_ends_with_the_verdict_which_may_have_no_site(selected_fit):
    results = with_verdict(replace(selected_fit, notices=()), sites=())
    verdict = " ".join(repr(results).partition("= Verdict =")[2].split())
    assert "SELECTED. There is evidence" in verdict and "no single site is certain" in verdict
    assert "under the wider model holds" in verdict and "Bayes empirical Bayes)" not in verdict


def test_sites_and_checked_codons_are_given_in_the_references_numbering(selected_fit):
    sites = replace(selected_fit.sites, position=np.maximum(selected_fit.sites.column - 7, 0))
    results = replace(selected_fit, sites=sites, settings=selected_fit.settings | {"reference": sites.reference})
    check = Check("codons", "without codons 3 and 40", "weakens", 0.07, 5.0, columns=(3, 40))
    for text in texts(with_verdict(results, sites=(40,), checks=(check,))):
        assert f"wider model: 33{sites.residue[39]} (numbered in" in text
        assert "codon 3 is a gap and codon 40 is position 33." in text


def test_a_fragile_gene_is_nowhere_called_selected(fragile):
    for text in texts(fragile):
        assert "is fragile" in text and fragile.verdicts[0].reason in text and "FRAGILE: M1a v M2a" in text
        assert "There is evidence" not in text and "Supported" not in text


def test_the_page_shows_what_the_checks_found_with_names_as_text(fragile):
    text, figures = page(fragile)
    parsed = Page(text)
    assert parsed.tags.count("script") == 1 and f"without the sequence {SCRIPT}" in parsed.text
    assert "out of frame11-14" in parsed.text and "The tree of span_2 (codons 51-120)" in parsed.text
    assert all(entry in figures["sites-M2a"].svg for entry in ("Masked stretch", "Breakpoint", "not upheld"))


def test_the_tables_have_the_verdict_beside_the_classical_numbers(fragile):
    written = tables(fragile)
    (verdict,) = written["verdicts.tsv"]
    assert (verdict["answer"], verdict["p_value"], verdict["cause"]) == ("fragile", "0.3", "recombination")
    assert [row["outcome"] for row in written["checks.tsv"]] == ["holds", "explains", "explains"]
    assert [row["sequence"] for row in written["misaligned.tsv"]] == [SCRIPT, "'" + FORMULA]
    assert [row["p_value_without"] for row in written["sequences.tsv"]] == ["0.6"] + ["NA"] * 6
    assert [row["column"] for row in written["sites.tsv"] if row["masked_sequences"] == "2"] == ["11", "12", "13", "14"]
    tests = {row["null"]: row for row in written["tests.tsv"] if row["alternative"] in ("M2a", "M8")}
    assert list(tests["M7"])[:6] == ["null", "alternative", "statistic", "df", "p_value", "null_distribution"]
    assert float(tests["M1a"]["wider_p_value"]) == pytest.approx(fragile.refits.tests[0].p_value, rel=1e-5)
    assert (tests["M7"]["wider_p_value"], tests["M7"]["verdict"]) == ("NA", "fragile")


def test_any_answer_shows_its_reason(selected_fit):
    results = with_verdict(selected_fit, answer="no evidence", sites=(), checks=(), reason="Only M7 v M8 passes.")
    for text in texts(results):
        assert "no evidence of positive selection in this gene. Only M7 v M8 passes." in text
        assert "NOT SUPPORTED" in text and "Supported" not in text


def test_results_from_before_the_checks_are_unchecked(selected_fit):
    newer = "checks", "rate_classes", "multiple_hits", "nucleotide_rates"
    settings = {name: value for name, value in selected_fit.settings.items() if name not in newer}
    results = replace(selected_fit, verdicts=None, refits=None, settings=settings)
    for text in texts(results):
        assert "it is unchecked" in text and "Fit the gene again" in text and "Under M2a, " in text
        assert "There is evidence" not in text and "Supported" not in text
    written = tables(results)
    assert written["verdicts.tsv"][0]["answer"] == "unchecked" and written["sites.tsv"][0]["selected_sites"] == "NA"
    assert "were not checked" in methods(results)[0]


def test_the_methods_describe_and_cite_only_what_was_run(selected_fit, fragile):
    text, references = methods(fragile)
    assert "We found 1, which" in text and "2 spans, and we repeated the test with a tree for each" in text
    assert "one or two codons" not in text and "We report a site" not in text
    for journal in ("Mol Biol Evol 11:715-724", "5:e11230", "Mol Biol Evol 37:2430-2439", "16:e0248337"):
        assert sum(journal in reference for reference in references) == 1
    text, _ = methods(selected_fit)
    assert "We found none" in text and "one or two codons" in text and "spans" not in text

    plain = with_verdict(replace(selected_fit, refits=None), answer="no evidence", checks=(), sites=())
    assert not re.search("wider|Lucaci|Wisotsky|Muse", str(methods(plain)))
    modified = replace(plain, settings=plain.settings | {"rate_classes": 2})
    assert "Every model had 2 classes of site rate" in methods(modified)[0]
    assert "Wisotsky SR" in str(methods(modified)[1]) and "Lucaci" not in str(methods(modified))
    assert "Every model has 2 classes of site rate" in jaxbeb.summary(modified)


def test_span_trees_are_read_back_whatever_the_names_and_the_dropped_columns(selected_fit, tmp_path):
    names = [SCRIPT, FORMULA, "it's; [a] name", "#1 end;", "7", "span_1"]
    rows = dict.fromkeys(names, "ATGAAA" * 6) | {"7": "---AAAATG---ATG------AAAATGAAAATG---"}
    (tmp_path / "gene.fa").write_text(fasta(rows))
    shapes = "(({0},{1}),{2},({3} #1,({4},{5})));", "(({0},{4}),{2},({3} #1,({1},{5})));"
    trees = [shape.format(*map(quoted, names)) for shape in shapes]
    spans = RecordedSpan("span_1", "2-3, 5, 11", trees[0]), RecordedSpan("span_2", "8-10", trees[1])
    results = replace(selected_fit, refits=replace(selected_fit.refits, spans=spans))
    (tmp_path / "span_trees.nex").write_text(span_trees_nexus(results))
    for drops, expected in ((True, [[2, 3, 5, 11], [8, 9, 10]]), (False, [[*range(1, 8), 11, 12], [8, 9, 10]])):
        files = {"alignment": tmp_path / "gene.fa", "tree": tmp_path / "span_trees.nex"}
        inputs = read_inputs(FitRequest.checked(files | {"drop_gap_columns": drops}))
        assert [inputs.alignment.columns[span.sites].tolist() for span in inputs.spans] == expected
        for span, tree in zip(inputs.spans, trees, strict=True):
            assert topology(span.tree) == topology(read_tree(source(tree), names).tree)
            assert span.tree.names[1 + span.tree.labels.argmax()] == names[3]


def test_a_gene_in_spans_shows_each_tree(selected_gene, fragile, tmp_path):
    (tmp_path / "span_trees.nex").write_text(dict(table_files(fragile))["span_trees.nex"])
    results = jaxbeb.fit(selected_gene[2], tmp_path / "span_trees.nex", models="M0", se="none")
    text, figures = page(results)
    assert list(figures) == ["tree-span-1", "tree-span-2"] and "[span_1]" not in text
    assert "on a tree for each of 2 spans" in text and "span_2 (codons 51-120)" in jaxbeb.summary(results)


def test_a_users_file_with_the_name_of_an_occasional_table_stays(selected_gene, tmp_path):
    inputs = {"sequences.tsv": "column\tmine\n1\tA1\n", "verdicts.tsv": "my own\n"}
    for name, content in inputs.items():
        (tmp_path / name).write_text(content)
    options = {"models": "M1a,M2a", "se": "none", "grid_size": 2, "site_map": tmp_path / "sequences.tsv"}
    for checks, written in (("auto", ["sequences", "verdicts"]), ("none", ["verdicts"])):
        jaxbeb.fit(*selected_gene[2:], **options, checks=checks, out=tmp_path, overwrite=True)
        assert {name: (tmp_path / name).read_text() for name in inputs} == inputs
        assert sorted(path.name for path in tmp_path.glob("*-jaxbeb.tsv")) == [f"{n}-jaxbeb.tsv" for n in written]


def test_a_sweep_compares_the_verdicts(selected_gene, tmp_path):
    files = {"alignment": str(selected_gene[2]), "tree": str(selected_gene[3])}
    config = {"analysis": "fit", **files, "models": "M1a,M2a", "se": "none", "grid_size": 2}
    (tmp_path / "sweep.yaml").write_text(json.dumps(config | {"sweep": {"checks": ["none", "auto"]}}))
    results = jaxbeb.run_config(tmp_path / "sweep.yaml", out=tmp_path / "out", workers=1)
    assert [row["answer"] for row in table(tmp_path / "out/verdicts.tsv")] == ["unchecked", "selected"]
    assert "Verdicts" in repr(results)


def test_a_stored_fit_in_spans_shows_its_verdict_and_masks():
    results = jaxbeb.load_results(ROOT / "tests/stored/schema-1-verdicts.json")
    for text in texts(results):
        assert "12 sites are selected" in text and "with the misaligned stretches masked" in text
    assert "was not screened" in page(results)[0] and "screened for recombination" not in methods(results)[0]
    assert {"masked.fasta", "misaligned.tsv"} <= tables(results).keys() and not span_trees_nexus(results)


def test_each_branch_has_its_own_verdict_and_none_unchecked_counts_in_a_scan(selected_fit):
    passing = next(test for test in selected_fit.tests if test.null == "M1a")
    each_branch = tuple(
        BranchTests(branch, selected_fit.fits, (replace(passing, p_value=p_value, p_holm=min(11 * p_value, 1)),))
        for branch, p_value in enumerate([1e-9, 1e-4, 0.01] + [0.9] * 8, start=1)
    )
    verdict = selected_fit.verdicts[0]
    verdicts = replace(verdict, branch=1), replace(verdict, branch=2, answer="fragile", p_value=0.3, sites=())
    refits = replace(selected_fit.refits, tests=(replace(selected_fit.refits.tests[0], branch=1),))
    results = replace(selected_fit, tests=(), each_branch=each_branch, verdicts=verdicts, refits=refits)
    for text in texts(results):
        assert text.count("There is evidence of positive selection on the branch") == text.count("is fragile:") == 1
    assert all(name in page(results)[1]["tree"].svg for name in ("Selected", "Fragile"))
    written = tables(results)
    assert [row["verdict"] for row in written["each_branch.tsv"][:3]] == ["selected", "fragile", "no evidence"]
    assert {"selected_sites@1", "M2a@1_wider_BEB_p_positive"} <= written["sites.tsv"][0].keys()
    checked = [test.checked_p_value for test in gene_outcome("g", "", results, False).tests[:4]]
    assert checked == [verdict.p_value, 0.3, pytest.approx(0.11), None]
