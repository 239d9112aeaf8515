"""The denoise command."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import fitproof as fp
from fitproof.cli.delivery import PRINT_ONLY, Delivery, OutputFile
from fitproof.cli.file_names import check_table_name
from fitproof.cli.output import record_of
from fitproof.cli.source import AS_SAVED, Reading
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.files import write_atomically

if TYPE_CHECKING:
    from fitproof.models.denoising.result import Denoised


def denoise(
    file: Path,
    column: str | None = None,
    /,
    *,
    method: str = "auto",
    weight: float | None = None,
    noise: float | None = None,
    source: Reading = AS_SAVED,
    output: OutputFile = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Remove the noise from a table's column or an image.

    Example: `fitproof denoise sensor.csv voltage --output clean.csv --plot compare.png`

    Parameters
    ----------
    file
        A table with a header; a PNG, TIFF, JPEG, BMP or WebP image; or a .npy array.
    column
        The table's column, if it has several of numbers. Its rows are taken as evenly spaced.
    method
        For a column: tv (steps), linear, smooth or wavelet. auto takes the best of the first three.
        An image always gets tv.
    weight
        The penalty's weight, in the data's units. By default, the one of least estimated error.
    noise
        The noise's standard deviation, if you know it. A larger one smooths more.
    output
        Write the table with the denoised column beside it, or the denoised image, to this file.
    """
    import pandas as pd

    from fitproof.models.denoising.pictures import is_picture, read_picture

    delivery.check([file], output=output)
    if not is_picture(file):
        if output is not None and is_picture(output):
            raise InputError(
                say(
                    "--output writes a table as CSV. For a picture, use --plot.",
                    "--output 只能把表格写成 CSV。要输出图片，请用 --plot。",
                )
            )
        check_table_name(output)
        picture = None
    elif column is not None:
        raise InputError(
            say(
                f"{file.name!r} has no column {column!r}. Name the output with --output.",
                f"{file.name!r} 中没有列 {column!r}。请用 --output 指定输出文件。",
            )
        )
    else:
        picture = read_picture(file)
        if output is not None:
            picture.require_room(output.suffix.lower())
    data: Any = source.read(file) if picture is None else picture
    result = fp.denoise(data, column, method=method, weight=weight, noise=noise)

    def write(path: Path) -> None:
        if picture is not None:
            write_atomically(path, picture.encode(result.values, path.suffix.lower()))
        else:
            frame = pd.DataFrame({f"{result.name}_denoised": result.values}, data.frame.index)
            source.write_beside(file, frame, path)

    delivery.deliver(result, lambda: _record(result), {output: write})


def _record(result: "Denoised") -> dict[str, Any]:
    names = "name", "method", "weight", "noise", "removed", "filled", "notes"
    return record_of(result, *names, shape=result.values.shape)
