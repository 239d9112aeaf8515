"""Total-variation denoising of an image with any number of channels."""

from typing import Any

import numpy as np

from fitproof.arrays import LARGEST, Floats, number, real_array, refuse_entry
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.models.denoising.noise import image_noise
from fitproof.models.denoising.result import Denoised
from fitproof.models.denoising.search import least_risk
from fitproof.solve.problem import minimize
from fitproof.solve.solution import Solution
from fitproof.terms.losses import SquaredError
from fitproof.terms.penalties import TV

# The weight is tuned on 5 × 5 tiles: some 100,000 pixels, which trades a steadier risk for time.
_TILE, _TILES = 64, 5
# In units of the noise. Smaller, and the solver's tolerance shows in the response; larger, and the
# response is no longer linear.
_NUDGE = 0.2
# Channels within this ratio of noise share one level, so that chance in their estimates does not
# treat them differently.
_UNEVEN = 1.5
# The probe must be independent of the noise, which a user may have simulated with a small seed.
_SEED = 0x5EED_D1CE_F17
# Each array of the solver then takes 400 MB.
_MOST_VALUES = 50_000_000


def denoise_image(
    pixels: Any, weight: float | None = None, noise: float | None = None, name: str = "image"
) -> Denoised:
    """Minimise ½‖x - y‖² + weight·TV(x), with the channels sharing their edges.

    Parameters
    ----------
    pixels : array
        Rows, columns and, optionally, channels. Channels whose noise levels differ are brought to
        one level first, and one with no noise is left as it is.
    weight : float, optional
        By default, the one of least error by Stein's estimate.
    noise : float, optional
        The noise's standard deviation, in every channel. By default it is estimated.
    name : str
        What to call the image.
    """
    given = _checked(pixels, name)
    image = np.atleast_3d(given)
    levels, correlation = image_noise(image)
    if noise is not None:
        levels = np.full_like(levels, number(noise, "noise", positive=True))
        np.fill_diagonal(correlation, 1)
    used = np.flatnonzero(levels) if levels.any() else np.arange(len(levels))
    level = float(np.sqrt(np.mean(levels[used] ** 2)))
    is_even = levels.max() <= _UNEVEN * levels[used].min()
    unit = level or 1.0
    units, centre = unit if is_even else levels[used], image[..., used].mean(axis=(0, 1))
    y = (image[..., used] - centre) / units
    if weight is None:
        weight = level and level * _tune(_sample(y), correlation[np.ix_(used, used)])
    solution = _solve(y, number(weight, "weight") / unit)
    cleaned = image.copy()
    if weight:
        cleaned[..., used] = centre + units * solution.x
    notes = () if is_even and len(used) == len(levels) else (_uneven_note(levels),)
    return Denoised(name, given, cleaned.reshape(given.shape), "tv", weight, level, solution, notes)


def _checked(pixels: Any, name: str) -> Floats:
    array = real_array(pixels, name)
    if array.ndim not in (2, 3) or not array.size or min(array.shape[:2]) < 3:
        raise InputError(
            say(
                "An image has at least 3 rows, at least 3 columns and then any channels, but the "
                f"shape of {name!r} is {array.shape}.",
                f"图像至少要有 3 行、3 列，其后才是通道，但 {name!r} 的形状为 {array.shape}。",
            )
        )
    if array.size > _MOST_VALUES:
        raise InputError(
            say(
                f"{name!r} has over {_MOST_VALUES:,} values. Cut it into tiles.",
                f"{name!r} 的值超过 {_MOST_VALUES:,} 个。请分块处理。",
            )
        )
    image = array.astype(np.float64)
    for place in np.argwhere(~(np.abs(image) <= LARGEST))[:1]:
        raise refuse_entry(
            repr(name),
            image[tuple(place)],
            say(f"row {place[0]}, column {place[1]}", f"第 {place[0]} 行第 {place[1]} 列"),
        )
    return image


def _uneven_note(levels: Floats) -> str:
    listed = ", ".join(f"{level:.3g}" for level in levels[:8]) + (", …" if len(levels) > 8 else "")
    return say(
        f"The channels differ in noise ({listed}), so each was smoothed in proportion to its own.",
        f"各通道的噪声水平不同（{listed}），已按各自的水平分别确定平滑程度。",
    )


def _solve(y: Floats, strength: float) -> Solution:
    return minimize(SquaredError(None, y) + strength * TV())


def _sample(y: Floats) -> Floats:
    """Of a large image, a mosaic of evenly spread tiles."""
    for axis in (0, 1):
        if y.shape[axis] > _TILE * _TILES:
            starts = (np.arange(_TILES) + 0.5) * y.shape[axis] / _TILES - _TILE / 2
            y = y.take((starts.astype(int)[:, None] + np.arange(_TILE)).ravel(), axis)
    return y


def _tune(y: Floats, correlation: Floats) -> float:
    """Stein's estimate, with the degrees of freedom from the answer's response to more noise."""
    rng = np.random.default_rng(_SEED)
    probe = rng.multivariate_normal(np.zeros(y.shape[2]), correlation, y.shape[:2], method="eigh")

    def risk(strength: float) -> float:
        x, nudged = _solve(y, strength).x, _solve(y + _NUDGE * probe, strength).x
        return float(np.sum((x - y) ** 2) + 2 * np.sum(probe * (nudged - x)) / _NUDGE)

    return least_risk(risk, 0.7 * np.sqrt(y.shape[2]), 1.6)[1]
