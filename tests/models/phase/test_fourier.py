"""The Fourier operator and the distance, against their definitions."""

import numpy as np
import pytest
from scipy.linalg import dft

import fitproof as fp


def test_it_is_the_masked_and_padded_dft_matrix():
    random = np.random.default_rng(0)
    A = fp.Fourier((3, 4), 2, padding=(5, 6))
    transform = np.kron(dft(5)[:, :3], dft(6)[:, :4])
    matrix = np.vstack([transform * mask.ravel() for mask in A.masks])
    image, y = random.normal(size=(3, 4)), random.normal(size=(60, 2)) @ [1, 1j]
    assert np.allclose(A @ np.eye(12), matrix)
    assert np.allclose(A @ image, matrix @ image.ravel())
    assert np.allclose(A.H @ y, matrix.conj().T @ y)
    assert np.allclose(A.magnitudes(image), abs(matrix @ image.ravel()).reshape(2, 5, 6))


def test_masks_are_seeded_and_given_ones_are_copied():
    assert np.array_equal(fp.Fourier(8, 3).masks, fp.Fourier(8, 3).masks)
    assert not np.array_equal(fp.Fourier(8, 3).masks, fp.Fourier(8, 3, seed=1).masks)
    mask = np.ones(4)
    A = fp.Fourier(4, mask)
    mask[:] = 0
    assert np.allclose(A @ np.ones(4), [4, 0, 0, 0])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"shape": (4, 0)}, "length in shape"),
        ({"shape": ()}, "length in shape"),
        ({"shape": 4, "masks": 2.5}, "masks must be a whole"),
        ({"shape": 4, "masks": np.ones((2, 5))}, "signal's shape"),
        ({"shape": 2, "masks": [[1, np.nan]]}, "NaN"),
        ({"shape": 4, "padding": 0.5}, "factor of 1 or more"),
        ({"shape": (10**5, 10**5), "masks": 6}, "past the limit"),
    ],
)
def test_bad_operators_are_refused(arguments, words):
    with pytest.raises(fp.InputError, match=words):
        fp.Fourier(**arguments)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e130])
def test_the_distance_is_the_least_over_all_turns(unit):
    x, y = np.random.default_rng(1).normal(size=(2, 5, 2)) @ [1, 1j]
    turns = np.exp(1j * np.linspace(0, 2 * np.pi, 20_000))
    least = np.linalg.norm(turns[:, None] * x - y, axis=1).min()
    assert fp.phase_distance(unit * x, unit * y, relative=False) / unit == pytest.approx(least)
    assert fp.phase_distance(unit * x, unit * y) == pytest.approx(least / np.linalg.norm(y))


def test_the_distance_at_its_edges():
    assert fp.phase_distance([-1, -1e-12], [1, 0]) == pytest.approx(1e-12, rel=1e-3, abs=0)
    assert fp.phase_distance([0], [0]) == 0
    assert fp.phase_distance([1], [0]) == np.inf
    with pytest.raises(fp.InputError, match="shape"):
        fp.phase_distance([1, 2], [1])
