"""A video is a background of low rank, plus a sparse foreground."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

FRAMES, HEIGHT, WIDTH = 60, 36, 48
time, down, across = np.ogrid[:FRAMES, :HEIGHT, :WIDTH]
street = 0.3 + 0.3 * (down % 9 < 4) * (across % 8 < 4) + 0.2 * down / HEIGHT
scene = street * (1 + 0.2 * np.sin(time / 8))  # The light changes.
ball = np.hypot(down - 18 - 10 * np.sin(time / 5), across - 0.8 * time) < 3.5
video = np.where(ball, 1.0, scene)

parts = fp.robust_pca(video.reshape(FRAMES, -1))  # A row for each frame.
background, foreground = parts.low_rank.reshape(video.shape), parts.sparse.reshape(video.shape)
moving = abs(foreground) > 0.02
print(f"The background has rank {parts.rank} ({parts.solution.status})")
print(f"Its largest error is {abs(background - scene).max():.1e}")
print(f"The median frame's is {abs(np.median(video, axis=0) - scene).max():.2f}")
print(f"{moving.sum()} pixels move; the ball has {ball.sum()}")

figure, panels = plt.subplots(1, 3, figsize=(8, 2.4), layout="constrained")
clips = {"Frame 30": video, "Background": background, "Foreground": foreground}
for panel, (name, clip) in zip(panels, clips.items(), strict=True):
    panel.imshow(clip[30], cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    panel.set(title=name, xticks=[], yticks=[])
figure.savefig("background.png")
