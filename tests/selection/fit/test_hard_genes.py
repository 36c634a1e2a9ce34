"""For each rule of the search, a small gene whose best optimum is missed without it.

scripts/ablate_search.py found them, and has the rules' names. To see one missed:
python -m scripts.ablate_search --genes 1 --first-seed 362 --models branch --rules star
"""

from typing import NamedTuple

import pytest

import jaxbeb
from tests.helpers import estimates, twin_log_likelihood, twin_tree
from tests.reference.simulate import hard_gene, write_gene


class Case(NamedTuple):
    seed: int
    models: str  # the last is the one that needs the rule
    lnL: float  # the best known, as the twin computes it


HARD_GENES = {
    "parsimony-lengths": Case(416, "branch", -590.242),
    "file-lengths": Case(175, "M0", -1194.605),
    "star": Case(362, "branch", -151.625),
    "root-ends": Case(263, "branch", -578.268),
    "root-ends-in-mixtures": Case(136, "M3,D", -628.167),
    "restarts": Case(104, "branch,free-ratio", -171.241),
    "related-lengths": Case(404, "M1a,M2a", -603.393),
    "at-least-nested": Case(1106, "M3,D", -298.205),
    "unrequested-nulls": Case(530, "C", -638.255),
    "new-class": Case(121, "M1a,M2a", -1280.140),
    "rare-first-class": Case(174, "D", -452.554),
    "drawn-starts": Case(147, "M3,D", -77.134),
    "rivals": Case(172, "B", -371.233),
    "second-search": Case(65, "M3", -356.553),
    "misfit": Case(1142, "M3,D", -1320.699),
    "largest-mean": Case(125, "M3,D", -329.116),
    "uncapped-mean": Case(143, "M1a", -299.378),
}


@pytest.mark.parametrize("rule", HARD_GENES)
def test_the_best_optimum_is_found(rule, tmp_path):
    case = HARD_GENES[rule]
    tree, sequences = hard_gene(case.seed)
    model = case.models.split(",")[-1]
    fit = jaxbeb.fit(*write_gene(tmp_path, tree, sequences), models=case.models, se="none", grid_size=2).fits[model]

    fitted_tree = twin_tree(fit.tree)
    if model == "free-ratio":
        for label, branch in enumerate(fitted_tree.branches()):
            branch.label = label
    by_twin = twin_log_likelihood(model, estimates(fit), fitted_tree, sequences)
    assert by_twin == pytest.approx(fit.lnL, abs=1e-5)
    assert by_twin == pytest.approx(case.lnL, abs=2e-3)
