"""A price forecast from its own lags, validated in time order beside the no-change forecast."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import fitproof as fp

FORMULA = "price ~ lag1 + lag2 + lag3"
shocks = np.random.default_rng(0).normal(size=603)
prices = {
    "Random walk": 100 + shocks.cumsum(),
    "Momentum": 100 + lfilter([1], [1, -0.6], shocks).cumsum(),  # 60% of a change carries over.
}

figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
errors = {}
for panel, (name, price) in zip(panels, prices.items(), strict=True):
    data = pd.DataFrame({"price": price})
    data = data.assign(**{f"lag{k}": data["price"].shift(k) for k in (1, 2, 3)}).dropna()

    # Each block of 50 days is forecast, a day ahead, by a fit to the days before the block.
    blocks = [
        fp.regress(FORMULA, data[:day]).predict(data[day : day + 50]) for day in range(300, 600, 50)
    ]
    later = data[300:]
    forecasts = pd.DataFrame({"lags": pd.concat(blocks), "no change": later["lag1"]})
    squares = forecasts.sub(later["price"], axis=0) ** 2
    errors[name] = np.sqrt(squares.mean())

    print(f"{name}: R² on all days {fp.regress(FORMULA, data).r_squared:.3f}")
    squares.cumsum().plot(ax=panel, title=name, xlabel="day", ylabel="squared error so far")

print("Root mean square error on the later days:", pd.DataFrame(errors).round(3), sep="\n")
figure.savefig("forecast.png")
