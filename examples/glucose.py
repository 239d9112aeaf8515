"""Blood glucose in 27 patients: from the table to a stepwise model."""

from pathlib import Path

import fitproof as fp

table = Path(__file__).with_name("glucose.csv")

full = fp.regress("glucose ~ .", table)
chosen = fp.regress("glucose ~ .", table, select=fp.Stepwise("both", "p", enter=0.10, remove=0.15))
print(chosen)

both = fp.side_by_side({"full": full, "stepwise": chosen})
print(both)

figure = both.plot()
figure.savefig("glucose.png")
