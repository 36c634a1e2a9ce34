"""The differentiable likelihood, users' own models, and the examples in the docs."""

import re
import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest

import jaxbeb
from jaxbeb.cli.example import EXAMPLE
from jaxbeb.models import CodonModel, Dirichlet, Omega, Proportion, Uniform
from tests.helpers import ROOT, estimates, twin_log_likelihood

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


def test_the_examples_in_the_docs_run(tmp_path, monkeypatch, capsys):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    for block in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(block, {})
    printed = capsys.readouterr().out
    assert "Sites under positive selection in two-ratio" in printed
    assert "nan" not in printed.split()
