import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_sample_image

import fitproof as fp
from fitproof.display.language import language
from fitproof.models.denoising.images import denoise_image
from fitproof.models.denoising.noise import image_noise, signal_noise
from fitproof.models.denoising.signals import denoise_signal

T = np.linspace(0, 1, 600)
STEPS, WAVE = np.repeat([0.0, 3, 1, 4, -1, 2], 100), np.sin(12 * T)


def noisy(clean, level, seed=0):
    return clean + level * np.random.default_rng(seed).normal(size=clean.shape)


def error(values, clean):
    return np.sqrt(np.mean((values - clean) ** 2))


@pytest.fixture(scope="module")
def photo():
    return load_sample_image("china.jpg")[100:196, 250:346].astype(float)


@pytest.mark.parametrize(("method", "order"), [("tv", 1), ("linear", 2), ("smooth", 3)])
def test_a_given_weight_matches_cvxpy(method, order):
    y = noisy(WAVE[::10], 0.2) + 5
    y[[7, 20, 21]] = np.nan
    x, known = cp.Variable(60), ~np.isnan(y)
    objective = cp.sum_squares(x[known] - y[known]) / 2 + 0.7 * cp.norm1(cp.diff(x, order))
    least = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    x.value = denoise_signal(y, method, 0.7).values
    assert objective.value == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize(("clean", "method", "order"), [(STEPS, "tv", 1), (WAVE, "smooth", 3)])
def test_the_default_is_near_the_best_for_a_signal(clean, method, order, gaps):
    y = noisy(clean, 0.2)
    y[np.random.default_rng(1).random(600) < gaps] = np.nan
    found = denoise_signal(y)
    weights = 0.2 * np.geomspace(1, 30, 10) ** order
    best = min(error(denoise_signal(y, method, weight).values, clean) for weight in weights)
    assert error(found.values, clean) < 1.25 * best


def test_wavelets_suit_a_chirp():
    chirp = np.sin(150 * T**2)
    assert error(denoise_signal(noisy(chirp, 0.3), "wavelet").values, chirp) < 0.19


@pytest.mark.parametrize(("unit", "offset"), [(1e-120, 0), (1e120, 0), (1, 1e9)])
def test_units_do_not_matter(unit, offset, photo):
    for denoise, y in ((denoise_signal, noisy(STEPS, 1)), (denoise_image, noisy(photo[:24], 9))):
        moved = (denoise(y * unit + offset).values - offset) / unit
        assert_allclose(moved, denoise(y).values, atol=1e-3)


@pytest.mark.parametrize("level", [5, 25])
@pytest.mark.parametrize("channels", [0, [0, 1, 2]])
def test_the_default_is_near_the_best_for_an_image(photo, channels, level):
    clean = photo[..., channels]
    y = noisy(clean, level)
    answers = (
        fp.minimize(fp.SquaredError(None, y) + level * share * fp.TV()).x
        for share in np.geomspace(0.15, 2, 10)
    )
    assert error(denoise_image(y).values, clean) < 1.03 * min(error(x, clean) for x in answers)


def test_grey_stored_as_colour_is_denoised_as_grey(photo):
    y = noisy(photo[..., 0], 20)
    assert error(denoise_image(np.dstack([y] * 3)).values[..., 0], denoise_image(y).values) < 1.5


