"""What a scan concludes from its genes' tests."""

from dataclasses import replace

import numpy as np
import pytest

import jaxbeb
from jaxbeb.core.notices import Notice
from jaxbeb.output.text import without_folders
from jaxbeb.selection.checks.results import Check
from jaxbeb.selection.scan.outcome import gene_outcome
from jaxbeb.selection.scan.results import GeneAnswer, GeneOutcome, GeneTest, ScanResults
from jaxbeb.selection.scan.verdicts import gene_verdicts, with_q_values

SITE_TESTS = ("M1a", "M2a"), ("M7", "M8"), ("M8a", "M8")


def gene(name, *tests):
    return GeneOutcome(1, name, "", "ok", tests=tests)


def site_tests(*p_values):
    return [GeneTest(*pair, True, 0.0, p) for pair, p in zip(SITE_TESTS, p_values, strict=True)]


def branch_site_test(p_value, **more):
    return GeneTest("A-null", "A", True, 0.0, p_value, **more)


def scan_of(*genes):
    """Without stored verdicts or questions, as release 0.4.0 wrote it."""
    corrected, families = with_q_values(genes, "test")
    return ScanResults(1, "scan", {}, {"family": "test"}, families, corrected, ())


def test_a_gene_passes_only_if_every_test_of_the_question_does():
    neutral = [gene(f"n{k}", *site_tests(0.9, 1e-9, 0.4), branch_site_test(0.5)) for k in range(12)]
    selected = gene("s", *site_tests(1e-5, 1e-9, 1e-6), branch_site_test(0.01))
    results = scan_of(*neutral, selected)
    text = " ".join(jaxbeb.summary(results).split())
    assert "1 pass the tests of positive selection across the tree" in text
    assert "0 pass the test of positive selection on the foreground" in text
    assert "They are unchecked" in text
    rows = results.to_frame("genes").query("gene == 's'")
    assert set(rows["verdict"]) == {"unchecked"}
    assert rows["question"].tolist() == ["sites"] * 3 + ["foreground"]
    assert rows["gene_q_value"].tolist() == pytest.approx([13 * 1e-5] * 3 + [13 * 0.01])


def test_the_stated_rate_holds_where_one_test_is_invalid_and_branches_are_many():
    """With no true signal, the false discovery rate is the chance of any discovery."""
    rng, scans_with_a_discovery = np.random.default_rng(3), {"sites": 0, "branches": 0}
    for _ in range(400):
        by_site = [gene(str(k), *site_tests(p, p**9, p)) for k, p in enumerate(rng.random(8))]
        by_branch = [gene(str(k), *(branch_site_test(rng.random(), branch=b) for b in "abcde")) for k in range(8)]
        for kind, genes in (("sites", by_site), ("branches", by_branch)):
            scans_with_a_discovery[kind] += any(verdict.q_value < 0.05 for verdict in gene_verdicts(genes))
    assert all(8 <= count <= 32 for count in scans_with_a_discovery.values())  # 20, within 2.7 standard deviations


@pytest.mark.parametrize(("bootstrap_p", "expected"), [(0.01, 1e-6), (0.2, 0.2)])
def test_a_bootstrap_that_contradicts_its_test_decides(bootstrap_p, expected):
    assert gene_verdicts([gene("g", branch_site_test(1e-6, bootstrap_p=bootstrap_p))])[0].p_value == expected


def test_a_tests_warning_is_on_its_own_row_alone(selected_fit):
    tests = [replace(t, p_value=0.01, caveats=("is odd.",) if t.null == "M7" else None) for t in selected_fit.tests]
    outcome = gene_outcome("g", "", replace(selected_fit, tests=tuple(tests), notices=()), foreground_is_joined=False)
    rows = scan_of(outcome).to_frame("genes").dropna(subset="warnings")
    assert rows[["null", "warnings"]].to_numpy().tolist() == [["M7", "The result of M7 v M8 is odd."]]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("/home/a, b/genes/x.fa, line 2: 'A/Texas/1' has 1/3.", "x.fa, line 2: 'A/Texas/1' has 1/3."),
        ("These columns of C:\\Users\\me\\list.tsv were not used.", "These columns of list.tsv were not used."),
        ("failed with OSError('/scratch/me/t.nwk')", "failed with OSError('t.nwk')"),
    ],
)
def test_a_report_names_files_without_their_folders(message, expected):
    assert without_folders(message) == expected


def as_fragile(results, cause):
    check = Check(cause, "checked", "explains", 0.4)
    verdict = replace(results.verdicts[0], answer="fragile", p_value=0.4, sites=(), checks=(check,), reason="Odd.")
    return replace(results, verdicts=(replace(verdict, cause=cause),))


@pytest.mark.parametrize("family", ["test", "selection"])
def test_a_fragile_gene_is_a_discovery_in_no_column(selected_fit, family):
    misaligned = replace(selected_fit, notices=(Notice("misaligned", "Codons 3-9 look misaligned.", "warning"),))
    fits = {
        "sound": selected_fit,
        "shifted": as_fragile(misaligned, "misalignment"),
        "frameshift": as_fragile(misaligned, "misalignment"),
        "fast": as_fragile(selected_fit, "rate variation"),
    }
    genes, families = with_q_values([gene_outcome(name, "", fit, False) for name, fit in fits.items()], family)
    results = ScanResults(1, "scan", {}, {"family": family}, families, genes, (), gene_verdicts(genes))
    rows = results.to_frame("genes").dropna(subset="verdict")
    sound = rows.query("gene == 'sound'")
    fragile = rows.query("gene != 'sound'")
    assert (rows["p_value"] < 0.05).all() and set(fragile["verdict"]) == {"fragile"}
    assert set(fragile["checked_p_value"]) == set(fragile["gene_p_value"]) == {0.4}
    assert fragile[["q_value", "gene_q_value"]].min(axis=None) >= 0.4 and set(fragile["reason"]) == {"Odd."}
    assert sound[["q_value", "gene_q_value"]].to_numpy() == pytest.approx(4 * selected_fit.verdicts[0].p_value)
    assert all("Codons 3-9" in text for text in rows.query("gene == 'shifted'")["warnings"])

    held = results.to_frame("selected_sites").query("holds == True and model == 'M2a'")
    assert set(held["gene"]) == {"sound"} and tuple(held["column"]) == selected_fit.verdicts[0].sites
    text = " ".join(jaxbeb.summary(results).split())
    assert "1 selected and 3 fragile, most often from misalignment (2) and rate variation (1)." in text
    assert "shifted fragile M1a v M2a misaligned 0.4" in text


def test_under_each_branch_a_gene_has_the_verdict_of_its_soundest_branch():
    tests = [branch_site_test(p, branch=branch) for branch, p in {"a": 1e-9, "b": 1e-4, "c": 0.7}.items()]
    verdicts = (
        GeneAnswer("foreground", "fragile", 0.6, branch="a", cause="misalignment", reason="Odd."),
        GeneAnswer("foreground", "selected", 0.002, branch="b"),
    )
    results = scan_of(replace(gene("g", *tests), verdicts=verdicts))
    rows = results.to_frame("genes")
    assert rows["verdict"].tolist() == ["fragile", "selected", "no evidence"] and set(rows["gene_p_value"]) == {0.002}
    assert "g selected A-null v A above b" in " ".join(jaxbeb.summary(results).split())
