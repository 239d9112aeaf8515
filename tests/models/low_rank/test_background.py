"""A square crosses a textured scene while the light changes."""

from fractions import Fraction

import numpy as np
import pytest

from fitproof.cli import main
from fitproof.models.low_rank import background
from fitproof.models.low_rank.video import Clip, write_videos

ROWS, COLUMNS = np.mgrid[:48, :64]
SCENE = np.stack([120 + 50 * np.sin(ROWS / k) * np.cos(COLUMNS / 3) for k in (2, 3, 5)], axis=2)
LIGHT = 1 + 0.2 * np.sin(np.arange(40) / 6)


@pytest.fixture
def video(tmp_path):
    frames = (SCENE * LIGHT[:, None, None, None]).astype(np.uint8)
    for k, frame in enumerate(frames):
        frame[20:28, k + 4 : k + 12] = 255
    write_videos([tmp_path / "clip.avi"], zip(frames), Fraction(10))
    return tmp_path / "clip.avi"


@pytest.mark.parametrize("reduces", [False, True])
@pytest.mark.parametrize("grey", [False, True])
def test_the_square_leaves_the_background_and_is_the_foreground(video, grey, reduces, monkeypatch):
    if reduces:
        monkeypatch.setattr(background, "MOST_PIXELS", 32 * 24)
        monkeypatch.setattr(background, "MOST_FRAMES", 25)
    assert main(["background", str(video), *["--grey"] * grey]) == 0
    behind, ahead = (
        np.array(list(Clip(video.with_name(f"clip-{part}.mp4"), True).frames()))[..., 0]
        for part in ("background", "foreground")
    )
    truth = (SCENE @ [0.299, 0.587, 0.114]) * LIGHT[:, None, None]
    assert np.abs(behind - truth).mean() < 4
    assert np.abs(behind - truth)[20, 20:28, 24:32].mean() < 15
    assert ahead[20, 21:27, 25:31].mean() > 100
    assert ahead[:, :16].mean() < 5


def test_refusals_leave_no_files(video, capsys):
    (text := video.with_name("notes.avi")).write_text("not a video")
    video.with_name("clip-foreground.mp4").write_text("mine")
    for arguments, words in [
        ([text], "as video"),
        ([video], "there already"),
        ([video, "--foreground", video], "overwrite"),
        ([video, "--foreground", video.with_suffix(".txt")], "ends in"),
        ([video, "--foreground", video.with_name("f.mp4"), "--frames", 2], "at least 3"),
    ]:
        assert main(["background", *map(str, arguments)]) == 2
        assert words in capsys.readouterr().err
    assert len(list(video.parent.iterdir())) == 3
