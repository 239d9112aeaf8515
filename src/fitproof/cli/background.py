"""The background command."""

from pathlib import Path

from fitproof.cli.delivery import PRINT_ONLY, Delivery, OutputFile
from fitproof.cli.options import Flag
from fitproof.cli.output import record_of, remark
from fitproof.display.language import joined, say
from fitproof.errors import InputError


def background(
    video: Path,
    /,
    *,
    grey: Flag = False,
    frames: int | None = None,
    weight: float | None = None,
    background: OutputFile = None,
    foreground: OutputFile = None,
    delivery: Delivery = PRINT_ONLY,
) -> None:
    """Split a video from a still camera into its background and what moves.

    Example: `fitproof background street.avi --foreground people.mp4`

    Parameters
    ----------
    video
        A video file.
    grey
        Work in grey, which is three times as fast.
    frames
        Use only this many frames, from the start.
    weight
        Robust PCA's weight. A larger one leaves more in the background.
    background
        An .mp4, .mov, .mkv or .avi file. By default NAME-background.mp4, beside the video.
    foreground
        Likewise. By default NAME-foreground.mp4.
    """
    from fitproof.models.low_rank.background import find_background
    from fitproof.models.low_rank.video import CODECS, write_videos

    given = {"background": background, "foreground": foreground}
    paths = {
        part: path or video.parent / f"{video.stem}-{part}.mp4" for part, path in given.items()
    }
    for part, path in paths.items():
        if path.suffix.lower() not in CODECS:
            raise InputError(
                say(
                    f"--{part} takes a file that ends in one of {', '.join(CODECS)}.",
                    f"--{part} 的文件扩展名必须是 {joined(CODECS)} 之一。",
                )
            )
        if given[part] is None and path.exists():
            raise InputError(
                say(
                    f"{str(path)!r} is there already. Name it in --{part} to replace it.",
                    f"{str(path)!r} 已存在。如需覆盖，请用 --{part} 明确指定该文件。",
                )
            )
    delivery.check([video], None, **paths)
    found = find_background(video, grey, weight, frames)
    written = {part: str(path) for part, path in paths.items()}
    delivery.deliver(
        found,
        lambda: record_of(found, "rank", frames=found.count, **written),
        {video: lambda _: write_videos(list(paths.values()), found.separated(), found.clip.rate)},
    )
    remark(
        say(
            f"Wrote {' and '.join(repr(str(path)) for path in paths.values())}.",
            f"已写入 {joined(repr(str(path)) for path in paths.values())}。",
        )
    )
