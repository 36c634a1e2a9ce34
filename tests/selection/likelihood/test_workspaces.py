"""The pool's ration, when evaluations overlap."""

import pytest

from jaxbeb.selection.likelihood import memory, workspaces


@pytest.fixture
def pool(monkeypatch):
    """On two cores, with a ration of seven workspaces."""
    monkeypatch.setattr(workspaces, "available_cores", lambda: 2)
    monkeypatch.setattr(workspaces, "on_gpu", lambda: False)
    monkeypatch.setattr(memory, "buffer_bytes", lambda: 7 * 3 * 8)
    return workspaces.WorkspacePool(((1,), (1,), (1,)))


@pytest.mark.parametrize(("classes", "is_kept"), [(3, True), (4, False)])
def test_what_is_kept_leaves_room_for_another_threads_hessian_product(classes, is_kept, pool):
    with pool.keeping(classes, each=1) as release:
        assert (release is not None) == is_kept


def test_nothing_is_kept_in_room_that_other_threads_are_using(pool):
    with pool.working(4), pool.working(2), pool.keeping(2, each=1) as release:
        assert release is None
    with pool.keeping(2, each=1) as release:
        assert release is not None
