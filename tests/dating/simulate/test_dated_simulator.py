"""The simulator of dated genealogies and sequences, against theory. scripts/check_genealogy.py adds msprime."""

import numpy as np
import pytest
from scipy import integrate, linalg, stats

import jaxbeb
from jaxbeb.dating.model.demography import Demography
from jaxbeb.dating.simulate.genealogy import simulate_genealogy, simulate_rates
from tests.reference import dated as twin

SIZES = {
    "constant": lambda t: 3.0,
    "exponential": lambda t: 3 * np.exp(-0.4 * t),
    "expansion": lambda t: 3 * (0.2 + 0.8 * np.exp(-0.4 * t)),
    "logistic": lambda t: 3 / (1 + np.expm1(0.4 * t) / np.expm1(0.8)),
    "skyline": lambda t: 6.0,
}
DEMOGRAPHY = Demography(3.0, 0.4, 0.2, 2.0, np.array([6.0]))


@pytest.mark.parametrize("kind", SIZES)
def test_two_dated_tips_meet_as_the_intensity_says(kind):
    rng = np.random.default_rng(1)
    heights = [simulate_genealogy(np.array([0, 1.5]), kind, DEMOGRAPHY, rng).heights[-1] for _ in range(300)]
    intensities = [integrate.quad(lambda t: 1 / SIZES[kind](t), 1.5, height)[0] for height in heights]
    assert stats.kstest(intensities, "expon").pvalue > 0.001


def test_kingmans_heights_and_shapes():
    rng = np.random.default_rng(2)
    trees = [
        simulate_genealogy(np.zeros(4), "skyline", DEMOGRAPHY._replace(sizes=np.array([6.0, 3, 1])), rng)
        for _ in range(2000)
    ]
    gaps = np.diff([tree.heights[3:] for tree in trees])
    assert gaps.mean(0) == pytest.approx([1, 1, 1], abs=0.08)
    assert np.mean([(tree.parents[:4] < 6).all() for tree in trees]) == pytest.approx(1 / 3, abs=0.04)


def test_relaxed_rates_have_their_distributions():
    rng, values = np.random.default_rng(3), {"clock_rate": 2.0, "ucld_sigma": 0.5}
    assert stats.kstest(simulate_rates("uced", values, 3000, rng), stats.expon(scale=2).cdf).pvalue > 0.001
    assert (
        stats.kstest(simulate_rates("ucld", values, 3000, rng), stats.lognorm(0.5, scale=2 * np.exp(-1 / 8)).cdf).pvalue
        > 0.001
    )


def test_pairs_of_bases_are_as_common_as_the_model_says(tmp_path):
    frequencies, rates = (
        np.array([0.4, 0.1, 0.2, 0.3]),
        {"rate_ac": 0.1, "rate_ag": 2, "rate_at": 0.5, "rate_cg": 0.3, "rate_gt": 4},
    )
    made = jaxbeb.simulate_dated(
        tip_dates=[2000, 1990],
        sites=60_000,
        root_date={"mean": 1950},
        substitution={"model": "GTR", "invariant_sites": True, "frequencies": list(frequencies)},
        parameters={"clock_rate": 0.01, "alpha": 0.7, "p_invariant": 0.2, **rates},
        out=tmp_path,
    )
    assert made.parameters["tmrca"] == pytest.approx(1950)
    generator = twin.generator(frequencies, [0.1, 2, 0.5, 0.3, 1, 4])
    expected = sum(
        share * frequencies[:, None] * linalg.expm(generator * 0.9 * speed)
        for speed, share in zip(*twin.site_rates(0.7, 4, 0.2), strict=True)
    )
    first, second = (
        np.array(["ACGT".index(base) for base in row])
        for row in (tmp_path / "simulated.fasta").read_text().split()[1::2]
    )
    assert stats.chisquare(np.bincount(4 * first + second), 60_000 * expected.ravel()).pvalue > 0.001


def test_missing_parameters_are_named():
    with pytest.raises(jaxbeb.InputError, match=r"needs growth_rate.*no parameter kapa; did you mean kappa"):
        jaxbeb.simulate_dated(tips=5, period=[0, 1], coalescent="exponential", parameters={"kapa": 2})
