"""The estimators of the marginal likelihood, where it is known exactly."""

import numpy as np
import pytest
from scipy import signal, stats

import jaxbeb
from jaxbeb.dating.evidence import annealed_paths, estimators
from tests.reference import dated as twin

# Five means with standard normal priors, each seen once with this precision.
SEEN, PRECISION = np.array([0.3, -1.0, 2.0, 0.0, 0.7]), 50.0
EXACT = stats.norm(0, np.sqrt(1 + 1 / PRECISION)).logpdf(SEEN).sum()


def log_likelihood(means):
    return stats.norm.logpdf(SEEN, means, PRECISION**-0.5).sum(-1)


def tempered(power, rng, samples=400):
    """Two autocorrelated runs on a power posterior."""
    noise = signal.lfilter([0.6], [1, -0.8], rng.standard_normal((2, samples + 50, 5)), axis=1)[:, 50:]
    return (power * PRECISION * SEEN) / (1 + power * PRECISION) + noise / np.sqrt(1 + power * PRECISION)


def calibrated(estimates, truth):
    values, errors = np.array([(one.value, one.se) for one in estimates]).T
    assert abs(values.mean() - truth) < 3.5 * stats.sem(values)
    assert 0.6 < values.std(ddof=1) / errors.mean() < 1.6


def test_path_sampling_and_stepping_stone_recover_a_conjugate_model():
    rng, powers = np.random.default_rng(1), estimators.ladder_powers(12)
    ladders = [np.array([log_likelihood(tempered(power, rng)) for power in powers]) for _ in range(30)]
    calibrated([estimators.stepping_stone(powers, own) for own in ladders], EXACT)
    bias = np.mean([estimators.quadrature_bias(powers, own) for own in ladders])
    assert bias < -0.3
    calibrated([estimators.path_sampling(powers, own) for own in ladders], EXACT + bias)


def test_the_bridge_recovers_it_even_if_the_reference_distribution_misses_some():
    rng, estimates = np.random.default_rng(2), []
    reference = stats.norm(SEEN + 0.05, 0.2)

    def log_ratio(means):
        density = np.where(means[..., 0] > SEEN[0] + 0.05, np.log(2) + reference.logpdf(means).sum(-1), -np.inf)
        return log_likelihood(means) + stats.norm.logpdf(means).sum(-1) - density

    for _ in range(30):
        draws = reference.rvs((2, 600, 5), random_state=rng)
        draws[..., 0] = SEEN[0] + 0.05 + np.abs(draws[..., 0] - SEEN[0] - 0.05)
        estimates.append(estimators.bridge([log_ratio(draws)], [log_ratio(tempered(1.0, rng))]))
    calibrated(estimates, EXACT)


def test_a_bridge_without_overlap_admits_it():
    rng = np.random.default_rng(3)
    assert estimators.bridge([rng.normal(-50, 3, (2, 50))], [rng.normal(50, 3, (2, 50))]).se > 50
    assert estimators.bridge([np.full((2, 9), -np.inf)], [rng.normal(size=(2, 9))]).se == np.inf


def test_the_posterior_estimators_follow_their_definitions():
    values = log_likelihood(tempered(1.0, np.random.default_rng(4)))
    likelihoods = np.exp(values.ravel())
    assert estimators.harmonic_mean(values - 5000).value + 5000 == pytest.approx(np.log(stats.hmean(likelihoods)))
    assert estimators.aicm(values).value == pytest.approx(2 * values.var(ddof=1) - 2 * values.mean())
    point, imagined = stats.hmean(likelihoods), 0.01 * values.size / 0.99
    for _ in range(5000):
        weights = 1 / (0.01 + 0.99 * likelihoods / point)
        point = (imagined * point + weights @ likelihoods) / (imagined + weights.sum())
    assert estimators.stabilised_harmonic_mean(values).value == pytest.approx(np.log(point), abs=1e-6)


THREE = {
    "A": "ACGTACGTAAGGCCTTACGTACGTAAGGCCTTACGTAGGA",
    "B": "ACGTACGTAAGGCCTTACGTACGTAAGGCCTAACGTCGTA",
    "C": "ACGAACGTAAGCCCTTACGTACGTTAGGCCTTACGTCGGA",
}


@pytest.fixture
def three_tips(tmp_path):
    (tmp_path / "three.fasta").write_text("".join(f">{name}\n{row}\n" for name, row in THREE.items()))
    (tmp_path / "dates.csv").write_text("A,2000\nB,1999\nC,1997\n")
    substitution = {"gamma_categories": 1, "frequencies": "equal"}

    def run(**settings):
        settings = {"priors": {"kappa": 1, "clock_rate": 0.01, "pop_size": 2, "ucld_sigma": 1.0}} | settings
        return jaxbeb.evidence(tmp_path / "three.fasta", tmp_path / "dates.csv", substitution=substitution, **settings)

    return run


def quadrature(relative_rates=(1.0,), size=2.0, tips=(0, 1, 3)):
    return twin.three_tip_evidence(THREE.values(), tips, 0.01, size, relative_rates, 28)


@pytest.mark.parametrize("clock", ["strict", "uced", "ucld"])
def test_three_tips_give_the_evidence_of_quadrature(three_tips, clock, monkeypatch):
    # Give the paths real stones, as on large trees.
    anneal = annealed_paths._anneal
    monkeypatch.setattr(annealed_paths, "_anneal", lambda *arguments: anneal(*arguments[:-1], 3))
    settings = {"estimators": "ps,ss", "path_steps": 12, "path_se": 0.04, "target_se": 0.025}
    (found,) = three_tips(clock=clock, coalescent="constant", **settings).evidence.values()
    middles = (np.arange(4) + 0.5) / 4
    exact = quadrature(
        {"strict": [1.0], "uced": -np.log(1 - middles), "ucld": np.exp(stats.norm.ppf(middles) - 0.5)}[clock]
    )
    assert found.sweeps["gss"] > 0 and not found.unmet
    for name in ("ps", "ss", "gss"):
        bias = found.path.quadrature_bias if name == "ps" else 0
        assert found.estimators[name].estimate - bias == pytest.approx(exact, abs=3.5 * found.estimators[name].se), name


def test_shared_trees_and_undated_tips_give_it_too(three_tips):
    models = {"small": {}, "large": {"priors": {"pop_size": 3}}, "undated": {"use_dates": False}}
    results = three_tips(models=models)
    exact = {"small": quadrature(), "large": quadrature(size=3.0), "undated": quadrature(tips=(0, 0, 0))}
    assert [one.shares_trees_with for one in results.evidence.values()] == [None, "small", None]
    for name, one in results.evidence.items():
        assert one.log_marginal_likelihood.estimate == pytest.approx(
            exact[name], abs=3.5 * one.log_marginal_likelihood.se
        )
        assert one.probability == pytest.approx(
            np.exp(exact[name] - np.logaddexp.reduce(list(exact.values()))), abs=0.03
        )
    for pair in results.bayes_factors:
        assert pair.log_bayes_factor == pytest.approx(exact[pair.model] - exact[pair.against], abs=3.5 * pair.se)
