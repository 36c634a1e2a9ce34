"""What a scan concludes from its genes' tests."""

from dataclasses import replace

import numpy as np
import pytest

import jaxbeb
from jaxbeb.output.text import without_folders
from jaxbeb.selection.scan.outcome import gene_outcome
from jaxbeb.selection.scan.results import GeneOutcome, GeneTest, ScanResults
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
    rows = results.to_frame("genes").query("gene == 's'")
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
