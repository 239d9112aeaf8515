"""Denoise a signal, a table's column or an image in one call."""

import os
from dataclasses import replace
from typing import Any

from fitproof.arrays import real_array
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.files import as_path
from fitproof.models.denoising.images import denoise_image
from fitproof.models.denoising.pictures import ImageFile, is_picture, read_picture
from fitproof.models.denoising.result import Denoised
from fitproof.models.denoising.signals import denoise_signal
from fitproof.tables.columns.table import listed
from fitproof.tables.numeric import is_table, measurements


def denoise(
    data: Any,
    column: str | None = None,
    *,
    method: str = "auto",
    weight: float | None = None,
    noise: float | None = None,
) -> Denoised:
    """Remove the noise from a signal or an image, with the strength set by that noise.

    For a signal y, minimises ½ Σ (x - y)² + weight·‖Tx‖₁, where the sum is over the known values.
    For an image, minimises ½‖x - y‖² + weight·TV(x), with the channels sharing their edges.

    Parameters
    ----------
    data : array_like, Series, data frame, dict of columns, or path
        A signal is a vector or a table's column. Its values are evenly spaced, and NaN marks a gap,
        which is filled in. An image is an array of rows, columns and any channels. A file is a
        table, a PNG, TIFF, JPEG, BMP or WebP image, or a .npy array.
    column : str, optional
        The table's column, if it has several of numbers.
    method : {"auto", "tv", "linear", "smooth", "wavelet"}
        T takes the first ("tv"), second ("linear") or third ("smooth") differences, or the details
        of a "wavelet" transform. "auto" takes the differences of least estimated error; with a
        weight, and for an image, it is "tv".
    weight : float, optional
        In the data's units. By default, the one of least squared error by Stein's estimate.
    noise : float, optional
        The noise's standard deviation. By default it is estimated.

    Returns
    -------
    Denoised
        Its `values` are an array: one for each row of a table, or in the image's shape. An image
        file's alpha channel is left out.

    Examples
    --------
    >>> denoise([0, 0, 0, 6, 6, 6], weight=3).values.round(6)
    array([1., 1., 1., 5., 5., 5.])
    """
    if isinstance(data, str | os.PathLike) and is_picture(as_path(data)):
        data = read_picture(as_path(data))
    if is_table(data):
        found = measurements(data, None if column is None else [column], keep_gaps=True)
        if len(found.names) > 1:
            raise InputError(
                say(
                    f"Name the column to denoise after the table: {listed(found.names)}.",
                    f"请在表格之后写出要去噪的列：{listed(found.names)}。",
                )
            )
        result = denoise_signal(found.values[:, 0], method, weight, noise, found.names[0])
        return replace(result, notes=found.notes, measured=found)
    if column is not None:
        raise InputError(
            say(
                f"data is no table, so it has no column {column!r}.",
                f"data 不是表格，没有列 {column!r}。",
            )
        )
    label = getattr(data, "name", None)
    name = "data" if label is None else str(label)
    is_file = isinstance(data, ImageFile)
    values = real_array(data.colours if is_file else data, name)
    if values.ndim < 2 or (values.shape[1:] == (1,) and not is_file):
        return denoise_signal(values, method, weight, noise, name)
    if method not in ("auto", "tv"):
        raise InputError(
            say(
                f'An image is denoised by method="tv" (--method tv), not {method!r}.',
                f'图像去噪只能用 method="tv"（--method tv），不能用 {method!r}。',
            )
        )
    return denoise_image(values, weight, noise, name)
