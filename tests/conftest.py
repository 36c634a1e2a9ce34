import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import jaxbeb
from tests.reference.simulate import evolve, random_frequencies, random_tree, write_gene
from tests.reference.twin import site_classes

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def _private_compile_cache(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    shared_by_workers = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    os.environ.setdefault("JAXBEB_CACHE_DIR", str(shared_by_workers / "cache"))


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the public alignments and codeml's answers in ../shared, which are not in the repository")
    return SHARED


@pytest.fixture(scope="session")
def selected_gene(tmp_path_factory):
    """(twin tree, sequences, alignment path, tree path) of a small gene with selected sites."""
    rng = np.random.default_rng(11)
    tree = random_tree(rng, 7, 4.0)
    classes = site_classes("M2a", p0=0.5, p1=0.35, omega0=0.1, omega2=5.0)
    sequences, _ = evolve(rng, tree, 120, classes, pi=random_frequencies(rng))
    return tree, sequences, *write_gene(tmp_path_factory.mktemp("selected"), tree, sequences)


@pytest.fixture(scope="session")
def selected_fit(selected_gene):
    return jaxbeb.fit(*selected_gene[2:], grid_size=4)
