"""Image and .npy files, written back with the depth and alpha that they came with."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.extras import media
from fitproof.files import as_path

_CODECS = {".png": "png", ".tif": "tiff", ".tiff": "tiff"}
_SUFFIXES = (*_CODECS, ".jpg", ".jpeg", ".bmp", ".webp", ".npy")
_QUALITY: dict[str, dict[str, Any]] = {
    ".jpg": {"quality": 95},
    ".jpeg": {"quality": 95},
    ".webp": {"lossless": True},
}
# Pillow cuts these to 8 bits without a word, so FFmpeg reads and writes them. By channels:
_DEEP = {2: "ya16", 3: "rgb48", 4: "rgba64"}
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "F")


@dataclass(frozen=True, eq=False)
class ImageFile:
    """A file's pixels. With `has_alpha`, the last channel is opacity and is never changed."""

    name: str
    pixels: NDArray[Any]
    has_alpha: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def colours(self) -> NDArray[Any]:
        return self.pixels[..., :-1] if self.has_alpha else self.pixels

    def encode(self, colours: Floats, suffix: str) -> bytes:
        """The file with these colours. In .npy, whole numbers become floats and are not rounded."""
        pixels = np.dstack([colours, self.pixels[..., -1]]) if self.has_alpha else colours
        dtype = self.pixels.dtype
        if suffix == ".npy":
            file = io.BytesIO()
            np.save(file, pixels.astype(dtype) if dtype.kind == "f" else pixels)
            return file.getvalue()
        if dtype.kind in "iu":
            pixels = np.rint(pixels).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        pixels = pixels.astype(dtype.newbyteorder("="))
        if pixels.shape[2:] == (1,):
            pixels = pixels[..., 0]
        if dtype.itemsize == 2 and pixels.ndim == 3:
            return _encode_deep(pixels, _CODECS[suffix])
        options = {"is_batch": False, **self.options, **_QUALITY.get(suffix, {})}
        write = media("imageio.v3").imwrite
        return bytes(write("<bytes>", pixels, plugin="pillow", extension=suffix, **options))

    def require_room(self, suffix: str) -> None:
        """Refuse a kind of file that would lose depth or channels."""
        shape, dtype = self.pixels.shape, self.pixels.dtype
        channels = int(np.prod(shape[2:])) if len(shape) > 1 else 0
        fitting = [".npy"]
        if channels == 1 and dtype.name in ("float32", "int32"):
            fitting += [".tif", ".tiff"]
        if 1 <= channels <= 4 and dtype.name in ("uint8", "uint16"):
            fitting += _CODECS
        if dtype.name == "uint8":
            fitting += [".jpg", ".jpeg", ".bmp"] * (channels in (1, 3))
            fitting += [".webp"] * (channels in (3, 4))
        if suffix not in fitting:
            raise InputError(
                say(
                    f"--output cannot hold {dtype.name} values of shape {shape} as {suffix!r}. "
                    f"End its name in {' or '.join(fitting)}.",
                    f"--output 无法把形状为 {shape} 的 {dtype.name} 数据存成 {suffix!r}。"
                    f"请使用扩展名 {' 或 '.join(fitting)}。",
                )
            )
        if suffix != ".npy":
            media("imageio.v3")


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def read_picture(path: Path) -> ImageFile:
    suffix = path.suffix.lower()
    try:
        content = as_path(path).read_bytes()
        if suffix == ".npy":
            return ImageFile(
                path.name, np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
            )
        return _decode(path.name, content)
    except InputError:
        raise
    except Exception as error:  # Each decoder has errors of its own for a damaged file.
        cause = getattr(error, "strerror", None) or say(
            f"it is not a sound {suffix} file ({error})", f"它不是有效的 {suffix} 文件"
        )
        raise InputError(
            say(f"Cannot read {str(path)!r}: {cause}.", f"无法读取 {str(path)!r}：{cause}。")
        ) from None


def _decode(name: str, content: bytes) -> ImageFile:
    pixels, options = _decode_deep(content), {}
    if pixels is None:
        with media("imageio.v3").imopen(content, "r", plugin="pillow") as file:
            if (frames := file.properties(index=...).n_images) > 1 and content[:2] != b"\xff\xd8":
                raise InputError(
                    say(
                        f"The file holds {frames} images. Denoise one at a time.",
                        f"该文件含有 {frames} 幅图像。请逐幅去噪。",
                    )
                )
            facts = file.metadata(index=0, exclude_applied=False)
            pixels = file.read(index=0, mode=_plain_mode(facts), rotate=True)
        if facts.get("icc_profile") and facts["mode"] != "CMYK":
            options["icc_profile"] = facts["icc_profile"]
    return ImageFile(name, pixels, pixels.shape[2:] in ((2,), (4,)), options)


def _plain_mode(facts: dict[str, Any]) -> str | None:
    """Palettes and colour keys become ordinary channels."""
    mode = facts["mode"]
    if mode == "PA" or ("transparency" in facts and mode in ("1", "L", "P", "RGB")):
        return "LA" if mode in ("1", "L") else "RGBA"
    return None if mode in _PLAIN_MODES else "L" if mode == "1" else "RGB"


def _decode_deep(content: bytes) -> NDArray[Any] | None:
    """The pixels of a PNG or TIFF file with several channels of 16 bits; None for any other."""
    codec = {b"\x89P": "png", b"II": "tiff", b"MM": "tiff"}.get(content[:2])
    if codec is None:
        return None
    av = media("av")
    try:
        frame = av.CodecContext.create(codec, "r").decode(av.Packet(content))[0]
    except (av.FFmpegError, IndexError):
        return None
    channels = len(frame.format.components)
    if channels == 1 or frame.format.components[0].bits != 16:
        return None
    if frame.format.is_planar:
        frame = frame.reformat(format=f"{_DEEP[channels]}le")
    plane = frame.planes[0]
    rows = np.frombuffer(plane, ">u2" if frame.format.is_big_endian else "<u2")
    rows = rows.reshape(frame.height, -1)[:, : frame.width * channels]
    return rows.reshape(frame.height, frame.width, channels).astype(np.uint16)


def _encode_deep(pixels: NDArray[Any], codec: str) -> bytes:
    av, (height, width, channels) = media("av"), pixels.shape
    ending, dtype = ("be", ">u2") if codec == "png" else ("le", "<u2")
    frame = av.VideoFrame(width, height, _DEEP[channels] + ending)
    rows = np.zeros((height, frame.planes[0].line_size // 2), dtype)
    rows[:, : width * channels] = pixels.reshape(height, -1)
    frame.planes[0].update(rows.tobytes())
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt = width, height, frame.format.name
    return b"".join(map(bytes, [*encoder.encode(frame), *encoder.encode(None)]))
