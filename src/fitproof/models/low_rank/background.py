"""The still background of a video, and what moves in front of it, by robust PCA."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fitproof.arrays import Floats
from fitproof.display.document import Block, Equation, Facts, Heading, Paragraph
from fitproof.display.figures import new_figure
from fitproof.display.language import say
from fitproof.models.low_rank.robust_pca import robust_pca
from fitproof.models.low_rank.video import Clip, Frame
from fitproof.models.low_rank.views import matrix_verdict
from fitproof.models.results.result import Result
from fitproof.solve.solution import Solution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The decomposition sees this many frames of this many pixels. Every frame is then fitted to it.
MOST_FRAMES, MOST_PIXELS = 150, 160 * 120
# A few images span changes of light, and more would begin to fit what moves. Each reweighting is
# one small least squares for every frame, and the answer is rounded to 8 bits.
_MOST_IMAGES, _REWEIGHTINGS = 8, 8


@dataclass(frozen=True, eq=False, repr=False)
class Background(Result):
    """
    Attributes
    ----------
    small, whole
        A few images that span the backgrounds, as columns: at the reduced size and at the clip's
        own.
    """

    clip: Clip
    solution: Solution
    rank: int
    count: int
    size: tuple[int, int]
    small: Floats
    whole: NDArray[np.float32]
    example: Frame

    _caption = say("A frame, its background and its foreground", "一帧画面及其背景与前景")

    def background_of(self, frame: Frame) -> Frame:
        shares = _robust_shares(self.small, self.clip.reduced(frame, self.size).ravel())
        return _picture(self.whole @ shares.astype(np.float32), frame)

    def separated(self) -> Iterator[tuple[Frame, Frame]]:
        """Each frame's background, and by how much the frame differs from that."""
        for frame in self.clip.frames():
            background = self.background_of(frame)
            yield background, _foreground(frame, background)

    def blocks(self) -> list[Block]:
        height, width = self.example.shape[:2]
        facts = [
            (say("frames", "帧数"), str(self.count)),
            (say("size", "画面大小"), f"{width} × {height}"),
            (say("rank", "秩"), str(self.rank)),
        ]
        seen, (across, down) = self.solution.x.shape[1], self.size
        method = say(
            f"Robust PCA ran on {seen} frames at {across} × {down}. Every frame was then fitted, "
            f"at full size, to the leading {self.small.shape[1]} of its background images.",
            f"稳健主成分分析使用了 {seen} 帧，画面缩小到 {across} × {down}。"
            f"随后用其中最主要的 {self.small.shape[1]} "
            "幅背景图，按原始大小拟合每一帧。",
        )
        heading = Heading(say("Video background", "视频背景分离"))
        return [heading, Facts(facts), Paragraph(method), Paragraph(matrix_verdict(self.solution))]

    def _model(self) -> list[Block]:
        meaning = say(
            "Each column of Y is a frame. L, of low rank, is the background, and the sparse S is "
            "what moves.",
            "Y 的每一列是一帧画面。低秩部分 L 是背景，稀疏部分 S 是运动的前景。",
        )
        return [Equation(["min ‖L‖* + λ ‖S‖₁,", "Y = L + S"]), Paragraph(meaning)]

    def plot(self) -> "Figure":
        """Draw a frame from the middle, with its background and foreground."""
        background = self.background_of(self.example)
        pictures = {
            say("Frame", "原始画面"): self.example,
            say("Background", "背景"): background,
            say("Foreground", "前景"): _foreground(self.example, background),
        }
        figure, panels = new_figure(1, 3)
        for panel, (title, picture) in zip(panels, pictures.items(), strict=True):
            panel.imshow(picture.squeeze(), cmap="gray", vmin=0, vmax=255)
            panel.set_title(title)
            panel.set_axis_off()
        return figure


def find_background(
    path: Path, grey: bool = False, weight: float | None = None, frames: int | None = None
) -> Background:
    """Decompose an even sample of reduced frames, and carry its background images to full size."""
    clip = Clip(path, grey, frames)
    count, stride, kept = 0, 1, list[Frame]()
    for count, frame in enumerate(clip.frames(), 1):
        if count == 1:
            shrink = min(1.0, math.sqrt(MOST_PIXELS / math.prod(frame.shape[:2])))
            size = max(round(frame.shape[1] * shrink), 1), max(round(frame.shape[0] * shrink), 1)
        if (count - 1) % stride == 0:
            kept.append(frame)
        if len(kept) > MOST_FRAMES:
            kept, stride = kept[::2], 2 * stride
    clip.require_frames(count)
    found = robust_pca(
        np.column_stack([clip.reduced(each, size).ravel() for each in kept]), weight, tol=1e-3
    )
    low_rank = found.solution.x
    courses = np.linalg.eigh(low_rank.T @ low_rank)[1][:, ::-1][
        :, : max(min(found.rank, _MOST_IMAGES, len(kept) // 8), 1)
    ]
    small = low_rank @ courses
    whole = _full_size(clip, kept, size, low_rank, courses)
    return Background(
        clip, found.solution, found.rank, count, size, small, whole, kept[len(kept) // 2]
    )


def _full_size(
    clip: Clip, frames: list[Frame], size: tuple[int, int], low_rank: Floats, courses: Floats
) -> NDArray[np.float32]:
    """The reduced images enlarged, with the fine detail that most frames agree on."""
    shape, reduced = frames[0].shape, (size[1], size[0], frames[0].shape[2])
    images = np.column_stack(
        [clip.enlarged(each.reshape(reduced), shape).ravel() for each in (low_rank @ courses).T]
    )
    sample = slice(None, None, -(-len(frames) // 21))
    details = np.stack(
        [
            frame.ravel() - images @ course.astype(np.float32)
            for frame, course in zip(frames[sample], courses[sample], strict=True)
        ],
        axis=1,
    )
    # Detail brightens and dims with the leading image.
    lead = courses[sample, 0].astype(np.float32)
    is_lit = np.abs(lead) > 0.1 * np.abs(lead).max()
    if is_lit.any():
        images[:, 0] += np.median(details[:, is_lit] / lead[is_lit], axis=1)
    return images


def _robust_shares(images: Floats, pixels: Floats) -> Floats:
    """The mix of the images with the least absolute error, by reweighted least squares."""
    weights = np.ones(len(pixels))
    for _ in range(_REWEIGHTINGS):
        weighted = images.T * weights
        shares = np.linalg.lstsq(weighted @ images, weighted @ pixels)[0]
        weights = 1 / np.maximum(np.abs(pixels - images @ shares), 1)
    return np.asarray(shares)


def _picture(values: Any, like: Frame) -> Frame:
    return np.asarray(np.rint(values).clip(0, 255), np.uint8).reshape(like.shape)


def _foreground(frame: Frame, background: Frame) -> Frame:
    return np.asarray(np.maximum(frame, background) - np.minimum(frame, background))
