"""Swap two images' Fourier phases, then recover an image from magnitudes alone."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

down, across = np.mgrid[:48, :48]
ring = 1.0 * (abs(np.hypot(down - 22, across - 26) - 13) < 3)
upright = (abs(across - 14) < 4) & (abs(down - 24) < 17)
arms = (abs(across - 24) < 14) & ((abs(down - 11) < 4) | (abs(down - 25) < 3))
letter = 1.0 * (upright | arms)


def mix(magnitudes_of, phases_of):
    phases = np.exp(1j * np.angle(np.fft.fft2(phases_of)))
    return np.fft.ifft2(abs(np.fft.fft2(magnitudes_of)) * phases).real


def likeness(one, other):
    return np.corrcoef(one.ravel(), other.ravel())[0, 1]


ring_phases, letter_phases = mix(letter, ring), mix(ring, letter)
for name, mixed in {"ring": ring_phases, "letter": letter_phases}.items():
    print(
        f"With the {name}'s phases: correlation {likeness(mixed, ring):.2f} with the ring, "
        f"{likeness(mixed, letter):.2f} with the letter"
    )

# A camera records no phases. Spectra taken through four random masks make up for them.
camera = fp.Fourier(letter.shape, masks=4)
result = fp.retrieve_phase(camera, camera.magnitudes(letter), real=True)
print(f"Recovered: {result.recovered}, with error {fp.phase_distance(result.x, letter):.0e}")

pictures = {
    "Ring": ring,
    "Letter": letter,
    "Ring's phases,\nletter's magnitudes": ring_phases,
    "Letter's phases,\nring's magnitudes": letter_phases,
    "Retrieved from\nmagnitudes": result.x,
}
figure, panels = plt.subplots(1, 5, figsize=(9, 2.3), layout="constrained")
for panel, (name, picture) in zip(panels, pictures.items(), strict=True):
    panel.imshow(picture, cmap="gray", interpolation="nearest")
    panel.set(title=name, xticks=[], yticks=[])
figure.savefig("phases.png")
