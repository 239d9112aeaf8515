"""A production plan from an LP file, and what more timber would be worth."""

from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np

import fitproof as fp

file = Path(__file__).with_name("production.lp")
plan = fp.read_problem(file).solve()
print(plan.summary())


def profit_with(stock):
    """The truth behind the shadow price: edit the file, and solve again."""
    with TemporaryDirectory() as folder:
        edited = Path(folder, "edited.lp")
        edited.write_text(file.read_text().replace("<= 800", f"<= {stock}"))
        return fp.read_problem(edited).solve().objective


timber = plan.constraints.loc["timber"]
stocks = np.arange(300, 1101, 20)
profits = [profit_with(stock) for stock in stocks]

figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 3.2), layout="constrained")
left.bar(plan.variables.index, plan.variables["value"])
left.set(ylabel="pieces a week")
promised = plan.objective + timber["shadow_price"] * (stocks - timber["rhs"])
right.axvspan(timber["rhs_from"], timber["rhs_to"], color="0.9", label="its range")
right.plot(stocks, promised, "C1--", label="by the shadow price")
right.plot(stocks, profits, label="solved again")
right.plot(timber["rhs"], plan.objective, "ko")
right.set(xlabel="timber in stock", ylabel="greatest profit")
right.legend()
figure.savefig("production.png")
