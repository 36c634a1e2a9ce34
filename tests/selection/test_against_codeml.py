"""`jaxbeb.fit` against codeml's answers on a simulated gene with gaps, which scripts/record_codeml.py recorded."""

import json

import numpy as np
import pytest

import jaxbeb
from jaxbeb.codeml.control import CODON_FREQUENCIES
from jaxbeb.selection.models.catalog import catalog
from tests.helpers import ROOT, fasta

RECORD = json.loads((ROOT / "tests/reference/codeml-4.9j-fits.json").read_text())
CASES = RECORD["cases"]
FREQUENCY_CASES = [
    f"{name} {how}"
    for name in CODON_FREQUENCIES
    for how in ("counted", "estimated")
    if (name, how) != ("Fequal", "estimated")
]
# Each kind of parameter once, in fits with no estimate on a bound, where only codeml would print an error.
WITH_ERRORS = ("M0", "M2a", "M8", "branch", "A", "B", "C")
WITH_NEB = ("M2a", "M2a-rel", "M3-2", "M3", "M8", "A", "B", "C", "D")
WITH_BEB = ("M2a", "M8", "A", "C", "D")
# This gene's beta has all its classes near 0 or 1, so only the ratio of p to q matters.
UNIDENTIFIED = {"M7": ("p", "q")}


def fit_case(case, folder, **options):
    alignment, tree = folder / "gene.fasta", folder / "gene.nwk"
    alignment.write_text(fasta(RECORD["alignments"][case["alignment"]]))
    tree.write_text(RECORD["tree"])
    return jaxbeb.fit(alignment, tree, models=case["model"], **case["options"], **options).fits[case["model"]]


def assert_same_fit(fit, case):
    assert fit.lnL == pytest.approx(case["lnL"], abs=1e-3)
    assert fit.n_parameters == case["n_parameters"]
    assert fit.tree_length == pytest.approx(case["tree_length"], rel=2e-3)
    for name in case["estimates"].keys() - UNIDENTIFIED.get(case["model"], ()):
        assert fit.parameters[name].estimate == pytest.approx(case["estimates"][name], rel=5e-3, abs=1e-3), name


# The cases are named from the package's own lists, so a new model or option fails until codeml's answer is recorded.
@pytest.mark.parametrize("model", catalog())
def test_every_model_gives_codemls_fit_errors_and_site_probabilities(model, tmp_path):
    case = CASES[model]
    fit = fit_case(case, tmp_path, se="scores" if model in WITH_ERRORS else "none", beb_lengths="mle")
    assert_same_fit(fit, case)
    if model in WITH_ERRORS:
        assert {name: fit.parameters[name].se for name in case["errors"]} == pytest.approx(case["errors"], rel=0.01)
    if model in WITH_NEB:
        np.testing.assert_allclose(fit.neb.class_probabilities[:, -1], case["neb"], atol=2e-3)
    if model in WITH_BEB:
        np.testing.assert_allclose(fit.beb.class_probabilities[:, -1], case["beb"], atol=2e-3)


@pytest.mark.parametrize(
    "name", [*FREQUENCY_CASES, "proportional lengths", "gap columns dropped", "mitochondrial code"]
)
def test_every_option_gives_codemls_fit(name, tmp_path):
    assert_same_fit(fit_case(CASES[name], tmp_path, se="none"), CASES[name])
