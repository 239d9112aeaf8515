"""How high is a geostationary satellite, and how much of the Earth do one and three cover?"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import quad

import fitproof as fp

R, g, DAY = 6400.0, 9.8e-3, 24 * 3600  # In kilometres and seconds.
spin = 2 * np.pi / DAY

# Gravity gR²/r² equals spin²·r where gR²/r + ½·spin²·r² is least.
balance = fp.Smooth(lambda r: g * R**2 / r[0] + 0.5 * (spin * r[0]) ** 2)
radius = fp.minimize(balance, [fp.Box(lower=R)], start=[2 * R]).x[0]
height = radius - R

# A satellite sees a cap of half-angle arccos(R/r).
cap = np.arccos(R / radius)
share = (1 - R / radius) / 2
area = 4 * np.pi * R**2 * share
unbroken = np.arccos(np.cos(cap) / np.cos(np.pi / 3))  # The latitude where three caps' rims cross.


def reach(latitude):
    """How far east or west of the satellite it is seen at this latitude, in radians."""
    return np.arccos(np.minimum(np.cos(cap) / np.cos(latitude), 1))


def covered(count):
    """The share of the Earth that evenly spaced satellites see, by quadrature over latitude."""

    def band(latitude):
        return min(count * reach(latitude) / np.pi, 1) * np.cos(latitude)

    return quad(band, 0, cap, points=[unbroken])[0]


print(f"Height: {height:,.0f} km")
print(f"One covers {share:.2%}, or {area:.4g} km²; by quadrature, {covered(1):.2%}")
print(f"Three cover {covered(3):.2%}: everything up to latitude {np.degrees(unbroken):.1f}°")
print(f"None is seen beyond latitude {np.degrees(cap):.1f}°")

figure, panel = plt.subplots(figsize=(7, 3.6), layout="constrained")
latitude = np.linspace(-cap, cap, 400)
width = np.degrees(reach(latitude))
for centre, colour in zip(range(-240, 241, 120), ["C2", "C0", "C1", "C2", "C0"], strict=True):
    panel.fill_betweenx(
        np.degrees(latitude), centre - width, centre + width, color=colour, alpha=0.3
    )
    panel.plot(centre, 0, "k*")
panel.set(xlim=(-180, 180), ylim=(-90, 90), xlabel="longitude", ylabel="latitude")
panel.set_title(f"Three satellites cover {covered(3):.2%} of the Earth")
figure.savefig("satellite.png")
