"""Real genes against codeml's recorded answers and the paper's figures."""

import json

import numpy as np
import pytest

import jaxbeb
from tests.helpers import ROOT

PAPER = ROOT / "configs" / "paper"

# Where the recorded fit is a local optimum: codeml's own lnL at the better estimates.
BETTER_OPTIMA = {("hiv13", "M7"): -1115.357448, ("mhc", "M0"): -8221.632134, ("ecp-edn", "D"): -1691.295}


def fit_case(shared, name, **options):
    folder = shared / "reference/codon"
    case = json.loads((folder / f"{name}.json").read_text())
    return case, jaxbeb.fit(folder / case["alignment"], folder / case["tree"], models=list(case["fits"]), **options)


CASES = {
    "hiv13": {},
    "lysin": {},
    "lysin-no-gaps": {"drop_gap_columns": True},
    **{f"lysin-{f}": {"codon_freq": f} for f in ("Fequal", "F1x4", "F61", "F1x4MG", "F3x4MG", "FMutSel0", "FMutSel")},
    "mhc-fixed": {"branch_lengths": "fixed"},
    "ape-mt": {"genetic_code": 2},
    "lysozyme": {},
    "ecp-edn": {},
    "mx-bird": {"codon_freq": "FMutSel"},
    "mx-duck": {},
    "mx-duck-as-codeml": {"beb_lengths": "mle"},
}


@pytest.mark.parametrize("name", CASES)
def test_likelihoods_and_beb_are_codemls(name, shared):
    case, results = fit_case(shared, name, se="none", **CASES[name])
    for model, expected in case["fits"].items():
        fit, lnL = results.fits[model], BETTER_OPTIMA.get((name, model), expected["lnL"])
        assert (fit.lnL, fit.n_parameters) == (pytest.approx(lnL, abs=0.005), expected["n_parameters"])
        for field, values in expected.get("beb", {}).items():
            np.testing.assert_allclose(getattr(fit.beb, field), values, atol=0.05 if field == "mean_omega" else 0.005)


def test_hiv_gives_the_papers_table_4_standard_errors_and_grid(shared):
    results = fit_case(shared, "hiv13")[1]
    m2a, m8 = results.fits["M2a"], results.fits["M8"]
    published = {"p0": (0.377, 0.132), "p1": (0.441, 0.161), "omega0": (0.060, 0.108), "omega2": (3.626, 0.951)}
    for name, pair in published.items():
        assert (m2a.parameters[name].estimate, m2a.parameters[name].se) == pytest.approx(pair, abs=0.0015)
    selected = [f"{i + 1}{results.sites.residue[i]}" for i in np.flatnonzero(m8.beb.p_positive > 0.95)]
    assert selected == ["26N", "28T", "51I", "66E", "87V"]
    triangle = m2a.beb.grid["p0,p1"]
    assert (*triangle.values[triangle.posterior.argmax()], triangle.posterior.max()) == pytest.approx(
        (0.37, 0.47, 0.098), abs=0.004
    )
    assert [axis.posterior.max() for axis in m8.beb.grid.values()] == pytest.approx(
        [0.494, 0.181, 0.121, 0.510], abs=0.002
    )


def test_hiv_scores_give_codemls_standard_errors(shared):
    folder = shared / "data/hiv"
    fit = jaxbeb.fit(folder / "HIVenvSweden.txt", folder / "HIVenvSweden.trees", models="M2a", se="scores").fits["M2a"]
    found = [fit.parameters[name].se for name in ("kappa", "p0", "p1", "omega0", "omega2")]
    assert found == pytest.approx([0.7909, 0.1555, 0.2057, 0.1255, 1.1752], rel=2e-3)


def test_the_four_sequence_subset_escapes_codemls_local_optimum(shared):
    assert fit_case(shared, "hiv4", se="none")[1].fits["M7"].lnL == pytest.approx(-519.235, abs=1e-3)


def test_mhc_escapes_the_local_optimum_that_its_tree_file_holds(shared):
    fit = jaxbeb.fit(shared / "data/mhc/bigmhc.phy", shared / "data/mhc/bigmhc.trees", models="M0", se="none").fits[
        "M0"
    ]
    assert fit.lnL == pytest.approx(BETTER_OPTIMA["mhc", "M0"], abs=1e-3)


def test_mhc_under_the_papers_wider_prior(shared):
    files = shared / "data/mhc/bigmhc.phy", shared / "data/mhc/bigmhc.trees"
    results = jaxbeb.fit(*files, models="M8", branch_lengths="fixed", se="none", priors={"omega_s": "uniform(1,21)"})
    assert results.fits["M8"].beb.p_positive[[81, 93, 112]] == pytest.approx([0.933, 0.947, 0.979], abs=0.003)


def test_the_papers_configs_find_their_data_and_its_four_sequence_statistic(shared):
    results = jaxbeb.run_config(PAPER / "hiv-four-sequences.yaml", data=shared / "data", se="none")
    m2a = results.fits["M2a"]
    assert (m2a.parameters["p0"].estimate, m2a.parameters["omega2"].estimate) == pytest.approx((0.814, 6.858), abs=0.01)
    assert [test.statistic for test in results.tests] == pytest.approx([3.3, 3.3], abs=0.06)
    assert results.sites.column[results.fits["M8"].beb.p_positive > 0.95].tolist() == [28]


def test_on_the_htlv_analogue_neb_is_certain_of_every_site_and_beb_is_not():
    results = jaxbeb.run_config(PAPER / "htlv-analogue.yaml", models="M2a,M8", se="none", sweep=None)
    changed = np.array([len({codon[:3] for codon in tally.split()}) > 1 for tally in results.sites.codons])
    replaced = changed & ~np.isin(results.sites.column, [33, 38])
    assert (len(results.sequences), len(changed), changed.sum()) == (20, 181, 23)
    for fit in results.fits.values():
        assert fit.neb.p_positive.min() == pytest.approx(1)
        assert fit.beb.p_positive[replaced].min() > 0.9 and fit.beb.p_positive[~replaced].max() < 0.8
