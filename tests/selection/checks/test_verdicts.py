"""A gene whose signal has a known cause gets the verdict that names it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import jaxbeb
from jaxbeb.selection.models.catalog import M1A, M2A
from jaxbeb.selection.models.model import Nested, Test
from tests.helpers import command, twin_tree
from tests.reference import twin
from tests.selection.checks.genes import (
    NEUTRAL,
    SELECTED,
    SHAPE,
    TREE,
    WITH_FOREGROUND,
    out_of_frame,
    simulated,
    written,
)

SITES = {"models": "M1a,M2a", "se": "none"}
FOREGROUND = {"models": "A-null,A", "se": "none"}
ON_FOREGROUND = [(0.6, 0.1, 0.1), (0.25, 1.0, 1.0), (0.15, 0.1, 15.0)]


def only_verdict(results):
    (verdict,) = results.verdicts
    return verdict


def check_named(verdict, name):
    return next(check for check in verdict.checks if check.name == name)


@pytest.fixture(scope="module")
def selected(tmp_path_factory):
    """The sequences, their truly selected columns, their files and their fit."""
    sequences, truth = simulated(1, SELECTED)
    files = written(tmp_path_factory.mktemp("selected"), sequences)
    return sequences, truth, files, jaxbeb.fit(*files, **SITES)


def test_true_selection_is_selected_at_its_true_sites(selected):
    _, truth, _, results = selected
    verdict = only_verdict(results)
    assert (verdict.question, verdict.answer, verdict.cause) == ("sites", "selected", None)
    assert len(set(verdict.sites) & truth) >= max(0.9 * len(verdict.sites), len(truth) / 3)
    wide = results.refits.tests[0]
    both = np.minimum(results.fits["M2a"].beb.p_positive, wide.p_positive)
    assert list(verdict.sites) == (np.flatnonzero(both > 0.95) + 1).tolist()
    assert verdict.p_value == wide.p_value == pytest.approx(stats.chi2.sf(wide.statistic, 1))
    assert wide.p_value > results.tests[0].p_value


def test_the_checks_leave_the_classical_numbers_alone(selected):
    *_, files, checked = selected
    plain = jaxbeb.fit(*files, **SITES, checks="none")
    assert (only_verdict(plain).answer, only_verdict(plain).sites, plain.refits) == ("unchecked", (), None)
    assert plain.tests == checked.tests
    np.testing.assert_array_equal(plain.fits["M2a"].beb.p_positive, checked.fits["M2a"].beb.p_positive)


def test_the_wider_test_is_that_of_a_full_search_with_the_recorded_settings(selected):
    *_, files, results = selected
    wide = results.refits.tests[0]
    full = jaxbeb.fit(*files, **SITES, **results.refits.wider_model, checks="none")
    assert wide.null_lnL == pytest.approx(full.fits["M1a"].lnL, abs=0.3)
    assert wide.alternative_lnL == pytest.approx(full.fits["M2a"].lnL, abs=0.3)


def test_each_part_that_is_left_out_gives_the_test_of_the_smaller_alignment(selected, tmp_path):
    sequences, _, _, results = selected
    verdict = only_verdict(results)
    check = check_named(verdict, "sequence")
    assert check.sequences == (results.sequences[verdict.influence.argmax()],)
    fewer = {name: codons for name, codons in sequences.items() if name not in check.sequences}
    refit = jaxbeb.fit(*written(tmp_path, fewer), **SITES, checks="none")
    assert check.statistic == pytest.approx(refit.tests[0].statistic, abs=0.3)

    check = check_named(verdict, "codons")
    shorter = {name: np.delete(codons, np.array(check.columns) - 1) for name, codons in sequences.items()}
    refit = jaxbeb.fit(*written(tmp_path, shorter), **SITES, checks="none")
    assert len(check.columns) == 2 and check.statistic == pytest.approx(refit.tests[0].statistic, abs=0.3)


def test_a_sequences_influence_is_the_twins_at_the_same_estimates(selected):
    sequences, _, _, results = selected
    rows = {name: "".join(codons) for name, codons in sequences.items()}
    without = rows | {"c": "---" * len(sequences["c"])}

    def lnl(model):
        fit = results.fits[model]
        classes = [(one.proportion, one.omegas) for one in fit.classes]
        kappa = fit.parameters["kappa"].estimate
        return twin.log_likelihood(twin_tree(fit.tree), without, kappa, twin.f3x4(rows), classes)

    fall = results.tests[0].statistic - 2 * (lnl("M2a") - lnl("M1a"))
    assert only_verdict(results).influence[2] == pytest.approx(fall, abs=1e-5)


@pytest.mark.parametrize(
    ("process", "cause"),
    [({"site_rates": (0.2, 0.6, 0.6, 2.6)}, "rate variation"), ({"double": 0.15, "triple": 0.05}, "multiple hits")],
)
def test_a_null_gene_that_breaks_an_assumption_is_fragile_for_that_reason(tmp_path, process, cause):
    results = jaxbeb.fit(*written(tmp_path, simulated(2, NEUTRAL, 300, **process)[0]), **SITES)
    verdict = only_verdict(results)
    assert results.tests[0].p_value < 0.05 < verdict.p_value
    assert (verdict.answer, verdict.cause, verdict.sites) == ("fragile", cause, ())


def test_the_wider_model_frees_what_the_user_fixed(tmp_path):
    files = written(tmp_path, simulated(2, NEUTRAL, 300, double=0.15, triple=0.05)[0])
    results = jaxbeb.fit(*files, **SITES, multiple_hits=True, fix={"double_hits": 0, "triple_hits": 0})
    assert only_verdict(results).cause == "multiple hits" and results.refits.tests[0].estimates["double_hits"] > 0.05


def test_a_frameshift_is_named_and_masked_and_the_masked_file_refits(tmp_path):
    sequences = simulated(3)[0]
    sequences["a"] = out_of_frame(sequences["a"], 61, 15)
    sequences["b"][4] = "---"
    out = tmp_path / "out"
    files = written(tmp_path, sequences, WITH_FOREGROUND)
    results = jaxbeb.fit(*files, **FOREGROUND, drop_gap_columns=True, out=out)
    verdict = only_verdict(results)
    (stretch,) = results.refits.misaligned
    assert (verdict.answer, verdict.cause) == ("fragile", "misalignment")
    assert (stretch.sequences, stretch.kind) == (("a",), "frameshift")
    assert [stretch.first, stretch.last] == pytest.approx([61, 75], abs=3)

    lost = range(stretch.first - 1, stretch.last)
    sequences["a"] = ["NNN" if at in lost and codon != "---" else codon for at, codon in enumerate(sequences["a"])]
    assert (out / "masked.fasta").read_text() == written(tmp_path, sequences, WITH_FOREGROUND)[0].read_text()
    assert only_verdict(jaxbeb.fit(out / "masked.fasta", files[1], **FOREGROUND)).answer == "no evidence"


def test_selection_on_the_foreground_survives_a_frameshift_beside_it(tmp_path):
    sequences, truth = simulated(4, ON_FOREGROUND)
    sequences["a"] = out_of_frame(sequences["a"], 101, 15)
    verdict = only_verdict(jaxbeb.fit(*written(tmp_path, sequences, WITH_FOREGROUND), **FOREGROUND))
    assert (verdict.question, verdict.answer) == ("foreground", "selected")
    assert check_named(verdict, "misalignment").outcome == "holds"
    assert verdict.sites and set(verdict.sites) <= truth
    assert not {"a", "b"} & set(check_named(verdict, "sequence").sequences)  # b tells the foreground from its parent


def test_recombination_explains_a_signal_and_its_trees_refit(tmp_path):
    parts = simulated(2, n_codons=250, newick=TREE)[0], simulated(12, n_codons=80, newick=SHAPE.format(*"afdbgche"))[0]
    sequences = {name: [codon for part in parts for codon in part[name]] for name in parts[0]}
    alignment, tree = written(tmp_path, sequences)
    results = jaxbeb.fit(alignment, tree, **SITES, out=tmp_path / "out")
    verdict = only_verdict(results)
    assert (verdict.answer, verdict.cause, len(results.refits.spans)) == ("fragile", "recombination", 2)
    in_spans = jaxbeb.fit(alignment, tmp_path / "out" / "span_trees.nex", **SITES, checks="all")
    assert in_spans.tests[0].statistic == pytest.approx(check_named(verdict, "recombination").statistic, abs=0.3)
    assert in_spans.refits.tests[0].null_lnL == pytest.approx(results.refits.tests[0].null_lnL, abs=0.5)
    assert list(in_spans.fits["M2a"].span_trees) == [span.name for span in results.refits.spans]


def test_a_clades_signal_from_one_sequence_is_fragile(tmp_path):
    sequences = simulated(6, ON_FOREGROUND, newick="((a #1:0.3,b:0.02):0.02,c:0.1,(d:0.1,e:0.1):0.1);")[0]
    verdict = only_verdict(jaxbeb.fit(*written(tmp_path, sequences, "((a,b)$1,c,(d,e));"), **FOREGROUND))
    assert (verdict.answer, verdict.cause) == ("fragile", "sequence")
    assert check_named(verdict, "sequence").sequences == ("a",) and "'a'" in verdict.reason


def test_a_signal_from_two_codons_stands_with_a_warning(tmp_path):
    sequences = simulated(7, NEUTRAL, 100, site_rates=(0.1,))[0]
    for name, first, second in zip(sequences, "ACGTCAGT", "GTACTGCA", strict=True):
        sequences[name][9], sequences[name][49] = f"{first}CT", f"G{second}C"
    results = jaxbeb.fit(*written(tmp_path, sequences), **SITES)
    verdict = only_verdict(results)
    assert (verdict.answer, verdict.sites) == ("selected", (10, 50))
    assert check_named(verdict, "codons").outcome == "weakens"
    assert "without codon" in verdict.warnings[0] and "without codon" in results.tests[0].caveats[0]


def test_m7_v_m8_alone_is_never_selected(selected, tmp_path):
    verdict = only_verdict(jaxbeb.fit(*selected[2], models="M7,M8", se="none"))
    assert verdict.answer == "fragile" and verdict.classical_p_value < 1e-6 and verdict.p_value == 1
    neutral = jaxbeb.fit(*written(tmp_path, simulated(8, n_codons=400)[0]), models="M7,M8a,M8", se="none")
    assert [test.p_value < 0.05 for test in neutral.tests] == [True, False]
    assert (only_verdict(neutral).answer, neutral.refits) == ("no evidence", None)


def test_all_refits_tests_that_are_not_significant_or_not_of_selection(tmp_path):
    files = written(tmp_path, simulated(9, n_codons=60)[0], WITH_FOREGROUND)
    models = {"models": "M0,branch,M1a,M2a", "se": "none"}
    assert jaxbeb.fit(*files, **models).refits is None
    results = jaxbeb.fit(*files, **models, checks="all")
    assert {(one.null, one.alternative) for one in results.refits.tests} == {("M0", "branch"), ("M1a", "M2a")}
    assert only_verdict(results).answer == "no evidence"


def test_each_branch_checks_the_branch_that_passes_with_holms_correction(tmp_path):
    newick = "((a #1:0.4,b:0.3):0.3,c:0.4,d:0.4);"
    files = written(tmp_path, simulated(10, ON_FOREGROUND, newick=newick)[0], newick.replace(" #1", ""))
    results = jaxbeb.fit(*files, **FOREGROUND, each_branch=True)
    verdict = only_verdict(results)
    assert (verdict.answer, results.branches.names[verdict.branch - 1]) == ("selected", "a")
    wide = check_named(verdict, "wider model")
    assert wide.p_value == pytest.approx(5 * stats.chi2.sf(wide.statistic, 1))


def test_a_users_own_test_is_checked_too(selected):
    own = replace(M2A, name="Mine", nested=(Nested("M1a", {"omega2": 1.0}, Test(True, "Is it fast?")),))
    verdict = only_verdict(jaxbeb.fit(*selected[2], models=[M1A, own], se="none"))
    assert (verdict.question, verdict.answer) == ("Is it fast?", "selected")
    assert verdict.sites == only_verdict(selected[3]).sites


def test_a_column_of_serines_is_explained_and_never_a_verdicts_site(selected, tmp_path):
    sequences = {name: list(codons) for name, codons in selected[0].items()}
    for codons, serine in zip(
        sequences.values(), ["TCT", "AGT", "AGC", "TCC", "AGT", "TCT", "AGC", "TCC"], strict=True
    ):
        codons[0] = serine
    alignment, tree = written(tmp_path, sequences, TREE)
    done = command("fit", alignment, "--tree", tree, "--models", "M1a,M2a", "--se", "none", "--out", tmp_path / "out")
    results = jaxbeb.load_results(tmp_path / "out")
    assert results.fits["M2a"].beb.p_positive[0] > 0.95 and "serine" in done.output
    assert [notice.columns for notice in results.notices if notice.kind == "no-amino-acid-change"] == [(1,)]
    assert only_verdict(results).sites and 1 not in only_verdict(results).sites
