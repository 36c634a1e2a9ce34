"""The differentiable likelihood, users' own models, and the examples in the docs."""

import re
import shutil
from dataclasses import replace
from itertools import product

import jax
import numpy as np
import pytest

import jaxbeb
from jaxbeb.cli.example import EXAMPLE
from jaxbeb.models import CodonModel, Dirichlet, Omega, Proportion, Uniform
from jaxbeb.selection.models.model import ClassRow
from tests.helpers import ROOT, estimates, twin_log_likelihood, twin_tree
from tests.reference import twin

MY_M2A = CodonModel(
    name="mine",
    parameters={"p0": Proportion(), "p1": Proportion(), "low": Omega(0, 1), "high": Omega(1, 999)},
    classes=lambda p0, p1, low, high: {"low": (p0, low), "one": (p1, 1.0), "high": (1 - p0 - p1, high)},
    selected=("high",),
    prior={"p0,p1": Dirichlet(1, 1, 1), "low": Uniform(0, 1), "high": Uniform(1, 11)},
)


def test_the_raw_likelihood_is_the_twins_and_refuses_single_precision(selected_gene):
    tree, sequences, *files = selected_gene
    likelihood = jaxbeb.log_likelihood(*files, model="M8")
    values = {"kappa": 2.0, "p0": 0.8, "p": 0.4, "q": 0.9, "omega_s": 3.0}
    with pytest.raises(RuntimeError, match="float64"):
        likelihood(values, likelihood.branch_lengths)
    with jax.enable_x64(True):
        value, gradient = jax.jit(jax.value_and_grad(likelihood))(values, likelihood.branch_lengths)
        value, gradient = float(value), {name: float(slope) for name, slope in gradient.items()}
    assert value == pytest.approx(twin_log_likelihood("M8", values, tree, sequences), abs=1e-8)
    for name, at in values.items():
        up, down = (twin_log_likelihood("M8", values | {name: at + h}, tree, sequences) for h in (1e-5, -1e-5))
        assert gradient[name] == pytest.approx((up - down) / 2e-5, rel=1e-5)


def test_jaxs_full_hessian_gives_the_reported_standard_errors(selected_gene, selected_fit):
    fit, names = selected_fit.fits["M1a"], ["kappa", "p0", "omega0"]
    assert not fit.on_bound
    likelihood, free = jaxbeb.log_likelihood(*selected_gene[2:], model="M1a"), np.flatnonzero(fit.branch_lengths)

    def flat(point):
        return likelihood(dict(zip(names, point, strict=False)), jax.numpy.zeros(11).at[free].set(point[3:]))

    with jax.enable_x64(True):
        hessian = np.array(
            jax.jit(jax.hessian(flat))(np.append([estimates(fit)[n] for n in names], fit.branch_lengths[free]))
        )
    expected = np.sqrt(np.linalg.inv(-hessian).diagonal()[:3])
    np.testing.assert_allclose([fit.parameters[name].se for name in names], expected, rtol=2e-3)


def test_a_users_copy_of_m2a_gets_m2as_fit_errors_and_beb(selected_gene, selected_fit):
    mine, builtin = jaxbeb.fit(*selected_gene[2:], models=[MY_M2A], grid_size=4).fits["mine"], selected_fit.fits["M2a"]
    assert mine.lnL == pytest.approx(builtin.lnL, abs=1e-5)
    assert mine.parameters["high"].se == pytest.approx(builtin.parameters["omega2"].se, rel=0.01)
    np.testing.assert_allclose(mine.beb.p_positive, builtin.beb.p_positive, atol=1e-3)


def test_m2a_written_with_two_simplexes_and_named_rows_gets_m2as_fit_and_the_twins_beb(selected_gene, selected_fit):
    model = CodonModel(
        name="mine",
        parameters={"p0": Proportion(), "q0": Proportion(), "low": Omega(0, 1), "high": Omega(1, 999)},
        classes=lambda p0, q0, low, high: {
            "low": ClassRow(p0 * q0, [low]),
            "one": ClassRow(p0 * (1 - q0), [1.0]),
            "high": ClassRow(1 - p0, [high]),
        },
        selected=("high",),
        prior={"p0": Dirichlet(1, 1), "q0": Dirichlet(1, 1), "low": Uniform(0, 1), "high": Uniform(1, 11)},
    )
    mine = jaxbeb.fit(*selected_gene[2:], models=[model], grid_size=2).fits["mine"]
    builtin = selected_fit.fits["M2a"]
    values = estimates(mine)
    assert mine.lnL == pytest.approx(builtin.lnL, abs=1e-5)
    assert values["p0"] * values["q1"] == pytest.approx(estimates(builtin)["p1"], abs=1e-3)
    assert mine.parameters["p1"].se == pytest.approx(builtin.parameters["p2"].se, rel=0.01)

    def classes(p0, q0, low, high):
        return twin.site_classes("M2a", p0 * q0, p0 * (1 - q0), omega0=low, omega2=high)

    sequences, halves = selected_gene[1], (0.25, 0.75)
    grid = [({}, 1.0, classes(*point)) for point in product(halves, halves, halves, (3.5, 8.5))]
    means = twin.means(classes(*map(values.get, model.parameters)))
    posterior = twin.beb(twin_tree(mine.tree), sequences, values["kappa"], twin.f3x4(sequences), means, grid)[0]
    np.testing.assert_allclose(mine.beb.p_positive, posterior[-1], atol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fix": {"freq_X": 2}}, "freq_X cannot be fixed"),
        ({"fix": {"freq_T1": 2}}, "freq_T1 cannot be fixed"),
        ({"fix": {"freq_X": 2}, "estimate_freq": True}, "The shared parameters are kappa freq_T1"),
    ],
)
def test_the_raw_likelihood_refuses_a_frequency_parameter_that_does_not_exist(options, message, selected_gene):
    with pytest.raises(jaxbeb.InputError, match=message):
        jaxbeb.log_likelihood(*selected_gene[2:], **options)


def test_a_codons_frequency_parameter_may_be_fixed_outside_kappas_range(selected_gene):
    options = {"codon_freq": "F61", "estimate_freq": True}
    free = jaxbeb.log_likelihood(*selected_gene[2:], **options).parameters
    name = list(free)[1]
    assert set(free) - set(jaxbeb.log_likelihood(*selected_gene[2:], **options, fix={name: 1e-6}).parameters) == {name}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": lambda p0, p1, low, high: {"high": (p0, low)}}, "add up to"),
        ({"selected": ("hihg",)}, "selects 'hihg'"),
        ({"prior": {"low": Uniform(0, 1)}}, "prior on each"),
    ],
)
def test_a_mistake_in_a_users_model_is_named(change, message, selected_gene):
    with pytest.raises(jaxbeb.InputError, match=message):
        jaxbeb.fit(*selected_gene[2:], models=[replace(MY_M2A, **change)])


@pytest.mark.parametrize("name", ["kappa", "double_hits", "rate_p0", "rate1", "freq_A", "length_scale"])
def test_a_users_parameter_may_not_take_a_shared_ones_name(name, selected_gene):
    model = CodonModel("mine", {name: Omega()}, lambda **values: {"all": (1.0, values[name])})
    with pytest.raises(jaxbeb.InputError, match=f"{name!r} has a name that is kept"):
        jaxbeb.fit(*selected_gene[2:], models=[model])


def test_the_examples_in_the_docs_run(tmp_path, monkeypatch, capsys):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    for block in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(block, {})
    printed = capsys.readouterr().out
    assert "Sites under positive selection in two-ratio" in printed
    assert "nan" not in printed.split()