def test_each_channel_has_its_own_units(photo):
    y, units = noisy(photo, 15), np.array([1, 1e-6, 1e6])
    found = denoise_image(np.dstack([y * units, photo[..., 0] * 0 + np.arange(96) // 48]))
    assert error(found.values[..., :3] / units, denoise_image(y).values) < 1
    assert_array_equal(found.values[..., 3], found.original[..., 3])


def test_noise_is_measured_beside_flat_stretches_and_in_whole_numbers():
    assert signal_noise(np.r_[np.zeros(2000), noisy(WAVE, 2).round()]) == pytest.approx(2, rel=0.15)
    framed = np.pad(noisy(np.full((60, 60), 99), 3).round(), 40)
    assert image_noise(framed[..., None])[0] == pytest.approx(3, rel=0.1)


def test_data_without_noise_is_unchanged():
    for clean in (STEPS, np.full(9, 0.1), 0.1 * np.arange(50)):
        assert_array_equal(denoise_signal(clean).values, clean)
    for clean in (np.ones((3, 3)), np.pad(np.ones((30, 30)), 20), np.add.outer(T[:40], T[:30])):
        assert_array_equal(denoise_image(clean).values, clean)


@pytest.mark.parametrize("seed", range(12))
def test_small_inputs_get_a_proved_answer(seed):
    rng = np.random.default_rng(seed)
    y = np.insert(rng.integers(0, 9, 5 + seed) * 1.0, rng.integers(0, 6, seed % 4), np.nan)
    image = rng.integers(0, 9, rng.integers([3, 3, 1], [12, 12, 6]))
    for found in (denoise_signal(y, ("auto", "wavelet")[seed % 2]), denoise_image(image)):
        assert found.solution.status == "optimal"
        assert np.isfinite(found.values).all()


def test_summary_and_plots(photo):
    signal = denoise_signal(np.r_[np.nan, noisy(STEPS, 0.1)], "tv")
    assert "filled in: 1" in signal.summary()
    assert len(signal.plot().axes) == 2
    with language("zh"):
        assert "全变差" in signal.summary()
    assert len(denoise_image(photo[..., :2], 3).plot().axes) == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: denoise_signal([1, 2, np.nan]), "needs 5 values"),
        (lambda: denoise_signal([1, 2, 3, 4, np.inf]), "infinity"),
        (lambda: denoise_signal(WAVE, "median"), "method must be"),
        (lambda: denoise_signal(WAVE, weight=-1), "weight must be"),
        (lambda: denoise_image(np.ones((2, 9))), "at least 3 rows"),
        (lambda: denoise_image(np.diag([1, np.nan, 1])), "NaN at row 1, column 1"),
        (lambda: denoise_image(np.eye(9), noise=0), "noise must be"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(fp.InputError, match=message):
        call()


def test_one_function_takes_a_signal_in_every_form(tmp_path):
    y = np.array([0.0, 0, np.nan, 0, 6, 6, 6])
    frame = pd.DataFrame({"v": y, "other": np.arange(7.0) ** 2}, index=list("abcdefg"))
    frame.to_csv(tmp_path / "table.csv", index=False)
    np.save(tmp_path / "signal.npy", y)
    forms = [
        (y,),
        (y[:, None],),
        (y.tolist(),),
        (frame["v"],),
        (frame["v"].astype("Float64"),),
        (frame[["v"]],),
        (frame, "v"),
        ({"v": y},),
        (tmp_path / "table.csv", "v"),
        (str(tmp_path / "signal.npy"),),
    ]
    for form in forms:
        # Each level of three values moves towards the other by weight/3.
        assert_allclose(fp.denoise(*form, weight=3).values, [1, 1, 1, 1, 5, 5, 5], atol=1e-6)
    assert fp.denoise(frame["v"], weight=3).name == "v"
    assert np.isnan(y[2])


def test_one_function_takes_an_image_as_an_array_or_a_file(tmp_path):
    image = np.tile([0.0, 0, 0, 6, 6, 6], (4, 1))
    np.save(tmp_path / "image.npy", image)
    for data in (image, image[..., None], tmp_path / "image.npy"):
        found = fp.denoise(data, weight=3)
        assert_allclose(found.values.squeeze(), 1 + image * 2 / 3, atol=1e-2)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        (({"a": WAVE, "b": STEPS},), {}, "Name the column.*'a'.*'b'"),
        (({"a": WAVE}, "b"), {}, "'b'"),
        ((WAVE, "tv"), {}, "no column 'tv'"),
        ((np.eye(9),), {"method": "wavelet"}, "An image is denoised by"),
        ((3.0,), {}, "one-dimensional"),
        (("absent.png",), {}, "Cannot read"),
    ],
)
def test_one_function_refuses_in_words(arguments, options, cause):
    with pytest.raises(fp.InputError, match=cause):
        fp.denoise(*arguments, **options)
