"""Predict the ratings that listeners have not given, and recommend songs."""

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

LISTENERS, GENRES = 200, ["folk", "jazz", "rock", "opera"]
rng = np.random.default_rng(0)
songs = np.array([f"{genre} {number}" for genre in GENRES for number in range(1, 21)])
taste = rng.normal(size=(LISTENERS, len(GENRES)))
liking = 3 + np.repeat(taste, 20, axis=1) + rng.normal(0, 0.3, len(songs))
stars = np.clip(np.round(liking + rng.normal(0, 0.4, liking.shape)), 1, 5)
is_known = rng.random(stars.shape) < 0.25

listener, song = np.nonzero(is_known)
fit = fp.fit_ratings(listener, songs[song], stars[is_known])
biases = fp.fit_ratings(listener, songs[song], stars[is_known], rank=0)

listener, song = np.nonzero(~is_known)
predicted = fit.predict(listener, songs[song])
guesses = {"factors": predicted, "biases alone": biases.predict(listener, songs[song])}
errors = {name: np.sqrt(np.mean((x - stars[~is_known]) ** 2)) for name, x in guesses.items()}
for name, error in errors.items():
    print(f"Error on the unknown ratings, by {name}: {error:.3f} stars")
print(f"Listener 0 likes {GENRES[taste[0].argmax()]} best, and is offered:")
print(fit.recommend(0, 3).round(2).to_string())

known = np.where(is_known, stars, np.nan)
filled = known.copy()
filled[~is_known] = predicted
figure, panels = plt.subplots(1, 3, figsize=(9, 2.6), layout="constrained", sharey=True)
for panel, name, table in zip(
    panels, ("Known", "Filled in", "True"), (known, filled, stars), strict=True
):
    colours = panel.imshow(table[:40], vmin=1, vmax=5, aspect="auto", interpolation="nearest")
    panel.set_title(name)
    panel.set_xticks([10, 30, 50, 70], GENRES)
panels[0].set_ylabel("listener")
figure.colorbar(colours, label="stars")
figure.savefig("music.png")
