"""An image as a sum of outer products: the best of each rank."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

down, across = np.mgrid[:96, :96]
sun = np.hypot(down - 22, across - 72) < 12
wall = (abs(down - 70) < 16) & (abs(across - 38) < 22)
roof = (down <= 54) & (down - 26 > abs(across - 38))
door = (abs(down - 75) < 11) & (abs(across - 38) < 6)
image = 1.0 * sun + 0.8 * wall + 0.5 * roof - 0.6 * door

best = {k: fp.minimize(fp.SquaredError(None, image), [fp.Rank() <= k]) for k in (1, 3, 8, 16)}
errors = {k: np.linalg.norm(each.x - image) / np.linalg.norm(image) for k, each in best.items()}
for k, error in errors.items():
    print(
        f"rank {k:2}: {k * sum(image.shape):4} numbers for {image.size}, error {error:.1%}, "
        f"{best[k].status}"
    )

pictures = {f"Rank {k}": each.x for k, each in best.items()} | {"Image": image}
figure, panels = plt.subplots(1, 5, figsize=(9, 2.1), layout="constrained")
for panel, (name, picture) in zip(panels, pictures.items(), strict=True):
    panel.imshow(picture, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    panel.set(title=name, xticks=[], yticks=[])
figure.savefig("outer_products.png")
