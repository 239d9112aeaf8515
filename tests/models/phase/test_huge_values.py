"""One huge value decides no verdict."""

import numpy as np
import pytest

import fitproof as fp


@pytest.fixture
def design():
    random = np.random.default_rng(0)
    return random.normal(size=(120, 10)), random.normal(size=10), random


@pytest.mark.parametrize("method", ["amplitude", "intensity"])
@pytest.mark.parametrize("size", [1e7, 1e15])
def test_a_huge_row_hides_neither_success_nor_failure(design, method, size):
    A, x, random = design
    A[0] *= size
    b = abs(A @ x)
    found = fp.retrieve_phase(A, b, method)
    assert found.solution.status == "optimal"
    assert fp.phase_distance(found.x, x) < 1e-10
    b[1:] = random.permutation(b[1:])
    with pytest.warns(fp.StoppedWarning, match="magnitude 0"):
        assert not fp.retrieve_phase(A, b, method, restarts=5).recovered


def test_the_lift_refuses_what_it_cannot_see(design):
    A, x, _ = design
    with pytest.raises(fp.InputError, match="magnitude 0"):
        fp.retrieve_phase(A, np.r_[1e9, abs(A @ x)[1:]], "lift", restarts=2)
