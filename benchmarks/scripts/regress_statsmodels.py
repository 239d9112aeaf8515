"""What `fitproof regress FILE "glucose ~ ."` does, with statsmodels."""

import sys

import pandas as pd
import statsmodels.formula.api as smf

table = pd.read_csv(sys.argv[1])
predictors = " + ".join(table.columns.drop("glucose"))
print(smf.ols(f"glucose ~ {predictors}", table).fit().summary())
