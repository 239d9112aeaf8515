"""The phase command."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import fitproof as fp
from fitproof.cli.delivery import PRINT_ONLY, Delivery, OutputFile
from fitproof.cli.options import items, listed_names, number_or_word
from fitproof.cli.output import record_of, remark
from fitproof.cli.source import AS_SAVED, Reading
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.files import as_path, reason, write_atomically

if TYPE_CHECKING:
    from fitproof.models.phase.retrieval import Retrieval


def phase(
    file: Path,
    /,
    *,
    matrix: Path | None = None,
    masks: Path | None = None,
    shape: str | None = None,
    column: str | None = None,
    columns: str | None = None,
    method: str = "amplitude",
    real: bool | None = None,
    noise: float | None = None,
    penalty: float | None = None,
    restarts: int | None = None,
    seed: int = 0,
    source: Reading = AS_SAVED,
    output: OutputFile = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Find a signal x from the magnitudes of A @ x, or of its Fourier transforms.

    Example: `fitproof phase spectra.npy --masks masks.npy --output image.npy --plot image.png`

    Parameters
    ----------
    file
        The magnitudes: a .npy file, or a CSV file with a header.
    matrix
        A, with a row for each magnitude: a .npy file, or a CSV file if it is real.
    masks
        A .npy file of masks, stacked along the first axis. Larger spectra mean padding.
    shape
        The signal's shape, such as 32,32, for one padded spectrum with no mask.
    column
        The column of magnitudes, where the file has several.
    columns
        The columns of the matrix's table to use, such as a,b,c. By default, the numeric ones.
    method
        amplitude, intensity or lift.
    real
        Whether the signal is real. By default it is real where A is.
    noise
        The standard deviation of each magnitude's error.
    penalty
        The weight of the trace, for lift.
    restarts
        The most random starts to try.
    seed
        For those starts.
    output
        Write the signal to this .npy or CSV file.
    """
    if sum(each is not None for each in (matrix, masks, shape)) != 1:
        raise InputError(
            say(
                "Say how the signal was measured, by one of --matrix, --masks or --shape.",
                "请用 --matrix、--masks、--shape 中的一个说明信号的测量方式。",
            )
        )
    if columns is not None and matrix is None:
        raise InputError(
            say(
                "--columns chooses among the columns of --matrix.",
                "--columns 只用于从 --matrix 中选列。",
            )
        )
    delivery.check([path for path in (file, matrix, masks) if path is not None], table=output)
    magnitudes = _read(file, source, None if column is None else [column])
    if matrix is not None:
        A = _read(matrix, source, listed_names(columns))
        if magnitudes.ndim == 2 and magnitudes.shape[1] > 1 and not _is_npy(file):
            raise InputError(
                say(
                    f"{str(file)!r} has several columns. Choose one with --column.",
                    f"{str(file)!r} 有多列，请用 --column 选择一列。",
                )
            )
    else:
        A = _fourier(magnitudes, masks, shape)
    result = fp.retrieve_phase(
        A, magnitudes, method, real=real, noise=noise, penalty=penalty, restarts=restarts, seed=seed
    )
    delivery.deliver(result, lambda: _record(result), {output: lambda path: _write(path, result.x)})


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _read(path: Path, source: Reading, columns: list[str] | None) -> Any:
    if _is_npy(path) and columns is None:
        return _read_npy(path)
    if _is_npy(path):
        raise InputError(
            say(
                f"{str(path)!r} is an array, so its columns have no names.",
                f"{str(path)!r} 是数组，各列没有名称。",
            )
        )
    from fitproof.tables.numeric import measurements

    # A row that was dropped from one file would put it out of step with the other.
    table = measurements(source.read(path), columns, keep_gaps=True)
    for note in table.notes:
        remark(note)
    return table.values


def _read_npy(path: Path) -> Any:
    try:
        return np.array(np.lib.format.open_memmap(as_path(path), mode="r"))
    except (OSError, ValueError) as error:
        cause = (
            reason(error)
            if getattr(error, "strerror", None)
            else say("it is not a whole .npy file of numbers", "它不是完整的数值型 .npy 文件")
        )
        raise InputError(
            say(f"Cannot read {str(path)!r}: {cause}.", f"无法读取 {str(path)!r}：{cause}。")
        ) from None


def _fourier(spectra: Any, masks: Path | None, shape: str | None) -> Any:
    stack = None if masks is None else _read_npy(masks)
    if stack is not None and stack.ndim < 2:
        raise InputError(
            say(
                "--masks needs masks that are stacked along a first axis.",
                "--masks 要求各掩模沿第一个轴堆叠。",
            )
        )
    lengths = (
        [number_or_word(int, n) for n in items(shape or "")] if stack is None else stack.shape[1:]
    )
    is_shaped = spectra.ndim == len(lengths) + (stack is not None) and spectra.shape[1:] != (1,)
    return fp.Fourier(lengths, stack, padding=spectra.shape[-len(lengths) :] if is_shaped else 1)


def _parts(x: Any) -> dict[str, Any]:
    return {"real": x.real, "imaginary": x.imag} if np.iscomplexobj(x) else {"value": x}


def _write(path: Path, x: Any) -> None:
    if _is_npy(path):
        content = io.BytesIO()
        np.save(content, x)
        write_atomically(path, content.getvalue())
        return
    import pandas as pd

    from fitproof.tables.write.results import write_results

    places = {f"axis_{axis}": place for axis, place in enumerate(np.indices(x.shape))}
    columns = (places if x.ndim > 1 else {}) | _parts(x)
    write_results(path, pd.DataFrame({name: each.ravel() for name, each in columns.items()}))


def _record(result: "Retrieval") -> dict[str, Any]:
    names = "method", "recovered", "residual", "starts", "agreeing"
    record = record_of(result, *names, outcome=result.outcome.name.lower(), x=_parts(result.x))
    if result.lifted is not None:
        record |= {"penalty": result.lifted.penalty, "rank_one_share": result.lifted.rank_one_share}
    return record
