"""A blur of rows and columns is a Kronecker product. Undo it without forming that matrix."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

SIZE, RIDGE = 48, 1e-4
down, across = np.mgrid[:SIZE, :SIZE]
ring = abs(np.hypot(down - 16, across - 16) - 9) < 2.5
bars = (abs(down - 37) < 6) & (abs(across - 24) < 18) & (across % 6 < 3)
square = (abs(down - 15) < 6) & (abs(across - 37) < 6)
image = 1.0 * ring + 1.0 * bars + 0.6 * square

blur = np.exp(-0.5 * ((down - across) / 1.8) ** 2)
blur /= blur.sum(axis=1).max()
blurred = blur @ image @ blur.T + np.random.default_rng(0).normal(0, 0.002, image.shape)

loss = fp.SquaredError(fp.Kronecker(blur, blur), blurred)
ridge = fp.minimize(loss + RIDGE * fp.SquaredL2())
edges = fp.minimize(loss + 1e-4 * fp.TV())

pictures = {"Blurred": blurred, "Ridge": ridge.x, "Total variation": edges.x}
errors = {name: np.linalg.norm(x - image) / np.linalg.norm(image) for name, x in pictures.items()}
for name, error in errors.items():
    print(f"{name}: error {error:.1%}")

figure, panels = plt.subplots(1, 4, figsize=(8, 2.3), layout="constrained")
for panel, (name, picture) in zip(panels, ({"Image": image} | pictures).items(), strict=True):
    panel.imshow(picture, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    panel.set(title=name, xticks=[], yticks=[])
figure.savefig("deblur.png")
