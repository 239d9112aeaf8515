"""Run the examples, or those named, and put their figures in docs/images/."""

import io
import runpy
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from PIL import Image

HERE = Path(__file__).resolve()
IMAGES = HERE.parent.parent / "docs" / "images"
DPI, README_PIXELS = 90, 900


def draw(script):
    with TemporaryDirectory() as folder, chdir(folder):
        figure = runpy.run_path(str(script))["figure"]
    dpi = README_PIXELS / figure.get_figwidth() if script.stem == "curve" else DPI
    picture = io.BytesIO()
    figure.savefig(picture, dpi=dpi)
    plt.close("all")
    # A palette makes the file a third of the size.
    small = Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    small.save(IMAGES / f"{script.stem}.png", optimize=True)


if __name__ == "__main__":
    named = [HERE.with_stem(name) for name in sys.argv[1:]]
    for script in named or sorted(set(HERE.parent.glob("*.py")) - {HERE}):
        print(f"\n=== {script.name} ===")
        draw(script)
