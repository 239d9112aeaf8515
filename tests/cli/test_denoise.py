import json
import struct
import sys
import zlib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from fitproof.cli import main
from fitproof.models.denoising.pictures import read_picture


def run(*arguments):
    return main(["denoise", *map(str, arguments)])


def squares(channels, top):
    clean = np.dstack([top * (0.3 + 0.4 * np.pad(np.ones((16, 21)), 8))] * channels)
    return clean, clean + np.random.default_rng(0).normal(0, 0.04 * top, clean.shape)


def write_png(path, pixels):
    """From the PNG specification, as Pillow cannot write colour in 16 bits."""
    height, width, channels = pixels.shape
    kind, depth = [0, 4, 2, 6][channels - 1], 8 * pixels.itemsize
    rows = b"".join(b"\0" + row.astype(f">u{pixels.itemsize}").tobytes() for row in pixels)
    header = struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def test_a_column_with_gaps(tmp_path, capsys):
    clean = np.repeat([1.0, 5.0], 100)
    y = clean + np.random.default_rng(0).normal(0, 0.3, 200)
    y[[0, 50]] = np.nan
    pd.DataFrame({"t": np.arange(200), "电压": y}).to_csv(tmp_path / "t.csv", index=False)
    assert run(tmp_path / "t.csv", "--output", tmp_path / "o.csv", "--json") == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["name"], record["filled"], record["method"]) == ("电压", 2, "tv")
    written = pd.read_csv(tmp_path / "o.csv")
    assert np.std(written["电压_denoised"].to_numpy() - clean) < 0.08
    assert run(tmp_path / "o.csv") == 2
    assert "Name the column" in capsys.readouterr().err
    assert run(tmp_path / "o.csv", "电压", "--weight", 2, "--plot", tmp_path / "p.svg") == 0


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_depth_and_alpha_are_kept(tmp_path, channels, dtype, suffix):
    clean, noisy = squares(channels, np.iinfo(dtype).max)
    pixels, output = noisy.astype(dtype), tmp_path / f"out{suffix}"
    write_png(tmp_path / "in.png", pixels)
    assert run(tmp_path / "in.png", "--output", output) == 0
    after = np.atleast_3d(read_picture(output).pixels)
    assert (after.shape, after.dtype) == (pixels.shape, dtype)
    assert np.std((after - clean)[..., 0]) < 0.4 * np.std(noisy - clean)
    if channels in (2, 4):
        assert_array_equal(after[..., -1], pixels[..., -1])


@pytest.mark.parametrize("suffix", [".jpg", ".bmp", ".webp"])
def test_other_formats(tmp_path, suffix):
    clean, noisy = squares(3, 255)
    Image.fromarray(noisy.astype(np.uint8)).save(tmp_path / f"in{suffix}", quality=98)
    assert run(tmp_path / f"in{suffix}", "--output", tmp_path / f"out{suffix}") == 0
    before, after = (np.array(Image.open(tmp_path / f"{name}{suffix}")) for name in ("in", "out"))
    assert np.std(after - clean) < 0.7 * np.std(before - clean)


def test_a_palette_keeps_its_transparency(tmp_path):
    image = Image.fromarray(squares(3, 255)[1].astype(np.uint8)).quantize(64)
    image.save(tmp_path / "in.png", transparency=3)
    assert run(tmp_path / "in.png", "--output", tmp_path / "out.png") == 0
    assert_array_equal(
        np.array(Image.open(tmp_path / "out.png"))[..., 3] == 0, np.array(image) == 3
    )


def test_arrays_need_no_extra_but_images_do(tmp_path, monkeypatch, capsys):
    clean, noisy = squares(7, 1e-6)
    for module in ("imageio.v3", "av"):
        monkeypatch.setitem(sys.modules, module, None)
    for part in (np.s_[...], np.s_[:, 15, 0]):
        np.save(tmp_path / "in.npy", noisy[part].astype(np.float32))
        assert run(tmp_path / "in.npy", "--output", tmp_path / "out.npy") == 0
        after = np.load(tmp_path / "out.npy")
        assert after.dtype == np.float32
        assert np.std(after - clean[part]) < 3e-8
    write_png(tmp_path / "in.png", np.zeros((9, 9, 1), np.uint8))
    assert run(tmp_path / "in.png") == 2
    assert "media extra" in capsys.readouterr().err


def test_refusals(tmp_path, capsys):
    image, page = tmp_path / "in.png", Image.new("L", (9, 9))
    write_png(image, np.zeros((9, 9, 4), np.uint8))
    (tmp_path / "bad.png").write_bytes(image.read_bytes()[:30])
    np.save(tmp_path / "objects.npy", np.array([{}]))
    page.save(tmp_path / "pages.tif", save_all=True, append_images=[page])
    for arguments, message in [
        ([image, "--output", tmp_path / "o.jpg"], "cannot hold"),
        ([image, "--output", image], "overwrite"),
        ([image, "out.png"], "--output"),
        ([image, "--method", "smooth"], "--method tv"),
        ([tmp_path / "pages.tif"], "holds 2 images"),
        *[([tmp_path / name], "Cannot read") for name in ("bad.png", "no.png", "objects.npy")],
    ]:
        assert run(*arguments) == 2
        assert message in capsys.readouterr().err
