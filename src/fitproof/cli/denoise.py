"""The denoise command."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from fitproof.cli.delivery import OUTPUT, PRINT_ONLY, Delivery
from fitproof.cli.options import check_table_name
from fitproof.cli.output import solution_record
from fitproof.cli.source import AS_SAVED, Source
from fitproof.errors import InputError
from fitproof.files import write_atomically

if TYPE_CHECKING:
    from fitproof.models.denoising.result import Denoised

_Outcome = tuple["Denoised", Callable[[Path], None]]


def denoise(
    file: Path,
    column: str | None = None,
    /,
    *,
    method: str = "auto",
    weight: float | None = None,
    noise: float | None = None,
    source: Source = AS_SAVED,
    output: Annotated[Path | None, OUTPUT] = None,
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
    from fitproof.models.denoising.pictures import SUFFIXES

    delivery.check([file], output=output)
    if file.suffix.lower() not in SUFFIXES:
        if output is not None and output.suffix.lower() in SUFFIXES:
            raise InputError("--output writes a table as CSV. For a picture, use --plot.")
        check_table_name(output)
        result, write = _of_table(file, column, source, method, weight=weight, noise=noise)
    elif column is None:
        result, write = _of_picture(file, output, method, weight=weight, noise=noise)
    else:
        raise InputError(f"{file.name!r} has no column {column!r}. Name the output with --output.")
    delivery.deliver(result, lambda: _record(result), {output: write})


def _of_table(
    file: Path, column: str | None, source: Source, method: str, **strength: Any
) -> _Outcome:
    from dataclasses import replace

    import pandas as pd

    from fitproof.models.denoising.signals import denoise_signal
    from fitproof.tables.columns.table import listed
    from fitproof.tables.numeric import measurements

    found = measurements(source.read(file), None if column is None else [column], keep_gaps=True)
    if len(found.names) > 1:
        raise InputError(f"Name the column to denoise after the file: {listed(found.names)}.")
    result = denoise_signal(found.values[:, 0], method, name=found.names[0], **strength)
    frame = pd.DataFrame({f"{result.name}_denoised": result.values}, found.index)
    return replace(result, notes=found.notes, measured=found), lambda path: source.write_beside(
        file, frame, path
    )


def _of_picture(file: Path, output: Path | None, method: str, **strength: Any) -> _Outcome:
    from fitproof.models.denoising.images import denoise_image
    from fitproof.models.denoising.pictures import read_picture
    from fitproof.models.denoising.signals import denoise_signal

    picture = read_picture(file)
    if output is not None:
        picture.require_room(output.suffix.lower())
    if picture.pixels.ndim == 1:
        result = denoise_signal(picture.pixels, method, name=file.name, **strength)
    elif method in ("auto", "tv"):
        result = denoise_image(picture.colours, name=file.name, **strength)
    else:
        raise InputError(f"An image is denoised by --method tv, not {method!r}.")
    return result, lambda to: write_atomically(to, picture.encode(result.values, to.suffix.lower()))


def _record(result: "Denoised") -> dict[str, Any]:
    names = "name", "method", "weight", "noise", "removed", "filled", "notes"
    figures = {name: getattr(result, name) for name in names}
    return {**figures, "shape": result.values.shape, **solution_record(result.solution)}
