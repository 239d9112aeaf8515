"""Read and write video, through PyAV."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitproof.arrays import Floats
from fitproof.display.language import say
from fitproof.errors import InputError
from fitproof.extras import media
from fitproof.files import as_path, replacing

# Rows, columns, and one channel or three.
Frame = NDArray[np.uint8]
CODECS = {".mp4": "libx264", ".mov": "libx264", ".mkv": "libx264", ".avi": "mpeg4"}
# With two, nothing says which of them shows the background.
_FEWEST_FRAMES = 3


@dataclass(frozen=True)
class Clip:
    """The first `most` frames of a file."""

    path: Path
    grey: bool = False
    most: int | None = None

    def __post_init__(self) -> None:
        if self.most is not None:
            self.require_frames(self.most)

    def _opened(self, stack: ExitStack) -> Any:
        """The file's first video stream.

        A playlist may not lead to other files, or to a network.
        """
        file = stack.enter_context(as_path(self.path).open("rb"))
        streams = stack.enter_context(
            media("av").open(file, "r", options={"protocol_whitelist": "none"})
        ).streams.video
        if not streams:
            raise InputError(
                say(f"{str(self.path)!r} holds no video.", f"{str(self.path)!r} 中没有视频。")
            )
        return streams[0]

    def frames(self) -> Iterator[Frame]:
        try:
            with ExitStack() as stack:
                stream, size = self._opened(stack), dict[str, int]()
                for frame in islice(stream.container.decode(stream), self.most):
                    size = size or {"width": frame.width, "height": frame.height}
                    picture = np.atleast_3d(
                        frame.to_ndarray(format="gray" if self.grey else "rgb24", **size)
                    )
                    yield np.ascontiguousarray(np.rot90(picture, round(frame.rotation / 90)))
        except (OSError, media("av").FFmpegError) as error:
            raise InputError(
                say(
                    f"Cannot read {str(self.path)!r} as video: {error.strerror}.",
                    f"无法把 {str(self.path)!r} 作为视频读取。请确认文件存在且完整。",
                )
            ) from None

    @property
    def rate(self) -> Fraction:
        with ExitStack() as stack:
            return Fraction(self._opened(stack).average_rate or 25).limit_denominator(1001)

    def require_frames(self, count: int) -> None:
        if count < _FEWEST_FRAMES:
            raise InputError(
                say(
                    f"A background needs at least {_FEWEST_FRAMES} frames, not {count}.",
                    f"提取背景至少需要 {_FEWEST_FRAMES} 帧，现在只有 {count} 帧。",
                )
            )

    @staticmethod
    def reduced(frame: Frame, size: tuple[int, int]) -> Floats:
        small = _video_frame(frame).to_ndarray(width=size[0], height=size[1], interpolation="AREA")
        return np.atleast_3d(small).astype(np.float64)

    @staticmethod
    def enlarged(image: Floats, shape: tuple[int, ...]) -> NDArray[np.float32]:
        from scipy.ndimage import zoom

        factors = shape[0] / image.shape[0], shape[1] / image.shape[1]
        planes = [
            zoom(plane, factors, np.float32, order=1, mode="nearest", grid_mode=True)
            for plane in image.transpose(2, 0, 1)
        ]
        return np.stack(planes, axis=2)


def _video_frame(frame: Frame) -> Any:
    if frame.shape[2] == 1:
        return media("av").VideoFrame.from_ndarray(frame[..., 0], format="gray")
    return media("av").VideoFrame.from_ndarray(frame, format="rgb24")


def write_videos(paths: Sequence[Path], frames: Iterable[Sequence[Frame]], rate: Fraction) -> None:
    """Write several videos side by side. None replaces an older file until all are whole."""
    with ExitStack() as drafts, ExitStack() as stack:
        streams: list[Any] = []
        for pictures in frames:
            streams = streams or [
                _stream(stack, drafts.enter_context(replacing(path)), path, pictures[0], rate)
                for path in paths
            ]
            for stream, picture in zip(streams, pictures, strict=True):
                stream.container.mux(stream.encode(_video_frame(picture)))
        for stream in streams:
            stream.container.mux(stream.encode())


def _stream(stack: ExitStack, file: Any, path: Path, picture: Frame, rate: Fraction) -> Any:
    kind = path.suffix.lower()
    container = stack.enter_context(
        media("av").open(file, "w", format={".mkv": "matroska"}.get(kind, kind[1:]))
    )
    stream = container.add_stream(
        CODECS[kind], rate, {"preset": "veryfast", "crf": "20"} if kind != ".avi" else {"qmax": "3"}
    )
    # Players expect colour at half the resolution, which needs even sides.
    stream.height, stream.width = (side + side % 2 for side in picture.shape[:2])
    stream.pix_fmt = "yuv420p"
    return stream
