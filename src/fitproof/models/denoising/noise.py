"""The level of white noise, from high frequencies, which a smooth signal hardly reaches."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from fitproof.arrays import EPS, Floats, Mask, typical
from fitproof.program.point import WILD

# Third differences cancel any quadratic. Higher ones would smear each jump over more values.
_ORDER = 3
# In standard deviations. It keeps 99.7% of the noise, and leaves out the edges.
_CUT = 3.0
# The standard normal's upper quartile, which is the median of its size.
_QUARTILE = 0.6744897501960817
# The variance of a standard normal variable, given that it is within the cut.
_KEPT = 1 - _CUT * math.sqrt(2 / math.pi) * math.exp(-(_CUT**2) / 2) / math.erf(_CUT / math.sqrt(2))
# Even rounded noise seldom leaves this many zero differences in a row. Where less than the share
# _ENOUGH is left beside such runs, they are the data and not a border.
_FLAT_RUN, _ENOUGH = 16, 0.05
# Blocks are small enough to fit between edges. The quietest 30% avoid most texture; 50 of them give
# the level to about 2%, and more than the most would only cost time.
_BLOCK, _FEWEST_BLOCKS, _MOST_BLOCKS, _QUIET_SHARE = 8, 50, 30_000, 0.3


def signal_noise(values: Floats) -> float:
    """The standard deviation of the noise in a vector. NaN marks its gaps."""
    known, rough = values[~np.isnan(values)], _differences(values)
    if 10 * len(rough) < len(known):
        rough = _differences(known)
    is_flat = ndimage.minimum_filter(rough == 0, _FLAT_RUN)
    return _spread(rough[_away_from(is_flat, 2 * _FLAT_RUN)], _usual_size(known))


def image_noise(image: Floats) -> tuple[Floats, Floats]:
    """Each channel's standard deviation of noise, and the correlations between channels.

    Blocks are chosen for having little at low frequencies, and measured at high ones. White noise
    is independent between the two, so the choice avoids texture without biasing the level.
    """
    blocks = _blocks(image)
    spectra = fft.dctn(blocks, axes=(3, 4), norm="ortho")
    frequency = np.add.outer(*map(np.arange, blocks.shape[3:]))
    is_high = frequency >= 0.45 * frequency.max()
    high, low = spectra[..., is_high], spectra[..., ~is_high & (frequency > 0)]
    quiet = [_quietest(blocks[:, :, c], low[:, :, c]) for c in range(image.shape[2])]
    sizes = [_usual_size(image[:, :, c]) for c in range(image.shape[2])]
    levels = np.array([_spread(high[:, :, c][at].ravel(), sizes[c]) for c, at in enumerate(quiet)])
    standard = high[quiet[np.argmax(levels)]] / np.where(levels > 0, levels, np.inf)[:, None]
    products = np.einsum("bik,bjk->ij", standard, standard)
    lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    return levels, products / np.outer(lengths, lengths)


def _blocks(image: Floats) -> Floats:
    """By row, column and channel. The stride is odd, so as not to follow JPEG's own blocks."""
    shape = min(_BLOCK, image.shape[0]), min(_BLOCK, image.shape[1])
    stride = max(3, math.isqrt(image.size // _MOST_BLOCKS)) | 1
    return sliding_window_view(image, shape, axis=(0, 1))[::stride, ::stride]


def _quietest(blocks: Floats, low: Floats) -> Mask:
    """One channel's blocks of least texture, apart from those where clipping hides the noise."""
    least, most = blocks.min(axis=(2, 3)), blocks.max(axis=(2, 3))
    is_usable = _away_from(least == most, 7)
    is_unclipped = is_usable & (least > least.min()) & (most < most.max())
    if is_unclipped.mean() > _ENOUGH:
        is_usable = is_unclipped
    texture = np.abs(low).sum(axis=-1)
    share = max(_QUIET_SHARE, min(1, _FEWEST_BLOCKS / is_usable.sum()))
    return np.asarray(is_usable & (texture <= np.quantile(texture[is_usable], share)))


def _differences(values: Floats) -> Floats:
    """Scaled so that white noise keeps its variance. Those that span a gap are left out."""
    rough = np.diff(values, _ORDER) / math.sqrt(math.comb(2 * _ORDER, _ORDER))
    return np.asarray(rough[~np.isnan(rough)])


def _away_from(is_flat: Mask, width: int) -> Mask:
    """A stretch with no noise at all, such as a border, says nothing unless little else is left."""
    is_away: Mask = ~ndimage.maximum_filter(is_flat, width)
    return is_away if is_away.mean() > _ENOUGH else np.ones_like(is_away)


def _usual_size(values: Floats) -> float:
    """The largest, unless that is a wild one, whose rounding the other values do not share."""
    sizes = np.abs(values).ravel()
    return min(float(sizes.max()), WILD * typical(sizes))


def _spread(rough: Floats, largest: float) -> float:
    """A root mean square without the edges. The median alone is coarse on whole numbers."""
    sizes = np.abs(rough)
    spread = float(np.median(sizes)) / _QUARTILE
    if spread <= 8 * EPS * largest:
        return 0.0
    for _ in range(5):
        spread *= math.sqrt(np.mean((sizes[sizes <= _CUT * spread] / spread) ** 2) / _KEPT)
    return spread
